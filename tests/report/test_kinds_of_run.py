import html
import re

import pandas as pd
import pytest

from depool_ray.report.build import write_report
from depool_ray.tasks import BINARY
from tests.fake_runs import fake_corpus, fake_run

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.usefixtures("without_rendering")]


def page_of(results):
    write_report(results)
    page = html.unescape((results.folder.location / "report.html").read().decode())
    assert not re.search(r"\b(nan|None)\b|<NA>", page)
    return page


def one_class_in_test():
    corpus = fake_corpus("clinic", folds=1, splits="table")
    roles = corpus["roles"][0]
    for speaker in corpus["speakers"]:
        if speaker["label"] and roles[speaker["id"]] == "test":
            del roles[speaker["id"]]
    return {"clinic": corpus}


def no_attributes():
    corpus = fake_corpus("clinic", speakers=10, folds=1, splits="official")
    for speaker in corpus["speakers"]:
        speaker["attributes"] = {}
    return {"clinic": corpus}


def some_without_text():
    corpus = fake_corpus("clinic")
    for speaker in corpus["speakers"][::5]:
        speaker["words"] = 0
    return {"clinic": corpus}


SHAPES = {
    "nothing finished": ({"status": lambda t: "missing"}, "20 not run yet"),
    "all failed": ({"status": lambda t: "failed"}, "20 failed"),
    "all collapsed": ({"bias": lambda t: -500}, "Collapse rates"),
    "one trial": (
        {"corpora": no_attributes(), "backbones": ["mfcc"], "heads": ["mean"], "seeds": [0]}
        | {"epochs": 1},
        "1 model, each",
    ),
    "nothing in common": (
        {"status": lambda t: "done" if t["fold"] == (t["head"] == "mean") else "missing"}
        | {"permutations": 1, "conditions": ["a", "b"]},
        "not run yet",
    ),
    "ensemble unfinished": (
        {"backbones": ["bert", "roberta", "ens1"], "heads": ["b"]}
        | {"status": lambda t: "missing" if t["backbone"] == "ens1" else "done"},
        "5 not run yet",
    ),
    "some without text": (
        {"corpora": some_without_text(), "backbones": ["mfcc", "bert"], "heads": ["mean", "b"]},
        "clinic (49 speakers, 39 with text)",
    ),
    "one class in test": ({"corpora": one_class_in_test()}, "a table of splits"),
    "text only": (
        {"backbones": ["bert", "roberta", "ens1"], "heads": ["b"]},
        "cannot show whether ensembles are steadier",
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_any_run_gets_a_report(tmp_path, shape):
    options, expected = SHAPES[shape]
    assert expected in page_of(fake_run(tmp_path, **{"seeds": [0], **options}))


def test_severity_with_visits_a_search_and_a_transfer(tmp_path):
    results = fake_run(
        tmp_path,
        {name: fake_corpus(name, 30, folds=2, visits=2, seed=ord(name)) for name in "ab"},
        ["praat", "egemaps"],
        ["linear", "mean"],
        seeds=[0],
        task="severity",
        transfer=[("a", "b")],
        search=[0.1, 0.2],
        bias=lambda trial: 20 * (trial["backbone"] == "praat" and trial["head"] == "mean"),
        clips={"seconds": 2, "stride": 1, "short": "keep"},
    )
    page = page_of(results)
    assert not re.search(r"AUC|F1\b", page)
    for phrase in (
        "2 s clips every 1 s",
        "a shorter turn of at least 0.5 s was used whole",
        "a (30 speakers, 60 visits)",
        "transfer from a to b",
        "learning rate 0.1 or 0.2",
        "ridge regression",
        "openSMILE",
        "read from a table",
        "Predicted against true score",
    ):
        assert phrase in page
    matrix = pd.read_csv(tmp_path / "summary/transfer.csv").set_index(["train", "test"])["ccc"]
    means = results.trials.groupby("corpus")["ccc"].mean()
    assert matrix.to_dict() == pytest.approx(
        {("a", "a"): means["a"], ("b", "b"): means["b"], ("a", "b"): means["a->b"]}
    )
    picks = pd.read_csv(tmp_path / "summary/search.csv").groupby("chosen")["picked"].sum()
    assert picks.to_dict() == results.trials["chosen"].value_counts().to_dict()


def test_a_sweep_over_layers_is_one_curve_and_no_more_figures(tmp_path):
    results = fake_run(
        tmp_path,
        backbones=["wavlm-base-plus"],
        heads=["linear"],
        conditions=[f"raw/layer-{number}" for number in range(13)],
        seeds=[0],
        effect=lambda trial: 4 * (trial["condition"] == "raw/layer-3"),
    )
    assert "each layer alone" in page_of(results)
    curve = pd.read_csv(tmp_path / "summary/by-layer.csv").set_index("layer")["auc"]
    assert (list(curve.index), curve.idxmax()) == (list(range(13)), 3)
    assert (tmp_path / "summary/layer-curve.png").exists()
    assert not list(tmp_path.glob("summary/*-2.png"))


def test_a_new_metric_of_the_task_reaches_the_tables(tmp_path, monkeypatch):
    score = BINARY.score
    monkeypatch.setitem(BINARY.metric_titles, "brier", "Brier score")
    monkeypatch.setattr(
        BINARY, "score", lambda y, p: score(y, p) | {"brier": ((y - p) ** 2).mean()}
    )
    results = fake_run(tmp_path, no_attributes(), ["mfcc"], ["linear"], seeds=[0])
    assert "Brier score" in page_of(results)
    by_head = pd.read_csv(tmp_path / "summary/by-head.csv")
    assert by_head["brier"].item() == pytest.approx(results.trials["brier"].mean())


def test_the_checklist_credits_the_run_only_with_what_it_has(tmp_path):
    def supplied_by(name, **options):
        page_of(fake_run(tmp_path / name, None, ["mfcc"], ["linear"], seeds=[0], **options))
        checklist = pd.read_csv(tmp_path / name / "summary/checklist.csv").set_index("topic")
        return list(checklist.loc[["Ethics", "Fairness", "Performance"], "supplied_by"])

    assert supplied_by("finished") == ["author", "both", "run"]
    assert supplied_by("unstarted", status=lambda trial: "missing") == ["author"] * 3


def test_the_page_leaves_out_collapse_when_there_is_none_but_its_table_stays(tmp_path):
    page = page_of(fake_run(tmp_path, backbones=["mfcc"], seeds=[0]))
    assert "trials collapse" not in page
    assert (tmp_path / "summary" / "collapse.csv").exists()
