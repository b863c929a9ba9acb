"""Adjusted AUC, held-out groups, controls, change and thresholds, on runs with known answers."""

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.optimize import minimize
from scipy.special import ndtr
from sklearn.metrics import brier_score_loss, recall_score, roc_auc_score

from depool_ray.analysis.cohort import scores_by_site
from depool_ray.analysis.scores.threshold import _calibration_slope, threshold_for
from depool_ray.analysis.verdict import judge
from depool_ray.analysis.verdict.findings import Obstacle, Withheld
from depool_ray.grid.schema import Grid, OperatingPoint
from depool_ray.report.build import write_report
from depool_ray.report.run_view import RunView
from depool_ray.store.records import Predictions
from depool_ray.study.splitters import rotations
from tests.fake_runs import fake_corpus, fake_run

ONE_MODEL = {"backbones": ["mfcc"], "heads": ["linear"], "seeds": [0]}
NOISE = np.random.default_rng(5).normal(size=1000)


def run(where, corpus, **options):
    return fake_run(where, {"clinic": corpus}, **ONE_MODEL | options)


def by_kind(results):
    return {finding.kind: finding for finding in judge(results).findings}


def site(number, label):
    return {"site": "ab"[label ^ (number % 4 == 0)]}


def hears_site(trial, example):
    return 1.5 * (example.attributes["site"] == "b")


def test_the_adjusted_auc_is_near_scikit_learns_within_each_site(tmp_path):
    corpus = fake_corpus("clinic", 200, attributes=site)
    results = run(tmp_path, corpus, effect=lambda trial: 1.2, hears=hears_site)
    [judgement] = judge(results).judgements
    sites = {one["speaker"]: one["attributes"]["site"] for one in corpus["speakers"]}
    table = results.predictions.assign(site=results.predictions["speaker"].map(sites))
    parts = [part for _, part in table.groupby(["fold", "site"]) if part["label"].nunique() == 2]
    aucs = [roc_auc_score(part["label"], part["probability"]) for part in parts]
    within = np.average(aucs, weights=[part["label"].sum() for part in parts])

    answer = judgement.answer
    assert answer.adjusted_for == ("site",)
    assert answer.adjusted.value == pytest.approx(within, abs=0.03)
    assert answer.adjusted.low < within < answer.score.value - 0.04


def test_the_adjusted_auc_is_withheld_where_few_speakers_are_alike(tmp_path):
    def attributes(number, label):
        return {"site": "ab"[label ^ (number % 12 == 0)]}

    results = run(tmp_path, fake_corpus("clinic", 35, attributes=attributes), hears=hears_site)
    assert judge(results).answers[0].adjusted is Withheld.TOO_FEW_ALIKE


@pytest.mark.parametrize("effect", [0, 1.2])
def test_adjusting_for_age_recovers_the_auc_that_was_planted(tmp_path, effect):
    corpus = fake_corpus("clinic", 600, attributes=lambda n, y: {"age": 40 + 9 * (NOISE[n] + y)})
    results = run(
        tmp_path,
        corpus,
        effect=lambda trial: effect,
        hears=lambda trial, example: (example.attributes["age"] - 45) / 9,
    )
    [judgement] = judge(results).judgements
    assert judgement.answer.adjusted.value == pytest.approx(ndtr(effect / 2**0.5), abs=0.04)


def held_out(speakers, group_of, label_of=None):
    corpus = fake_corpus("clinic", speakers, held_out="site", attributes=lambda n, y: {})
    for number, example in enumerate(corpus["speakers"]):
        example["group"] = example["attributes"]["site"] = f"site{group_of(number)}"
        if label_of:
            example["label"] = label_of(number)
    groups = {one["speaker"]: one["group"] for one in corpus["speakers"]}
    folds = rotations({one["speaker"]: one["label"] for one in corpus["speakers"]}, 5, 0, groups)
    return corpus | {"roles": [{s: fold[group] for s, group in groups.items()} for fold in folds]}


def test_a_model_that_hears_only_which_held_out_site_has_more_patients_has_no_signal(tmp_path):
    corpus = held_out(300, lambda n: n % 10, lambda n: int(n // 10 < 4 + 2.4 * (n % 10)))
    results = run(
        tmp_path, corpus, effect=lambda trial: 0, hears=lambda t, example: int(example.group[4:])
    )
    assert results.trials["auc"].mean() > 0.6
    assert by_kind(results).keys() & {"win", "signal", "confound", "nothing"} == {"nothing"}


def test_a_real_signal_wins_in_held_out_sites_and_each_has_its_score(tmp_path):
    results = run(tmp_path, held_out(200, lambda n: n % 10))
    assert "win" in by_kind(results)
    table = scores_by_site(results, judge(results).winners[0].answers, 200).set_index("group")
    own = results.predictions[results.predictions["speaker"].str.endswith("3")]
    assert table.loc["site3", "auc"] == pytest.approx(roc_auc_score(own.label, own.probability))
    assert list(table["speakers"]) == [20] * 10


def test_a_family_is_one_witness(tmp_path):
    def hears(trial, example):
        return 3 * (NOISE[int(example.group[4:])] + 0.6 * example.label)

    corpus = held_out(150, lambda n: n // 5, lambda n: n // 5 % 2)
    grouped = run(tmp_path / "families", corpus, effect=lambda trial: 0, hears=hears)
    apart = grouped.stored_plan.model_copy(deep=True)
    for number, example in enumerate(apart.corpora["clinic"].examples):
        apart.corpora["clinic"].examples[number] = example.model_copy(update={"group": None})
    ungrouped = type(grouped)(grouped.folder, apart, grouped.trial_results)
    assert "win" in by_kind(ungrouped)
    assert "nothing" in by_kind(grouped)
    assert judge(grouped).winners[0].estimate.low < judge(ungrouped).winners[0].estimate.low - 0.05


def test_the_unmatched_are_no_loss(tmp_path):
    corpus = fake_corpus("clinic", excluded={"unmatched": 41})
    assert "excluded" not in by_kind(run(tmp_path, corpus))


@pytest.mark.parametrize("control", ["silence", "other-voice"])
def test_a_control_that_predicts_the_label_is_a_confound_and_bars_the_win(tmp_path, control):
    def room(trial, example):
        return 4.0 * (example.label ^ example.id.endswith(("3", "7"))) - 2

    options = {"controls": [control], "effect": lambda trial: 0, "hears": room}
    results = run(tmp_path / "room", fake_corpus("clinic", 120), **options)
    found = by_kind(results)
    assert (found["confound"].rivals, found["signal"].rivals) == ((control,), (control,))
    assert control in RunView(results).findings.set_index("finding")["text"]["confound"]
    assert len(results.trials) == 5

    clean = by_kind(run(tmp_path / "clean", fake_corpus("clinic", 120), controls=[control]))
    assert control in clean["win"].rivals


def test_no_win_before_the_controls_have_finished_or_beside_a_second_voice(tmp_path):
    def status(trial):
        return "missing" if "control" in trial else "done"

    waiting = run(tmp_path / "a", fake_corpus("clinic"), controls=["silence"], status=status)
    assert by_kind(waiting)["signal"].obstacle is Obstacle.UNCONTROLLED
    speakers = [f"person{number:03}" for number in range(20)]
    problem = {"where": "", "what": "", "action": "", "kind": "second-voice", "speakers": speakers}
    found = by_kind(run(tmp_path / "b", fake_corpus("clinic", problems=[problem])))
    assert (found["second-voice"].speakers, found["signal"].obstacle) == (20, Obstacle.SECOND_VOICE)


@pytest.mark.parametrize(
    ("attributes", "task", "option"),
    [
        (lambda n, y: {"age: years": 40 + 9 * (NOISE[n] + 2 * y)}, "binary", "match"),
        (lambda n, y: {"site": f"s{n % 2 + 2 * (y ^ (n % 7 == 0))}"}, "binary", "hold_out"),
        (lambda n, y: {"age": 40 + 9 * (NOISE[n] + 3 * y)}, "severity", "keep"),
        (lambda n, y: {"sex": "fm"[y ^ (n % 7 == 0)]}, "severity", "keep"),
    ],
)
def test_a_confound_ends_with_a_line_that_a_grid_accepts(tmp_path, attributes, task, option):
    results = run(tmp_path, fake_corpus("clinic", 80, attributes=attributes), task=task)
    text = RunView(results).findings.set_index("finding")["text"]["confound"]
    line = yaml.safe_load(text[text.rindex(f" {option}: ") :])
    [column] = attributes(0, 0)
    assert column in line[option]
    corpus = {"format": "manifest", "path": "m.csv"} | line
    Grid(corpora={"clinic": corpus}, backbones=["mfcc"], heads=["linear"], task=task)


def visits(change):
    corpus = fake_corpus("clinic", 50, visits=3)
    for number, example in enumerate(corpus["speakers"]):
        week = example["visit_order"] = number % 3
        example["score"] = 9 + 5 * NOISE[500 + number // 3] + change(number, week)
    return corpus


def trait(trial, example):
    return 2 * NOISE[500 + int(example.speaker[6:])]


@pytest.mark.parametrize(
    ("change", "effect", "hears", "expected"),
    [
        (lambda n, week: 3 * NOISE[n], 4, lambda t, e: 0, (True, True)),
        (lambda n, week: 2 * NOISE[n], 0, trait, (False, False)),
        (
            lambda n, week: NOISE[n] - 2 * week,
            0,
            lambda trial, example: trait(trial, example) - example.visit_order,
            (True, False),
        ),
    ],
    ids=["hears the score", "hears a trait", "hears the visit while all improve"],
)
def test_only_a_model_that_hears_change_follows_it(tmp_path, change, effect, hears, expected):
    results = run(tmp_path, visits(change), task="severity", effect=lambda t: effect, hears=hears)
    found = by_kind(results)["change"]
    assert (found.goes_with_change, found.follows) == expected

    table = results.predictions.set_index(["speaker", "visit"])[["label", "prediction"]]
    centred = table - table.groupby("speaker").transform("mean")
    assert found.within_r.value == pytest.approx(centred.corr().iloc[0, 1])
    later, first = table.drop("week0", level="visit"), table.xs("week0", level="visit")["label"]
    assert found.rmse == pytest.approx(((later.prediction - later.label) ** 2).mean() ** 0.5)
    carried = later["label"].sub(first, level="speaker")
    assert found.carried_forward_rmse == pytest.approx((carried**2).mean() ** 0.5)
    if expected == (False, False):  # the variances of the trait, the speaker and the noise
        assert found.icc == pytest.approx(4.72 / 4.97, abs=0.03)


def test_the_threshold_just_reaches_its_aim_on_the_validation_speakers():
    random = np.random.default_rng(0)
    for _ in range(50):
        labels, aim = np.arange(random.integers(2, 30)) % 2, random.choice([0.5, 0.8, 1])
        values = (random.random(len(labels)) + labels / 3) * 0.75
        validation = Predictions(examples=[], targets=labels.tolist(), values=values, scores={})
        for label, measure in enumerate(["specificity", "sensitivity"]):
            called = values > threshold_for(validation, OperatingPoint(**{measure: aim}))
            reached = recall_score(labels, called, pos_label=label)
            assert aim <= reached < aim + 1 / (labels == label).sum()


def test_a_misplaced_threshold_is_a_finding_until_an_operating_point_moves_it(tmp_path):
    corpus = fake_corpus("clinic", 200)
    results = run(tmp_path / "half", corpus, bias=lambda trial: -1.8)
    labels, chances = results.predictions["label"], results.predictions["probability"]
    found = by_kind(results)["threshold"]
    assert (found.measure, found.overall) == ("sensitivity", recall_score(labels, chances > 0.5))

    point = {"sensitivity": 0.8, "prevalence": 0.1}
    moved = run(tmp_path / "moved", corpus, bias=lambda trial: -1.8, operating_point=point)
    assert "threshold" not in by_kind(moved)
    row = judge(moved).at_threshold[0].iloc[0]
    assert row["sensitivity_low"] < 0.8 < row["sensitivity_high"]
    assert row["brier"] == pytest.approx(brier_score_loss(labels, chances))
    hits, alarms = 0.1 * row["sensitivity"], 0.9 * (1 - row["specificity"])
    assert row["ppv"] == pytest.approx(hits / (hits + alarms))
    # Normal scores two deviations apart have log odds of twice the score.
    assert row["calibration_slope_low"] < 2 < row["calibration_slope_high"]


@pytest.mark.parametrize("seed", range(5))
def test_the_calibration_slope_has_the_greatest_likelihood(seed):
    random = np.random.default_rng(seed)
    labels = (random.random(80) < 0.2).astype(float)
    logits = 3 * (labels + random.normal(size=80)) - 4

    def deviance(line):
        outputs = line[0] + line[1] * logits
        return np.sum(np.logaddexp(0, outputs) - labels * outputs)

    ours = _calibration_slope(pd.DataFrame({"logit": logits, "label": labels}), 1)
    assert ours[0] == pytest.approx(minimize(deviance, [0, 0]).x[1], rel=1e-4)


def test_a_threshold_that_fails_at_one_site_names_it(tmp_path):
    corpus = fake_corpus("clinic", 200, attributes=lambda n, y: {"site": "abcd"[n % 4]})
    results = run(
        tmp_path, corpus, effect=lambda t: 3, hears=lambda t, e: -3 * (e.attributes["site"] == "c")
    )
    assert list(by_kind(results)["threshold"].groups) == ["site c"]


def test_partitions_that_disagree_are_counted_and_one_says_when_it_is_close(tmp_path):
    corpus = fake_corpus("clinic", folds=15)
    results = run(tmp_path, corpus, effect=lambda trial: 3 * (trial["fold"] < 10))
    assert by_kind(results)["win"].partitions == ("win", "win", "nothing")
    assert "nothing in 1" in RunView(results).findings.set_index("finding")["text"]["win"]

    close = {}
    for effect in (-1, 0.8, 4):
        one = run(tmp_path / str(effect), fake_corpus("clinic"), effect=lambda t, e=effect: e)
        close[effect] = judge(one).judgements[0].outcomes[0].is_close
    assert close == {-1: False, 0.8: True, 4: False}


def test_there_is_no_win_where_most_partitions_find_nothing(tmp_path):
    def effect(trial):
        return 6 if trial["fold"] < 10 else 0.3

    found = by_kind(run(tmp_path, fake_corpus("clinic", folds=25), effect=effect))["signal"]
    assert (found.obstacle, found.partitions.count("nothing")) == (Obstacle.SPLIT, 3)


def test_the_files_for_a_paper_are_written(tmp_path):
    balance = [{"attribute": "age", "before": 0.9, "after": 0.02}]
    corpus = visits(lambda n, week: NOISE[n])
    corpus["matching"] = {"on": ["*age*"], "caliper": 0.2, "balance": balance}
    write_report(run(tmp_path, corpus))
    summary = tmp_path / "summary"
    assert pd.read_csv(summary / "balance.csv").iloc[0]["after"] == 0.02
    assert {"adjusted_auc", "adjusted_auc_low"} <= set(pd.read_csv(summary / "winner.csv"))
    assert pd.read_csv(summary / "change.csv")["icc"].iloc[0] > 0.5
    assert "\\*age\\*" in (summary / "methods.md").read_text()
    assert "@article{faraggi2003," in (summary / "references.bib").read_text()


def test_sites_of_one_class_each_count_as_witnesses(tmp_path):
    corpus = held_out(240, lambda n: n // 8, lambda n: n // 8 % 2)
    assert "win" in by_kind(run(tmp_path, corpus, effect=lambda trial: 4))


def test_a_transfers_intervals_at_the_threshold_allow_for_its_training_corpus(tmp_path):
    corpora = {name: fake_corpus(name, 120) for name in "ab"}
    verdict = judge(fake_run(tmp_path, corpora, transfer=[("a", "b")], **ONE_MODEL))
    own, _, transfer = [table.iloc[0] for table in verdict.at_threshold]
    widths = [row["sensitivity_high"] - row["sensitivity_low"] for row in (own, transfer)]
    assert widths[1] == pytest.approx(widths[0], abs=0.06)
