import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import f1_score, mean_absolute_error, roc_auc_score, root_mean_squared_error

from depool_ray.analysis.budget import BestOfMany, holm
from depool_ray.analysis.scores.answers import averaged
from depool_ray.analysis.scores.bootstrap import Bootstrap, stratified_counts
from depool_ray.analysis.scores.paired import paired_test
from depool_ray.tasks import BINARY, SEVERITY


def one_fold(targets, *answers, first=0):
    ids = np.array([f"p{number:03}" for number in range(first, first + len(targets))])
    shared = {
        "fold": 0,
        "seed": 0,
        "examples": ids,
        "speakers": ids,
        "groups": ids,
        "targets": np.array(targets),
    }
    return pd.DataFrame([shared | {"predictions": np.array(answer)} for answer in answers])


def noisy(speakers, effect, seed=3):
    labels = np.arange(speakers) % 3 == 0
    noise = np.random.default_rng(seed).normal(0, 0.2, speakers)
    return labels.astype(int), (0.5 + effect * (labels - 0.5) + noise).round(1)


def test_resamples_keep_each_class_at_its_size():
    labels = np.array([1, 0, 0, 1, 0, 0, 0])
    counts = stratified_counts(labels, 50)
    assert set(counts[labels == 1].sum(0)) == {2}
    assert set(counts[labels == 0].sum(0)) == {5}
    assert counts[:, 1:].std(axis=1).min() > 0


def test_resampled_scores_match_scikit_learn_with_ties():
    labels, probabilities = noisy(30, 0.2)
    counts = stratified_counts(labels, 10)
    [aucs], [f1s] = [
        BINARY.weighted_scores(m, labels, probabilities[None], counts) for m in ("auc", "f1")
    ]
    for auc, f1, weights in zip(aucs, f1s, counts.T, strict=True):
        assert auc == pytest.approx(roc_auc_score(labels, probabilities, sample_weight=weights))
        assert f1 == pytest.approx(f1_score(labels, probabilities > 0.5, sample_weight=weights))


def test_resampled_severity_scores_are_those_of_the_repeated_speakers():
    random = np.random.default_rng(0)
    scores = random.integers(0, 25, 20).astype(float)
    estimates = 0.6 * scores + random.normal(5, 3, 20)
    counts = stratified_counts(np.zeros(20), 5)
    for column, weights in enumerate(counts.T.astype(int)):
        x, y = scores.repeat(weights), estimates.repeat(weights)
        ccc = 2 * np.cov(x, y, ddof=0)[0, 1] / (x.var() + y.var() + (x.mean() - y.mean()) ** 2)
        theirs = {"rmse": root_mean_squared_error(x, y), "mae": mean_absolute_error(x, y)}
        for metric, value in (theirs | {"ccc": ccc}).items():
            ours = SEVERITY.weighted_scores(metric, scores, estimates[None], counts)
            assert ours[0, column] == pytest.approx(value)


def test_without_shared_speakers_the_interval_is_scipys():
    labels, probabilities = noisy(300, 0.15)
    bootstrap = Bootstrap(one_fold(labels, probabilities), corpus_size=10**9)

    def auc(ill, well, axis):
        return stats.mannwhitneyu(ill, well, axis=axis).statistic / (100 * 200)

    classes = probabilities[labels == 1], probabilities[labels == 0]
    theirs = stats.bootstrap(classes, auc, n_resamples=2000, method="percentile", random_state=0)
    ours = bootstrap.estimate("auc", bootstrap.rows)
    assert ours[1:] == pytest.approx(theirs.confidence_interval, abs=0.01)


def test_seeds_add_no_speakers():
    answers = one_fold(*noisy(30, 0.2))
    once = Bootstrap(answers, 150)
    repeated = Bootstrap(pd.concat(answers.assign(seed=seed) for seed in range(10)), 150)
    assert repeated.estimate("auc", repeated.rows) == pytest.approx(once.estimate("auc", once.rows))


@pytest.mark.parametrize("task", [BINARY, SEVERITY])
def test_copies_of_a_visit_add_no_speakers(task):
    answers = one_fold(*noisy(30, 0.2))
    visits = answers.copy()
    for name in ("speakers", "groups", "targets", "predictions"):
        visits[name] = [answers[name][0].repeat(3)]
    visits["examples"] = [np.arange(90).astype(str)]
    once, repeated = Bootstrap(answers, 150, task=task), Bootstrap(visits, 150, task=task)
    for metric in once.metrics:
        expected = once.estimate(metric, once.rows)
        assert repeated.estimate(metric, repeated.rows) == pytest.approx(expected)
        assert expected.low < expected.value < expected.high


def test_folds_are_scored_apart_and_never_pooled():
    low, high = one_fold([0, 1], [0.1, 0.2]), one_fold([0, 1], [0.8, 0.9], first=2).assign(fold=1)
    bootstrap = Bootstrap(pd.concat([low, high]), 10)
    assert bootstrap.estimate("auc", bootstrap.rows).value == 1


def test_a_perfect_score_on_few_speakers_is_still_uncertain():
    bootstrap = Bootstrap(one_fold([0, 0, 1, 1], [0.1, 0.2, 0.8, 0.9], [0.5] * 4), 20)
    perfect, constant = bootstrap.rows[:1], bootstrap.rows[1:]
    assert bootstrap.estimate("auc", perfect).low < 0.5
    assert bootstrap.difference("auc", perfect, constant, ["fold"]).p > 0.05


def test_an_interval_on_a_difference_stays_within_what_is_possible():
    bootstrap = Bootstrap(one_fold([0, 0, 1, 1], [0.1, 0.2, 0.8, 0.9], [0.9, 0.8, 0.2, 0.1]), 20)
    best, worst = bootstrap.rows[:1], bootstrap.rows[1:]
    assert bootstrap.difference("auc", best, worst, ["fold"]).high == 1
    assert bootstrap.difference("auc", worst, best, ["fold"]).low == -1


def test_a_model_does_not_differ_from_its_copy():
    labels, probabilities = noisy(30, 0.2)
    bootstrap = Bootstrap(one_fold(labels, probabilities, probabilities), 150)
    gap = bootstrap.difference("f1", bootstrap.rows[:1], bootstrap.rows[1:], ["fold"])
    assert gap == (0, 0, 0, 1)


def test_a_paired_test_uses_only_the_examples_that_both_sides_have():
    labels, probabilities = noisy(60, 0.3)
    spoilt = np.concatenate([probabilities[:40], 1 - probabilities[40:]])
    test = paired_test(one_fold(labels, spoilt), one_fold(labels[:40], probabilities[:40]), BINARY)
    assert (test.paired, test.speakers, test.difference, test.p) == (True, 40, 0, 1)


def test_without_shared_speakers_the_test_is_unpaired_and_finds_a_wide_gap():
    good, poor = noisy(90, 0.6), noisy(90, 0.0, seed=4)
    test = paired_test(one_fold(*good), one_fold(*poor, first=100), BINARY)
    assert (test.paired, test.speakers) == (False, 0)
    assert test.difference == pytest.approx(roc_auc_score(*good) - roc_auc_score(*poor))
    assert test.p < 0.01


def test_an_example_is_averaged_over_the_trials_that_have_it():
    answers = pd.concat([one_fold([0, 1], [0.2, 0.4]), one_fold([1, 0], [0.8, 0.1], first=1)])
    assert averaged(answers, ["fold"])["predictions"][0] == pytest.approx([0.2, 0.6, 0.1])


def test_holm_steps_down_and_skips_missing_tests():
    adjusted = holm([0.04, np.nan, 0.01, 0.03, 0.6])
    assert adjusted == pytest.approx([0.09, np.nan, 0.04, 0.09, 0.6], nan_ok=True)


@pytest.mark.parametrize("likeness", [0, 0.95, 1])
def test_the_best_of_many_is_bounded_and_costs_less_for_alike_models(likeness):
    random = np.random.default_rng(0)
    scores = random.normal(size=(300, 12))
    for model in range(1, 12):
        scores[:, model] *= np.sqrt(1 - likeness**2)
        scores[:, model] += likeness * scores[:, model - 1]
    luck = random.normal(size=(20_000, 300)) @ (scores / np.linalg.norm(scores, axis=0))
    drawn = (luck.max(axis=1) > 2.5).mean()
    assert 0.85 * drawn < BestOfMany(scores).p(2.5) < 1.3 * drawn
