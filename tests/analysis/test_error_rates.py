"""The levels at which claims are made, and a few reports from each part of `make simulation`."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from depool_ray.analysis import budget
from depool_ray.analysis.budget import power_of
from depool_ray.analysis.verdict import association, judge, rivals
from depool_ray.analysis.verdict.association import Association, example_scores
from depool_ray.analysis.verdict.judgement import Judgement
from depool_ray.tasks import BINARY
from tests.analysis.simulated_confounds import moderate_age, poor_measure
from tests.analysis.simulated_studies import Design, simulated_verdict
from tests.analysis.simulation import BADLY_MEASURED, ILL_CLASSES, LARGE, NULL, PLANTED, simulate
from tests.fake_runs import fake_corpus, fake_run

BERT = Design(100, 0.28, corpora=12, backbones=7, seeds=10, folds=1, last_epoch=True)


@pytest.mark.parametrize("name", ["52 speakers, 36 cells, 1 fold", "25 folds"])
def test_noise_gives_no_claim_and_the_winner_is_at_chance(name):
    rates = simulate(NULL[name], count=12, seed=7)
    assert rates["claim"] <= 1 / 12
    assert rates["score"] == pytest.approx(0.5, abs=0.12)


def test_noise_in_the_shape_of_the_text_study_gives_no_claim():
    assert simulate(BERT, 1, 7)["claim"] == 0


@pytest.mark.parametrize(
    "name", ["reliability 0.4, 189 speakers", "reliability 0.4 beside gender, 600 speakers"]
)
def test_a_badly_measured_confound_wins_only_without_the_allowance(name, monkeypatch):
    assert simulate(BADLY_MEASURED[name], 4, seed=7)["win"] == 0
    monkeypatch.setattr(association._Regression, "_heard_rivals", lambda *_: ([], [], set()))
    assert simulate(BADLY_MEASURED[name], 4, seed=7)["win"] >= 0.75


def test_sites_that_nobody_recorded_are_named_and_win_only_if_nobody_looks(monkeypatch):
    design = replace(BADLY_MEASURED["8 unrecorded sites that stand out, 189 speakers"], sites=1)
    [judgement] = simulated_verdict(design, np.random.default_rng(7)).judgements
    [confound] = judgement.confounds
    assert confound.rivals == (rivals.FEATURE_GROUPS,)
    assert 5 <= confound.feature_groups <= 8  # sites that sound alike count as one
    assert judgement.answer.outcome.kind == "signal"
    monkeypatch.setattr(rivals, "SOURCES", [rivals.columns])
    assert Judgement(judgement.dataset, 1).answer.outcome.kind == "win"


def test_classes_that_stand_apart_in_the_features_are_no_confound():
    rates = simulate(Design(distance=12, **LARGE), 3, seed=7)
    assert (rates["win"], rates["confound"]) == (1, 0)


def test_a_true_effect_wins_beside_a_site_that_is_heard():
    rates = simulate(PLANTED["medium, beside a heard site that is split 85/15, 189 speakers"], 8, 7)
    assert rates["win"] >= 0.6
    assert rates["adjusted"] == pytest.approx(rates["true adjusted"], abs=0.06)


def test_the_interval_lies_above_chance_just_where_a_signal_is_claimed(monkeypatch):
    rates = simulate(PLANTED["weak"], 10, seed=7)
    assert 0 < rates["claim"] < 1
    assert rates["disagrees"] == 0
    monkeypatch.setattr("depool_ray.analysis.verdict.judgement.in_agreement", lambda one, *_: one)
    assert simulate(PLANTED["weak"], 10, seed=7)["disagrees"] > 0


def plain_verdict_of_the_docs():
    page = (Path(__file__).parents[2] / "docs" / "verdict.md").read_text()
    names = {}
    exec(page.split("```python")[1].split("```")[0], names)
    return names["verdict"]


def test_the_plain_verdict_in_the_docs_agrees_with_the_product(monkeypatch):
    plain, random = plain_verdict_of_the_docs(), np.random.default_rng(7)
    monkeypatch.setattr(rivals, "SOURCES", [rivals.columns])
    ours, theirs = [], []
    for distance in (0, 0, 1.2, 2.5) * 2:
        for population, column in ((poor_measure, "fatigue"), (moderate_age, "age")):
            design = Design(300, backbones=1, distance=distance, population=population, **LARGE)
            dataset = simulated_verdict(design, random).judgements[0].dataset
            study = replace(dataset.study, columns=[dataset.study.column(column)])
            [test] = Judgement(replace(dataset, study=study), 1).model_tests
            ours.append([test.signal_p, test.added_p])

            predictions = pd.concat(
                pd.Series(trial.predictions, trial.examples)
                for trial in dataset.answers.itertuples()
            )
            fold = (dataset.roles == "test").argmax(axis=0)
            arrays = predictions[dataset.examples.index].to_numpy(), study.values(column).to_numpy()
            theirs.append(plain(dataset.targets, fold, *arrays, dataset.features))
    ours, theirs = (norm.isf(np.clip(p_values, 1e-4, 0.5)) for p_values in (ours, theirs))
    np.testing.assert_equal(ours > 1.96, theirs > 1.96)
    assert np.abs(ours - theirs).mean() < 0.2
    assert 4 <= np.sum(ours[:, 1] > 1.96) <= 8 < np.sum(ours[:, 0] > 1.96)


def test_a_true_auc_of_085_on_80_speakers_wins():
    rates = simulate(PLANTED["strong"], count=10, seed=7)
    assert rates["score"] == pytest.approx(0.85, abs=0.04)
    assert rates["win"] >= 0.8


@pytest.mark.parametrize(
    "name", ["at the detectable score, 1 cell", "the same, 10 positives of 100"]
)
def test_a_model_of_the_auc_that_power_promises_is_mostly_found(name):
    rates = simulate(PLANTED[name], count=20, seed=7)
    assert rates["score"] == pytest.approx(rates["promised"], abs=0.03)
    assert rates["claim"] >= 0.7


@pytest.mark.parametrize("name", ["8 positives of 80", "patients have more visits"])
def test_under_noise_the_z_score_of_a_signal_is_no_wider_than_a_standard_normal(name):
    random, scores = np.random.default_rng(3), []
    for _ in range(60):
        design = replace(NULL[name], backbones=1, heads=1, seeds=1)
        [judgement] = simulated_verdict(design, random).judgements
        dataset = judgement.dataset
        ranks = example_scores(dataset, dataset.answers, np.zeros(5, int))[:, 0]
        scores.append(Association(dataset, [], []).signal(ranks).z)
    assert 0.6 < np.sqrt(np.mean(np.square(scores))) < 1.15


def test_the_shares_of_the_error_rate_are_the_documented_ones():
    shares = budget.SIGNAL_SHARE, budget.DIFFERENCE_SHARE, budget.COLLAPSE_SHARE, budget.SIDE_SHARE
    assert shares == (0.025, 0.015, 0.005, 0.005)
    assert sum(shares) == pytest.approx(budget.ALPHA) == budget.CONFOUND_ALARMS == 0.05
    assert list(budget.side_claims([0.0006, 0.0013])) == [True, False]


def assert_claims_stop_at(level, p_values, claims):
    """Some p-values must lie just either side of the level, or a wrong one would pass."""
    p_values = np.array(p_values)
    assert ((p_values > level) & (p_values < 3 * level)).any()
    assert ((p_values > level / 3) & (p_values <= level)).any()
    assert list(claims) == list(p_values <= level)


def test_four_corpora_share_the_rate_of_false_signals_and_differences(tmp_path):
    corpora = {name: fake_corpus(name, 60, seed=ord(name)) for name in "abcd"}
    heads = [f"head{number}" for number in range(12)]
    results = fake_run(
        tmp_path, corpora, ["mfcc"], heads, effect=lambda trial: 0.17 * int(trial["head"][4:])
    )
    judgements = judge(results).judgements
    tests = [test for one in judgements for test in one.model_tests]
    assert_claims_stop_at(0.025 / 4, [t.signal_p for t in tests], [t.has_signal for t in tests])
    pairs = pd.DataFrame([pair for one in judgements if one.with_signal for pair in one.main_pairs])
    assert_claims_stop_at(0.015 / 4, pairs["p_holm"], pairs["separated"])


def test_corpora_share_the_rates_of_false_blame_and_of_false_confounds(tmp_path, monkeypatch):
    levels = {}
    for test in ("find_confounds", "find_culprits"):
        monkeypatch.setattr(
            f"depool_ray.analysis.verdict.judgement.{test}",
            lambda *arguments, test=test: levels.update({test: arguments[-1]}) or [],
        )
    corpora = {name: fake_corpus(name) for name in "ab"}
    assert judge(fake_run(tmp_path, corpora, bias=lambda trial: 20)).findings
    assert levels == {"find_confounds": 0.05 / 2, "find_culprits": 0.005 / 2}


def test_the_best_of_unrelated_models_pays_as_bonferroni_would_charge_it():
    scores = np.eye(7)
    assert budget.BestOfMany(scores, families=2).p(3.2) == pytest.approx(14 * norm.sf(3.2), 0.01)
    assert budget.BestOfMany(np.ones((5, 7))).p(3.2) == pytest.approx(norm.sf(3.2), 0.01)


def test_power_falls_with_fewer_folds_more_tests_and_a_rarer_class():
    full = power_of(BINARY, np.arange(400) < 200, 400)
    for worse in (
        power_of(BINARY, np.arange(400) < 200, 400, tested_share=0.2),
        power_of(BINARY, np.arange(400) < 200, 400, models=36, corpora=3),
        power_of(BINARY, np.arange(400) < 40, 400),
    ):
        assert worse.detectable_gap > full.detectable_gap
        assert worse.detectable_score > full.detectable_score


def test_pairs_of_classes_share_one_error_rate_and_alike_illnesses_win_nothing():
    design = ILL_CLASSES["4 classes, the same, and a site marks one illness"]
    [judgement] = simulated_verdict(design, np.random.default_rng(7)).judgements
    levels = [pair.signal_level for pair in judgement.questions]
    assert levels == pytest.approx([budget.SIGNAL_SHARE / 6] * 6)
    rates = simulate(design, 3, seed=7)
    assert rates["alike won"] == 0
    assert min(rates["alike claimed"], rates["others won"]) > 0.5
