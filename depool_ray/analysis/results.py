"""A run, opened as DataFrames. Only the current plan's trials appear, finished or not."""

from collections.abc import Iterator
from functools import cached_property
from os import PathLike
from typing import Any

import pandas as pd

from depool_ray.store.runs import Record, RunFolder
from depool_ray.training.metrics import METRICS, is_collapsed, is_near_collapsed
from depool_ray.training.recipe import Recipe

AXES = ["corpus", "backbone", "head", "condition", "seed", "fold"]
TRIAL_COLUMNS = [
    *AXES,
    *["protocol", "status", "epoch", *METRICS[:6], "collapsed", "seconds", *METRICS[6:]],
    *["near_collapsed", "positive_share", "test_speakers", "validation_f1", "validation_auc"],
    *["optimism_gap", "parameters", "head_parameters", "kind", "selection", "synthetic"],
    *["cause", "key"],
]
NOT_NUMBERS = {*AXES, "protocol", "status", "kind", "selection", "synthetic", "cause", "key"}
NULLABLE = {
    **dict.fromkeys(("collapsed", "near_collapsed"), "boolean"),
    **dict.fromkeys(("epoch", "test_speakers", "parameters", "head_parameters"), "Int64"),
}


class Results:
    """What a run stored. docs/formats.md describes `plan` and `records`."""

    def __init__(self, folder: RunFolder, plan: Record, records: dict[str, Record]) -> None:
        self.folder = folder
        self.plan = plan
        self.records = records

    def __repr__(self) -> str:
        done = f"{self.trials['status'].eq('done').sum()} of {len(self.trials)} trials done"
        return f"<Results of {self.folder.location}: {done}; see .trials, .predictions, .history>"

    @classmethod
    def open(cls, where: str | PathLike[str]) -> "Results":
        folder = RunFolder.at(where)
        plan = folder.plan()
        return cls(folder, plan, folder.records(trial["key"] for trial in plan["trials"]))

    @cached_property
    def about(self) -> dict[str, Any]:
        """run.json: the resolved grid, library versions, model revisions and hardware."""
        return self.folder.about()

    def recipe(self, backbone: str, condition: str) -> Recipe:
        return Recipe(**self.plan["recipes"][condition][self.plan["backbones"][backbone]["kind"]])

    @cached_property
    def trials(self) -> pd.DataFrame:
        """A row per planned trial; `status` is done, failed or missing."""
        return self._trial_frame(shuffled=False).drop(columns="permutation")

    @cached_property
    def permutations(self) -> pd.DataFrame:
        """Like `trials`, for the reruns on shuffled labels, numbered from 1 in `permutation`."""
        return self._trial_frame(shuffled=True)

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """A row per finished trial and test speaker."""
        return self._prediction_frame("test")

    @cached_property
    def validation_predictions(self) -> pd.DataFrame:
        """Empty under the `paper` protocol, which trains on the validation speakers."""
        return self._prediction_frame("validation")

    @cached_property
    def history(self) -> pd.DataFrame:
        """A row per finished trial and epoch. Epochs count from 1."""
        rows = [
            {**axes, "epoch": epoch, **dict(zip(record["history"], values, strict=True))}
            for axes, record in self._finished()
            for epoch, values in enumerate(zip(*record["history"].values(), strict=True), 1)
        ]
        return pd.DataFrame(rows, columns=None if rows else [*AXES, "epoch"])

    @cached_property
    def speakers(self) -> pd.DataFrame:
        """A row per corpus and usable speaker. `attributes` holds a dict."""
        return pd.DataFrame(
            {"corpus": name, "speaker": speaker["id"], **speaker}
            for name, corpus in self.plan["corpora"].items()
            for speaker in corpus["speakers"]
        ).drop(columns="id")

    @cached_property
    def splits(self) -> pd.DataFrame:
        rows = [
            (name, fold, speaker, role)
            for name, corpus in self.plan["corpora"].items()
            for fold, roles in enumerate(corpus["roles"])
            for speaker, role in roles.items()
        ]
        return pd.DataFrame(rows, columns=["corpus", "fold", "speaker", "role"])

    @cached_property
    def problems(self) -> pd.DataFrame:
        rows = [
            {"corpus": name, **problem}
            for name, corpus in self.plan["corpora"].items()
            for problem in corpus["problems"]
        ]
        return pd.DataFrame(rows, columns=["corpus", "where", "what", "action"])

    def _finished(self) -> Iterator[tuple[dict[str, Any], Record]]:
        for trial in self.plan["trials"]:
            record = self.records.get(trial["key"])
            if record and record["status"] == "done" and not trial["permutation"]:
                yield {axis: trial[axis] for axis in AXES}, record

    def _prediction_frame(self, role: str) -> pd.DataFrame:
        rows = [
            (*axes.values(), *row)
            for axes, record in self._finished()
            if (part := record.get(role))
            for row in zip(part["speakers"], part["labels"], part["probabilities"], strict=True)
        ]
        return pd.DataFrame(rows, columns=[*AXES, "speaker", "label", "probability"])

    def _trial_frame(self, shuffled: bool) -> pd.DataFrame:
        rows = [self._row(t) for t in self.plan["trials"] if bool(t["permutation"]) == shuffled]
        frame = pd.DataFrame(rows, columns=[*TRIAL_COLUMNS, "permutation"])
        numbers = dict.fromkeys(set(TRIAL_COLUMNS) - NOT_NUMBERS, "float64")
        return frame.astype(numbers | NULLABLE)

    def _row(self, trial: Record) -> dict[str, Any]:
        recipe = self.recipe(trial["backbone"], trial["condition"])
        record = self.records.get(trial["key"], {"status": "missing"})
        row = {
            **trial,
            **{name: record.get(name) for name in ("status", "cause", "epoch", "seconds")},
            "protocol": recipe.protocol,
            "kind": recipe.kind,
            "selection": recipe.selection,
            "synthetic": self.plan["corpora"][trial["corpus"]]["synthetic"],
        }
        if record["status"] != "done":
            return row
        scores = record["test"]["scores"]
        row |= {
            **scores,
            "collapsed": is_collapsed(scores["positive_share"]),
            "near_collapsed": is_near_collapsed(scores["positive_share"]),
            "test_speakers": len(record["test"]["speakers"]),
            "parameters": record["parameters"],
            "head_parameters": record["head_parameters"],
        }
        if validation := record.get("validation"):
            row["validation_f1"] = validation["scores"]["f1"]
            row["validation_auc"] = validation["scores"]["auc"]
            row["optimism_gap"] = max(record["history"]["test_f1"]) - scores["f1"]
        return row
