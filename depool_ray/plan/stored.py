"""What a run stores of its plan, with the one reader and writer of each file.

plan.json lists the trials and what they are made from. recordings.json holds what was measured of
the audio. Neither holds audio or text. docs/formats.md describes each field.
"""

from dataclasses import asdict
from typing import Any

import pandas as pd
from pydantic import Field, ValidationError, field_serializer

from depool_ray.backbones.registry import Backbone, Encoder
from depool_ray.backbones.spec import Arithmetic, model_key
from depool_ray.errors import BadInput
from depool_ray.grid.schema import ClipOptions, Kind, OperatingPoint, Precision, Protocol, TaskName
from depool_ray.heads.registry import Head
from depool_ray.importers.outcomes import names_a_group, names_an_outcome
from depool_ray.keys import key_of
from depool_ray.plan.migrations import upgrade_to_2, upgrade_to_3
from depool_ray.problems import Exclusion, Problem
from depool_ray.store.ownership import output_files
from depool_ray.store.records import RUN_FORMAT, RunInfo, StoredRecord
from depool_ray.store.runs import RunFolder
from depool_ray.store.sealed import Damaged, read_record, write_record
from depool_ray.study.records import Roles
from depool_ray.study.splitters import SPLITTERS
from depool_ray.study.table import (
    VISIT_ORDER,
    Column,
    ColumnKind,
    ColumnRole,
    Study,
    group_named_by,
)
from depool_ray.tasks import task_named
from depool_ray.training.trial import Recipe


class StoredExample(StoredRecord):
    """One example that some trial uses."""

    id: str
    speaker: str
    visit: str | None = None
    label: int | None = None
    score: float | None = None
    clips: int = 0
    seconds: float = 0.0
    words: int = 0
    rows: int = 0
    """Its rows in the grid's tables of features."""
    attributes: dict[str, str | float] = Field(default_factory=dict)
    visit_order: int = 0
    """0 for the speaker's first visit, 1 for the next."""
    group: str | None = None
    """Names the speakers that folds and resampling keep together, if more than its own."""

    def has(self, kind: Kind) -> bool:
        """Whether trials of this kind can use the example."""
        if kind == "text":
            return self.words > 0
        return self.clips > 0 or self.rows > 0


class Assumptions(StoredRecord):
    """What the grid declares of a corpus, which the verdict takes on trust."""

    ignored: tuple[str, ...] = ()
    """Columns that were left unread."""
    symptoms: tuple[str, ...] = ()
    """Rivals that follow from the illness: attributes, `amount of speech` or `loudness`."""
    categorical: tuple[str, ...] = ()
    """Attributes that name groups, whatever their cells look like."""
    features: tuple[str, ...] = ()
    """Columns of the label table that a table backbone reads, and that are no attributes."""
    same: int = 0
    """How many people were under several ids, which were joined."""
    distinct: int = 0
    """How many sets of ids were declared to be different people."""


class Balance(StoredRecord):
    """How far an attribute differs between the classes, in standard deviations."""

    attribute: str
    """For a column of groups, one of them, as `site: north`."""
    before: float
    after: float


class Matching(StoredRecord):
    """How a corpus's matched sets were made. Each is one `group` of examples."""

    on: tuple[str, ...]
    caliper: float
    """How far apart matched speakers may be, in standard deviations of each number."""
    balance: tuple[Balance, ...] = ()


class StoredCorpus(StoredRecord):
    """A corpus, one theme of a corpus, or the test side of a transfer."""

    format: str
    source: str
    """Its name in the grid, which its themes share. For a transfer, `train->test`."""
    theme: str | None = None
    synthetic: bool = False
    splits: str = "ours"
    """The name of its splitter."""
    roles: list[Roles]
    """Per fold, each speaker's role."""
    examples: list[StoredExample] = Field(
        validation_alias="speakers", serialization_alias="speakers"
    )
    problems: list[Problem] = Field(default_factory=list)
    excluded: dict[Exclusion, int] = Field(default_factory=dict)
    """How many speakers of the label table have no example here, by reason."""
    rows_filtered: int = 0
    assumptions: Assumptions = Assumptions()
    distinct: list[tuple[str, ...]] = Field(default_factory=list)
    """Sets of speakers who are different people. For a transfer, a tested and a trained one."""
    matching: Matching | None = None
    held_out: str | None = None
    """The attribute whose groups are never split. Each is one `group` of examples."""
    transcribed_by: str | None = None
    transcribed: int = 0
    """How many examples have a text that this checkpoint wrote."""
    transcriber: Encoder | None = None
    """The exact checkpoint, with which `predict` transcribes a new recording."""
    one_voice_assumed: bool = False
    """Whether its recordings are used with nothing to say who speaks when."""
    skipped_controls: dict[str, str] = Field(default_factory=dict)
    """Each control of the grid that has no trials here, and why. The reason names nobody."""
    uneven_controls: list[str] = Field(default_factory=list)
    """Controls that leave out speakers whose targets differ from the rest's."""
    screened: int = 0
    """How many speakers' audio was screened for a second voice."""
    pooled_from: tuple[str, ...] = ()
    """For a transfer's training set of several corpora, their names. Its ids are `CORPUS:ID`."""
    trained_on: str | None = None
    """For a transfer, the corpus whose models are used."""
    tested_on: str | None = None
    """For a transfer, the corpus whose examples these are."""
    audio_key: str | None = None
    """Names the examples' audio, and so their measurements in recordings.json."""

    @property
    def has_visits(self) -> bool:
        """Whether its examples are visits rather than speakers."""
        return any(example.visit is not None for example in self.examples)

    def study(self, class_names: tuple[str, ...]) -> Study:
        """Its examples and typed columns."""
        rows = [example.model_dump() for example in self.examples]
        examples = pd.DataFrame(rows).set_index("id")
        cells = pd.DataFrame(list(examples.pop("attributes")), examples.index, dtype=object)
        columns = []
        for name in cells:
            known = cells[name].dropna()
            kind, role = ColumnKind.GROUP, ColumnRole.RIVAL
            is_number = known.map(lambda cell: isinstance(cell, float))
            if name not in self.assumptions.categorical and is_number.mean() >= 0.8:
                kind, cells[name] = ColumnKind.NUMBER, known[is_number]
            elif known.astype(str).str.fullmatch(r"\d{4}-\d\d-\d\d").all():
                kind = ColumnKind.DATE
            else:
                cells[name] = known.map(group_named_by)
            if name in self.assumptions.symptoms:
                role = ColumnRole.SYMPTOM
            elif names_an_outcome(name) and not names_a_group(name):
                role = ColumnRole.OUTCOME
            columns.append(Column(name, kind, role))
        if self.has_visits:
            cells[VISIT_ORDER] = examples["visit_order"].astype(float)
            columns.append(Column(VISIT_ORDER, ColumnKind.NUMBER, ColumnRole.RIVAL))
        for name in self.assumptions.ignored:
            columns.append(Column(name, ColumnKind.GROUP, ColumnRole.IGNORED))
        return Study(examples, cells, columns, class_names)


class Candidate(StoredRecord):
    """One of the trainings that a planned trial may report. Only a search has several."""

    key: str
    options: str = ""
    """The searched options' values, such as `learning_rate=0.001`."""
    trained_by: str | None = None
    """For a transfer, the key of the trial whose model it uses."""


class PlannedTrial(StoredRecord):
    """One row of trials.csv, of the reruns on shuffled labels, or of a control."""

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
    key: str
    candidates: list[Candidate] = Field(default_factory=list)
    """Given for a search or a transfer. Otherwise `key` says it all."""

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
    if content["format"] == 1:
        content = upgrade_to_2(content)
    if content["format"] <= 2:
        content = upgrade_to_3(content, (run.read_info() or RunInfo()).grid)
    return StoredPlan.model_validate(content)


def _archive(run: RunFolder, plan: StoredPlan) -> None:
    """Move the outputs that we wrote for `plan` to a folder of their own."""
    folder = run.location / f"earlier/{key_of(plan.model_dump(mode='json'))[:12]}"
    for location in output_files(run):
        (folder / location.relative_to(run.location)).write(location.read())
        location.delete()
    (folder / "plan.json").write((run.location / "plan.json").read())


class MeasuredCorpus(StoredRecord):
    """One corpus's recordings in figures. It holds no speaker's voice print."""

    statistics: dict[str, dict[str, float]]
    """By example: the recording channel's noise floor, level, bandwidth and so on."""
    same_voices: list[Problem] = Field(default_factory=list)
    """As the screen found them. A transfer's pair is a tested speaker and a trained one."""
    profile: dict[str, Any] | None = None
    """What the corpus sounds like as a whole, for `predict` to compare new audio with."""


def read_recordings(run: RunFolder) -> dict[str, MeasuredCorpus]:
    """The run's measurements, by the `audio_key` of their corpus. Empty if it has none."""
    try:
        content = read_record(run.location / "recordings.json")
        return {key: MeasuredCorpus.model_validate(corpus) for key, corpus in content.items()}
    except (Damaged, ValidationError):
        return {}


def write_recordings(run: RunFolder, measured: dict[str, MeasuredCorpus]) -> None:
    """Replace the run's measurements."""
    content = {key: corpus.model_dump(mode="json") for key, corpus in measured.items()}
    write_record(run.location / "recordings.json", content)
