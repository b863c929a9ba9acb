"""`degrade` and `learning_curve`, from the plan to the report."""

import json

import numpy as np
import pandas as pd
import pytest
import soundfile
from scipy.signal import butter, sosfilt
from sklearn.metrics import recall_score, roc_auc_score

from depool_ray import BadInput
from depool_ray.analysis.verdict import judge
from depool_ray.analysis.verdict.fragile import fragile_findings
from depool_ray.tasks import BINARY
from tests.tiny import Study, invoke, probabilities, voice

LINEAR = {"heads": ["linear"], "training": {}, "folds": 5}


@pytest.fixture(scope="module")
def hissing(tmp_path_factory):
    """The label lies only in a hiss above 5 kHz."""
    study = Study(tmp_path_factory.mktemp("hissing"), 40).set(**LINEAR)
    for number, row in enumerate(study.rows):
        white = np.random.default_rng(number).normal(0, 0.1 * row["label"], 48_000)
        hiss = sosfilt(butter(12, 5000, "highpass", fs=16_000, output="sos"), white)
        soundfile.write(study.folder / row["audio"], voice(number, 3) + hiss, 16_000)
    study.before = study.run_serially()
    study.set(degrade=["phone", "noise"], learning_curve=[0.25, 0.5])
    study.added = study.work()
    study.checked = json.loads(invoke(*study.arguments("check"), "--json").stdout)
    study.after = study.run_serially()
    assert invoke(*study.arguments()).exit_code == 0
    return study


def summary(study, name):
    return pd.read_csv(study.out / f"summary/{name}.csv")


def test_adding_them_repeats_no_work_and_changes_no_result(hissing):
    assert hissing.added.feature_files == 2 * 40
    assert len(hissing.added.trials) == 2 * 5 + 2 * 5
    assert not any(axes.is_reported for axes in hissing.added.axes.values())
    counts = [hissing.checked[f"{kind}trials"] for kind in ("", "degraded_", "learning_curve_")]
    assert counts == [5, 10, 10]
    pd.testing.assert_frame_equal(hissing.after.trials, hissing.before.trials)
    assert probabilities(hissing.after) == probabilities(hissing.before)
    assert not hissing.work()


def test_a_label_above_the_telephone_band_is_fragile_under_phone(hissing):
    findings = summary(hissing, "findings")
    [phone] = [text for text in findings[findings.finding == "fragile"].text if "phone" in text]
    assert "loses its ranking" in phone


def test_the_degraded_scores_are_scikit_learns_of_the_stored_answers(hissing):
    table = summary(hissing, "degraded").set_index(["degrade", "metric"])
    for degradation, trials in hissing.after.degraded.groupby("degrade"):
        tests = [hissing.after.trial_results[key].test for key in trials.key]
        expected = {"auc": [roc_auc_score(one.targets, one.values) for one in tests]}
        for label, metric in enumerate(("specificity", "sensitivity")):
            calls = [(one.targets, np.array(one.values) > 0.5) for one in tests]
            expected[metric] = [recall_score(*one, pos_label=label) for one in calls]
        for metric, scores in expected.items():
            row = table.loc[degradation, metric]
            assert row.degraded == pytest.approx(np.mean(scores), abs=1e-4)
            assert row.clean == pytest.approx(hissing.before.trials[metric].mean(), abs=1e-4)
            assert row.change_low <= row.change <= row.change_high


def test_a_label_in_the_band_keeps_its_ranking(tmp_path):
    study = Study(tmp_path, 30).set(**LINEAR, backbones=["acoustic"], degrade=["noise"])
    scores = judge(study.run_serially()).degraded.set_index("metric")
    assert scores.degraded["auc"] > 0.9


@pytest.mark.parametrize(
    ("change", "p", "lost"), [(-0.3, 1e-4, 1), (-0.3, 0.2, 0), (-0.02, 1e-9, 0), (0.3, 1e-4, 0)]
)
def test_only_a_sure_and_sizeable_loss_is_fragile(change, p, lost):
    row = {"corpus": "c", "degrade": "phone", "metric": "auc", "clean": 0.6, "change": change}
    scores = pd.DataFrame([row | {"degraded": 0.6 + change, "p": p}])
    assert len(fragile_findings(scores, BINARY)) == lost


def test_the_curve_has_each_share_and_ends_at_the_reports_score(hissing):
    curve = summary(hissing, "learning-curve")
    assert curve.share.tolist() == [0.25, 0.5, 1]
    assert curve.speakers.tolist() == [6, 12, 24]
    assert curve.auc.iloc[-1] == pytest.approx(hissing.before.trials.auc.mean(), abs=1e-4)
    assert (curve.auc_low <= curve.auc).all()
    assert invoke("export", hissing.out, hissing.folder / "public").exit_code == 0
    assert (hissing.folder / "public/summary/learning-curve.pdf").exists()


@pytest.mark.parametrize("design", ["speakers", "visits", "pairs", "scores"])
def test_shares_are_nested_and_stratified_and_test_the_same_people(tmp_path, design):
    study = Study(tmp_path, 40).set(**LINEAR, backbones=["tfidf"], learning_curve=[0.3, 0.6])
    for number, row in enumerate(study.rows):
        row["age"] = 30 + number // 2
        if design == "scores":
            row["label"] = number % 17
    if design == "visits":
        study.rows = [row | {"week": week} for row in study.rows for week in (0, 8)]
    study.save_manifest()
    options = {"visits": {"columns": {"visit": "week"}}, "pairs": {"match": ["age"]}}
    study.set_corpus(**options.get(design, {}))
    trials = study.set(task="severity" if design == "scores" else "binary").plan().trials
    for axes, whole in trials.items():
        if not axes.is_reported:
            continue
        parts = [trials[axes._replace(share=share)] for share in (0.3, 0.6)]
        small, middle, large = [set(one.train_examples) for one in (*parts, whole)]
        assert small < middle < large
        for part in parts:
            assert part.scored_examples == whole.scored_examples
            targets = np.array(part.split.targets)[part.train_examples]
            if design != "scores":
                assert abs(targets.mean() - 0.5) < 0.1
            speakers = set(part.inputs.speakers_at(part.train_examples))
            assert len(part.train_examples) == len(speakers) * (2 if design == "visits" else 1)


def test_a_share_of_too_few_speakers_is_refused(study):
    with pytest.raises(BadInput, match="larger share"):
        study.set(learning_curve=[0.1]).plan()


def test_scores_and_searches_are_degraded_too(tmp_path):
    study = Study(tmp_path, 20).set(task="severity", degrade=["room"], folds=5)
    for number, row in enumerate(study.rows):
        row["label"] = 10 * row["label"] + number % 5
    study.save_manifest()
    results = study.set(training={"epochs": [1, 2]}).run_serially()
    assert results.degraded.chosen.tolist() == results.trials.chosen.tolist()
    assert judge(results).degraded.metric.tolist() == ["ccc", "rmse", "mae"]


def test_degrade_says_so_where_no_model_hears_audio(study):
    study.set(**LINEAR, backbones=["tfidf"], degrade=["phone"])
    assert "`degrade` does nothing" in invoke(*study.arguments("check")).stderr
