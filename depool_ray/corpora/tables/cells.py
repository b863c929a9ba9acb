"""From a table file to rows of tidy text cells: CSV and its relatives, workbooks and JSON."""

import csv
import datetime
import io
import json
import re
import unicodedata
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from depool_ray.corpora.files import MAX_FILE_BYTES, read_bytes, read_text
from depool_ray.errors import BadInput, describe
from depool_ray.problems import Problem
from depool_ray.store.location import Location

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
UNREAD_SUFFIXES = (".xls", ".ods", ".numbers", ".parquet", ".sav", ".dta")
# The apostrophe that keeps a spreadsheet from running a cell as a formula.
FORMULA_GUARD = re.compile(r"'+[=+\-@]")

DELIMITERS = ",;\t|"
# str.splitlines would also break at characters that may stand inside a cell.
LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
TIME = re.compile(r'[\s"]*\d[\d.,:]*[\s"]*')

Lines = Iterator[tuple[int, list[str]]]
"""Each row's line number and cells."""

# A transcript may stand in one cell. The limit on the file's size bounds it.
csv.field_size_limit(2**31 - 1)

MAX_WORKBOOK_BYTES = 500_000_000
HOURS_AND_MINUTES = re.compile(r"\[?hh?\]?:mm(?:;@)?", re.IGNORECASE)

MAX_NESTING = 8
BETWEEN_VALUES = re.compile(r"[\s,\ufeff]*")
# Numbers stay as they were typed, like every other cell.
DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str, strict=False)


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
    name = location.name.lower()
    if name.endswith(UNREAD_SUFFIXES):
        raise BadInput(f"{location}: save it as .xlsx or .csv.")
    if name.endswith(WORKBOOK_SUFFIXES):
        for sheet in workbook_sheets(location, read_bytes(location, limits.bytes)):
            yield "", _tidy_rows(location, sheet, limits)
        return
    text = read_text(location, encoding, problems, limits.bytes)
    if name.endswith(JSON_SUFFIXES):
        # JSON writes its numbers as a comma-separated file does.
        yield ",", _tidy_rows(location, json_rows(location, text, limits.columns), limits)
        return
    split = split_transcript_rows if prose else split_rows
    for delimiter in DELIMITERS:
        yield delimiter, _tidy_rows(location, split(location, text, delimiter), limits)


def _tidy_rows(location: Location, rows: Lines, limits: Limits) -> Lines:
    row_count = 0
    cell_count = 0
    for line, row in rows:
        cells = [_tidy_cell(cell) for cell in row]
        cell_count += len(cells)
        row_count += any(cells)
        if row_count > limits.rows or cell_count > limits.cells or any(cells[limits.columns :]):
            raise BadInput(
                f"{location} is over the limit of {limits.rows:,} rows, {limits.columns:,} "
                f"columns or {limits.cells:,} cells."
            )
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


def workbook_sheets(location: Location, content: bytes) -> Iterator[Lines]:
    """The rows of each sheet. Raises BadInput if the workbook is damaged or too large."""
    import openpyxl

    file = io.BytesIO(content)
    with _refusing_damage(location):
        unpacked = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
        if unpacked > MAX_WORKBOOK_BYTES:
            raise BadInput(f"{location} unpacks to over the limit of {MAX_WORKBOOK_BYTES:,} bytes.")
        workbook = openpyxl.load_workbook(file, read_only=True, data_only=True)
    for sheet in workbook.worksheets:
        yield _sheet_rows(location, sheet)


def _sheet_rows(location: Location, sheet: Any) -> Lines:
    sheet.reset_dimensions()  # some programs record a wrong size
    with _refusing_damage(location):
        for number, row in enumerate(sheet.iter_rows(), 1):
            yield number, [_as_shown(cell) for cell in row]


@contextmanager
def _refusing_damage(location: Location) -> Iterator[None]:
    try:
        yield
    except BadInput:
        raise
    except Exception as error:  # damage surfaces as any error of zipfile, zlib or the XML parser
        raise BadInput(
            f"{location} is not a workbook ({describe(error)}). Save it again as .xlsx."
        ) from error


def _as_shown(cell: Any) -> str:
    """A cell as Excel shows it: 36 under the format 0000 is the id 0036."""
    value = cell.value
    if value is None:
        return ""
    style = cell.number_format or ""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if type(value) is int and re.fullmatch("0+", style):
        return str(value).zfill(len(style))
    if isinstance(value, datetime.time) and HOURS_AND_MINUTES.fullmatch(style):
        # Excel stores a typed 1:02 as an hour and two minutes.
        return f"{value.hour}:{value.minute:02}"
    return str(value)


def json_rows(location: Location, text: str, max_columns: int) -> Lines:
    """A header of every key that occurs, then a row per object. `{"a": {"b": 1}}` has `a.b`."""
    titles: dict[str, str] = {}
    rows = []
    for number, entry in _json_objects(location, text):
        cells: dict[str, str] = {}
        for title, cell in _flattened(entry):
            key = title.strip().casefold()
            if key in cells:
                raise BadInput(
                    f"{location}, row {number}: '{title[:40]}' is given twice. Keep one."
                )
            titles.setdefault(key, title)
            cells[key] = cell
        if len(titles) > max_columns:
            raise BadInput(f"{location} is over the limit of {max_columns:,} columns.")
        rows.append((number, cells))
    yield 0, list(titles.values())
    for number, cells in rows:
        yield number, [cells.get(key, "") for key in titles]


def _json_objects(location: Location, text: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each object with its line number, or with its place in a list."""
    for line, value in _json_values(location, text):
        entries = enumerate(value, 1) if isinstance(value, list) else [(line, value)]
        for number, entry in entries:
            if not isinstance(entry, dict):
                raise BadInput(
                    f"{location}, row {number}: each row must be a JSON object, such as "
                    '{"speaker": "p1", "label": 1}.'
                )
            yield number, entry


def _json_values(location: Location, text: str) -> Iterator[tuple[int, Any]]:
    line = 1
    start = end = 0
    while True:
        gap = BETWEEN_VALUES.match(text, end)
        following = gap.end() if gap else end
        if following == len(text):
            return
        line += text.count("\n", start, following)
        start = following
        try:
            value, end = DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise BadInput(
                f"{location}, row {line}: not valid JSON ({error.msg}). Write one object a line."
            ) from error
        except RecursionError as error:
            raise BadInput(f"{location}, row {line}: the JSON is nested too deeply.") from error
        yield line, value


def _flattened(entry: dict[str, Any], parents: tuple[str, ...] = ()) -> Iterator[tuple[str, str]]:
    for key, value in entry.items():
        path = (*parents, _encodable(key))
        if isinstance(value, dict) and len(path) < MAX_NESTING:
            yield from _flattened(value, path)
        else:
            yield ".".join(path), _json_cell(value)


def _json_cell(value: Any) -> str:
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if value is None or value == []:
        return ""
    if isinstance(value, str):
        return _encodable(value)
    return json.dumps(value)


def _encodable(text: str) -> str:
    """JSON can escape half of a surrogate pair, which no output file could hold."""
    return text.encode(errors="replace").decode()
