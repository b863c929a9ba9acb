"""A folder's tables, read without knowing their titles."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import pandas as pd

from depool_ray.errors import BadInput
from depool_ray.importers.tables.table import fold_title, read_tables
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


@dataclass(eq=False)
class Sheet:
    """A table in memory, as each title's cells."""

    columns: dict[str, list[str]]
    files: list[str] = field(default_factory=list)
    """Where it comes from, the main table first."""
    is_copy: bool = True
    """False if the grid can name `files` in its place, once the speaker is `joined_on`."""
    joined_on: frozenset[str] = frozenset()

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), []))

    def cells(self, title: str) -> list[str]:
        """Return a column's cell in each row, which is empty where the value is missing."""
        return ["" if cell.casefold() in MISSING else cell for cell in self.columns[title]]

    def distinct(self, title: str) -> list[str]:
        """Return a column's values in their first order, once each however they are capitalised."""
        spellings: dict[str, str] = {}
        for cell in dict.fromkeys(filter(None, self.cells(title))):
            spellings.setdefault(fold_value(cell), cell)
        return list(spellings.values())

    def titled(self, pattern: re.Pattern[str] | str) -> list[str]:
        """Return the titles that match, without regard to letter case and punctuation."""
        return [title for title in self.columns if re.fullmatch(pattern, fold_title(title))]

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
        for title, cells in self.columns.items():
            numbers = [as_number(cell) for cell in cells[:50] if cell.casefold() not in MISSING]
            is_fractional = None not in numbers and any(number % 1 for number in numbers if number)
            if is_fractional and not (mentions_an_outcome(title) or names_a_circumstance(title)):
                titles.append(title)
        return titles

    def with_columns(self, columns: Mapping[str, list[str]]) -> "Sheet":
        """Return a copy with these columns, in place of any with the same titles."""
        replaced = set(map(fold_title, columns))
        kept = {t: cells for t, cells in self.columns.items() if fold_title(t) not in replaced}
        return replace(self, columns={**kept, **columns}, is_copy=True)

    def with_rows(self, rows: Sequence[int]) -> "Sheet":
        """Return a copy with the rows at these positions, which may repeat."""
        columns = {title: [cells[row] for row in rows] for title, cells in self.columns.items()}
        return Sheet(columns, self.files)

    def as_csv(self) -> str:
        """Return the table as CSV, in which no cell would run as a spreadsheet's formula."""
        return csv_text(pd.DataFrame(self.columns))


def as_number(cell: str) -> float | None:
    """Return a cell's number, whichever its decimal mark, or None if it holds none."""
    pointed = cell.replace(",", ".")
    return float(pointed) if NUMBER.fullmatch(pointed) else None


def are_numbers(values: Sequence[str]) -> bool:
    """Whether every value is a number."""
    return None not in map(as_number, values)


def read_sheets(folder: Folder) -> list[Sheet]:
    """Return the folder's tables, shallowest first, but not those that each recording has."""
    recordings = set(map(path_stem, folder.audio))
    files = [file for file in folder.files if file.lower().endswith(TABLE_SUFFIXES)]
    shapes = Counter(map(_shape, files))
    files = [file for file in files if shapes[_shape(file)] <= MAX_TABLES_OF_ONE_SHAPE]
    files = [file for file in files if path_stem(file) not in recordings]
    # Notes and settings have these suffixes too, so other tables are read first.
    files.sort(key=lambda file: (file.count("/"), suffix_of(file) in (".txt", ".json")))
    folder.pass_over(files[MAX_TABLES:], f"only the first {MAX_TABLES} tables are opened")

    sheets = []
    for file in files[:MAX_TABLES]:
        folder.pass_over([file], "no column names most of the recordings or the people")
        try:
            tables = read_tables(folder.location / file)
        except BadInput as error:
            cause = error.causes[0].replace(str(folder.location / file), "it").removeprefix("it: ")
            folder.pass_over([file], f"not read as a table: {cause.rstrip('.')}")
            continue
        for table in tables:
            if len(table.rows) < 2:
                continue
            columns = {title: table.cells(key) for key, title in table.titles.items()}
            title, cells = next(iter(columns.items()))
            if _shape(title) == _shape(cells[0]):
                folder.pass_over([file], "its columns have no titles; add a row of them")
            else:
                sheets.append(Sheet(columns, [file], is_copy=False))
    return sheets


def _shape(text: str) -> str:
    """Return a path or an id with its numbers blanked, which is the same for every speaker."""
    return re.sub(r"\d+", "#", text.casefold())
