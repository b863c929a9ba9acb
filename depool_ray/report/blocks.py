"""What a report is made of: paragraphs, tables and figures, and the formats of a table's cells."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from depool_ray.analysis.scores.summaries import TableRow
from depool_ray.report.wording import BLANK, decimal, p_value, percent, span

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Drawing

Column = Callable[[TableRow], str]
"""Formats one column of a table, given a row of its frame."""


@dataclass(frozen=True)
class TextColumn:
    """A column of text, set flush left. Any other column holds numbers."""

    cell: Column
    wraps: bool = False
    """Whether it holds sentences, which may run over several lines."""

    def __call__(self, row: TableRow) -> str:
        return self.cell(row)


@dataclass(frozen=True)
class ResultTable:
    """A table. `frame` is its CSV file, and `columns` is what the page and LaTeX show of it."""

    name: str
    title: str
    note: str
    frame: pd.DataFrame
    columns: dict[str, Column]
    group: Column | None = None
    """Gives the subheading that a row stands under."""
    folded: bool = False

    @property
    def alignments(self) -> list[str]:
        """For each column: `number`, `name` or `prose`."""
        alignments = []
        for cell in self.columns.values():
            if isinstance(cell, TextColumn):
                alignments.append("prose" if cell.wraps else "name")
            else:
                alignments.append("number")
        return alignments

    def groups(self, most_rows: int | None = None) -> dict[str, list[list[str]]]:
        """Return the formatted rows, or the first `most_rows` of them, by subheading."""
        groups: dict[str, list[list[str]]] = {}
        for row in self.frame.iloc[:most_rows].to_dict("records"):
            heading = self.group(row) if self.group else ""
            groups.setdefault(heading, []).append([cell(row) for cell in self.columns.values()])
        return groups


@dataclass(frozen=True)
class Figure:
    """A figure. It is drawn when it is written, so that one at a time is in memory."""

    name: str
    title: str
    note: str
    draw: Callable[[], "Drawing"]
    folded: bool = False


Part = str | ResultTable | Figure
Parts = Iterator[Part]


def words(column: str | Column) -> Column:
    """Show a column as text, or whatever a function makes of the row."""
    if callable(column):
        return TextColumn(column)
    return TextColumn(lambda row: "" if pd.isna(row[column]) else str(row[column]))


def prose(column: str) -> Column:
    """Show a column of sentences."""
    return TextColumn(words(column), wraps=True)


def yes_or_no(column: str) -> Column:
    """Show a boolean column."""
    return words(lambda row: "yes" if row[column] else "no")


def whole(column: str, missing: str = BLANK) -> Column:
    """Show a count, or `missing` where there is none."""
    return lambda row: missing if pd.isna(row[column]) else f"{row[column]:,.0f}"


def number(column: str, digits: int = 3) -> Column:
    """Show a number with `digits` decimals."""
    return lambda row: decimal(row.get(column), digits)


def share(column: str) -> Column:
    """Show a share as a percentage."""
    return lambda row: percent(row.get(column))


def probability(column: str) -> Column:
    """Show a p-value."""
    return lambda row: p_value(row.get(column))


def between(low: str, high: str) -> Column:
    """Show a range of counts, such as `9 to 11`."""
    return lambda row: span(row[low], row[high])


def out_of(part: str, total: str) -> Column:
    """Show one count over another, such as `3/40`."""
    return lambda row: f"{row[part]:,.0f}/{row[total]:,.0f}"


def interval(
    column: str, low: str = "", high: str = "", form: Callable[[Any], str] | None = None
) -> Column:
    """Show `0.71 (0.58 to 0.82)`. The ends default to the columns COLUMN_low and COLUMN_high."""
    names = (column, low or f"{column}_low", high or f"{column}_high")

    def cell(row: TableRow) -> str:
        values = [row.get(name) for name in names]
        if pd.isna(values).any():
            return BLANK
        texts = [form(value) if form else decimal(value, 2) for value in values]
        return "{} ({} to {})".format(*texts)

    return cell


def plus_minus(column: str, spread: str, digits: int = 3) -> Column:
    """Show `0.712 ± 0.031`, or the mean alone where there is no spread."""

    def cell(row: TableRow) -> str:
        mean = decimal(row[column], digits)
        if pd.isna(row[spread]):
            return mean
        return f"{mean} ± {decimal(row[spread], digits)}"

    return cell


def both(ours: Column, theirs: Column) -> Column:
    """Show one figure, and then in brackets the one that it is compared with."""
    return lambda row: f"{ours(row)} [{theirs(row)}]"


MODEL_COLUMNS: dict[str, Column] = {"Backbone": words("backbone"), "Head": words("head")}
COLLAPSED = out_of("collapsed", "trials")
GAP = interval("difference", "low", "high")
