"""plan.json: the trials, and what they are made from. docs/formats.md describes each field."""

from dataclasses import asdict
from typing import Any

from pydantic import Field, field_serializer

from depool_ray.backbones.registry import Backbone, Encoder
from depool_ray.backbones.spec import Arithmetic, model_key
from depool_ray.errors import BadInput
from depool_ray.grid.schema import ClipOptions, Kind, OperatingPoint, Precision, Protocol, TaskName
from depool_ray.heads.registry import Head
from depool_ray.keys import key_of
from depool_ray.store.migrations import upgraded
from depool_ray.store.ownership import output_files
from depool_ray.store.records import RUN_FORMAT, RunInfo, StoredRecord
from depool_ray.store.runs import RunFolder
from depool_ray.store.sealed import Damaged, read_record, write_record
from depool_ray.study.splitters import SPLITTERS
from depool_ray.study.stored import StoredCorpus
from depool_ray.tasks import Task, task_named
from depool_ray.training.trial import Recipe


class Candidate(StoredRecord):
    """One of the trainings that a planned trial may report. Only a search has several."""

    key: str
    options: str = ""
    """The searched options' values, such as `learning_rate=0.001`."""
    trained_by: str | None = None
    """For a transfer, the key of the trial whose model it uses."""


class PlannedTrial(StoredRecord):
    """A row of trials.csv, or a trial that stands beside those."""

    corpus: str
    backbone: str
    head: str
    condition: str
    seed: int
    fold: int
    permutation: int = 0
    """0 for the true labels."""
    control: str = ""
    """For a control's trial, the sound that it is given in place of the speech."""
    degrade: str = ""
    """What the test speakers' audio passed through, for a trained model to score them again."""
    share: float = 1.0
    speakers: int = 0
    """For a learning curve's trial, its share of the training speakers, and how many they are."""
    key: str
    candidates: list[Candidate] = Field(default_factory=list)
    """Given for a search or a transfer. Otherwise `key` says it all."""

    @property
    def is_reported(self) -> bool:
        """Whether it is a row of trials.csv."""
        return not (self.permutation or self.control or self.degrade or self.share < 1)

    @property
    def trainings(self) -> list[Candidate]:
        """The candidates, or the trial's one training."""
        return self.candidates or [Candidate(key=self.key)]


class StoredPlan(StoredRecord):
    """Everything that the tables and the report need, apart from the trials' results."""

    format: int = RUN_FORMAT
    name: str
    task: TaskName = "binary"
    protocol: Protocol = "validation"
    precision: Precision = "fp32"
    arithmetic: dict[str, Arithmetic] = Field(default_factory=dict)
    """What `auto` or `bf16` was decided to mean for each network, by its `model_key`."""
    clips: ClipOptions = ClipOptions()
    seeds: list[int]
    folds: int
    split_seed: int = 0
    permutations: int = 0
    operating_point: OperatingPoint = OperatingPoint()
    corpora: dict[str, StoredCorpus]
    backbones: dict[str, Backbone]
    heads: dict[str, Head]
    recipes: dict[str, dict[Kind, Recipe]]
    """By condition and kind. Where options are searched, the first candidate's."""
    searches: dict[str, dict[Kind, dict[str, Recipe]]] = Field(default_factory=dict)
    """By condition, kind and a candidate's `options`."""
    trials: list[PlannedTrial]

    @field_serializer("backbones", "heads")
    def _with_kinds(self, models: dict[str, Backbone | Head]) -> dict[str, Any]:
        return {name: {"kind": model.kind, **asdict(model)} for name, model in models.items()}

    @property
    def class_names(self) -> tuple[str, ...]:
        """The first corpus's. Under `task: classes`, all corpora have the same."""
        return next(iter(self.corpora.values())).class_names

    @property
    def resolved_task(self) -> Task:
        """What the targets mean. It has none of the user's words, which must pass the gate."""
        return task_named(self.task, len(self.class_names))

    def arithmetic_of(self, encoder: Encoder) -> Arithmetic:
        """How this frozen network's features were computed."""
        return self.arithmetic.get(model_key(encoder), Arithmetic(self.precision))

    def describe_splits(self, corpus: str) -> str:
        """How a corpus's speakers got their roles, as in "5 folds, from *this*"."""
        name = self.corpora[corpus].splits
        if name not in SPLITTERS:  # the program that made the run registered it
            return f"the splitter '{name}'"
        strata = task_named(self.task).words.strata
        return SPLITTERS[name].phrase.format(strata=strata, seed=self.split_seed)

    def trial_keys(self) -> list[str]:
        """The key of every training that the plan asks for."""
        keys = []
        for trial in self.trials:
            keys += [candidate.key for candidate in trial.trainings]
        return keys


def read_plan(run: RunFolder) -> StoredPlan:
    """The run's current plan, in today's format. Raises BadInput if there is none to read."""
    location = run.location / "plan.json"
    if not location.stamp():
        raise BadInput(f"{run.location} holds no run. Name the folder that `grid` wrote.")
    try:
        return _read(run)
    except Damaged as error:
        fix = "Run the same grid again: it keeps the finished trials."
        raise BadInput(f"{location} is damaged. {fix}") from error


def write_plan(run: RunFolder, plan: StoredPlan) -> bool:
    """Make `plan` the run's current one, and return whether its trials are new here.

    If the plan before it had other trials, its tables and report move to earlier/. Its trials stay
    where they are, under their keys.
    """
    try:
        previous = _read(run)
    except Damaged:
        previous = None
    content = plan.model_dump(mode="json")
    has_new_trials = previous is None or previous.trials != plan.trials
    if previous and has_new_trials and (run.location / "trials.csv").stamp():
        _archive(run, previous)
    if previous is None or previous.model_dump(mode="json") != content:
        write_record(run.location / "plan.json", content)
    return has_new_trials


def _read(run: RunFolder) -> StoredPlan:
    content = read_record(run.location / "plan.json")
    if content["format"] > RUN_FORMAT:
        raise BadInput(
            f"{run.location} has format {content['format']}, and this release reads up to "
            f"{RUN_FORMAT}. Upgrade depool-ray."
        )
    if content["format"] < RUN_FORMAT:
        content = upgraded(content, (run.read_info() or RunInfo()).grid)
    return StoredPlan.model_validate(content)


def _archive(run: RunFolder, plan: StoredPlan) -> None:
    """Move the outputs that we wrote for `plan` to a folder of their own."""
    folder = run.location / f"earlier/{key_of(plan.model_dump(mode='json'))[:12]}"
    for location in output_files(run):
        (folder / location.relative_to(run.location)).write(location.read())
        location.delete()
    (folder / "plan.json").write((run.location / "plan.json").read())
