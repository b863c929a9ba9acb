"""What every reader gives. A corpus's quirks end at its reader."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import Literal

from depool_ray.grid.corpus_options import Channel
from depool_ray.grid.schema import Kind
from depool_ray.importers.tables.table import Table, fold_title
from depool_ray.problems import Exclusion, Problem
from depool_ray.store.features import FeatureStore
from depool_ray.store.location import Location
from depool_ray.tasks import BINARY, Task

Role = Literal["train", "validation", "test"]
Roles = dict[str, Role]
"""One fold: each speaker's role in it."""
# Chinese and Japanese put no spaces between words, so each of their characters counts as one.
UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
THEIR_PUNCTUATION = "\u3001-\u303f\uff01-\uff0f\uff1a-\uff20"
WORD = re.compile(rf"[{UNSPACED}]|[^\s{UNSPACED}{THEIR_PUNCTUATION}]+")


def count_words(text: str) -> int:
    """How many words a text has."""
    return len(WORD.findall(text))


AS_ATTRIBUTE = "used as an attribute"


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


@dataclass(frozen=True)
class Example:
    """One thing to score: a speaker, or one visit of a speaker."""

    speaker: str
    label: int | None
    """1 for depressed and 0 for not. None where a severity task has only a score."""
    turns: tuple[Turn, ...] = ()
    text: str = ""
    attributes: dict[str, str | float] = field(default_factory=dict)
    score: float | None = None
    """The severity score, such as PHQ-8. Every example of a severity task has one."""
    visit: str | None = None
    own_ids: tuple[str, ...] = ()
    """Where `same` or `person` named its speaker, the ids that it has in the label table."""
    group: str | None = None
    """Names the speakers that folds and resampling keep together, if more than its own."""
    other_turns: tuple[Turn, ...] = ()
    """When other voices speak in its recordings, where the corpus says. They are not trimmed."""
    matched_set: str | None = None
    """Under `match`, its pair. That is its `group` too, unless sites are held out."""

    @property
    def id(self) -> str:
        """The example's name within its corpus."""
        if self.visit is None:
            return self.speaker
        return f"{self.speaker}@{self.visit}"


@dataclass(frozen=True)
class Corpus:
    """A corpus as its reader found it."""

    examples: list[Example]
    """All that have a target, even with nothing to hear or read: folds are made over them all."""
    problems: list[Problem] = field(default_factory=list)
    themes: dict[str, list[Example]] = field(default_factory=dict)
    """Where given, each theme is a corpus in place of the whole."""
    official: list[Roles] = field(default_factory=list)
    """The corpus's own partition or folds, read when `splits: official` asks for them."""
    excluded: dict[str, Exclusion] = field(default_factory=dict)
    """The speakers who are in the label table but have no example, and why."""
    rows_filtered: int = 0
    """How many rows the option `keep` left out."""
    filters: dict[str, bool] = field(default_factory=dict)
    """For each column of `keep` in the label table, whether it chose among one speaker's rows."""
    rows_before: dict[str, int] = field(default_factory=dict)
    """By id, how many rows those had who lost some to `keep`, but not all."""
    ignored: tuple[str, ...] = ()
    """The columns that the option `ignore` left unread."""
    person_of: dict[str, str] = field(default_factory=dict)
    """The speaker of every id in the label table, and of every speaker's own name."""
    unused_ids: frozenset[str] = frozenset()
    """Where ids were joined, those that gave no example."""
    people_joined: int = 0
    """How many speakers have several ids."""
    columns: dict[str, str] = field(default_factory=dict)
    """By "TABLE, TITLE", what each column is `used as`, or why it is `not used`."""
    files: frozenset[Location] = frozenset()
    """The tables, turn files and texts that were read. The turns name the recordings."""
    owners: dict[str, set[tuple[str, str | None] | None]] = field(default_factory=dict)
    """Where `Reading.needs_owners`: by a recording's path, the id and visit of each row that
    names it, or None for a row that `keep` left out."""

    @property
    def attribute_names(self) -> list[str]:
        """The attributes that any of its examples has."""
        return list(dict.fromkeys(name for example in self.examples for name in example.attributes))

    def with_each(self, change: Callable[[Example], Example]) -> "Corpus":
        """The corpus with each example changed, in its themes too."""
        themes = {theme: list(map(change, examples)) for theme, examples in self.themes.items()}
        return replace(self, examples=list(map(change, self.examples)), themes=themes)

    def without_attributes(self, names: Collection[str], why: Problem) -> "Corpus":
        """The corpus without these attributes, and with the problem that says why."""

        def without(example: Example) -> Example:
            kept = {name: value for name, value in example.attributes.items() if name not in names}
            return replace(example, attributes=kept)

        columns = dict(self.columns)
        endings = tuple(f", {name}" for name in names)
        for column, use in columns.items():
            if column.casefold().endswith(endings):
                unused = f"not used as an attribute: {why.what.partition(':')[0]}"
                use = use.removesuffix(", and as an attribute")
                columns[column] = unused if use == AS_ATTRIBUTE else use
        return replace(self.with_each(without), problems=[*self.problems, why], columns=columns)


@dataclass(frozen=True)
class Reading:
    """What a reader is told, beside its own options."""

    folder: Location
    """Where relative paths start."""
    kinds: frozenset[Kind]
    """What the grid will read. Empty when all its features come from tables."""
    store: FeatureStore
    name: str = "NAME"
    """The corpus's name in the grid."""
    task: Task = BINARY
    feature_tags: frozenset[str] = frozenset()
    """Folded titles in the grid's tables of features, which options may name too."""
    needs_owners: bool = False
    """Whether a table of features names its rows by recording."""

    def is_only_in_features(self, name: str, table: Table) -> bool:
        """Whether an option's column is in a table of features, and not in the corpus's table."""
        return fold_title(name) in self.feature_tags and table.column_named(name) is None
