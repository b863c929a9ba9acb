"""An example made ready for trials, and the modalities that backbones read it in."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from depool_ray.audio.windows import Clipping, Span, measured_spans
from depool_ray.backbones.encoder import Backbone, Encoder
from depool_ray.backbones.spec import FeatureSpec, Source
from depool_ray.backbones.words import count_words
from depool_ray.grid.schema import Kind
from depool_ray.problems import Exclusion
from depool_ray.study.records import Example
from depool_ray.study.stored import StoredExample
from depool_ray.study.voices import BUILT_IN


@dataclass(frozen=True)
class Member:
    """One example of a cohort, with its turns measured against their recordings."""

    example: Example
    spans: tuple[Span, ...] = ()
    rows: dict["Modality", np.ndarray] = field(default_factory=dict)
    """Its `[rows, columns]` in each table of features that lists it."""
    other_spans: tuple[Span, ...] = ()
    """The other voices' turns."""
    transcriber: Encoder | None = None
    """The checkpoint that writes its text, if the corpus gives none."""
    awaits_text: bool = False
    """Whether that is yet to happen."""
    voice_model: Encoder = BUILT_IN
    """What makes its voice prints."""
    has_found_turns: bool = False
    """Whether `turns: auto` has cut its audio to the participant's voice, or will."""

    @cached_property
    def clips(self) -> int:
        """How many clips its turns give."""
        return sum(span.clips for span in self.spans)

    @cached_property
    def measured_spans(self) -> list[Span]:
        """Its turns that give clips or, if none does, all its turns uncut."""
        return measured_spans(self.spans)

    @cached_property
    def words(self) -> int:
        """How many words its text has."""
        return 0 if self.awaits_text else count_words(self.example.text)

    @property
    def seconds(self) -> float:
        """The length of all its turns, those too short for a clip included."""
        return sum(span.seconds for span in self.spans)

    def source(self, spec: FeatureSpec) -> Source:
        """What an encoder reads of the example, in training and in `predict` alike."""
        rows = self.rows.get(read_by(spec.encoder))
        return spec.source(self.spans, self.example.text, self.words, rows, self.other_spans)

    def stored(self, visit_order: int, is_heard: bool) -> StoredExample:
        """The example as plan.json holds it: with amounts in place of its audio and text.

        Where only a yardstick hears it, each of its short turns counts as a clip.
        """
        example = self.example
        return StoredExample(
            id=example.id,
            speaker=example.speaker,
            visit=example.visit,
            label=example.label,
            score=example.score,
            clips=self.clips or (len(self.measured_spans) if is_heard else 0),
            seconds=self.seconds,
            words=self.words,
            rows=sum(len(rows) for rows in self.rows.values()),
            attributes=example.attributes,
            visit_order=visit_order,
            group=example.group,
        )


def voice_model_of(members: Iterable[Member]) -> Encoder:
    """What makes these members' voice prints. Prints of two models cannot be compared."""
    models = [member.voice_model for member in members]
    return models[0] if models and all(one == models[0] for one in models) else BUILT_IN


@dataclass(frozen=True)
class Modality(ABC):
    """What a backbone needs of an example. Backbones of one modality share examples and splits."""

    name: str
    kinds: frozenset[Kind] = field(default=frozenset(), compare=False, kw_only=True)
    """What the corpus's reader must find for it."""

    def __str__(self) -> str:
        return self.name

    @property
    def parts(self) -> "tuple[Modality, ...]":
        """The modalities that it is made of."""
        return (self,)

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


class TurnsModality(Modality):
    """Turns of any length, which a yardstick hears whole."""

    def is_in(self, member: Member) -> bool:
        return bool(member.measured_spans)

    def why_missing(self, member: Member) -> Exclusion:
        if not member.example.turns:
            return Exclusion.NO_RECORDING
        if member.has_found_turns and not member.spans:
            return Exclusion.UNSURE_VOICE
        return Exclusion.TOO_SHORT if member.spans else Exclusion.UNREADABLE

    def is_offered_by(self, member: Member) -> bool:
        return bool(member.example.turns)


class SpeechModality(TurnsModality):
    """Turns that are long enough for a clip."""

    def is_in(self, member: Member) -> bool:
        return member.clips > 0

    def least_needed(self, clipping: Clipping) -> str:
        return f"full clip of {clipping.shortest_seconds:g} s"

    def amounts(self, member: Member) -> dict[str, int]:
        return {"clips": member.clips}


class TextModality(Modality):
    """At least one word."""

    def is_in(self, member: Member) -> bool:
        return member.words > 0 or member.awaits_text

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


@dataclass(frozen=True)
class Joined(Modality):
    """Several modalities, all of which an example must have."""

    joined: tuple[Modality, ...]

    @property
    def parts(self) -> tuple[Modality, ...]:
        return self.joined

    def is_in(self, member: Member) -> bool:
        return all(part.is_in(member) for part in self.parts)

    def why_missing(self, member: Member) -> Exclusion:
        return next(part.why_missing(member) for part in self.parts if not part.is_in(member))

    def is_offered_by(self, member: Member) -> bool:
        return all(part.is_offered_by(member) for part in self.parts)

    def least_needed(self, clipping: Clipping) -> str:
        return " or no ".join(part.least_needed(clipping) for part in self.parts)

    def amounts(self, member: Member) -> dict[str, int]:
        return {unit: n for part in self.parts for unit, n in part.amounts(member).items()}


SPEECH = SpeechModality("speech", kinds=frozenset({"speech"}))
TURNS = TurnsModality("audio", kinds=frozenset({"speech"}))
TEXT = TextModality("text", kinds=frozenset({"text"}))


def modality_of(backbone: Backbone) -> Modality:
    """What this backbone needs of an example."""
    each = [read_by(encoder) for encoder in backbone.encoders]
    kinds = frozenset(kind for modality in each for kind in modality.kinds)
    parts = tuple(sorted(set(each), key=str))
    if len(parts) == 1:
        return replace(parts[0], kinds=kinds)
    return Joined(" and ".join(map(str, parts)), parts, kinds=kinds)


def read_by(encoder: Encoder) -> Modality:
    """What one encoder needs of an example."""
    if encoder.table:
        return FeatureTable(encoder.name, encoder.table)
    if encoder.reads == "text":
        return TEXT
    if not encoder.yardstick:
        return SPEECH
    if encoder.yardstick.also_reads_text:
        return replace(TURNS, kinds=TURNS.kinds | TEXT.kinds)
    return TURNS
