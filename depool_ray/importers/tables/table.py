"""The one reader of tables, as people and spreadsheets save them. Every cell stays text."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from typing import TypeVar

from depool_ray.errors import BadInput, some, suggest
from depool_ray.importers.tables.cells import (
    HEADER_WITHIN_ROWS,
    TABLE_LIMITS,
    Limits,
    Lines,
    read_sheets,
)
from depool_ray.importers.tables.values import (
    MISSING,
    PLAIN_NUMBER,
    AmbiguousNumber,
    decimal_marks,
    fold_value,
    parse_number,
)
from depool_ray.problems import Problem
from depool_ray.store.location import Location

T = TypeVar("T")
Titles = Mapping[str, Sequence[str]]
"""Our column keys, each mapped to the titles that it may have in a file."""


@dataclass(frozen=True)
class Row:
    """One row of a table. `row[key]` is a cell's stripped text, or "" where there is none."""

    table: "Table"
    line: int
    cells: dict[str, str]
    parts: tuple["Row", ...] = ()
    """The rows that were joined to make this one, if any."""

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")

    @property
    def where(self) -> str:
        """The file and row, for messages."""
        return f"{self.table.name}, row {self.line}"

    def holder(self, column: str) -> "Row":
        """The row in which the cell was written, which may be in a joined table."""
        for part in self.parts:
            if self[column] and part[column] == self[column]:
                return part
        return self

    def is_missing(self, column: str) -> bool:
        """Whether the cell is empty, or spelled in a way that can only mean "no value"."""
        return self[column].casefold() in MISSING

    def number(self, column: str) -> float | None:
        """The cell's number, or None if it is missing. Anything else raises BadInput."""
        if PLAIN_NUMBER.fullmatch(cell := self.cells.get(column, "")):
            return float(cell)
        if self.is_missing(column):
            return None
        if self.holder(column) is not self:
            return self.holder(column).number(column)
        try:
            return parse_number(self[column], self.table.decimal_marks.get(column, ""))
        except AmbiguousNumber as error:
            raise BadInput(
                f"{self.where}: {column} '{self[column]}' {error}. Write it as one of those."
            ) from error
        except ValueError as error:
            raise BadInput(
                f"{self.where}: {column} '{self[column][:30]}' is not a number. "
                "Write one such as 12.5."
            ) from error


class Table:
    """A header and the rows under it."""

    def __init__(self, name: str, delimiter: str, titles: dict[str, str]) -> None:
        self.name = name
        self.delimiter = delimiter
        self.titles = titles
        """Each column's key, mapped to its title as written."""
        self.rows: list[Row] = []
        # The rest are set where tables were joined.
        self.homes: dict[str, str] = {}
        """The name of each column's own table."""
        self.uses: dict[str, str] = {}
        """As `Corpus.uses`, for the columns that added no column to this table."""
        self.spare_rows: list[Row] = []
        """Rows about its speakers that belong to none of its own."""

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)

    @cached_property
    def decimal_marks(self) -> dict[str, str]:
        """Each column's decimal mark, or "" where its 1,578 could be either of two numbers."""
        rows = ([row[column] for column in self.titles] for row in self.rows)
        return dict(zip(self.titles, decimal_marks(rows, self.delimiter), strict=False))

    def cells(self, column: str) -> list[str]:
        """A column's cell in each row."""
        return [row[column] for row in self.rows]

    def varying_values(self, column: str, rows: Sequence[Row] = ()) -> list[str]:
        """A column's values under the speakers who have several, in these rows or else in all."""
        values_of: dict[str, dict[str, str]] = defaultdict(dict)
        for row in rows or self.rows:
            if row[column]:
                values_of[row["speaker"]][fold_value(row[column])] = row[column]
        return sorted({cell for own in values_of.values() if len(own) > 1 for cell in own.values()})

    def where(self, column: str) -> str:
        """The file and column, for messages."""
        return f"{self.homes.get(column, self.name)}, column {self.titles[column]}"

    def column_named(self, name: str) -> str | None:
        """The key of the column that a user means by `name`: our name for it, or its title."""
        if name.casefold() in self.titles:
            return name.casefold()
        for key, title in self.titles.items():
            if fold_title(title) == fold_title(name):
                return key
        return None


class NoHeader(BadInput):
    """No row of a table has the titles that are needed."""


def column_in_option(table: Table, option: str, name: str) -> str:
    """The key of the column that an option names. Raises BadInput if the table has none such.

    The table's own titles come first: its `speaker` may be the voice, and our `speaker` its `ID`.
    """
    for key, title in table.titles.items():
        if title.casefold() == name.casefold():
            return key
    column = table.column_named(name)
    if column is None:
        known = suggest(name, table.titles.values())
        raise BadInput(f"`{option}`: {table.name} has no column '{name}'. {known}")
    return column


def fold_title(title: str) -> str:
    """One spelling of a title: `Participant_ID`, `participant id` and `ParticipantID` are alike."""
    return re.sub(r"[\W_]+", "", title).casefold()


def read_table(
    location: Location,
    required: Titles,
    optional: Titles | None = None,
    prose: bool = False,
    encoding: str | None = None,
    problems: list[Problem] | None = None,
) -> Table:
    """Read a CSV, TSV, xlsx or JSON Lines file. Its header is the first row with all of `required`.

    A column in neither `required` nor `optional` has its title in lower case as its key. `prose` is
    for transcripts: a stray quote stays in its own row, and a missing header quotes no row.
    `encoding` and `problems` are as for `read_text`.
    """
    keys = _keys_by_title({**(optional or {}), **required})
    headers = find_headers(location, required, keys, prose, encoding, problems)
    tables = (table_of(location, *sheet, keys) for sheet in headers)
    return only_sheet(location, tables, lambda table: bool(table.rows))


def read_tables(location: Location, encoding: str | None = None) -> list[Table]:
    """The table on each sheet of a file whose titles are not known, past any rows above it."""
    tables = []
    for delimiter, lines in read_sheets(location, encoding=encoding):
        top = list(islice(lines, HEADER_WITHIN_ROWS))
        filled = [sum(map(bool, cells)) for _, cells in top]
        if top:
            at = next(at for at, count in enumerate(filled) if count > max(filled) / 2)
            header, below = top[at][1], chain(top[at + 1 :], lines)
            rows = rows_under(location, delimiter, header, below)
            tables.append(table_of(location, delimiter, header, rows, {}))
    return tables


def read_cells(
    location: Location, encoding: str | None = None, problems: list[Problem] | None = None
) -> list[list[str]]:
    """The non-blank rows of a table that has no single header. Of a workbook, the longest sheet."""
    sheets = read_sheets(location, encoding=encoding, problems=problems)
    return max(([cells for _, cells in lines] for _, lines in sheets), key=len, default=[])


def find_headers(
    location: Location,
    required: Titles,
    known_titles: Collection[str] = (),
    prose: bool = False,
    encoding: str | None = None,
    problems: list[Problem] | None = None,
    limits: Limits = TABLE_LIMITS,
) -> Iterator[tuple[str, list[str], Lines]]:
    """The delimiter, header and remaining rows of a text file, or of each sheet that has a header.

    Raises BadInput if there is no header. Its suggestions pass over the folded `known_titles`.
    """
    keys = _keys_by_title(required)

    def titles_met(cells: list[str]) -> int:
        return len({keys.get(fold_title(cell)) for cell in cells} - {None})

    def is_header(cells: list[str]) -> bool:
        return titles_met(cells) == len(required)

    passed_over = []
    found = False
    for delimiter, lines in read_sheets(location, prose, encoding, problems, limits, is_header):
        for _, cells in islice(lines, HEADER_WITHIN_ROWS):
            if is_header(cells):
                found = True
                yield delimiter, cells, rows_under(location, delimiter, cells, lines)
                break
            passed_over.append(cells)
    if not found:
        nearest = max(passed_over, key=lambda c: (titles_met(c), sum(map(bool, c))), default=[])
        raise _no_header(location, required, known_titles, [] if prose else nearest)


def only_sheet(location: Location, sheets: Iterator[T], has_rows: Callable[[T], bool]) -> T:
    """The one sheet that has rows, or else the first. Raises BadInput if two have rows."""
    found = next(sheets)
    for sheet in filter(has_rows, sheets):
        if has_rows(found):
            raise BadInput(
                f"{location} has two sheets with the columns needed. Merge them, or remove one."
            )
        found = sheet
    return found


def _keys_by_title(columns: Titles) -> dict[str, str]:
    keys = {}
    for key, titles in columns.items():
        for title in titles:
            keys[fold_title(title)] = key
    return keys


def _no_header(
    location: Location, required: Titles, known_titles: Collection[str], nearest: list[str]
) -> BadInput:
    titles = [title[:40] for title in nearest if title]
    if not titles:
        columns = some(names[0] for names in required.values())
        return NoHeader(f"{location} has no header row with the columns {columns}. Add one.")
    present = {fold_title(title) for title in nearest}
    spare = [title for title in titles if fold_title(title) not in known_titles] or titles
    causes = []
    for names in required.values():
        if present.isdisjoint(map(fold_title, names)):
            causes.append(f"{location} has no column '{names[0]}'. {suggest(names[0], spare)}")
    return NoHeader(*causes)


def rows_under(location: Location, delimiter: str, header: list[str], rows: Lines) -> Lines:
    """The rows without repeats of the header. Raises BadInput for one that has too many cells."""
    folded_header = [title.casefold() for title in header]
    for line, cells in rows:
        if delimiter and any(cells[len(header) :]):
            raise BadInput(
                f"{location}, row {line}: {len(cells)} cells under {len(header)} columns. "
                f"Put double quotes around a cell that holds {delimiter!r}."
            )
        # The header recurs where files were joined.
        if (
            cells[0].casefold() == folded_header[0]
            and list(map(str.casefold, cells)) == folded_header
        ):
            continue
        yield line, cells


def column_keys(location: Location, header: list[str], keys: Mapping[str, str]) -> dict[int, str]:
    """By position, each titled column's key. `keys` gives our keys, by folded title."""
    position_of: dict[str, int] = {}
    for position, title in enumerate(header):
        is_ours = fold_title(title) in keys
        key = keys.get(fold_title(title), title.casefold())
        if is_ours and key in position_of:
            raise BadInput(
                f"{location}: the columns '{header[position_of[key]]}' and '{title}' both mean "
                f"{key}. Remove or rename one."
            )
        if not is_ours and (key in position_of or key in keys.values()):
            key = f"{key} (column {position + 1})"
        if title:
            position_of[key] = position
    return {position: key for key, position in position_of.items()}


def table_of(
    location: Location, delimiter: str, header: list[str], rows: Lines, keys: Mapping[str, str]
) -> Table:
    """A table of these rows. An untitled column is `column 5`, but the first is R's row numbers."""
    key_at = column_keys(location, header, keys)
    table = Table(location.name, delimiter, {key: header[at] for at, key in key_at.items()})
    for line, cells in rows:
        values = {key_at[at]: cell for at, cell in enumerate(cells) if cell and at in key_at}
        if not values:  # only a note beside the table
            continue
        for at, cell in enumerate(cells):
            if cell and at > 0 and at not in key_at:
                key = f"column {at + 1}"
                table.titles.setdefault(key, key)
                values.setdefault(key, cell)
        table.rows.append(Row(table, line, values))
    return table
