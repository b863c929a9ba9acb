"""A few reports from each table of the simulation. `make simulation` runs them all."""

import pytest

from depool_ray.analysis.power import power_from_counts
from depool_ray.tasks import BINARY, SEVERITY
from tests.analysis.simulation import CONFOUNDED, NULL, PLANTED, simulate


@pytest.mark.parametrize("name", ["52 speakers, 36 cells, 1 fold", "25 folds"])
def test_noise_gives_no_claim_and_the_winner_is_at_chance(name):
    rates = simulate(NULL[name], reports=12, seed=7)
    assert rates["any claim"] <= 1 / 12
    assert rates["winner"] == pytest.approx(0.5, abs=0.12)


def test_noise_in_the_shape_of_the_text_study_gives_no_claim():
    assert simulate(NULL["bert-ensembles: 12 themes, 21 cells, 10 seeds"], 2, 7)["any claim"] == 0


def test_the_baseline_alone_would_let_a_confound_win(monkeypatch):
    design = CONFOUNDED["gender XOR age"]
    assert simulate(design, reports=8, seed=7)["win"] == 0
    monkeypatch.setattr("depool_ray.analysis.verdict.association.MOST_TERMS", 0)
    monkeypatch.setattr("depool_ray.analysis.verdict.judgement.RELIABILITY", 1)
    monkeypatch.setattr("depool_ray.analysis.verdict.judgement.STRICT_RELIABILITY", 1)
    assert simulate(design, reports=8, seed=7)["win"] > 0


def test_a_true_auc_of_085_on_80_speakers_wins():
    rates = simulate(PLANTED["strong"], reports=10, seed=7)
    assert rates["mean"] == pytest.approx(0.85, abs=0.04)
    assert rates["win"] >= 0.8


@pytest.mark.parametrize("task", [BINARY, SEVERITY])
def test_the_speakers_that_a_gap_needs_can_detect_it(task):
    for gap, speakers in power_from_counts(task, 80, 24, models=6).speakers_for.items():
        enough = power_from_counts(task, speakers, round(0.3 * speakers), models=6)
        assert enough.detectable_gap == pytest.approx(gap, rel=0.01)


def test_power_falls_with_fewer_folds_more_tests_and_a_rarer_class():
    full = power_from_counts(BINARY, 400, 200)
    for worse in (
        power_from_counts(BINARY, 400, 200, tested_share=0.2),
        power_from_counts(BINARY, 400, 200, models=36, corpora=3),
        power_from_counts(BINARY, 400, 40),
    ):
        assert worse.detectable_gap > full.detectable_gap
        assert worse.detectable_score > full.detectable_score
