"""`task: classes` from a table to the report: who is told from whom, and what is refused."""

import html
import io
import re

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from depool_ray.analysis.results import AXES, Results
from depool_ray.errors import BadInput
from depool_ray.plan.describe import run_info, stored_plan
from depool_ray.plan.stored import write_plan
from depool_ray.report.build import write_report
from depool_ray.store.runs import RunFolder
from tests.tiny import Study, invoke

NAMES = ["control", "MDD", "bipolar"]
pytestmark = pytest.mark.usefixtures("without_rendering")


def study_of(folder, labels, heard=None, **columns):
    """Speakers with these labels and columns, whose features carry what is `heard` in noise."""
    study, size = Study(folder, speakers=0), len(labels)
    speakers = [f"p{number:03}" for number in range(size)]
    table = pd.DataFrame({"speaker": speakers, "label": labels, **columns})
    table.to_csv(folder / "manifest.csv", index=False)
    features = pd.DataFrame(np.random.default_rng(0).normal(size=(size, 5))).add_prefix("f")
    for title, values in (heard or {}).items():
        features[title] += 2.5 * np.array(values)
    features.assign(speaker=speakers).to_csv(folder / "features.csv", index=False)
    backbone = {"name": "measures", "table": "features.csv"}
    return study.set(task="classes", backbones=[backbone], heads=["linear"], folds=5, training={})


def reported(study):
    results = study.run_serially()
    assert set(results.trials["status"]) == {"done"}
    write_report(results)
    page = html.unescape((study.out / "report.html").read_text())
    assert not re.search(r"\b(nan|None)\b|<NA>", page)
    pairs = pd.read_csv(study.out / "summary/class-pairs.csv")
    found = {frozenset([row.first, row.second]): row.finding for row in pairs.itertuples()}
    return results, page, lambda *names: found[frozenset(names)]


def findings_of(study):
    return pd.read_csv(study.out / "summary/findings.csv").groupby("finding")["text"].sum()


LABELS = np.array(NAMES * 35)


def test_a_model_that_only_hears_who_is_ill_is_not_said_to_tell_the_illnesses_apart(tmp_path):
    study = study_of(tmp_path, LABELS, {"f0": LABELS != "control"})
    results, page, finding = reported(study)
    assert finding("MDD", "control") == finding("bipolar", "control") == "win"
    assert finding("MDD", "bipolar") == "nothing"
    claim = (
        "a model tells “control” from “bipolar” and “MDD” from “control”; none is shown to tell "
        "“MDD” from “bipolar”"
    )
    assert f"<strong>It works in part:</strong> {claim}." in page
    assert claim in findings_of(study)["win"]

    predictions = pd.read_csv(study.out / "predictions.csv")
    names = sorted(NAMES)
    for axes, rows in predictions.groupby(AXES):
        trial = results.trials.set_index(AXES).loc[axes]
        probabilities = rows[[f"probability_{name}" for name in names]]
        auc = metrics.roc_auc_score(rows["label"], probabilities, multi_class="ovr")
        assert trial["auc"] == pytest.approx(auc)
        uar = metrics.balanced_accuracy_score(rows["label"], rows["predicted"])
        assert trial["balanced_accuracy"] == pytest.approx(uar)
    shares = pd.read_csv(study.out / "summary/confusion.csv").pivot(
        index="true", columns="predicted", values="share"
    )
    expected = metrics.confusion_matrix(
        predictions["label"], predictions["predicted"], labels=names, normalize="true"
    )
    assert shares.loc[names, names].to_numpy() == pytest.approx(expected, abs=1e-4)
    effects = pd.read_csv(study.out / "summary/effects.csv").query("feature == 'f0'")
    assert effects["effect"].tolist() == pytest.approx([-2.5, 0, 2.5], abs=0.7)


def test_a_site_that_marks_one_class_gives_it_no_win_and_leaves_the_others_theirs(tmp_path):
    at_ward = (LABELS == "bipolar") == (np.random.default_rng(1).random(len(LABELS)) < 0.9)
    heard = {"f0": at_ward, "f1": LABELS == "MDD"}
    study = study_of(tmp_path, LABELS, heard, site=np.where(at_ward, "ward", "town"))
    _, _, finding = reported(study)
    assert (finding("bipolar", "control"), finding("MDD", "control")) == ("signal", "win")
    confound = findings_of(study)["confound"]
    assert re.match("“(MDD|control)” can be told from “bipolar” by site alone", confound)
    assert "from “control”" not in confound
    baselines = pd.read_csv(study.out / "summary/baselines.csv").set_index("name")["auc"]
    assert baselines["one class for all"] == 0.5 < 0.65 < baselines["site"]


def test_held_out_sites_may_lack_classes_beside_visits_transfers_and_shuffles(tmp_path):
    sites = np.array(["north", "south", "east", "west", "town"] * 21)
    labels = np.where(sites == "town", "control", LABELS)
    labels[(sites == "west") & (labels == "MDD")] = "bipolar"
    heard = {"f0": labels == "MDD", "f1": labels == "bipolar"}
    study = study_of(tmp_path, labels, heard, site=sites)
    table = pd.read_csv(tmp_path / "manifest.csv")
    features = pd.read_csv(tmp_path / "features.csv")
    table.assign(week=1).to_csv(tmp_path / "manifest.csv", index=False)
    other = table.assign(speaker="other-" + table["speaker"], label=table["label"].str.upper())
    other.assign(week=1)[::-1].to_csv(tmp_path / "other.csv", index=False)
    noise = np.random.default_rng(2).normal(0, 0.8, (len(table), 5))
    theirs = (features.drop(columns="speaker") + noise).assign(speaker=other["speaker"])
    both = pd.concat([features, theirs]).assign(week=1)
    both.to_csv(tmp_path / "features.csv", index=False)
    with_visits = {"format": "manifest", "columns": {"visit": "week"}}
    corpora = {
        "clinic": with_visits | {"path": "manifest.csv", "hold_out": "site"},
        "other": with_visits | {"path": "other.csv"},
    }
    study.set(corpora=corpora, transfer=[{"train": "clinic", "test": "other"}], permutations=1)
    results, page, _ = reported(study)
    assert set(results.permutations["status"]) == {"done"}
    assert results.trials.groupby("corpus")["auc"].mean().min() > 0.85
    assert "tells “BIPOLAR”, “CONTROL” and “MDD” apart, in every pair" in page
    by_site = pd.read_csv(study.out / "summary/by-site.csv")
    assert set(by_site.loc[by_site["corpus"] == "clinic", "group"]) == set(sites) - {"town"}


@pytest.mark.parametrize("protocol", ["validation", "paper"])
def test_noise_gives_nothing_for_any_pair(tmp_path, protocol):
    study = study_of(tmp_path, [*NAMES, "PTSD"] * 10).set(protocol=protocol)
    _, page, _ = reported(study)
    assert set(pd.read_csv(study.out / "summary/class-pairs.csv")["finding"]) == {"nothing"}
    assert "tells “bipolar”, “control”, “MDD” and “PTSD” apart" in page


def test_speech_and_text_run_with_a_control_through_to_predict_and_an_export_without_dates(
    tmp_path,
):
    study = Study(tmp_path, speakers=18)
    for number, row in enumerate(study.rows):
        row["label"] = "control" if number % 2 else ["MDD", "12.03.2021"][number % 4 // 2]
    study.rows[1]["label"] = "12.03.2021"
    study.save_manifest()
    study.set(task="classes", backbones=["mfcc", "tfidf"], heads=["mean", "linear"])
    study.set(controls=["silence"], folds=2, degrade=["phone"], learning_curve=[0.5])
    assert "18 speakers, 3 classes" in invoke(*study.arguments("check")).output
    results, _, _ = reported(study)

    for table in ("late-fusion", "degraded", "learning-curve"):
        assert len(pd.read_csv(study.out / f"summary/{table}.csv"))

    scored = invoke("predict", study.out, tmp_path / "audio/0001.wav", tmp_path / "audio/0002.wav")
    table = pd.read_csv(io.StringIO(scored.stdout))
    probabilities = table.filter(like="probability_")
    assert probabilities.sum(axis=1).tolist() == pytest.approx([1, 1], abs=1e-4)
    assert ("probability_" + table["predicted"]).tolist() == probabilities.idxmax(axis=1).tolist()
    assert (table["lowest"] <= probabilities.max(axis=1)).all()

    results.folder.write_info(run_info(study.plan(), []))
    assert invoke("export", study.out, tmp_path / "public").exit_code == 0
    texts = [path.read_text() for path in (tmp_path / "public").rglob("*.*")]
    assert not any("12.03.2021" in text for text in texts)
    assert "“class 1”" in html.unescape((tmp_path / "public/report.html").read_text())


def test_a_run_with_no_finished_trial_has_no_answer_yet(tmp_path):
    study = study_of(tmp_path, NAMES * 8)
    write_plan(RunFolder.at(study.out), stored_plan(study.plan()))
    write_report(Results.open(study.out))
    assert "No answer yet" in (study.out / "report.html").read_text()


REFUSED = {
    "the class 'bipolar' has 4": (["control", "MDD"] * 10 + ["bipolar"] * 4, {}),
    "holds only control, MDD.*For two, remove `task`": (["control", "MDD", "mdd"] * 8, {}),
    "holds scores, from 0 to 11": (list(range(12)) * 5, {}),
    "holds scores, from 0.5 to 2.5": ([0.5, 1.5, 2.5] * 8, {}),
    "999 looks like a code": ([0, 1, 2, 999] * 8, {}),
    "13 classes .* over the limit of 12": ([*"abcdefghijklm"] * 5, {}),
    "`positive` makes two classes": (NAMES * 8, {"positive": "MDD"}),
    "`threshold` makes two classes": ([0, 1, 2] * 8, {"threshold": 1}),
    "`match` is for yes/no labels": (NAMES * 8, {"match": ["age"]}),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_cannot_be_classes_is_refused(tmp_path, message):
    labels, options = REFUSED[message]
    study = study_of(tmp_path, labels, age=20 + np.arange(len(labels))).set_corpus(**options)
    with pytest.raises(BadInput, match=message):
        study.plan()


def test_a_grid_has_no_threshold_no_named_corpus_and_one_set_of_classes(tmp_path):
    study = study_of(tmp_path, NAMES * 8)
    with pytest.raises(BadInput, match="`operating_point` is for yes/no labels"):
        study.set(operating_point={"sensitivity": 0.8}).plan()
    with pytest.raises(BadInput, match="needs a manifest"):
        study.set(operating_point={}, corpora={"made": {"format": "synthetic"}}).plan()
    other = (tmp_path / "manifest.csv").read_text().replace("bipolar", "PTSD")
    (tmp_path / "other.csv").write_text(other)
    corpora = {
        name: {"format": "manifest", "path": f"{name}.csv"} for name in ("manifest", "other")
    }
    with pytest.raises(BadInput, match=r"same classes.*'other' has control, MDD, PTSD"):
        study.set(corpora=corpora).plan()


@pytest.mark.parametrize("codes", [[0, 1, 0], [2, 3, 1], [5, 1, 9]])
def test_a_feature_that_codes_the_classes_in_any_order_is_refused(tmp_path, codes):
    study = study_of(tmp_path, NAMES * 8)
    features = pd.read_csv(tmp_path / "features.csv").assign(f0=codes * 8)
    features.to_csv(tmp_path / "features.csv", index=False)
    with pytest.raises(BadInput, match="the column 'f0' repeats"):
        study.plan()


def test_the_order_of_rows_and_the_spelling_of_labels_change_no_trial(tmp_path):
    study = study_of(tmp_path, NAMES * 8)
    keys = [trial.key for trial in study.plan().trials.values()]
    table = pd.read_csv(tmp_path / "manifest.csv")[::-1]
    table.loc[::2, "label"] = table["label"][::2].str.upper()
    table.to_csv(tmp_path / "manifest.csv", index=False)
    assert [trial.key for trial in study.plan().trials.values()] == keys
