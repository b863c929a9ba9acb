"""What a report is made of: sections of paragraphs, tables and figures."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd
from matplotlib.figure import Figure as Drawing

from depool_ray.analysis.evidence import Row
from depool_ray.report.wording import BLANK, decimal, p_value, percent, span

Cell = Callable[[Row], str]


@dataclass(frozen=True)
class Words:
    """A column of names, set flush left. Any other column holds numbers."""

    cell: Cell

    def __call__(self, row: Row) -> str:
        return self.cell(row)


@dataclass(frozen=True)
class Table:
    """`frame` is the CSV file. `columns` is what the page and LaTeX show of it."""

    name: str
    title: str
    note: str
    frame: pd.DataFrame
    columns: dict[str, Cell]
    group: Cell | None = None
    folded: bool = False

    @property
    def flush_left(self) -> list[bool]:
        return [isinstance(cell, Words) for cell in self.columns.values()]

    def groups(self) -> dict[str, list[list[str]]]:
        """The formatted rows, under their subheadings."""
        groups: dict[str, list[list[str]]] = {}
        for row in self.frame.to_dict("records"):
            cells = [cell(row) for cell in self.columns.values()]
            groups.setdefault(self.group(row) if self.group else "", []).append(cells)
        return groups


@dataclass(frozen=True)
class Figure:
    """Drawn when it is written, so that one figure at a time is in memory."""

    name: str
    title: str
    note: str
    draw: Callable[[], Drawing]
    folded: bool = False


Block = str | Table | Figure
Blocks = Iterator[Block]


def words(column: str | Cell) -> Cell:
    return Words(column if callable(column) else lambda row: str(row[column]))


def yes_or_no(column: str) -> Cell:
    return words(lambda row: "yes" if row[column] else "no")


def whole(column: str) -> Cell:
    return lambda row: BLANK if pd.isna(row[column]) else f"{row[column]:,.0f}"


def number(column: str, digits: int = 3) -> Cell:
    return lambda row: decimal(row.get(column), digits)


def share(column: str) -> Cell:
    return lambda row: percent(row.get(column))


def probability(column: str) -> Cell:
    return lambda row: p_value(row.get(column))


def between(low: str, high: str) -> Cell:
    return lambda row: span(row[low], row[high])


def out_of(part: str, total: str) -> Cell:
    return lambda row: f"{row[part]:,.0f}/{row[total]:,.0f}"


def interval(
    column: str, low: str = "", high: str = "", form: Callable[[Any], str] | None = None
) -> Cell:
    def cell(row: Row) -> str:
        values = [
            row.get(name) for name in (column, low or f"{column}_low", high or f"{column}_high")
        ]
        if pd.isna(values).any():
            return BLANK
        return "{} ({} to {})".format(*(form(v) if form else decimal(v, 2) for v in values))

    return cell


def plus_minus(column: str, spread: str, digits: int = 3) -> Cell:
    def cell(row: Row) -> str:
        mean = decimal(row[column], digits)
        return mean if pd.isna(row[spread]) else f"{mean} ± {decimal(row[spread], digits)}"

    return cell


def both(ours: Cell, theirs: Cell) -> Cell:
    return lambda row: f"{ours(row)} [{theirs(row)}]"
