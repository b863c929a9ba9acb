import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import f1_score, roc_auc_score

from depool_ray.analysis.bootstrap import Bootstrap, holm, stratified_counts, weighted_scores
from tests.analysis.simulation import SCENARIOS, simulate


def one_fold(labels, *answers):
    shared = {"fold": 0, "seed": 0, "speakers": np.arange(len(labels)), "labels": np.array(labels)}
    return pd.DataFrame([shared | {"probabilities": np.array(answer)} for answer in answers])


def noisy(speakers, effect):
    labels = np.arange(speakers) % 3 == 0
    noise = np.random.default_rng(3).normal(0, 0.2, speakers)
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
    ours = weighted_scores(labels, probabilities, counts)
    for column, weights in enumerate(counts.T):
        auc = roc_auc_score(labels, probabilities, sample_weight=weights)
        f1 = f1_score(labels, probabilities > 0.5, sample_weight=weights)
        assert (ours["auc"][column], ours["f1"][column]) == pytest.approx((auc, f1))


def test_without_shared_speakers_the_interval_is_scipys():
    labels, probabilities = noisy(300, 0.15)
    bootstrap = Bootstrap(one_fold(labels, probabilities), corpus_size=10**9)

    def auc(ill, well, axis):
        return stats.mannwhitneyu(ill, well, axis=axis).statistic / (100 * 200)

    classes = probabilities[labels == 1], probabilities[labels == 0]
    theirs = stats.bootstrap(classes, auc, n_resamples=2000, method="percentile", random_state=0)
    ours = bootstrap.estimate("auc", bootstrap.rows)
    assert ours[1:] == pytest.approx(theirs.confidence_interval, abs=0.01)


def test_the_rank_test_is_scipys():
    labels = np.arange(40) % 2
    probabilities = np.random.default_rng(0).random(40) + 0.2 * labels
    bootstrap = Bootstrap(one_fold(labels, probabilities), corpus_size=10**9)
    classes = probabilities[labels == 1], probabilities[labels == 0]
    theirs = stats.mannwhitneyu(*classes, method="asymptotic", use_continuity=False)
    assert bootstrap.chance_p(bootstrap.rows) == pytest.approx(theirs.pvalue)


def test_seeds_add_no_speakers():
    answers = one_fold(*noisy(30, 0.2))
    once = Bootstrap(answers, 150)
    repeated = Bootstrap(pd.concat(answers.assign(seed=seed) for seed in range(10)), 150)
    assert repeated.estimate("auc", repeated.rows) == pytest.approx(once.estimate("auc", once.rows))


def test_folds_are_scored_apart_and_never_pooled():
    low = one_fold([0, 1], [0.1, 0.2])
    high = one_fold([0, 1], [0.8, 0.9]).assign(fold=1, speakers=[np.array([2, 3])])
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


def test_holm_steps_down_and_skips_missing_tests():
    adjusted = holm([0.04, np.nan, 0.01, 0.03, 0.6])
    assert adjusted == pytest.approx([0.09, np.nan, 0.04, 0.09, 0.6], nan_ok=True)


@pytest.mark.parametrize(
    "name",
    ["weak, 3 seeds", "strong, 3 seeds, 30% collapse", "strong, 5 seeds, all seeds collapse"],
)
def test_intervals_cover_and_equal_models_stay_equal_when_retrained(name):
    rates = simulate(SCENARIOS[name], studies=400, seed=7)
    assert min(rates["auc covered"], rates["f1 covered"]) >= 0.93
    assert max(rates["auc different"], rates["f1 different"]) <= 0.07


def test_the_same_simulation_fails_without_the_correction(monkeypatch):
    monkeypatch.setattr("depool_ray.analysis.bootstrap.OVERLAP_WEIGHT", 0)
    assert simulate(SCENARIOS["weak, 3 seeds"], studies=400, seed=7)["auc different"] > 0.07


def test_a_planted_difference_is_found():
    assert simulate(SCENARIOS["strong against none"], studies=100, seed=7)["auc different"] > 0.6
