"""Three or more classes: the metrics and the linear head beside scikit-learn's, and every head."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

from depool_ray.heads.linear import Multinomial, fit_penalties, outputs_of
from depool_ray.heads.registry import BUILTIN, Head
from depool_ray.tasks import Task, task_named
from depool_ray.tasks.classes import between, confusion
from depool_ray.training.run import run_trials
from depool_ray.training.stacks.estimator import SWITCH, why_stacks_fail
from depool_ray.training.trial import Split
from tests.training.small_trials import ROLES, run, trial_of

FOUR = tuple(number % 4 for number in range(30))


def answers(seed, classes):
    """Uneven classes, and probabilities with many ties."""
    random = np.random.default_rng(seed)
    targets = np.append(np.arange(classes), random.binomial(classes - 1, 0.3, 40))
    logits = random.integers(0, 3, (len(targets), classes)) + np.eye(classes)[targets]
    return targets, softmax(logits, axis=1)


@pytest.mark.parametrize("classes", [3, 4, 7])
@pytest.mark.parametrize("seed", range(4))
def test_the_metrics_are_scikit_learns(seed, classes):
    targets, predictions = answers(seed, classes)
    called = predictions.argmax(axis=1)
    assert task_named("classes", classes).score(targets, predictions) == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(targets, called),
            "auc": metrics.roc_auc_score(targets, predictions, multi_class="ovr"),
            "balanced_accuracy": metrics.balanced_accuracy_score(targets, called),
            "macro_f1": metrics.f1_score(targets, called, average="macro"),
            "mcc": metrics.matthews_corrcoef(targets, called),
            "largest_share": np.bincount(called).max() / len(called),
        }
    )
    assert (confusion(targets, predictions) == metrics.confusion_matrix(targets, called)).all()


@pytest.mark.parametrize("metric", ["auc", "balanced_accuracy"])
def test_resamples_are_scored_as_one_by_one_even_where_they_lack_classes(metric):
    task, (targets, predictions) = task_named("classes", 4), answers(0, 4)
    counts = np.random.default_rng(0).poisson(1, (len(targets), 6)).astype(float)
    counts[targets == 1, 1] = counts[targets > 0, 2] = 0
    arguments = metric, targets, np.stack([predictions, predictions[::-1]]), counts
    with np.errstate(invalid="ignore"):
        quick = task.weighted_scores(*arguments)
    assert quick == pytest.approx(Task.weighted_scores(task, *arguments), nan_ok=True)
    assert np.isnan(quick).any(axis=0).tolist() == [False, False, True, False, False, False]


def test_a_trial_has_collapsed_only_if_everyone_gets_one_class():
    task, targets = task_named("classes"), np.arange(30) % 3
    for given, collapsed, nearly in [(0, True, True), (3, False, True), (15, False, False)]:
        scores = task.score(targets, np.eye(3)[np.where(np.arange(30) < given, 1, 2)])
        assert (task.is_collapsed(scores), task.is_near_collapsed(scores)) == (collapsed, nearly)


def test_a_pair_is_judged_by_its_own_two_probabilities():
    predictions = np.array([[0.1, 0.3, 0.6], [0.01, 0.03, 0.96], [0, 0, 1]])
    assert between(predictions, 0, 1) == pytest.approx([0.75, 0.75, 0.5])


@pytest.mark.parametrize("width", [5, 200])
def test_the_linear_head_is_scikit_learns_multinomial_regression(width):
    targets = answers(0, 4)[0]
    columns = np.random.default_rng(0).normal(size=(len(targets), width)) + 0.3 * targets[:, None]
    strengths = [50.0, 0.5]
    outputs = outputs_of(columns, *fit_penalties(Multinomial(targets), columns, strengths))
    for strength, ours in zip(strengths, outputs, strict=True):
        theirs = LogisticRegression(
            C=1 / strength, class_weight="balanced", tol=1e-10, solver="newton-cg"
        ).fit(columns, targets)
        expected = theirs.predict_proba(columns)
        assert Multinomial.predictions(ours) == pytest.approx(expected, abs=1e-5)


def four_classes(head, **options):
    trial = trial_of(head, task="classes", class_count=4, **options)
    return replace(trial, split=Split(FOUR, ROLES))


def features_of_four():
    random = np.random.default_rng(0)
    arrays = [random.normal(3 * (np.arange(12) % 4 == label), 1, (3, 4, 12)) for label in FOUR]
    return [[(array.astype(np.float32), {"cut": False}) for array in arrays]]


OF_SCIKIT_LEARN = [
    Head("ridge", estimator="sklearn.linear_model:RidgeClassifier"),
    Head("pairwise", "svm", {"decision_function_shape": "ovo"}),
]


@pytest.mark.parametrize("head", [*BUILTIN, *OF_SCIKIT_LEARN], ids=str)
def test_every_head_learns_four_classes(head):
    rate = 0.03 if head in ("b", "ba", "bla") else 0.003
    result, _ = run(four_classes(head, learning_rate=rate, select="loss"), features_of_four())
    assert np.sum(result.test.values, axis=1) == pytest.approx(np.ones(6))
    assert result.test.scores["auc"] > 0.9
    assert result.test.scores["balanced_accuracy"] > 0.7


def test_a_stack_gives_what_each_trial_does_alone_and_passes_its_check(monkeypatch):
    trials = [four_classes("mean", seed=seed, epochs=2) for seed in (0, 1)]
    values = []
    for switch in "10":
        monkeypatch.setenv(SWITCH, switch)
        values.append([one.result.test.values for one in run_trials(trials, features_of_four())])
    assert np.array(values[0]) == pytest.approx(np.array(values[1]), abs=1e-4)
    assert why_stacks_fail(trials[0], 3, 12, "cpu") is None


def test_text_models_draw_the_smaller_classes_again_until_all_are_even():
    targets = np.repeat([0, 1, 2], [2, 9, 5])
    drawn = task_named("classes").upsample(np.arange(16), targets, np.random.default_rng(0))
    assert np.bincount(targets[drawn]).tolist() == [9, 9, 9]
