"""What every reader gives. A corpus's quirks end at its reader."""

from dataclasses import dataclass, field
from typing import Literal

from depool_ray.grid.schema import Kind
from depool_ray.store.features import FeatureStore
from depool_ray.store.place import Place

Role = Literal["train", "validation", "test"]
Roles = dict[str, Role]
"""One fold: each speaker's part in it."""


@dataclass(frozen=True)
class Turn:
    """Uninterrupted participant speech. Planning trims it to the audio, and lists that repair."""

    audio: Place
    start: float = 0.0
    end: float | None = None
    where: str = ""
    """The file and row that gave its times."""


@dataclass(frozen=True)
class Speaker:
    id: str
    label: int
    turns: tuple[Turn, ...] = ()
    text: str = ""
    attributes: dict[str, str | float] = field(default_factory=dict)


@dataclass(frozen=True)
class Problem:
    """Something skipped or repaired. It never quotes a transcript."""

    where: str
    what: str
    action: str


@dataclass(frozen=True)
class Corpus:
    speakers: list[Speaker]
    """Everyone with a label, even with nothing to hear or read: folds are made over them all."""
    problems: list[Problem] = field(default_factory=list)
    themes: dict[str, list[Speaker]] = field(default_factory=dict)
    """Where given, each theme is a corpus in place of the whole."""
    official: list[Roles] = field(default_factory=list)
    """The corpus's own partition or folds, read when `splits: official` asks for them."""


@dataclass(frozen=True)
class Reading:
    """What a reader is told, beside its own options."""

    folder: Place
    """Where relative paths start."""
    kinds: frozenset[Kind]
    """What the grid will use. Audio is neither needed nor sought for text alone."""
    store: FeatureStore
    name: str = "NAME"
    """The corpus's name in the grid."""
