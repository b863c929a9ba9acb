"""An example made ready for trials, and the materials that backbones read from it."""

import re
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from depool_ray.audio.windows import Span
from depool_ray.backbones.encoder import Backbone
from depool_ray.corpora.records import Example
from depool_ray.grid.schema import Kind

# Chinese and Japanese put no spaces between words, so each of their characters counts as one.
UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
THEIR_PUNCTUATION = "\u3001-\u303f\uff01-\uff0f\uff1a-\uff20"
WORD = re.compile(rf"[{UNSPACED}]|[^\s{UNSPACED}{THEIR_PUNCTUATION}]+")


@dataclass(frozen=True)
class FeatureTable:
    """A table of features that were made elsewhere, under its backbone's name."""

    name: str
    path: str

    def __str__(self) -> str:
        return f"rows in the table '{self.name}'"


Material = Kind | FeatureTable
"""What a backbone reads from an example: its speech, its text, or its rows in a table."""


def material_of(backbone: Backbone) -> Material:
    """What this backbone reads."""
    table = backbone.encoders[0].table
    return FeatureTable(backbone.name, table) if table else backbone.kind


@dataclass(frozen=True)
class Member:
    """One example of a cohort, with its turns measured against their recordings."""

    example: Example
    spans: tuple[Span, ...] = ()
    rows: dict[Material, np.ndarray] = field(default_factory=dict)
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

    def has(self, material: Material) -> bool:
        """Whether a backbone that reads this material can use the example."""
        if material == "speech":
            return self.clips > 0
        if material == "text":
            return self.words > 0
        return material in self.rows
