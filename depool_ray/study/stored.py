"""A study as a run stores it: with amounts and measurements in place of its audio and text.

plan.json holds each `StoredCorpus`, and recordings.json each `MeasuredCorpus`.
"""

from typing import Any

import pandas as pd
from pydantic import Field, ValidationError

from depool_ray.backbones.encoder import Encoder
from depool_ray.grid.corpus_options import Channel
from depool_ray.grid.schema import Kind
from depool_ray.problems import Exclusion, Problem
from depool_ray.store.records import StoredRecord
from depool_ray.store.runs import RunFolder
from depool_ray.store.sealed import Damaged, read_record, write_record
from depool_ray.study.records import Roles
from depool_ray.study.table import Assumptions, Column, Study, Value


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
    attributes: dict[str, Value] = Field(default_factory=dict)
    visit_order: int = 0
    """0 for the speaker's first visit, 1 for the next."""
    group: str | None = None
    """Names the speakers that folds and resampling keep together, if more than its own."""

    def has(self, kind: Kind) -> bool:
        """Whether trials of this kind can use the example."""
        if kind == "text":
            return self.words > 0
        return self.clips > 0 or self.rows > 0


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
    columns: list[Column] = Field(default_factory=list)
    """What the examples' `attributes` are."""
    class_names: tuple[str, ...] = ()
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
    channels: list[Channel] = Field(default_factory=list)
    """Those that its rows name. `predict` hears the same, if there is only one."""
    with_other_turns: int | None = None
    """How many examples have another voice's turns marked. Run formats 1 to 3 do not say."""
    voice_model: Encoder | None = None
    """What made the voice prints, for `turns: auto` or the second-voice screen."""
    has_found_turns: bool = False
    """Whether its turns are those of `turns: auto`."""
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

    def study(self) -> Study:
        """Its examples and their columns, as tables."""
        rows = [example.model_dump() for example in self.examples]
        examples = pd.DataFrame(rows, columns=list(StoredExample.model_fields)).set_index("id")
        cells = pd.DataFrame(list(examples.pop("attributes")), examples.index, dtype=object)
        return Study(examples, cells, self.columns, self.class_names)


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
