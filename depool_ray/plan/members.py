"""An example made ready for trials, and the modalities that backbones read it in."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

import numpy as np

from depool_ray.audio.windows import Clipping, Span
from depool_ray.backbones.encoder import Backbone
from depool_ray.corpora.records import Example
from depool_ray.grid.schema import Kind
from depool_ray.plan.stored import StoredExample
from depool_ray.problems import Exclusion

# Chinese and Japanese put no spaces between words, so each of their characters counts as one.
UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
THEIR_PUNCTUATION = "\u3001-\u303f\uff01-\uff0f\uff1a-\uff20"
WORD = re.compile(rf"[{UNSPACED}]|[^\s{UNSPACED}{THEIR_PUNCTUATION}]+")


@dataclass(frozen=True)
class Member:
    """One example of a cohort, with its turns measured against their recordings."""

    example: Example
    spans: tuple[Span, ...] = ()
    rows: dict["Modality", np.ndarray] = field(default_factory=dict)
    """Its `[rows, columns]` in each table of features that lists it."""

    @cached_property
    def clips(self) -> int:
        """How many clips its turns give."""
        return sum(span.clips for span in self.spans)

    @cached_property
    def words(self) -> int:
        """How many words its text has."""
        return len(WORD.findall(self.example.text))

    @property
    def seconds(self) -> float:
        """The length of all its turns, those too short for a clip included."""
        return sum(span.seconds for span in self.spans)

    def stored(self, visit_order: int) -> StoredExample:
        """The example as plan.json holds it: with amounts in place of its audio and text."""
        example = self.example
        return StoredExample(
            id=example.id,
            speaker=example.speaker,
            visit=example.visit,
            label=example.label,
            score=example.score,
            clips=self.clips,
            seconds=self.seconds,
            words=self.words,
            rows=sum(len(rows) for rows in self.rows.values()),
            attributes=example.attributes,
            visit_order=visit_order,
            group=example.group,
        )


@dataclass(frozen=True)
class Modality(ABC):
    """What a backbone needs of an example. Backbones of one modality share examples and splits."""

    name: str
    kinds: ClassVar[frozenset[Kind]] = frozenset()
    """What the corpus's reader must find for it."""

    def __str__(self) -> str:
        return self.name

    @abstractmethod
    def is_in(self, member: Member) -> bool:
        """Whether a backbone can use the example."""

    @abstractmethod
    def why_missing(self, member: Member) -> Exclusion:
        """Why a backbone cannot."""

    def is_offered_by(self, member: Member) -> bool:
        """Whether the example is meant to have it, even if that proved unusable."""
        return self.is_in(member)

    def least_needed(self, clipping: Clipping) -> str:
        """As in "has no *text*"."""
        return str(self)

    def amounts(self, member: Member) -> dict[str, int]:
        """How much of it the example has, by unit."""
        return {}


class SpeechModality(Modality):
    """Turns that are long enough for a clip."""

    kinds = frozenset({"speech"})

    def is_in(self, member: Member) -> bool:
        return member.clips > 0

    def why_missing(self, member: Member) -> Exclusion:
        if not member.example.turns:
            return Exclusion.NO_RECORDING
        return Exclusion.TOO_SHORT if member.spans else Exclusion.UNREADABLE

    def is_offered_by(self, member: Member) -> bool:
        return bool(member.example.turns)

    def least_needed(self, clipping: Clipping) -> str:
        return f"full clip of {clipping.shortest_seconds:g} s"

    def amounts(self, member: Member) -> dict[str, int]:
        return {"clips": member.clips}


class TextModality(Modality):
    """At least one word."""

    kinds = frozenset({"text"})

    def is_in(self, member: Member) -> bool:
        return member.words > 0

    def why_missing(self, member: Member) -> Exclusion:
        return Exclusion.NO_TEXT

    def amounts(self, member: Member) -> dict[str, int]:
        return {"words": member.words}


@dataclass(frozen=True)
class FeatureTable(Modality):
    """Rows in a table of features that were made elsewhere, under its backbone's name."""

    path: str

    def __str__(self) -> str:
        return f"rows in the table '{self.name}'"

    def is_in(self, member: Member) -> bool:
        return self in member.rows

    def why_missing(self, member: Member) -> Exclusion:
        return Exclusion.NO_FEATURES


SPEECH = SpeechModality("speech")
TEXT = TextModality("text")
MODALITIES = {frozenset({"audio"}): SPEECH, frozenset({"text"}): TEXT}
"""By what a backbone `reads`."""


def modality_of(backbone: Backbone) -> Modality:
    """What this backbone needs of an example."""
    table = backbone.encoders[0].table
    return FeatureTable(backbone.name, table) if table else MODALITIES[backbone.reads]
