"""The study: its examples, their turns, and its columns, each with one kind and one role.

An importer decides a column's kind and role once. Nothing after it reads a title or parses a cell.
"""

from dataclasses import dataclass, field
from enum import StrEnum

import pandas as pd

Value = float | str | dict[str, float]
"""What a column says of one example: a number, a day as 2024-01-31, a group or groups' shares."""

VISIT_ORDER = "visit"
"""The column that counts each speaker's visits from 0."""
# Whole numbers may be names while there are at most this many different ones a speaker.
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
    turns: pd.DataFrame = field(default_factory=pd.DataFrame)
    """A row per turn: its `example`, and its length in `seconds`."""

    def having(self, *roles: ColumnRole) -> list[Column]:
        """The columns that have one of these roles."""
        return [column for column in self.columns if column.role in roles]

    def column(self, name: str) -> Column:
        """The column of this name."""
        return {column.name: column for column in self.columns}[name]

    def values(self, name: str) -> pd.Series:
        """Each example's number, date or commonest group. A missing one is NaN."""
        kind, cells = self.column(name).kind, self._cells(name)
        if kind is ColumnKind.NUMBER:
            return cells.astype(float)
        if kind is ColumnKind.DATE:
            return pd.to_datetime(cells, format="%Y-%m-%d")
        return cells.map(commonest, na_action="ignore").astype(object)

    def numbers(self, name: str) -> pd.DataFrame:
        """A number itself, a date in days, or the `shares` of a column of groups."""
        kind = self.column(name).kind
        if kind is ColumnKind.GROUP:
            return self.shares(name)
        values = self.values(name)
        if kind is ColumnKind.DATE:
            values = (values - pd.Timestamp(0)).dt.days.astype(float)
        return values.to_frame(name)

    def shares(self, name: str) -> pd.DataFrame:
        """For each group, its share of each example's rows. Without a value, all are 0."""
        known = self._cells(name).dropna()
        rows = [cell if isinstance(cell, dict) else {group_named_by(cell): 1.0} for cell in known]
        shares = pd.DataFrame(rows, index=known.index, dtype=float)
        return shares.reindex(self.examples.index).fillna(0.0).sort_index(axis=1)

    def may_be_names(self, name: str) -> bool:
        """Whether a column's numbers could name groups, as those of interviewers 101 to 132 do.

        No cell can settle that, so such a rival counts twice: by `numbers`, and by `shares`.
        """
        if self.column(name).kind is not ColumnKind.NUMBER:
            return False
        numbers = self.values(name).dropna()
        whole = numbers[numbers % 1 == 0]
        most = MOST_NAMES_PER_SPEAKER * self.examples["speaker"].nunique()
        return len(whole) > len(numbers) / 2 and 2 < whole.nunique() <= most

    def _cells(self, name: str) -> pd.Series:
        if name not in self.cells:  # an id or an ignored column is never stored
            return pd.Series(float("nan"), self.examples.index, dtype=object, name=name)
        return self.cells[name]


def commonest(value: Value) -> str | float:
    """The value itself or, of several groups, the one with the largest share."""
    return max(sorted(value), key=value.__getitem__) if isinstance(value, dict) else value


def group_named_by(cell: str | float) -> str:
    """A cell as the name of a group: site 3, and not 3.0."""
    return cell if isinstance(cell, str) else f"{cell:.15g}"
