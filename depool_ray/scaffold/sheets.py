"""A folder's tables, read without knowing their titles."""

import csv
import io
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice

from depool_ray.errors import BadInput
from depool_ray.importers.outcomes import names_a_circumstance, names_an_outcome
from depool_ray.importers.tables.cells import UnbalancedQuote, readings
from depool_ray.importers.tables.table import HEADER_WITHIN_ROWS, fold_title
from depool_ray.importers.tables.values import MISSING, NUMBER, fold_value
from depool_ray.scaffold.folder import Folder, path_stem, suffix_of

TABLE_SUFFIXES = (
    *(".csv", ".tsv", ".xlsx", ".xlsm", ".jsonl", ".ndjson", ".json", ".txt", ".csv.gz", ".tsv.gz"),
    *(".jsonl.gz", ".xls", ".ods", ".numbers", ".parquet", ".dta", ".sav", ".data"),
)
MAX_TABLES = 100
MAX_TABLES_OF_ONE_SHAPE = 10
FEWEST_ROWS = 2
# Notes and settings have these suffixes too, so other tables are read first.
OFTEN_NO_TABLE = (".txt", ".json")
FORMULA = re.compile(r"'*[=+\-@]")
NEGATIVE_NUMBER = re.compile(r"-\d+(?:\.\d+)?")
ROWS_THAT_SHOW_A_MEASURE = 50


@dataclass
class Sheet:
    """A table in memory: the user's own, or one that is derived from a layout."""

    titles: list[str]
    rows: list[dict[str, str]]
    file: str = ""
    """Where it was read from."""
    is_usable_as_is: bool = False
    """Whether the grid may name that file, which with those `joined` holds exactly this table."""
    joined: dict[str, str] = field(default_factory=dict)
    """The files that gave it further rows or columns, each with the column that it joined on."""
    _cells: dict[str, list[str]] = field(default_factory=dict, init=False, repr=False)

    @property
    def files(self) -> list[str]:
        """All the files that it comes from."""
        return [file for file in dict.fromkeys([self.file, *self.joined]) if file]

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
        return [cell for cell in dict.fromkeys(self.cells(title)) if cell]

    def titled(self, pattern: re.Pattern[str]) -> list[str]:
        """Return the titles that match, without regard to letter case and punctuation."""
        return [title for title in self.titles if pattern.fullmatch(fold_title(title))]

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
            cells = [row.get(title, "") for row in self.rows[:ROWS_THAT_SHOW_A_MEASURE]]
            given = [cell.replace(",", ".") for cell in cells if cell.casefold() not in MISSING]
            if all(map(NUMBER.fullmatch, given)) and any(float(cell) % 1 for cell in given):
                titles.append(title)
        return [t for t in titles if not names_an_outcome(t) and not names_a_circumstance(t)]

    def with_columns(self, columns: Mapping[str, Sequence[str]]) -> "Sheet":
        """Return a copy with these columns, in place of any with the same titles."""
        replaced = set(map(fold_title, columns))
        titles = [title for title in self.titles if fold_title(title) not in replaced]
        rows = [dict(row) for row in self.rows]
        for title, cells in columns.items():
            for row, cell in zip(rows, cells, strict=True):
                row[title] = cell
        return Sheet([*titles, *columns], rows, self.file, joined=self.joined)

    def as_csv(self) -> str:
        """Return the table as CSV, in which no cell would run as a spreadsheet's formula."""
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(_as_text(title) for title in self.titles)
        for row in self.rows:
            writer.writerow(_as_text(row.get(title, "")) for title in self.titles)
        return text.getvalue()


def _as_text(cell: str) -> str:
    if FORMULA.match(cell) and not NEGATIVE_NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell


def read_sheets(folder: Folder) -> list[Sheet]:
    """Return the folder's tables, shallowest first, but not those that each recording has."""
    recordings = {path_stem(file) for file in folder.audio}
    tables = [file for file in folder.files if file.lower().endswith(TABLE_SUFFIXES)]
    shapes = Counter(map(_shape_of, tables))
    files = []
    for file in tables:
        is_one_of_many = shapes[_shape_of(file)] > MAX_TABLES_OF_ONE_SHAPE
        if path_stem(file) not in recordings and not is_one_of_many:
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


def _shape_of(text: str) -> str:
    """Return a path or an id with its numbers blanked, which is the same for every speaker."""
    return re.sub(r"\d+", "#", text.casefold())


def _sheets_in(folder: Folder, file: str) -> list[Sheet]:
    """Return a workbook's sheets, or a text file under the delimiter that splits it most evenly."""
    worksheets = []
    best_width, best_lines, best_top = 0, None, []
    for delimiter, lines in readings(folder.location / file):
        try:
            top = [cells for _, cells in islice(lines, HEADER_WITHIN_ROWS)]
        except UnbalancedQuote:
            continue  # another delimiter may balance it
        if not delimiter:
            worksheets.append(top + [cells for _, cells in lines])
        elif top and _usual_width(top) > best_width:
            best_width, best_lines, best_top = _usual_width(top), lines, top
    if best_lines is not None:
        worksheets.append(best_top + [cells for _, cells in best_lines])
    return [_sheet(file, rows) for rows in worksheets if len(rows) > FEWEST_ROWS]


def _usual_width(rows: list[list[str]]) -> int:
    return Counter(len(cells) for cells in rows).most_common(1)[0][0]


def _sheet(file: str, rows: list[list[str]]) -> Sheet:
    is_usable_as_is = True
    if all(len(cells) == 1 for cells in rows):
        rows = [cells[0].split() for cells in rows]  # separated by spaces
        is_usable_as_is = False
    filled = [sum(map(bool, cells)) for cells in rows[:HEADER_WITHIN_ROWS]]
    header = next(at for at, count in enumerate(filled) if count > max(filled) / 2)
    titles, body = rows[header], rows[header + 1 :]
    if body and _is_data(titles, body[0]):
        body = rows[header:]
        titles = [f"column {number}" for number in range(1, len(titles) + 1)]
        if len(titles) == 2:
            titles = ["id", "label"]
        is_usable_as_is = False
    cells_by_title = [dict(zip(titles, cells, strict=False)) for cells in body if cells != titles]
    named = list(dict.fromkeys(title for title in titles if title))
    return Sheet(named, cells_by_title, file, is_usable_as_is)


def _is_data(first: list[str], second: list[str]) -> bool:
    """Whether a table's first row is one of its rows, rather than titles."""
    if NUMBER.fullmatch(first[0]):
        return True
    return "#" in _shape_of(first[0]) and _shape_of(first[0]) == _shape_of(second[0])
