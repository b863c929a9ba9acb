"""All that the verdict knows of one corpus, for speech or for text, as plain tables."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from depool_ray.analysis.results import Results
from depool_ray.plan.stored import Assumptions
from depool_ray.problems import ProblemKind
from depool_ray.tasks import Task

# The recording baseline counts as checked when this share of the examples with audio is measured.
ENOUGH_MEASURED = 0.9


@dataclass
class Dataset:
    """The examples that one kind of model uses in one corpus, and the trials' answers for them."""

    corpus: str
    kind: str
    task: Task
    examples: pd.DataFrame
    """Indexed by example id: `speaker`, `visit`, `target`, `amount` and `attributes` (a dict)."""
    roles: np.ndarray
    """`[folds, examples]`: `train`, `validation`, `test`, or empty."""
    answers: pd.DataFrame
    """The finished trials, as `trial_answers` gives them."""
    conditions: list[str]
    """Those planned, finished or not."""
    models: int = 1
    """How many cells are planned, over all conditions."""
    recording: pd.DataFrame = field(default_factory=pd.DataFrame)
    """The statistics of the recording channel, indexed by example id."""
    recording_unmeasured: bool = False
    """Whether the models hear audio whose channel the run has not measured."""
    leaks: dict[ProblemKind, set[str]] = field(default_factory=dict)
    """The speakers that each kind of leak involves."""
    trained_on: pd.DataFrame | None = None
    """For a transfer, the training corpus's `examples`."""
    assumptions: Assumptions = field(default_factory=Assumptions)

    @cached_property
    def targets(self) -> np.ndarray:
        """Each example's label or score."""
        return self.examples["target"].to_numpy(float)

    @cached_property
    def people(self) -> np.ndarray:
        """Each example's speaker, as a number from 0."""
        return pd.factorize(self.examples["speaker"])[0]

    @property
    def speakers(self) -> int:
        """How many people the examples come from."""
        return int(self.people.max()) + 1

    @property
    def size(self) -> int:
        """How many speakers have any role. A transfer counts those of both corpora."""
        if self.trained_on is None:
            return self.speakers
        return self.speakers + self.trained_on["speaker"].nunique()

    @cached_property
    def folds(self) -> list[int]:
        """The folds with a finished trial, or all of them while there is none."""
        return sorted(set(self.answers["fold"].tolist())) or list(range(len(self.roles)))

    @cached_property
    def fair_answers(self) -> pd.DataFrame:
        """The answers whose epoch was not picked on the test speakers."""
        return self.answers[self.answers["selection"] != "test-selected"]

    @cached_property
    def is_leaked(self) -> np.ndarray:
        """For each example, whether its speaker is part of a leak."""
        return self.examples["speaker"].isin(set().union(*self.leaks.values())).to_numpy()


def datasets_of(results: Results, answers: pd.DataFrame) -> list[Dataset]:
    """Return a dataset for each corpus and kind that has a planned trial."""
    plan = results.stored_plan
    datasets = []
    for (name, kind), planned in results.trials.groupby(["corpus", "kind"], sort=False):
        corpus = plan.corpora[name]
        examples = _usable_examples(results, name, kind)
        statistics = results.recording_statistics
        recording = statistics[statistics["corpus"] == name].drop(columns="corpus")
        recording = recording.set_index("example").reindex(examples.index).dropna(axis=1, how="all")
        measured = recording.notna().any(axis=1)[examples["clips"] > 0]
        hears_audio = kind == "speech" and _hears_audio(results, set(planned["backbone"]))
        dataset = Dataset(
            name,
            kind,
            results.task,
            examples,
            _roles(results, name, examples),
            answers[(answers["corpus"] == name) & (answers["kind"] == kind)],
            conditions=list(planned["condition"].unique()),
            models=len(planned.drop_duplicates(["condition", "backbone", "head"])),
            recording=recording,
            recording_unmeasured=hears_audio and not measured.mean() >= ENOUGH_MEASURED,
            leaks=_leaks(results, name, kind),
            assumptions=corpus.assumptions,
        )
        if corpus.trained_on is not None:
            dataset.trained_on = _usable_examples(results, corpus.trained_on, kind)
            # Whatever picked the epoch, it was none of this corpus's speakers.
            dataset.answers = dataset.answers.assign(selection="transfer")
        datasets.append(dataset)
    return datasets


def _usable_examples(results: Results, corpus: str, kind: str) -> pd.DataFrame:
    examples = results.examples[results.examples["corpus"] == corpus].set_index("example")
    if kind == "text":
        return examples[examples["words"] > 0].assign(amount=examples["words"])
    usable = examples[(examples["clips"] > 0) | (examples["rows"] > 0)]
    # A corpus without audio has no seconds, but its rows in a table stand for its clips.
    amount = usable["seconds"].where(usable["clips"] > 0)
    return usable.assign(amount=amount if amount.notna().any() else usable["rows"])


def _roles(results: Results, corpus: str, examples: pd.DataFrame) -> np.ndarray:
    plan = results.stored_plan
    folds = []
    for role_of in plan.corpora[corpus].roles:
        folds.append([role_of.get(speaker, "") for speaker in examples["speaker"]])
    roles = np.array(folds, dtype="U10")
    if plan.protocol == "paper":
        roles[roles == "validation"] = "train"
    return roles


def _hears_audio(results: Results, backbones: set[str]) -> bool:
    for name in backbones:
        if any(one.family != "table" for one in results.stored_plan.backbones[name].encoders):
            return True
    return False


def _leaks(results: Results, corpus: str, kind: str) -> dict[ProblemKind, set[str]]:
    found: dict[ProblemKind, set[str]] = {}
    for leak in results.leaks[results.leaks["corpus"] == corpus].itertuples():
        found.setdefault(ProblemKind(leak.kind), set()).update(leak.speakers)
    if kind == "speech":  # different people may read the same passage aloud
        found.pop(ProblemKind.SHARED_TEXT, None)
    return found
