"""A folder's tables, read without knowing their titles."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import pandas as pd

from depool_ray.errors import BadInput
from depool_ray.importers.tables.table import fold_title, read_cells, read_tables
from depool_ray.importers.tables.values import MISSING, NUMBER, fold_value
from depool_ray.report.table_files import csv_text
from depool_ray.scaffold.folder import Folder, path_stem, suffix_of
from depool_ray.scaffold.names import mentions_an_outcome, names_a_circumstance

TABLE_SUFFIXES = (
    *(".csv", ".tsv", ".xlsx", ".xlsm", ".jsonl", ".ndjson", ".json", ".txt", ".csv.gz", ".tsv.gz"),
    *(".jsonl.gz", ".xls", ".ods", ".numbers", ".parquet", ".dta", ".sav", ".data"),
)
MAX_TABLES = 100
MAX_TABLES_OF_ONE_SHAPE = 10
FEWEST_ROWS = 2
# Notes and settings have these suffixes too, so other tables are read first.
OFTEN_NO_TABLE = (".txt", ".json")
ROWS_THAT_SHOW_A_MEASURE = 50


@dataclass
class Sheet:
    """A table in memory: the user's own, or one that is derived from a layout."""

    titles: list[str]
    rows: list[dict[str, str]]
    files: list[str] = field(default_factory=list)
    """Where it comes from, the main table first."""
    path: str | dict[str, str] | None = None
    """The option `path` that reads this very table, with `joined` under `tables`, if one does."""
    joined: dict[str, str] = field(default_factory=dict)
    """The files that gave it further columns, each with the column that it joined on."""
    _cells: dict[str, list[str]] = field(default_factory=dict, init=False, repr=False)

    @property
    def file(self) -> str:
        """The main table, from whose folder paths and patterns start."""
        return self.files[0] if self.files else ""

    def cells(self, title: str) -> list[str]:
        """Return a column's cell in each row, which is empty where the value is missing."""
        if title not in self._cells:
            cells = [row.get(title, "") for row in self.rows]
            self._cells[title] = ["" if cell.casefold() in MISSING else cell for cell in cells]
        return self._cells[title]

    def values(self, title: str) -> list[str]:
        """Return a column's cells, without those that are missing."""
        return [cell for cell in self.cells(title) if cell]

    def distinct(self, title: str) -> list[str]:
        """Return a column's different values, in their first order."""
        return list(dict.fromkeys(self.values(title)))

    def titled(self, pattern: re.Pattern[str] | str) -> list[str]:
        """Return the titles that match, without regard to letter case and punctuation."""
        return [title for title in self.titles if re.fullmatch(pattern, fold_title(title))]

    def varies(self, title: str, within: Sequence[str]) -> bool:
        """Whether rows that agree in the columns `within` have different values in this one."""
        first_of: dict[tuple[str, ...], str] = {}
        for cell, *key in zip(*map(self.cells, [title, *within]), strict=True):
            if cell and any(key):
                value = fold_value(cell)
                if first_of.setdefault(tuple(map(fold_value, key)), value) != value:
                    return True
        return False

    @cached_property
    def measures(self) -> list[str]:
        """The columns of fractional numbers that may be features of speech."""
        titles = []
        for title in self.titles:
            numbers = [as_number(cell) for cell in self.values(title)[:ROWS_THAT_SHOW_A_MEASURE]]
            is_fractional = None not in numbers and any(number % 1 for number in numbers if number)
            if is_fractional and not (mentions_an_outcome(title) or names_a_circumstance(title)):
                titles.append(title)
        return titles

    def with_columns(self, columns: Mapping[str, Sequence[str]]) -> "Sheet":
        """Return a copy with these columns, in place of any with the same titles."""
        replaced = set(map(fold_title, columns))
        titles = [title for title in self.titles if fold_title(title) not in replaced]
        rows = [dict(row) for row in self.rows]
        for title, cells in columns.items():
            for row, cell in zip(rows, cells, strict=True):
                row[title] = cell
        return Sheet([*titles, *columns], rows, self.files)

    def as_csv(self) -> str:
        """Return the table as CSV, in which no cell would run as a spreadsheet's formula."""
        return csv_text(pd.DataFrame(self.rows, columns=self.titles))


def as_number(cell: str) -> float | None:
    """Return a cell's number, whichever its decimal mark, or None if it holds none."""
    pointed = cell.replace(",", ".")
    return float(pointed) if NUMBER.fullmatch(pointed) else None


def read_sheets(folder: Folder) -> list[Sheet]:
    """Return the folder's tables, shallowest first, but not those that each recording has."""
    recordings = {path_stem(file) for file in folder.audio}
    tables = [file for file in folder.files if file.lower().endswith(TABLE_SUFFIXES)]
    shapes = Counter(map(shape_of, tables))
    files = []
    for file in tables:
        if path_stem(file) not in recordings and shapes[shape_of(file)] <= MAX_TABLES_OF_ONE_SHAPE:
            files.append(file)
    files.sort(key=lambda file: (file.count("/"), suffix_of(file) in OFTEN_NO_TABLE))
    folder.pass_over(files[MAX_TABLES:], f"only the first {MAX_TABLES} tables are opened")

    sheets = []
    for file in files[:MAX_TABLES]:
        try:
            sheets += _sheets_in(folder, file)
            folder.pass_over([file], "no column names most of the recordings or the people")
        except BadInput as error:
            cause = error.causes[0].replace(str(folder.location / file), "it").removeprefix("it: ")
            folder.pass_over([file], f"not read as a table: {cause.rstrip('.')}")
    return sheets


def _sheets_in(folder: Folder, file: str) -> list[Sheet]:
    sheets = []
    for table in read_tables(folder.location / file):
        titles = list(dict.fromkeys(table.titles.values()))
        rows = [{table.titles[key]: cell for key, cell in row.cells.items()} for row in table]
        if len(rows) >= FEWEST_ROWS:
            sheets.append(Sheet(titles, rows, [file], path=file))
    if len(sheets) == 1:
        titles, row = sheets[0].titles, sheets[0].rows[0]
        if len(titles) == 1 or _is_data(titles[0], row.get(titles[0], "")):
            return [_bare_list(file, read_cells(folder.location / file))]
    return sheets


def _bare_list(file: str, lines: list[list[str]]) -> Sheet:
    """Read a table that has no titles, or that is split by spaces, as in `p01 1`."""
    rows = [cells if len(cells) > 1 else cells[0].split() for cells in lines]
    if not _is_data(rows[0][0], rows[1][0]):
        titles = rows.pop(0)
    elif len(rows[0]) == 2:
        titles = ["id", "label"]
    else:
        titles = [f"column {number}" for number in range(1, len(rows[0]) + 1)]
    cells_by_title = [dict(zip(titles, cells, strict=False)) for cells in rows]
    return Sheet(list(dict.fromkeys(titles)), cells_by_title, [file])


def _is_data(first: str, second: str) -> bool:
    """Whether a table's first cell is an id like the one below it, rather than a title."""
    return bool(NUMBER.fullmatch(first)) or shape_of(first) == shape_of(second)


def shape_of(text: str) -> str:
    """Return a path or an id with its numbers blanked, which is the same for every speaker."""
    return re.sub(r"\d+", "#", text.casefold())
