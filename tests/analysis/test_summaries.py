import numpy as np
import pandas as pd
import pytest

from depool_ray.analysis.robustness.spread import SOURCES, variance_split
from depool_ray.analysis.robustness.training import (
    optimism,
)
from depool_ray.analysis.scores.summaries import collapse, finished, over_seeds, robustness, wilson
from depool_ray.analysis.verdict.permutations import permutation_tests
from depool_ray.tasks import BINARY
from tests.fake_runs import fake_run


def test_wilson_interval_of_the_papers_collapse_rate():
    assert wilson(24, 72) == pytest.approx((0.24, 0.45), abs=0.005)


def test_failed_and_missing_trials_are_no_collapses(tmp_path):
    results = fake_run(
        tmp_path,
        conditions=["raw", "fixed"],
        bias=lambda trial: 20 * (trial["head"] == "mean" and trial["condition"] == "raw"),
        status=lambda trial: {0: "failed", 1: "missing"}.get(trial["fold"], "done"),
    )
    table = collapse(results).set_index(["condition", "by", "name"])[["trials", "collapsed"]]
    assert list(table.loc["raw", "all", "all"]) == [24, 12]
    assert list(table.loc["raw", "head", "mean"]) == [12, 12]
    assert list(table.loc["fixed", "all", "all"]) == [24, 0]


def test_robustness_names_the_worst_backbone_and_the_spread_over_seeds(tmp_path):
    results = fake_run(tmp_path, effect=lambda trial: 0 if trial["backbone"] == "mfcc" else 3)
    row = robustness(results).set_index("head").loc["mean"]
    f1 = results.trials.query("head == 'mean'").pivot_table("f1", "seed", "backbone")
    assert row["f1_worst_backbone"] == "mfcc"
    assert row["f1_worst"] == pytest.approx(f1["mfcc"].mean())
    assert row["f1_seed_sd"] == pytest.approx(f1.std().mean())


def test_seeds_that_ran_different_folds_give_no_spread(tmp_path):
    results = fake_run(tmp_path, status=lambda t: "done" if t["seed"] == t["fold"] else "missing")
    assert over_seeds(finished(results.trials), BINARY)["f1_seed_sd"].isna().all()


def test_variance_split_recovers_planted_shares():
    axes = ["backbone", "head", "fold", "seed"]
    trials = pd.MultiIndex.from_product([[-1, 1]] * 4, names=axes).to_frame(index=False)
    f1 = trials.eval("backbone + 2 * head + 3 * backbone * head + 4 * fold + 5 * head * fold")
    trials = trials.assign(corpus="c", condition="d", kind="speech", auc=0.5)
    split = variance_split(trials.assign(f1=f1 + 6 * trials["seed"]), BINARY)
    assert list(split["metric"]) == ["f1"]
    assert list(split.loc[0, SOURCES]) == pytest.approx(np.arange(1, 7) ** 2 / 91)


@pytest.mark.parametrize(
    ("task", "metric", "best"), [("binary", "f1", max), ("severity", "rmse", min)]
)
def test_optimism_gap_reaches_the_best_epoch(tmp_path, task, metric, best):
    results = fake_run(tmp_path, heads=["mean"], task=task)
    curves = [result.history[f"test_{metric}"] for result in results.trial_results.values()]
    row = optimism(results, finished(results.trials)).iloc[0]
    assert row[f"best_epoch_{metric}"] == pytest.approx(np.mean([best(one) for one in curves]))
    assert row["gap"] > 0


def test_the_worst_backbone_by_an_error_is_the_one_with_the_largest(tmp_path):
    results = fake_run(tmp_path, task="severity", effect=lambda t: 3 * (t["backbone"] != "mfcc"))
    row = robustness(results).iloc[0]
    assert (row["rmse_worst_backbone"], row["ccc_worst_backbone"]) == ("mfcc", "mfcc")


def test_permutation_p_counts_complete_permutations_only(tmp_path):
    results = fake_run(
        tmp_path,
        permutations=4,
        status=lambda t: "missing" if t["permutation"] == 4 and t["fold"] == 0 else "done",
    )
    auc = permutation_tests(results).set_index("metric").loc["auc"]
    assert (auc["permutations"], auc["p"]) == (3, 1 / 4)
    assert auc["shuffled"] == pytest.approx(0.5, abs=0.12)


def test_permutation_p_is_one_when_every_shuffle_does_better(tmp_path):
    results = fake_run(tmp_path, permutations=3, effect=lambda trial: -3)
    assert permutation_tests(results).set_index("metric").loc["auc", "p"] == 1
