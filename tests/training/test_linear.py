import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from depool_ray.errors import BadInput
from depool_ray.heads.dry_run import try_head
from depool_ray.heads.linear import PENALTIES
from depool_ray.heads.registry import Head
from depool_ray.training.trial import Split
from tests.training.small_trials import LABELS, features, run, trial_of

TRAIN, VALIDATION, TEST = np.arange(18), np.arange(18, 24), np.arange(24, 30)


def pooled(stored, layers):
    means = np.array([np.ma.masked_invalid(a).mean(1, float).filled(np.nan) for a, _ in stored[0]])
    if layers == "learned":
        return means.reshape(len(means), -1)
    return means.mean(1) if layers == "uniform" else means[:, layers]


def scikit_learn(task, columns, targets, train, penalty):
    """Predictions for every example."""
    strength = penalty * columns.shape[1]
    if task == "binary":
        model = LogisticRegression(
            C=1 / strength, class_weight="balanced", solver="newton-cholesky", tol=1e-10
        )
    else:
        model = Ridge(alpha=strength)
    steps = make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler(), model)
    steps.fit(columns[train], targets[train])
    return steps.predict_proba(columns)[:, 1] if task == "binary" else steps.predict(columns)


@pytest.mark.parametrize("protocol", ["validation", "paper"])
@pytest.mark.parametrize("layers", ["learned", "uniform", -1])
@pytest.mark.parametrize("task", ["binary", "severity"])
def test_the_penalty_and_predictions_are_those_of_scikit_learn(task, layers, protocol):
    trial = trial_of("linear", task=task, layers=layers, protocol=protocol)
    columns, targets = pooled(features(), layers), np.array(trial.split.targets)
    losses = []
    for penalty in PENALTIES:
        answers = scikit_learn(task, columns, targets, TRAIN, penalty)[VALIDATION]
        truth = targets[VALIDATION]
        if task == "binary":
            losses.append(log_loss(truth, answers, sample_weight=1 + truth))
        else:
            losses.append(mean_squared_error(truth, answers))
    best = PENALTIES[np.argmin(losses)]
    expected = scikit_learn(task, columns, targets, trial.train_examples, best)
    result, _ = run(trial)
    assert result.history["penalty"] == [best]
    assert result.test.values == pytest.approx(expected[TEST], abs=1e-5)
    assert (result.validation is None) == (protocol == "paper")


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("task", ["binary", "severity"])
def test_any_penalty_agrees_on_awkward_tables(task, seed):
    """Gaps, a constant and an empty column, units far apart, and classes that separate."""
    generator = np.random.default_rng(seed)
    dim = (4, 18, 60)[seed % 3]
    stored = features(signal=seed, layers=1, dim=dim, seed=seed)
    units = 10 ** generator.uniform(-3, 4, dim)
    for array, _ in stored[0]:
        array *= units
        array[generator.random(array.shape) < 0.2] = np.nan
        array[..., 0], array[..., 1] = 0.5, np.nan
    penalty = PENALTIES[-1 - seed]
    trial = trial_of(Head("linear", "linear", {"penalties": penalty}), task=task, family="table")
    expected = scikit_learn(task, pooled(stored, 0), np.array(trial.split.targets), TRAIN, penalty)
    assert run(trial, stored)[0].test.values == pytest.approx(expected[TEST], abs=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_for_a_text_encoder_the_training_speakers_help_to_pick_the_penalty(seed):
    trial = trial_of("linear", task="severity", family="text")
    stored = features(signal=0.6, layers=1, seed=seed)
    scores = np.array(trial.split.targets)
    columns = StandardScaler().fit(pooled(stored, 0)[TRAIN]).transform(pooled(stored, 0))
    inner = np.argsort(np.argsort(scores[TRAIN], kind="stable")) % 5
    splits = [(TRAIN, VALIDATION), *((TRAIN[inner != n], TRAIN[inner == n]) for n in range(5))]
    errors = np.zeros(len(PENALTIES))
    for row, penalty in enumerate(PENALTIES):
        for train, held in splits:
            model = Ridge(alpha=penalty * 12).fit(columns[train], scores[train])
            errors[row] += np.sum((model.predict(columns[held]) - scores[held]) ** 2)
    assert run(trial, stored)[0].history["penalty"] == [PENALTIES[errors.argmin()]]


def test_features_that_never_vary_give_the_trivial_answer():
    stored = [[(np.ones((2, 3, 40), np.float32), {}) for _ in LABELS]]
    assert run(trial_of("linear"), stored)[0].test.values == pytest.approx([0.5] * 6)
    trial = trial_of("linear", task="severity")
    mean = np.mean(trial.split.targets[:18])
    assert run(trial, stored)[0].test.values == pytest.approx([mean] * 6)


def test_without_validation_speakers_the_middle_penalty_is_used():
    split = Split(LABELS, ("train",) * 24 + ("test",) * 6)
    result, _ = run(replace(trial_of("linear", protocol="paper"), split=split))
    assert result.history["penalty"] == [0.3]


@pytest.mark.parametrize("penalties", [0, [], [1, -1], "strong"])
def test_penalties_that_make_no_sense_are_refused(penalties):
    with pytest.raises(BadInput, match="cannot be built"):
        try_head(Head("linear", "linear", {"penalties": penalties}))


def test_a_linear_trial_imports_no_torch():
    program = (
        "import sys; from tests.training.small_trials import run, trial_of;"
        "run(trial_of('linear')); sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
