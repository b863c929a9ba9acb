"""A task and a splitter of a program's own, used from a grid with no change to the package."""

import pickle

import pytest

from depool_ray import tasks
from depool_ray.corpora.records import Example
from depool_ray.errors import BadInput
from depool_ray.grid.schema import Grid
from depool_ray.plan.cohorts import make_folds
from depool_ray.plan.members import Member
from depool_ray.plan.splitters import SPLITTERS, FromTable, Rotation, Splitter
from depool_ray.tasks.binary import Binary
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
    assert Grid.model_json_schema()["properties"]["task"]["enum"] == ["binary", "severity"]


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
    assert Member(examples[4]).stored(0).group == "family1"

    apart = FromTable(1, given=[{"s0": "train", "s1": "test"}])
    with pytest.raises(BadInput, match="family0"):
        make_folds(tasks.BINARY, examples, apart, [])
