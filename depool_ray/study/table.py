"""The study: its examples, and its columns, each with one kind and one role.

An importer decides a column's kind and role once. Nothing after it reads a title or parses a cell.
"""

from dataclasses import dataclass
from datetime import date
from enum import StrEnum

import pandas as pd

from depool_ray.store.records import StoredRecord

Value = float | str | dict[str, float]
"""What a column says of one example: a number, a day as 2024-01-31, or a group.

Where the example's rows differ in groups, days, or numbers that may be names, it is their shares.
"""

VISIT_ORDER = "visit"
"""The column that counts each speaker's visits from 0."""
# Numbers may be names while there are at most this many different ones a speaker.
MOST_NAMES_PER_SPEAKER = 0.6


class ColumnKind(StrEnum):
    """What a column's cells are."""

    GROUP = "group"
    NUMBER = "number"
    DATE = "date"


class ColumnRole(StrEnum):
    """What a column is for."""

    ID = "id"
    """It says who an example is, or where its speech is."""
    TARGET = "target"
    RIVAL = "rival"
    """It may explain the target without the voice, so a model must beat it."""
    OUTCOME = "outcome"
    """It measures the illness itself."""
    SYMPTOM = "symptom"
    """It follows from the illness."""
    IGNORED = "ignored"


@dataclass(frozen=True)
class Column:
    """One column of a study."""

    name: str
    kind: ColumnKind
    role: ColumnRole


class Assumptions(StoredRecord):
    """What the grid declares of a corpus, which the verdict takes on trust."""

    ignored: tuple[str, ...] = ()
    """Columns that were left unread."""
    outcomes: tuple[str, ...] = ()
    """Columns that measure the illness itself."""
    symptoms: tuple[str, ...] = ()
    """Rivals that follow from the illness: columns, `amount of speech` or `loudness`."""
    categorical: tuple[str, ...] = ()
    """Columns that name groups, whatever their cells look like."""
    features: tuple[str, ...] = ()
    """Columns of the label table that a table backbone reads, and that are no rivals."""
    same: int = 0
    """How many people were under several ids, which were joined."""
    distinct: int = 0
    """How many sets of ids were declared to be different people."""


@dataclass(frozen=True)
class Study:
    """One corpus, as the verdict and the report see it. It holds no audio and no text."""

    examples: pd.DataFrame
    """By id: `speaker`, `visit`, `label`, `score`, `group`, `clips`, `seconds`, `words`, `rows`."""
    cells: pd.DataFrame
    """By id, the `Value` of each column. They stand apart, since a user's may be titled `group`."""
    columns: list[Column]
    class_names: tuple[str, ...] = ()
    """By label, the user's own words for each class. Empty for severity."""

    def having(self, *roles: ColumnRole) -> list[Column]:
        """The columns that have one of these roles."""
        return [column for column in self.columns if column.role in roles]

    def column(self, name: str) -> Column:
        """The column of this name."""
        return {column.name: column for column in self.columns}[name]

    def values(self, name: str) -> pd.Series:
        """Each example's mean number, mean date or commonest group. A missing one is NaN."""
        kind, cells = self.column(name).kind, self._cells(name)
        if kind is ColumnKind.GROUP:
            return cells.map(group_named_by, na_action="ignore").astype(object)
        numbers = self.numbers(name)[name]
        if kind is ColumnKind.NUMBER:
            return numbers
        return pd.to_datetime(numbers - date(1970, 1, 1).toordinal(), unit="D")

    def numbers(self, name: str) -> pd.DataFrame:
        """A number itself, a date in days, or the `shares` of a column of groups."""
        if self.column(name).kind is ColumnKind.GROUP:
            return self.shares(name)
        return self._cells(name).map(number_in, na_action="ignore").astype(float).to_frame(name)

    def shares(self, name: str) -> pd.DataFrame:
        """For each group, its share of each example's rows. Without a value, all are 0."""
        known = self._cells(name).dropna()
        shares = pd.DataFrame(list(map(shares_in, known)), index=known.index, dtype=float)
        return shares.reindex(self.examples.index).fillna(0.0).sort_index(axis=1)

    def may_be_names(self, name: str) -> bool:
        """Whether a column's numbers or dates could name groups, as interviewers 101 to 132 do.

        No cell can settle that, so such a rival counts twice: by `numbers`, and by `shares`.
        """
        if self.column(name).kind is ColumnKind.GROUP:
            return False
        names = {group for cell in self._cells(name).dropna() for group in shares_in(cell)}
        return 2 < len(names) <= MOST_NAMES_PER_SPEAKER * self.examples["speaker"].nunique()

    def codes(self, name: str) -> pd.Series | None:
        """Where three groups or more are all numbered, each example's mean number.

        They may be steps of a scale, so such a rival counts twice too.
        """
        shares = self.shares(name) if self.column(name).kind is ColumnKind.GROUP else pd.DataFrame()
        if shares.shape[1] < 3 or pd.to_numeric(shares.columns, errors="coerce").isna().any():
            return None
        return self._cells(name).map(number_in, na_action="ignore").astype(float)

    def _cells(self, name: str) -> pd.Series:
        if name not in self.cells:  # an ignored column is never read
            return pd.Series(float("nan"), self.examples.index, dtype=object, name=name)
        return self.cells[name]


def shares_in(value: Value) -> dict[str, float]:
    """Each group's share of an example's rows."""
    return value if isinstance(value, dict) else {group_named_by(value): 1.0}


def group_named_by(value: Value) -> str:
    """The name of an example's commonest group: site 3, and not 3.0."""
    if isinstance(value, dict):
        return max(sorted(value), key=value.__getitem__)
    return value if isinstance(value, str) else f"{value:.15g}"


def number_in(value: Value) -> float:
    """An example's mean number, or its mean date in days."""
    if isinstance(value, dict):
        return sum(number_in(one) * share for one, share in value.items())
    try:
        return float(value)
    except ValueError:
        return date.fromisoformat(str(value)).toordinal()


def single_value(value: Value, kind: ColumnKind) -> float | str:
    """The value itself or, for rows that differ, their mean, first day or commonest group."""
    if not isinstance(value, dict):
        return value
    if kind is ColumnKind.DATE:
        return min(value)
    return number_in(value) if kind is ColumnKind.NUMBER else group_named_by(value)
