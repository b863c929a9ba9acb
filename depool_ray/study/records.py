"""What every importer gives. A corpus's quirks end at its importer."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from depool_ray.grid.corpus_options import Channel
from depool_ray.problems import Exclusion, Problem
from depool_ray.store.location import Location
from depool_ray.study.table import Assumptions, Column, ColumnKind, ColumnRole, Value

Role = Literal["train", "validation", "test"]
Roles = dict[str, Role]
"""One fold: each speaker's role in it."""
Who = tuple[str, str | None]
"""A speaker, and a visit or None."""


@dataclass(frozen=True)
class Turn:
    """Uninterrupted speech of one voice. Planning trims it to the audio, and lists that repair."""

    audio: Location
    start: float = 0.0
    end: float | None = None
    """None for the end of the recording."""
    where: str = ""
    """The file and row that gave its times."""
    channel: Channel | None = None
    """None where its row names none. The corpus's `channel` then holds."""
    in_samples: bool = False
    """Whether `start` and `end` count samples at the recording's own rate, not seconds."""
    voice: str | None = None
    """Under `turns: auto`, its row's `voice` cell."""


@dataclass(frozen=True)
class Example:
    """One thing to score: a speaker, or one visit of a speaker."""

    speaker: str
    label: int | None
    """1 for depressed and 0 for not. None where a severity task has only a score."""
    turns: tuple[Turn, ...] = ()
    text: str = ""
    attributes: dict[str, Value] = field(default_factory=dict)
    """What each of the corpus's `columns` says of it."""
    score: float | None = None
    """The severity score, such as PHQ-8. Every example of a severity task has one."""
    visit: str | None = None
    visit_order: int = 0
    """0 for the speaker's first visit that has a target, 1 for the next."""
    cells: dict[str, list[str]] = field(default_factory=dict)
    """By column, the text in each of its rows, or "". Typing the columns makes `attributes`."""
    own_ids: tuple[str, ...] = ()
    """Where `same` or `person` named its speaker, the ids that it has in the label table."""
    group: str | None = None
    """Names the speakers that folds and resampling keep together, if more than its own."""
    other_turns: tuple[Turn, ...] = ()
    """When other voices speak in its recordings, where the corpus says. They are not trimmed."""
    other_text: str = ""
    """The words of the other voices, where its transcripts hold them."""
    matched_set: str | None = None
    """Under `match`, its pair. That is its `group` too, unless sites are held out."""

    @property
    def id(self) -> str:
        """The example's name within its corpus."""
        if self.visit is None:
            return self.speaker
        return f"{self.speaker}@{self.visit}"


@dataclass(frozen=True)
class Heading:
    """Where one column of a corpus comes from, and what its reader knows of it."""

    table: str
    """Empty for a column that no table has, such as the order of visits."""
    title: str
    role: ColumnRole = ColumnRole.RIVAL
    """Unless the grid gives it another."""
    kind: ColumnKind | None = None
    """None where its cells decide."""
    use: str = ""
    """What the reader uses it for, as in "used as the channel"."""


@dataclass(frozen=True)
class TableFeatures:
    """What a table of features gives one corpus."""

    titles: list[str]
    """Of the columns that are features. They depend on the table alone."""
    rows: dict[str | None, dict[str, np.ndarray]]
    """By theme or under None, and by example id: float32 [rows, columns]. A cell is NaN where the
    example has no value in that column at all."""

    def of(self, example: Example, theme: str | None) -> np.ndarray | None:
        """The example's rows in this theme, if it has any."""
        return self.rows[theme if theme in self.rows else None].get(example.id)


@dataclass(frozen=True)
class Corpus:
    """A corpus as it was imported: its study, with the audio and text that no run stores."""

    examples: list[Example]
    """All that have a target, even with nothing to hear or read: folds are made over them all."""
    problems: list[Problem] = field(default_factory=list)
    themes: dict[str, list[Example]] = field(default_factory=dict)
    """Where given, each theme is a corpus in place of the whole."""
    given_folds: list[Roles] = field(default_factory=list)
    """Those that `splits` names: the corpus's own, or a table's."""
    excluded: dict[str, Exclusion] = field(default_factory=dict)
    """The speakers who are in the label table but have no example, and why."""
    rows_filtered: int = 0
    """How many rows the option `keep` left out."""
    columns: list[Column] = field(default_factory=list)
    class_names: tuple[str, ...] = ()
    assumptions: Assumptions = field(default_factory=Assumptions)
    match_on: tuple[str, ...] = ()
    hold_out: str | None = None
    """With `match_on`, the names of the columns that those options mean."""
    features: dict[str, TableFeatures] = field(default_factory=dict)
    """By the path of their table."""
    person_of: dict[str, str] = field(default_factory=dict)
    """The speaker of every id in the label table, and of every speaker's own name."""
    uses: dict[str, str] = field(default_factory=dict)
    """By "TABLE, TITLE", what each column is `used as`, or why it is `not used`."""
    files: frozenset[Location] = frozenset()
    """The tables, turn files and texts that were read. The turns name the recordings."""

    # The rest is what one step of importing tells the next.
    headings: dict[str, Heading] = field(default_factory=dict)
    """By a column's name."""
    unused_ids: frozenset[str] = frozenset()
    """Where ids were joined, those that gave no example."""
    filters: dict[str, bool] = field(default_factory=dict)
    """For each column of `keep` in the label table, whether it chose among one speaker's rows."""
    rows_before: dict[str, int] = field(default_factory=dict)
    """By id, how many rows those had who lost some to `keep`, but not all."""
    owners: dict[str, set[Who | None]] = field(default_factory=dict)
    """Where `Reading.needs_owners`: by a recording's path, the id and visit of each row that
    names it, or None for a row that `keep` left out."""

    def with_each(self, change: Callable[[Example], Example]) -> "Corpus":
        """The corpus with each example changed, in its themes too."""
        themes = {theme: list(map(change, examples)) for theme, examples in self.themes.items()}
        return replace(self, examples=list(map(change, self.examples)), themes=themes)

    def assuming(self, **declared: object) -> "Corpus":
        """The corpus with these fields of its `assumptions` set."""
        return replace(self, assumptions=self.assumptions.model_copy(update=declared))
