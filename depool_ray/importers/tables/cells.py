"""From a table file to rows of tidy text cells: CSV and its relatives, and by suffix others."""

import csv
import gzip
import io
import posixpath
import re
import unicodedata
from collections.abc import Iterator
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
from depool_ray.importers.tables.json_rows import json_rows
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

DELIMITERS = ",;\t|"
# str.splitlines would also break at characters that may stand inside a cell.
LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
TIME = re.compile(r'[\s"]*\d[\d.,:]*[\s"]*')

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


def readings(
    location: Location,
    prose: bool = False,
    encoding: str | None = None,
    problems: list[Problem] | None = None,
    limits: Limits = TABLE_LIMITS,
) -> Iterator[tuple[str, Lines]]:
    """Each way the file might be read, as a delimiter and the non-blank rows that it gives.

    A text file has one reading per delimiter. A workbook has one per sheet, with no delimiter.
    `prose` is for transcripts, in which a stray quote must stay in its own row.
    """
    for delimiter, rows in _raw_readings(location, prose, encoding, problems, limits):
        rows = _tidy_rows(location, rows, limits)
        yield delimiter, _without_qualtrics_rows(location, rows, problems)


def _raw_readings(
    location: Location,
    prose: bool,
    encoding: str | None,
    problems: list[Problem] | None,
    limits: Limits,
) -> Iterator[tuple[str, Lines]]:
    name = location.name.lower()
    suffix = posixpath.splitext(name.removesuffix(".gz"))[1]
    if suffix in UNREAD_FORMATS:
        raise BadInput(
            f"{location} is {UNREAD_FORMATS[suffix]}, which is not read. Save it as .xlsx or .csv."
        )
    content = read_bytes(location, limits.bytes)
    if name.endswith(".gz"):
        with refusing_damage(location, "a gzip file"), gzip.open(io.BytesIO(content)) as file:
            content = file.read(limits.bytes + 1)
        if len(content) > limits.bytes:
            raise BadInput(f"{location} unpacks to over the limit of {limits.bytes:,} bytes.")
    # Parquet, Stata and JSON give their numbers as a comma-separated file does.
    if suffix in WORKBOOK_SUFFIXES:
        for sheet in workbook_sheets(location, content):
            yield "", sheet
    elif suffix == ".parquet":
        yield ",", parquet_rows(location, content, limits.cells)
    elif suffix == ".dta":
        yield ",", stata_rows(location, content)
    elif suffix in JSON_SUFFIXES:
        text = decoded(location, content, encoding, problems)
        yield ",", json_rows(location, text, limits.columns)
    else:
        _check_size(location, content, limits)
        text = decoded(location, content, encoding, problems)
        split = split_transcript_rows if prose else split_rows
        for delimiter in DELIMITERS:
            yield delimiter, split(location, text, delimiter)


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
    top = []
    try:
        for row in islice(rows, QUALTRICS_WITHIN_ROWS):
            top.append(row)
    except BadInput:
        yield from top  # so that the fault is met under the header, where it is one
        raise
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
    """A double quote is left open. Above the header, this may only mean a wrong delimiter."""


def split_rows(location: Location, text: str, delimiter: str) -> Lines:
    """The rows of a table. Raises UnbalancedQuote where a stray quote would swallow rows."""
    # Spaces after a closing quote are harmless, but strict parsing would refuse them.
    text = re.sub(rf'" +(?=\r?$|{re.escape(delimiter)})', '"', text, flags=re.MULTILINE)
    lines = LINE.findall(text)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    first_line = 1
    try:
        for cells in reader:
            spanned = lines[first_line - 1 : reader.line_num]
            if len(spanned) > 1 and _look_like_rows(spanned, delimiter, len(cells)):
                raise UnbalancedQuote(
                    f"{location}, row {first_line}: a double quote opens here, and takes in the "
                    f"rows up to {reader.line_num}. Remove it, or double it and put quotes around "
                    "its cell."
                )
            yield first_line, cells
            first_line = reader.line_num + 1
    except csv.Error as error:
        raise UnbalancedQuote(
            f"{location}, row {first_line}: a double quote is open. Close it, and double any "
            "quote inside a quoted cell."
        ) from error


def split_transcript_rows(location: Location, text: str, delimiter: str) -> Lines:
    """The rows of a transcript, in which a stray quote stays in its own row.

    A line with two times always starts a row, so no quote can swallow the next speaker's words.
    """
    rows: list[tuple[int, list[str]]] = []
    quotes = 0
    for number, line in enumerate(LINE.findall(text), 1):
        if quotes % 2 == 0 and not line.strip():
            continue
        times = [cell for cell in line.split(delimiter) if TIME.fullmatch(cell)]
        if quotes % 2 == 0 or len(times) >= 2:
            rows.append((number, []))
            quotes = 0
        rows[-1][1].append(line.rstrip("\r\n") + "\n")
        quotes += line.count('"')
    for number, lines in rows:
        row = "".join(lines)
        cells = row.split(delimiter)
        if '"' in row:
            with suppress(UnbalancedQuote):
                _, cells = next(split_rows(location, row, delimiter))
        yield number, cells


def _look_like_rows(lines: list[str], delimiter: str, width: int) -> bool:
    """Whether the lines of one quoted cell are really rows that lie between two stray quotes.

    Unlike lines of prose, rows each have every column, with a digit in the same one.
    """
    rows = []
    for line in lines:
        cells = line.split(delimiter)
        if len(cells) == width:
            rows.append(cells)
    if len(rows) < 2 or width < 2:
        return False
    return any(_all_have_digits(column) for column in zip(*rows, strict=True))


def _all_have_digits(cells: tuple[str, ...]) -> bool:
    return all(re.search(r"\d", cell) for cell in cells)
