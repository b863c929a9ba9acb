"""From a table file to rows of tidy text cells: CSV and its relatives, and by suffix others."""

import csv
import gzip
import io
import posixpath
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from depool_ray.errors import BadInput
from depool_ray.importers.files import MAX_FILE_BYTES, decoded, read_bytes
from depool_ray.importers.tables.binary import (
    Lines,
    parquet_rows,
    refusing_damage,
    stata_rows,
    workbook_sheets,
)
from depool_ray.importers.tables.json_rows import json_objects, object_rows
from depool_ray.problems import Problem
from depool_ray.store.location import Location

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
UNREAD_FORMATS = {
    **dict.fromkeys((".sav", ".zsav", ".por"), "an SPSS file"),
    **dict.fromkeys((".sas7bdat", ".xpt"), "a SAS file"),
    **dict.fromkeys((".rds", ".rdata", ".rda"), "an R file"),
    **dict.fromkeys((".pkl", ".pickle"), "a Python pickle"),
    ".xls": "a workbook of Excel 2003",
    ".ods": "an OpenDocument spreadsheet",
    ".numbers": "a Numbers spreadsheet",
    ".mat": "a MATLAB file",
    ".arff": "a Weka file",
    ".feather": "a Feather file",
}
# The apostrophe that keeps a spreadsheet from running a cell as a formula.
FORMULA_GUARD = re.compile(r"'+[=+\-@]")

# Of two that split a file equally well, the first is the less likely to stand in a cell.
DELIMITERS = "\t;|,"
HEADER_WITHIN_ROWS = 50
# str.splitlines would also break at characters that may stand inside a cell.
LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
TIME = re.compile(r'[\s"]*\d[\d.,:]*[\s"]*')
DIGIT = re.compile(r"\d")

FILLED_LINE = re.compile(rb"\w[^\n]*")
# Under its titles, Qualtrics writes a row of questions, and in a CSV file a row of import ids.
QUALTRICS_QUESTIONS = {
    *(("StartDate", "Start Date"), ("RecordedDate", "Recorded Date")),
    *(("ResponseId", "Response ID"), ("Status", "Response Type")),
}
QUALTRICS_IDS = re.compile(r"\{\s*[\"']ImportId")
QUALTRICS_WITHIN_ROWS = 6

# A transcript may stand in one cell. The limit on the file's size bounds it.
csv.field_size_limit(2**31 - 1)


@dataclass(frozen=True)
class Limits:
    """The largest table that is read."""

    bytes: int = MAX_FILE_BYTES
    rows: int = 1_000_000
    columns: int = 20_000
    cells: int = 50_000_000


TABLE_LIMITS = Limits()


def read_sheets(
    location: Location,
    prose: bool = False,
    encoding: str | None = None,
    problems: list[Problem] | None = None,
    limits: Limits = TABLE_LIMITS,
    is_header: Callable[[list[str]], object] = bool,
) -> Iterator[tuple[str, Lines]]:
    """The delimiter and the non-blank rows of a file, or of each sheet of a workbook.

    A file that is no delimited text has the delimiter "". `is_header` helps to find that of one
    that is. `prose` is for transcripts, in which a stray quote must stay in its own row.
    """
    suffix = posixpath.splitext(location.name.lower().removesuffix(".gz"))[1]
    if suffix in UNREAD_FORMATS:
        raise BadInput(
            f"{location} is {UNREAD_FORMATS[suffix]}, which is not read. Save it as .xlsx or .csv."
        )
    content = _unpacked(location, limits.bytes)
    delimiter = ""
    if suffix in WORKBOOK_SUFFIXES:
        sheets = list(workbook_sheets(location, content))
    elif suffix == ".parquet":
        sheets = [parquet_rows(location, content, limits.cells)]
    elif suffix == ".dta":
        sheets = [stata_rows(location, content)]
    elif suffix in JSON_SUFFIXES:
        text = decoded(location, content, encoding, problems)
        sheets = [object_rows(location, json_objects(location, text), limits.columns)]
    else:
        _check_size(location, content, limits)
        text = decoded(location, content, encoding, problems)
        split = _split_transcript_rows if prose else _split_rows
        delimiter = _delimiter(lambda mark: split(location, text, mark), is_header)
        sheets = [split(location, text, delimiter)]
    for rows in sheets:
        tidy = _tidy_rows(location, rows, limits)
        yield delimiter, _without_qualtrics_rows(location, tidy, problems)


def _unpacked(location: Location, limit: int) -> bytes:
    content = read_bytes(location, limit)
    if location.name.lower().endswith(".gz"):
        with refusing_damage(location, "a gzip file"), gzip.open(io.BytesIO(content)) as file:
            content = file.read(limit + 1)
        if len(content) > limit:
            raise BadInput(f"{location} unpacks to over the limit of {limit:,} bytes.")
    return content


def _delimiter(split: Callable[[str], Lines], is_header: Callable[[list[str]], object]) -> str:
    """The delimiter that gives a header, and then the one that cuts the most rows to one width."""

    def fit(delimiter: str) -> tuple[bool, int]:
        top = []
        with suppress(UnbalancedQuote):  # under the right one, this is met again and reported
            filled = (cells for _, cells in split(delimiter) if "".join(cells).strip())
            for cells in islice(filled, HEADER_WITHIN_ROWS):
                top.append(list(map(_tidy_cell, cells)))
        widths = Counter(len(cells) for cells in top if len(cells) > 1)
        return any(map(is_header, top)), max(widths.values(), default=0)

    return max(DELIMITERS, key=fit)


def _check_size(location: Location, content: bytes, limits: Limits) -> None:
    """Refuse a text file by counting its marks, which is far quicker than splitting it."""
    lines = content.count(b"\n")
    marks = [mark.encode() for mark in DELIMITERS]
    first_line = io.BytesIO(content).readline().partition(b"\r")[0].rstrip()
    if (
        lines + max(map(content.count, marks)) > limits.cells
        or max(first_line.rstrip(mark).count(mark) for mark in marks) >= limits.columns
        or (lines > limits.rows and any(islice(FILLED_LINE.finditer(content), limits.rows, None)))
    ):
        raise _over_limit(location, limits)


def _over_limit(location: Location, limits: Limits) -> BadInput:
    return BadInput(
        f"{location} is over the limit of {limits.rows:,} rows, {limits.columns:,} columns or "
        f"{limits.cells:,} cells."
    )


def _without_qualtrics_rows(
    location: Location, rows: Lines, problems: list[Problem] | None
) -> Lines:
    top = list(islice(rows, QUALTRICS_WITHIN_ROWS))
    extra = set()
    for at in range(1, len(top)):
        above, cells = top[at - 1][1], top[at][1]
        if any(map(QUALTRICS_IDS.match, cells)):
            extra |= {at - 1, at} - {0}
        elif not QUALTRICS_QUESTIONS.isdisjoint(zip(above, cells, strict=False)):
            extra.add(at)
    if extra and problems is not None:
        what = "the rows under the titles are Qualtrics' questions and ids"
        problems.append(Problem(location.name, what, "did not take them for data"))
    yield from (row for at, row in enumerate(top) if at not in extra)
    yield from rows


def _tidy_rows(location: Location, rows: Lines, limits: Limits) -> Lines:
    row_count = 0
    cell_count = 0
    for line, row in rows:
        cells = [_tidy_cell(cell) for cell in row]
        cell_count += len(cells)
        row_count += any(cells)
        if row_count > limits.rows or cell_count > limits.cells or any(cells[limits.columns :]):
            raise _over_limit(location, limits)
        if any(cells):
            yield line, cells


def _tidy_cell(cell: str) -> str:
    # Composed, so that an accented id is one id whichever system typed it.
    cell = unicodedata.normalize("NFC", cell).replace("\0", "").strip()
    if cell[:1] == "'" and FORMULA_GUARD.match(cell):
        return cell[1:]
    return cell


class UnbalancedQuote(BadInput):
    """A double quote is left open, or the delimiter is not the file's."""


def _split_rows(location: Location, text: str, delimiter: str) -> Lines:
    """The rows of a table. Raises UnbalancedQuote where a stray quote would swallow rows."""
    # Spaces after a closing quote are harmless, but strict parsing would refuse them.
    padded_quote = re.compile(rf'" +(?=\r?$|{re.escape(delimiter)})')
    spanned: list[str] = []

    def lines() -> Iterator[str]:
        for line in LINE.finditer(text):
            spanned.append(line[0])
            yield padded_quote.sub('"', line[0])

    reader = csv.reader(lines(), delimiter=delimiter, skipinitialspace=True, strict=True)
    first_line = 1
    try:
        for cells in reader:
            if len(spanned) > 1 and _look_like_rows(spanned, delimiter, len(cells)):
                raise UnbalancedQuote(
                    f"{location}, row {first_line}: a double quote opens here, and takes in the "
                    f"rows up to {reader.line_num}. Remove it, or double it and put quotes around "
                    "its cell."
                )
            yield first_line, cells
            first_line = reader.line_num + 1
            spanned.clear()
    except csv.Error as error:
        raise UnbalancedQuote(
            f"{location}, row {first_line}: a double quote is open. Close it, and double any "
            "quote inside a quoted cell."
        ) from error


def _split_transcript_rows(location: Location, text: str, delimiter: str) -> Lines:
    """The rows of a transcript, in which a stray quote stays in its own row.

    A line with two times always starts a row, so no quote can swallow the next speaker's words.
    """
    for number, row in _transcript_rows(text, delimiter):
        cells = row.split(delimiter)
        if '"' in row:
            with suppress(UnbalancedQuote):
                _, cells = next(_split_rows(location, row, delimiter))
        yield number, cells


def _transcript_rows(text: str, delimiter: str) -> Iterator[tuple[int, str]]:
    lines: list[str] = []
    first, quotes = 1, 0
    for number, match in enumerate(LINE.finditer(text), 1):
        line = match[0].rstrip("\r\n")
        if quotes % 2 == 0 or sum(bool(TIME.fullmatch(c)) for c in line.split(delimiter)) >= 2:
            yield first, "\n".join(lines)
            first, lines, quotes = number, [], 0
        lines.append(line)
        quotes += line.count('"')
    yield first, "\n".join(lines)


def _look_like_rows(lines: list[str], delimiter: str, width: int) -> bool:
    """Whether the lines of one quoted cell are really rows that lie between two stray quotes.

    Unlike lines of prose, rows each have every column, with a digit in the same one.
    """
    rows = [cells for line in lines if len(cells := line.split(delimiter)) == width]
    if len(rows) < 2 or width < 2:
        return False
    return any(all(map(DIGIT.search, column)) for column in zip(*rows, strict=True))
