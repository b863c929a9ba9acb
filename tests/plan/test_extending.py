"""A task, a splitter and a rival of a program, used with no change to the package."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from depool_ray import tasks
from depool_ray.analysis.verdict import rivals
from depool_ray.errors import BadInput
from depool_ray.grid.schema import Grid
from depool_ray.report.build import write_report
from depool_ray.study.cohorts import make_folds
from depool_ray.study.members import Member
from depool_ray.study.records import Example
from depool_ray.study.splitters import SPLITTERS, FromTable, Rotation, Splitter
from depool_ray.tasks.binary import Binary
from depool_ray.tasks.severity import Severity
from tests.tiny import Study


class Screening(Binary):
    name = "screening"
    selections = ("sensitivity",)
    default_selection = "sensitivity"
    history_scores = (*Binary.history_scores, "sensitivity")

    def score(self, targets, predictions):
        found = float((predictions[targets == 1] >= 0.5).mean())
        return super().score(targets, predictions) | {"sensitivity": found}


class InOrder(Splitter):
    name = "in-order"
    phrase = "the order of enrolment"

    def split(self, sample):
        speakers = sorted(example.speaker for example in sample.examples)
        roles = ["train"] * (len(speakers) - 6) + ["validation"] * 2 + ["test"] * 4
        return [dict(zip(speakers, roles, strict=True))]


class Ordering(Severity):
    """Put the speakers in order of their scores, whatever the scale."""

    name = "ordering"
    words = replace(Severity.words, target="the order", success="orders the speakers")
    metric_titles = Severity.metric_titles | {"pairs": "Pairs in order"}
    main_metric, chance = "pairs", 0.5
    interval_metrics = ("pairs", "rmse")
    lowest = {"pairs": 0.0}  # noqa: RUF012
    history_scores = (*Severity.history_scores, "pairs")

    def score(self, targets, predictions):
        higher = np.subtract.outer(targets, targets) > 0
        in_order = np.sign(np.subtract.outer(predictions, predictions))[higher]
        pairs = (1 + in_order.mean()) / 2 if higher.any() else np.nan
        return super().score(targets, predictions) | {"pairs": pairs}


class EveryFifth(Splitter):
    name = "every-fifth"
    phrase = "every fifth speaker enrolled"

    def split(self, sample):
        roles = ["test", "validation", "train", "train", "train"]
        speakers = list(enumerate(sorted(example.speaker for example in sample.examples)))
        return [{name: roles[(n + fold) % 5] for n, name in speakers} for fold in range(5)]


def enrolment(dataset):
    order = dataset.examples["speaker"].astype(int)
    yield rivals.Rival("enrolment", [rivals.Variable.of("enrolment", order)])


def test_a_new_task_splitter_and_rival_run_through_to_findings_and_a_report(tmp_path, monkeypatch):
    monkeypatch.setitem(tasks.TASKS, Ordering.name, Ordering())
    monkeypatch.setitem(SPLITTERS, EveryFifth.name, EveryFifth)
    monkeypatch.setattr(rivals, "SOURCES", [*rivals.SOURCES, enrolment])
    study = Study(tmp_path, speakers=30).set_corpus(splits="every-fifth")
    for number, row in enumerate(study.rows):
        row["label"] = number + 5 * row["label"]
    study.save_manifest()
    write_report(study.set(task="ordering", heads=["linear"], folds=5, training={}).run_serially())

    findings = pd.read_csv(study.out / "summary" / "findings.csv")
    confound = findings.loc[findings["finding"] == "confound", "text"].iloc[0]
    assert all(part in confound for part in ("enrolment", "The order", "Pairs"))
    winner = pd.read_csv(study.out / "summary" / "winner.csv").iloc[0]
    assert 0 <= winner["pairs_low"] < winner["pairs"] < winner["pairs_high"] <= 1
    assert EveryFifth.phrase in (study.out / "report.html").read_text()


def test_a_new_object_of_a_task_is_that_task():
    assert Binary() == tasks.BINARY
    assert (
        make_folds(
            Binary(), [Example(f"s{n}", n % 2, score=7) for n in range(10)], Rotation(1), []
        ).targets["s1"]
        == 1
    )


@pytest.fixture
def extended(tmp_path, monkeypatch):
    monkeypatch.setitem(tasks.TASKS, Screening.name, Screening())
    monkeypatch.setitem(SPLITTERS, InOrder.name, InOrder)
    study = Study(tmp_path).set_corpus(splits="in-order")
    training = {"epochs": 2, "select": "sensitivity"}
    return study.set(task="screening", heads=["mean", "linear"], training=training)


def test_a_new_task_and_a_new_splitter_are_planned_and_trained(extended):
    results = extended.run_serially()
    assert results.task.name == "screening"
    assert list(results.trials["status"]) == ["done", "done"]
    assert set(results.predictions["speaker"]) == {"0008", "0009", "0010", "0011"}
    assert results.stored_plan.describe_splits("clinic") == InOrder.phrase
    assert Grid.model_json_schema()["properties"]["task"]["enum"] == [
        "binary",
        "severity",
        "classes",
    ]


def test_a_new_task_travels_with_its_trials(extended):
    sent = pickle.dumps(next(iter(extended.plan().trials.values())))
    del tasks.TASKS["screening"]  # as in a worker
    assert isinstance(pickle.loads(sent).task, Screening)


def test_a_group_keeps_one_role_in_every_fold():
    examples = [Example(f"s{n}", n % 2, group=f"family{n // 3}") for n in range(60)]
    folds = make_folds(tasks.BINARY, examples, Rotation(5), [])
    shuffled = folds.permuted(dict.fromkeys(folds.targets), [1])
    for roles in [*folds.roles, *shuffled.roles]:
        assert len({(one.group, roles[one.speaker]) for one in examples}) == 20
    assert Member(examples[4]).stored(0, True).group == "family1"

    apart = FromTable(1, given=[{"s0": "train", "s1": "test"}])
    with pytest.raises(BadInput, match="family0"):
        make_folds(tasks.BINARY, examples, apart, [])
