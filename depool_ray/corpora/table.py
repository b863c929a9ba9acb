"""The one reader of tables, as people and spreadsheets save them. Every cell stays text."""

import math
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from depool_ray.corpora.cells import Lines, UnbalancedQuote, read_text, readings
from depool_ray.errors import BadInput, some, suggest
from depool_ray.store.location import Location

__all__ = ["NUMBER", "Row", "Table", "fold_title", "read_cells", "read_table", "read_text"]

HEADER_WITHIN_ROWS = 50
MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "-", "?", "."})
THOUSANDS_OR_DECIMAL = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
# Python's own float() would also take 1_0 and infinity.
NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?", re.IGNORECASE)


@dataclass(frozen=True)
class Row:
    table: "Table"
    line: int
    cells: dict[str, str]
    """By column key, stripped."""

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")

    @property
    def where(self) -> str:
        return f"{self.table.name}, row {self.line}"

    def is_missing(self, column: str) -> bool:
        return self[column].casefold() in MISSING

    def number(self, column: str) -> float | None:
        """None for a missing value; BadInput for anything else that is not a number."""
        if self.is_missing(column):
            return None
        text = unicodedata.normalize("NFKC", self[column])  # full-width digits and marks
        text = re.sub(r"(?<=\d)[\s'\u2019](?=\d{3})", "", text).replace("\u2212", "-")
        if "," in text and "." in text:
            text = text.replace("," if text.rfind(",") < text.rfind(".") else ".", "")
        elif (
            THOUSANDS_OR_DECIMAL.fullmatch(text) and ("," in text) != self.table.has_decimal_commas
        ):
            decimal = text.replace(",", ".") + "0"
            raise BadInput(
                f"{self.where}: {column} '{text}' could be {decimal} or "
                f"{re.sub('[.,]', '', text)}. Write it as one of those."
            )
        text = text.replace(",", ".")
        if NUMBER.fullmatch(text) and math.isfinite(float(text)):
            return float(text)
        raise BadInput(
            f"{self.where}: {column} '{self[column][:30]}' is not a number. Write one such as 12.5."
        )


class Table:
    def __init__(self, name: str, delimiter: str, titles: dict[str, str]) -> None:
        self.name = name
        self.delimiter = delimiter
        self.titles = titles
        """Each column's key, mapped to its title as written."""
        self.rows: list[Row] = []

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)

    @cached_property
    def has_decimal_commas(self) -> bool:
        cells = [cell for row in self.rows for cell in row.cells.values()]
        clear = [c for c in cells if not THOUSANDS_OR_DECIMAL.fullmatch(c)]
        if self.delimiter == "," and any(re.fullmatch(r"-?\d+\.\d+", c) for c in clear):
            return False
        if any(re.fullmatch(r"-?\d+,\d+", c) for c in clear):
            return True
        return self.delimiter == ";" and not any(re.fullmatch(r"-?\d+\.\d+", c) for c in cells)


def fold_title(title: str) -> str:
    """`Participant_ID`, `participant id` and `ParticipantID` are one column."""
    return re.sub(r"[\W_]+", "", title).casefold()


def read_table(
    location: Location,
    required: Mapping[str, Sequence[str]],
    optional: Mapping[str, Sequence[str]] | None = None,
    prose: bool = False,
) -> Table:
    """Read a CSV, TSV or xlsx file, whose header is the first row with every required column.

    `required` and `optional` map our column keys to the titles that each may have in the file.
    Any other titled column is kept under its title in lower case. `prose` is for transcripts:
    a stray quote stays in its own row, and the message for a missing header quotes no row.
    """
    wanted = {**(optional or {}), **required}
    keys = {fold_title(title): key for key, titles in wanted.items() for title in titles}
    nearest: tuple[int, int, list[str]] = (0, 0, [])
    table: Table | None = None
    for delimiter, rows in readings(location, prose):
        try:
            for _, header in islice(rows, HEADER_WITHIN_ROWS):
                found = {keys.get(fold_title(title)) for title in header} & set(required)
                if len(found) == len(required):
                    break
                seen = (len(found), sum(map(bool, header)), header)
                nearest = max(nearest, seen, key=lambda row: row[:2])
            else:
                continue
        except UnbalancedQuote:  # under this delimiter, at least
            continue
        read = _table(location, delimiter, header, keys, rows)
        if delimiter:
            return read
        if table and table.rows and read.rows:
            raise BadInput(
                f"{location} has two sheets with the columns needed. Merge them, or remove one."
            )
        table = read if read.rows else table or read
    if table:
        return table
    titles = [title[:40] for title in nearest[2] if title]
    if prose or not titles:
        columns = some(names[0] for names in required.values())
        raise BadInput(f"{location} has no header row with the columns {columns}. Add one.")
    present = {keys.get(fold_title(title)) for title in nearest[2]}
    spare = [title for title in titles if fold_title(title) not in keys] or titles
    raise BadInput(
        *(
            f"{location} has no column '{names[0]}'. {suggest(names[0], spare)}"
            for key, names in required.items()
            if key not in present
        )
    )


def read_cells(location: Location) -> list[list[str]]:
    """The non-blank rows of a table that has no single header, split as widely as they go."""
    tables = []
    for _, rows in readings(location):
        with suppress(UnbalancedQuote):
            tables.append([cells for _, cells in rows])
    return max(tables, key=lambda rows: sum(map(len, rows)), default=[])


def _table(
    location: Location, delimiter: str, header: list[str], keys: dict[str, str], rows: Lines
) -> Table:
    titles: dict[str, str] = {}
    positions: dict[str, int] = {}
    for position, title in enumerate(header):
        if not title:
            continue
        key = keys.get(fold_title(title), title.casefold())
        if key in titles and fold_title(title) in keys:
            raise BadInput(
                f"{location}: the columns '{titles[key]}' and '{title}' both mean {key}. "
                "Remove or rename one."
            )
        if key in titles or (key in keys.values() and fold_title(title) not in keys):
            key = f"{key} (column {position + 1})"
        titles[key], positions[key] = title, position
    table = Table(location.name, delimiter, titles)
    folded_header = [title.casefold() for title in header]
    for line, cells in rows:
        if delimiter and any(cells[len(header) :]):
            raise BadInput(
                f"{location}, row {line}: {len(cells)} cells under {len(header)} columns. "
                f"Put double quotes around a cell that holds {delimiter!r}."
            )
        if [cell.casefold() for cell in cells] == folded_header:
            continue  # the header again, as where files were joined
        values = {key: cells[at] if at < len(cells) else "" for key, at in positions.items()}
        if any(values.values()):  # not just a note in an untitled column
            table.rows.append(Row(table, line, values))
    return table
