"""What a grid file may say about a corpus, by format."""

import re
from contextlib import suppress
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from depool_ray.grid.fields import Listed, Section, Seed, Text
from depool_ray.grid.ranges import comparison, parse_range
from depool_ray.store.location import Location

Column = Literal[
    "speaker",
    "visit",
    "label",
    "audio",
    "channel",
    "start",
    "end",
    "duration",
    "turns",
    "voice",
    "text",
    "theme",
]
TimeUnit = Literal["s", "ms", "samples"]

MAX_PATTERN_LENGTH = 1000
PERSON = "{person}"
AUTO = "auto"
MAX_PERSON_WILDCARDS = 4
CALIPER = 0.5
MAX_CHANNELS = 64
Channel = int | Literal["mix"]
"""One of a recording's channels, counted from 0, or the mean of them all."""
MIX: Channel = "mix"
CHANNEL_NAMES: dict[str, Channel] = {"left": 0, "right": 1, "l": 0, "r": 1, "a": 0, "b": 1}
CHANNEL_NAMES |= dict.fromkeys(["mix", "both", "all", "mono"], MIX)


def channel_named(written: str) -> Channel | None:
    """The channel that `left`, `B`, `1` or `mix` names. None if it names no channel."""
    written = written.strip().casefold()
    if written in CHANNEL_NAMES:
        return CHANNEL_NAMES[written]
    number = re.fullmatch(r"(\d{1,2})(?:[.,]0+)?", written)
    if number and int(number[1]) < MAX_CHANNELS:
        return int(number[1])
    return None


def _check_channel(written: str) -> str:
    if channel_named(written) is None:
        raise ValueError(f"'{written}' is no channel. Write left, right, a number from 0, or mix")
    return written


def _auto_in_any_case(written: str) -> str:
    return AUTO if written.strip().lower() == AUTO else written


def _only_auto(written: str) -> str:
    if _auto_in_any_case(written) != AUTO:
        raise ValueError("this format takes only `turns: auto`. To name turn files, use a manifest")
    return AUTO


def _check_encoding(name: str) -> str:
    try:
        "text".encode(name)
    except (LookupError, ValueError):
        raise ValueError(
            f"'{name}' is not a text encoding. Write one such as utf-8, utf-16, windows-1252 or gbk"
        ) from None
    return name


def _lower_case(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _fraction_as_list(value: Any) -> Any:
    return [value] if isinstance(value, float) else value


def _label_as_list(value: Any) -> Any:
    """One label may be typed without brackets. It may hold a comma, as `MDD, recurrent` does."""
    return value if isinstance(value, list) else [value]


def _check_threshold(written: float | str) -> float | str:
    with suppress(ValueError):
        written = float(written)
    if parse_range(comparison(written)) is None:
        raise ValueError('write a number, as in 10, or a comparison in quotes, as in "< 24"')
    return written


def _check_class_tables(path: str | dict[str, str]) -> str | dict[str, str]:
    if isinstance(path, dict) and len(set(path.values())) < max(len(path), 2):
        raise ValueError("name one table, or another for each label: {HC: hc.csv, MDD: mdd.csv}")
    return path


def _as_sets(value: Any) -> Any:
    """One set of ids may be typed without the outer brackets."""
    if isinstance(value, list) and (not value or any(isinstance(one, list) for one in value)):
        return value
    return [value]


def _check_set(ids: list[str]) -> list[str]:
    if len(set(ids)) < 2:
        raise ValueError("a set needs two ids or more, as in [[p07, p31], [p10, p48]]")
    return ids


def _check_person(written: Any) -> Any:
    if not isinstance(written, str) or re.findall(r"\{[^{}]*\}?|\}", written) != [PERSON]:
        raise ValueError(f'write {PERSON} once, in quotes, as in "{PERSON}_*" for S01_1 and S01_2')
    if written.count("*") > MAX_PERSON_WILDCARDS:
        raise ValueError(f"over the limit of {MAX_PERSON_WILDCARDS} wildcards")
    return written.strip()


Names = Annotated[list[Text], Listed]
IdSets = Annotated[
    list[Annotated[Names, AfterValidator(_check_set)]],
    BeforeValidator(_as_sets, json_schema_input_type=list[Any] | str),
]
CellValues = Annotated[list[Text], BeforeValidator(_fraction_as_list), Listed]
Labels = Annotated[
    list[Text],
    Field(min_length=1),
    BeforeValidator(_label_as_list, json_schema_input_type=list[Any] | str | float | bool),
]
Threshold = Annotated[float | str, AfterValidator(_check_threshold)]
Pattern = Annotated[str, Field(min_length=1, max_length=MAX_PATTERN_LENGTH)]


class Declarations(Section):
    """What only the user can say of a corpus, in any format."""

    ignore: Names = []
    """Columns to leave unread, such as names and notes."""
    outcomes: Names = []
    """Columns that measure the illness itself, such as the questionnaire's items. No rivals."""
    categorical: Names = []
    """Columns that name groups, whatever their cells look like: interviewers 1 to 32."""
    symptoms: Names = []
    """What follows from the illness: a column, `amount of speech` or `loudness`."""
    same: IdSets = []
    """Sets of ids that are one person, who is named by the first: `[[p07, p31]]`."""
    distinct: IdSets = []
    """Sets of ids that are different people, though they sound or look alike."""
    person: Annotated[Pattern, BeforeValidator(_check_person)] | None = None
    """Cuts the person out of each id: `{person}_*` makes one speaker of S01_1 and S01_2."""
    keep: dict[str, CellValues] = {}
    """Use only the rows whose column has one of these values, or is in a range: `">= 50"`."""
    match: Names = []
    """Use only speakers who have a match in the other class on these columns: `[age, sex]`."""
    caliper: float = Field(default=CALIPER, gt=0, le=100)
    """How far apart matched speakers may be on each number, in standard deviations."""
    hold_out: Text | None = None
    """A column, such as `site`, whose groups are never split between training and test."""
    transcribe: Text | None = None
    """A Whisper checkpoint that writes the text of each example that has none."""
    language: Text | None = None
    """Of the corpus, for `transcribe`: a code such as `de`, or a name. Default: detected once."""
    channel: Annotated[Text, AfterValidator(_check_channel)] | None = None
    """The participant's channel: left, right, A, B, a number from 0, or `mix` for all."""
    turns: Annotated[Pattern, AfterValidator(_only_auto)] | None = None
    """`auto` finds the participant's speech in recordings that hold an interviewer too."""
    voice_model: Text | None = None
    """A speaker-verification checkpoint that tells voices apart, in place of mean MFCCs."""


class CorpusOptions(Declarations):
    """What every corpus that is read from files accepts."""

    speakers: Annotated[list[Text], Listed] | None = None
    """Use only these speakers."""
    splits: str | None = None
    """A table like splits.csv, or `official` for the corpus's own partition or folds."""
    encoding: Annotated[Text, AfterValidator(_check_encoding)] | None = None
    """Of the corpus's text files, such as `gbk`. Default: detected for each file."""


class Manifest(CorpusOptions):
    """Your own table, with a row per speaker, recording or turn."""

    format: Literal["manifest"]
    path: Annotated[str | dict[Text, str], AfterValidator(_check_class_tables)]
    """The table, or each label with the table of its speakers: `{HC: hc.csv, MDD: mdd.csv}`."""
    tables: Annotated[list[str], Listed] = []
    """More tables about the same people, joined on the speaker, and the visit if they have one."""
    columns: dict[Column, Text] = {}
    """Our column names mapped to the table's."""
    positive: Labels | None = None
    """The label that means ill, or a list of them. All other labels are negative."""
    threshold: Threshold | None = None
    """The label column is a score. This much or more is positive, or else as in `"< 24"`."""
    audio: Pattern | None = None
    """Each row's recordings, from the table's folder: `wav/{speaker}_*.wav`."""
    turns: Annotated[Pattern, AfterValidator(_auto_in_any_case)] | None = None
    """`auto`, or the files that say who speaks when: `diarized/{speaker}.rttm`."""
    voice: Annotated[list[Text], Listed] | None = None
    """The participant's name in the turn files, or a list of names."""
    missing: CellValues | None = None
    """Values that mean "no value", in any column. `[]` says that every number is real."""
    time_unit: Annotated[TimeUnit, BeforeValidator(_lower_case)] = "s"
    """Of times that are written as plain numbers."""

    @property
    def paths(self) -> list[str]:
        """Its table, or that of each class."""
        return [self.path] if isinstance(self.path, str) else list(self.path.values())

    @property
    def turn_files(self) -> str | None:
        """The pattern in `turns`, if that names files."""
        return None if self.turns == AUTO else self.turns

    def folder(self, start: Location) -> Location:
        """Where its paths and patterns start: the folder that holds all of `paths`."""
        folder, *others = (Location.parse(path, start).parent for path in self.paths)
        while any(other.relative_to(folder).startswith("..") for other in others):
            folder = folder.parent
        return folder

    @model_validator(mode="after")
    def _one_labelling(self) -> Self:
        if self.positive is not None and self.threshold is not None:
            raise ValueError("give `positive` or `threshold`, not both")
        return self


class Synthetic(Declarations):
    """Generated voices and sentences with a planted effect. Not clinical data."""

    format: Literal["synthetic"]
    speakers: int = Field(default=30, ge=2, le=5000)
    seconds: float = Field(default=12, ge=4, le=3600)
    """Mean speech per speaker."""
    effect: float = Field(default=1.5, ge=0, le=10)
    """Distance between the classes, in standard deviations between speakers."""
    positive_share: float = Field(default=0.5, gt=0, lt=1)
    seed: Seed = 0
    splits: str | None = None


class ClinicalCorpus(CorpusOptions):
    """A published corpus, read as it was unpacked."""

    format: str
    path: str
    """The folder that the corpus was unpacked into."""

    @property
    def paths(self) -> list[str]:
        """As a manifest has them."""
        return [self.path]


class ScoredCorpus(ClinicalCorpus):
    """A corpus whose labels are cut from a questionnaire's score."""

    threshold: Threshold | None = None
    """This score or more is positive. Default: 10 for PHQ-8, 53 for the SDS index."""


class Interviews(ScoredCorpus):
    """What E-DAIC and DAIC-WOZ both accept."""

    labels: Literal["score", "shipped"] = "score"
    """Cut the PHQ-8 score, or use the corpus's own binary column."""


class EDaic(Interviews):
    """E-DAIC (AVEC 2019)."""

    format: Literal["e-daic"]


class DaicWoz(Interviews):
    """DAIC-WOZ (AVEC 2017)."""

    format: Literal["daic-woz"]
    corrections: bool = True
    """Apply the known per-speaker corrections."""
    themes: Annotated[list[str], Listed] | None = None
    """`all`, or a list: one text corpus per interview question."""
    prompts: str | None = None
    """A replacement for the file that groups prompts into themes."""


class TaskCorpus(ClinicalCorpus):
    """A corpus in which each speaker did several speech tasks."""

    tasks: Annotated[list[Text], Listed] | None = None
    """Use only these speech tasks."""
    themes: Annotated[list[str], Listed] | None = None
    """`all`, or a list: one corpus per speech task, and they are compared."""

    @model_validator(mode="after")
    def _together_or_apart(self) -> Self:
        if self.tasks is not None and self.themes is not None:
            raise ValueError("give `tasks` to use them together or `themes` to compare, not both")
        return self


class Modma(TaskCorpus):
    """The audio part of MODMA."""

    format: Literal["modma"]


class Androids(TaskCorpus):
    """The Androids corpus."""

    format: Literal["androids"]


class Eatd(ScoredCorpus):
    """The EATD corpus."""

    format: Literal["eatd"]
    themes: Annotated[list[str], Listed] | None = None
    """`all`, or a list: one corpus per answer, and they are compared."""


CorpusSpec = Manifest | Synthetic | EDaic | DaicWoz | Modma | Androids | Eatd
