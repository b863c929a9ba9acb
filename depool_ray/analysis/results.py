"""A run, opened as DataFrames. Only the current plan's trials appear, finished or not."""

from collections.abc import Mapping
from functools import cached_property
from os import PathLike
from typing import Any

import pandas as pd

from depool_ray.analysis import corpus_tables, trial_tables
from depool_ray.analysis.reported import Reported, reported
from depool_ray.analysis.trial_tables import AXES
from depool_ray.plan.stored import MeasuredCorpus, StoredPlan, read_plan, read_recordings
from depool_ray.store.records import RunInfo, Status, TrialResult
from depool_ray.store.runs import RunFolder
from depool_ray.tasks import Task, task_named
from depool_ray.training.trial import Recipe

__all__ = ["AXES", "Results"]


class Results:
    """What a run stored. Start with `trials`, `predictions` and `problems`."""

    def __init__(
        self, folder: RunFolder, plan: StoredPlan, stored: Mapping[str, TrialResult]
    ) -> None:
        self.folder = folder
        self.stored_plan = plan
        self._stored = stored

    def __repr__(self) -> str:
        done = f"{self.trials['status'].eq(Status.DONE).sum()} of {len(self.trials)} trials done"
        return f"<Results of {self.folder.location}: {done}; see .trials, .predictions, .history>"

    @classmethod
    def open(cls, where: str | PathLike[str]) -> "Results":
        """Read the run at this path or URI."""
        folder = RunFolder.at(where)
        plan = read_plan(folder)
        return cls(folder, plan, folder.results(plan.trial_keys()))

    @property
    def task(self) -> Task:
        """What the targets mean, and how they are scored."""
        return task_named(self.stored_plan.task)

    @cached_property
    def info(self) -> RunInfo:
        """run.json: the resolved grid, library versions, model revisions and hardware."""
        return self.folder.read_info() or RunInfo()

    @cached_property
    def reported(self) -> list[Reported]:
        """Each planned trial with the result that it reports."""
        return [reported(trial, self._stored, self.task) for trial in self.stored_plan.trials]

    @cached_property
    def failed_candidates(self) -> list[Reported]:
        """The candidates that failed in searches which still had a finished one to pick."""
        failed = []
        for trial, _, pick in self.reported:
            for candidate in trial.candidates:
                result = self._stored.get(candidate.key)
                if pick.status is Status.DONE and result and result.status is Status.FAILED:
                    failed.append(Reported(trial, candidate, result))
        return failed

    @cached_property
    def trial_results(self) -> dict[str, TrialResult]:
        """The result of each trial that has run, by its `key` in `trials` or `permutations`."""
        have_run = [one for one in self.reported if one.result.status is not Status.MISSING]
        return {one.candidate.key: one.result for one in have_run}

    @cached_property
    def measured(self) -> dict[str, MeasuredCorpus]:
        """By corpus, what was measured of its recordings. A corpus may have no measurements."""
        by_key = read_recordings(self.folder)
        measured = {}
        for name, corpus in self.stored_plan.corpora.items():
            if corpus.audio_key in by_key:
                measured[name] = by_key[corpus.audio_key]
        return measured

    def recipe(self, backbone: str, condition: str, chosen: str = "") -> Recipe:
        """How a backbone's trials train under a condition. `chosen` names a search's pick."""
        kind = self.stored_plan.backbones[backbone].kind
        if chosen:
            return self.stored_plan.searches[condition][kind][chosen]
        return self.stored_plan.recipes[condition][kind]

    @cached_property
    def trials(self) -> pd.DataFrame:
        """A row per planned trial. Its `status` is done, failed or missing."""
        return trial_tables.trials(self.stored_plan, self._on_true_labels).drop(
            columns="permutation"
        )

    @cached_property
    def permutations(self) -> pd.DataFrame:
        """Like `trials`, for the reruns on shuffled labels, numbered from 1 in `permutation`."""
        shuffled = [one for one in self.reported if one.trial.permutation]
        return trial_tables.trials(self.stored_plan, shuffled)

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """A row per finished trial and test example."""
        return trial_tables.predictions(self.stored_plan, self._on_true_labels, "test")

    @cached_property
    def validation_predictions(self) -> pd.DataFrame:
        """Like `predictions`. Empty under the `paper` protocol, which has no validation."""
        return trial_tables.predictions(self.stored_plan, self._on_true_labels, "validation")

    @cached_property
    def history(self) -> pd.DataFrame:
        """A row per finished trial and epoch. Epochs count from 1."""
        return trial_tables.history(self._on_true_labels)

    @cached_property
    def examples(self) -> pd.DataFrame:
        """A row per corpus and example: a speaker, or one visit. `attributes` holds a dict."""
        return corpus_tables.examples(self.stored_plan)

    @cached_property
    def speakers(self) -> pd.DataFrame:
        """A row per corpus and usable speaker, or per visit where there are visits."""
        return corpus_tables.speakers(self.examples)

    @cached_property
    def splits(self) -> pd.DataFrame:
        """Each speaker's role in each fold."""
        return corpus_tables.splits(self.stored_plan)

    @cached_property
    def problems(self) -> pd.DataFrame:
        """Everything that was skipped, repaired or doubted."""
        return corpus_tables.problems(self.stored_plan, self.measured)

    @cached_property
    def leaks(self) -> pd.DataFrame:
        """A row per leak: its `corpus`, its `kind`, and the `speakers` whose ids it joins."""
        return corpus_tables.leaks(self.stored_plan, self.measured)

    @cached_property
    def flow(self) -> pd.DataFrame:
        """Per corpus: speakers `in_table`, those left out by each reason, and those `analysed`."""
        return corpus_tables.flow(self.stored_plan)

    @cached_property
    def recording_statistics(self) -> pd.DataFrame:
        """A row per corpus and measured example, with a column per statistic of the channel."""
        return corpus_tables.recording_statistics(self.measured)

    @cached_property
    def plan(self) -> dict[str, Any]:
        """`stored_plan` as the plain values that docs/formats.md describes."""
        return self.stored_plan.model_dump(mode="json")

    @cached_property
    def records(self) -> dict[str, dict[str, Any]]:
        """`trial_results` as plain values."""
        results = self.trial_results.items()
        return {key: result.model_dump(exclude_none=True) for key, result in results}

    @cached_property
    def about(self) -> dict[str, Any]:
        """`info` as plain values."""
        return self.info.model_dump()

    @property
    def _on_true_labels(self) -> list[Reported]:
        return [one for one in self.reported if not one.trial.permutation]
