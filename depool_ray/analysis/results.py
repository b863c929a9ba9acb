"""A run, opened as DataFrames. Only the current plan's trials appear, finished or not."""

from collections.abc import Mapping
from functools import cached_property
from os import PathLike
from typing import Any

import pandas as pd

from depool_ray.analysis import tables
from depool_ray.analysis.tables import AXES, Reported, reported
from depool_ray.backbones.encoder import Material
from depool_ray.plan.stored import StoredPlan, read_plan
from depool_ray.problems import OTHER_WORDS, ProblemKind
from depool_ray.store.records import RunInfo, Status, TrialResult
from depool_ray.store.runs import RunFolder
from depool_ray.study.stored import MeasuredCorpus, StoredCorpus, read_recordings
from depool_ray.study.table import Study
from depool_ray.tasks import Task
from depool_ray.training.trial import Recipe

__all__ = ["AXES", "Results"]

# The column of `Results.examples` that counts each material.
COUNTED_IN: dict[Material, str] = {"audio": "clips", "text": "words", "table": "rows"}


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
        return self.stored_plan.resolved_task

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

    @cached_property
    def transfers(self) -> dict[str, tuple[str, str]]:
        """By a transfer's name: the corpus that its models trained on, and the one tested."""
        pairs = {}
        for name, corpus in self.stored_plan.corpora.items():
            if corpus.trained_on and corpus.tested_on:
                pairs[name] = corpus.trained_on, corpus.tested_on
        return pairs

    @cached_property
    def own_corpora(self) -> dict[str, StoredCorpus]:
        """The corpora on which models were trained, which leaves out the transfers."""
        corpora = self.stored_plan.corpora.items()
        return {name: corpus for name, corpus in corpora if name not in self.transfers}

    def study(self, corpus: str) -> Study:
        """A corpus's examples and typed columns."""
        return self._studies[corpus]

    @cached_property
    def _studies(self) -> dict[str, Study]:
        corpora = self.stored_plan.corpora.items()
        return {name: corpus.study() for name, corpus in corpora}

    def materials(self, corpus: str, kind: str) -> set[frozenset[Material]]:
        """What each backbone of this kind reads, among those that the corpus has trials of."""
        trials = self.trials
        names = trials.loc[(trials["corpus"] == corpus) & (trials["kind"] == kind), "backbone"]
        return {self.stored_plan.backbones[name].reads for name in names.unique()}

    def usable_examples(self, corpus: str, kind: str) -> pd.DataFrame:
        """A corpus's rows of `examples` that some backbone of this kind can read."""
        examples = self.examples[self.examples["corpus"] == corpus]
        usable = pd.Series(False, examples.index)
        for materials in self.materials(corpus, kind):
            usable |= (examples[[COUNTED_IN[material] for material in materials]] > 0).all(axis=1)
        return examples[usable]

    def speakers_with(self, kind: ProblemKind, corpus: str) -> set[str]:
        """The speakers that a corpus's problems of this kind name."""
        found = tables.problems_of(corpus, self.stored_plan, self.measured)
        return {speaker for one in found if one.kind is kind for speaker in one.speakers}

    def corpus_size(self, corpus: str, kind: str) -> int:
        """How many speakers those examples come from."""
        return self.usable_examples(corpus, kind)["speaker"].nunique()

    def recipe(self, backbone: str, condition: str, chosen: str = "") -> Recipe:
        """How a backbone's trials train under a condition. `chosen` names a search's pick."""
        kind = self.stored_plan.backbones[backbone].kind
        if chosen:
            return self.stored_plan.searches[condition][kind][chosen]
        return self.stored_plan.recipes[condition][kind]

    @cached_property
    def trials(self) -> pd.DataFrame:
        """A row per planned trial. Its `status` is done, failed or missing."""
        return tables.trials(self.stored_plan, self._on_true_labels).drop(columns="permutation")

    @cached_property
    def permutations(self) -> pd.DataFrame:
        """Like `trials`, for the reruns on shuffled labels, numbered from 1 in `permutation`."""
        shuffled = [one for one in self.reported if one.trial.permutation and not one.trial.control]
        return tables.trials(self.stored_plan, shuffled)

    @cached_property
    def degraded(self) -> pd.DataFrame:
        """Like `trials`, for their test speakers through what `degrade` names."""
        again = [one for one in self.reported if one.trial.degrade]
        names = [one.trial.degrade for one in again]
        return tables.trials(self.stored_plan, again).assign(degrade=names)

    @cached_property
    def learning_curve(self) -> pd.DataFrame:
        """Like `trials`, for those with a `share` of the `training_speakers`."""
        smaller = [one for one in self.reported if one.trial.share < 1]
        return tables.trials(self.stored_plan, smaller).assign(
            share=[one.trial.share for one in smaller],
            training_speakers=[one.trial.speakers for one in smaller],
        )

    @cached_property
    def controls(self) -> pd.DataFrame:
        """A row per trial that was given only the sound or words that its `control` names."""
        rows = []
        for trial, candidate, result in self.reported:
            if trial.control:
                names = trial.corpus, trial.control, trial.fold, trial.seed, candidate.key
                rows.append((*names, result.status.value, trial.backbone == OTHER_WORDS))
        columns = ["corpus", "control", "fold", "seed", "key", "status", "reads_words"]
        return pd.DataFrame(rows, columns=columns)

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """A row per finished trial and test example."""
        return tables.predictions(self.stored_plan, self._on_true_labels, "test")

    @cached_property
    def validation_predictions(self) -> pd.DataFrame:
        """Like `predictions`. Empty under the `paper` protocol, which has no validation."""
        return tables.predictions(self.stored_plan, self._on_true_labels, "validation")

    @cached_property
    def history(self) -> pd.DataFrame:
        """A row per finished trial and epoch. Epochs count from 1."""
        return tables.history(self._on_true_labels)

    @cached_property
    def examples(self) -> pd.DataFrame:
        """A row per corpus and example: a speaker, or one visit. `attributes` holds a dict."""
        return tables.examples(self.stored_plan)

    @cached_property
    def speakers(self) -> pd.DataFrame:
        """A row per corpus and usable speaker, or per visit where there are visits."""
        return tables.speakers(self.stored_plan, self.examples)

    @cached_property
    def splits(self) -> pd.DataFrame:
        """Each speaker's role in each fold."""
        return tables.splits(self.stored_plan)

    @cached_property
    def problems(self) -> pd.DataFrame:
        """Everything that was skipped, repaired or doubted."""
        return tables.problems(self.stored_plan, self.measured)

    @cached_property
    def leaks(self) -> pd.DataFrame:
        """A row per leak: its `corpus`, its `kind`, and the `speakers` whose ids it joins."""
        return tables.leaks(self.stored_plan, self.measured)

    @cached_property
    def flow(self) -> pd.DataFrame:
        """Per corpus: speakers `in_table`, those left out by each reason, and those `analysed`."""
        return tables.flow(self.stored_plan)

    @cached_property
    def recording_statistics(self) -> pd.DataFrame:
        """A row per corpus and measured example, with a column per statistic of the channel."""
        return tables.recording_statistics(self.measured)

    @cached_property
    def plan(self) -> dict[str, Any]:
        """`stored_plan` as the plain values that docs/formats.md describes."""
        return self.stored_plan.model_dump(mode="json")

    @cached_property
    def records(self) -> dict[str, dict[str, Any]]:
        """`trial_results` as plain values."""
        results = self.trial_results.items()
        return {key: result.model_dump(exclude_none=True) for key, result in results}

    @property
    def _on_true_labels(self) -> list[Reported]:
        return [one for one in self.reported if one.trial.is_reported]
