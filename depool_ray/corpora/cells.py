"""From a file's bytes to rows of text cells, within stated limits."""

import csv
import io
import re
import unicodedata
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from math import inf
from typing import Any

import charset_normalizer

from depool_ray.errors import BadInput, describe
from depool_ray.store.location import Location

MAX_TABLE_BYTES = 100_000_000
MAX_WORKBOOK_BYTES = 500_000_000
MAX_ROWS = 1_000_000
MAX_COLUMNS = 1000
DELIMITERS = ",;\t|"
ENCODINGS = ["utf_8", "utf_16", "cp1252", "gb18030"]
TIME = re.compile(r'[\s"]*\d[\d.,]*[\s"]*')
FORMULA_GUARD = re.compile(r"^'(?='*[=+\-@])")

Lines = Iterator[tuple[int, list[str]]]
"""Each row's line number and cells."""

csv.field_size_limit(MAX_TABLE_BYTES)


class UnbalancedQuote(BadInput):
    """Before the header is found, this may only mean that the delimiter is another."""


def read_text(location: Location) -> str:
    ranked = charset_normalizer.from_bytes(
        _bounded(location), cp_isolation=ENCODINGS, threshold=inf
    )
    # Most UTF-8 is valid GBK too, and may rank lower, though the reverse hardly ever holds.
    decoded = max(ranked, key=lambda match: "utf_8" in match.could_be_from_charset, default=None)
    if decoded is None:
        raise BadInput(f"{location} is not a text file. Save it as UTF-8.")
    return str(decoded)


def _bounded(location: Location) -> bytes:
    stamp = location.stamp()
    if location.is_folder():
        raise BadInput(f"{location} is a folder. Name a file in it.")
    if stamp is None:
        raise BadInput(
            f"{location}: no such file. Check the path; a relative one starts at the grid file."
        )
    if stamp.size > MAX_TABLE_BYTES:
        raise BadInput(f"{location} is over the limit of {MAX_TABLE_BYTES:,} bytes for a table.")
    try:
        return location.read()
    except PermissionError as error:
        raise BadInput(f"{location} may not be read. Check its permissions.") from error


def readings(location: Location, prose: bool = False) -> Iterator[tuple[str, Lines]]:
    """Each way the file might be read: one per delimiter, or per sheet."""
    name = location.name.lower()
    if name.endswith((".xls", ".ods", ".numbers")):
        raise BadInput(f"{location}: save it as .xlsx or .csv.")
    if name.endswith((".xlsx", ".xlsm")):
        for sheet in _sheets(location):
            yield "", _tidy(location, enumerate(sheet, 1))
    else:
        text, split = read_text(location), _split_lines if prose else _split
        for delimiter in DELIMITERS:
            yield delimiter, _tidy(location, split(location, text, delimiter))


def _split(location: Location, text: str, delimiter: str) -> Lines:
    # Spaces after a closing quote are harmless, but strict parsing would refuse them.
    text = re.sub(rf'" +(?=\r?$|{re.escape(delimiter)})', '"', text, flags=re.MULTILINE)
    lines = io.StringIO(text, newline="").readlines()
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            if reader.line_num > line and _are_rows(
                lines[line - 1 : reader.line_num], delimiter, len(cells)
            ):
                raise UnbalancedQuote(
                    f"{location}, row {line}: a double quote opens here, and takes in the "
                    f"rows up to {reader.line_num}. Remove it, or double it and put quotes around "
                    "its cell."
                )
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        fix = "Close it, and double any quote inside a quoted cell."
        raise UnbalancedQuote(f"{location}, row {line}: a double quote is open. {fix}") from error


def _are_rows(lines: list[str], delimiter: str, width: int) -> bool:
    """Two stray quotes make one cell of the rows between them. Unlike lines of prose, those each
    have every column, with a digit in the same one."""
    rows = [cells for line in lines if len(cells := line.split(delimiter)) == width]
    return min(len(rows), width) > 1 and any(
        all(re.search(r"\d", cell) for cell in column) for column in zip(*rows, strict=True)
    )


def _split_lines(location: Location, text: str, delimiter: str) -> Lines:
    """A line with two times starts a row, so a stray quote cannot swallow the next speaker's."""
    rows: list[tuple[int, list[str]]] = []
    quotes = 0
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        times = sum(bool(TIME.fullmatch(cell)) for cell in line.split(delimiter))
        if quotes % 2 == 0 or times >= 2:
            rows.append((number, []))
            quotes = 0
        rows[-1][1].append(line)
        quotes += line.count('"')
    for number, lines in rows:
        line = "".join(lines)
        cells = line.split(delimiter)
        if '"' in line:
            with suppress(UnbalancedQuote):
                _, cells = next(_split(location, line, delimiter))
        yield number, cells


def _sheets(location: Location) -> Iterator[Iterable[Sequence[object]]]:
    import openpyxl

    content = io.BytesIO(_bounded(location))
    with _as_workbook(location):
        unpacked = sum(member.file_size for member in zipfile.ZipFile(content).infolist())
        if unpacked > MAX_WORKBOOK_BYTES:
            raise BadInput(f"{location} unpacks to over the limit of {MAX_WORKBOOK_BYTES:,} bytes.")
        workbook = openpyxl.load_workbook(content, read_only=True, data_only=True)
    for sheet in workbook.worksheets:
        yield _sheet_rows(location, sheet)


def _sheet_rows(location: Location, sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()
    with _as_workbook(location):
        for row in sheet.iter_rows():
            yield [_shown(cell) for cell in row]


@contextmanager
def _as_workbook(location: Location) -> Iterator[None]:
    try:
        yield
    except BadInput:
        raise
    except Exception as error:  # damage surfaces as any error of zipfile, zlib or the XML parser
        fix = "Save it again as .xlsx."
        raise BadInput(f"{location} is not a workbook ({describe(error)}). {fix}") from error


def _shown(cell: object) -> str:
    """A workbook cell as its user sees it: 36 under the format 0000 is the id 0036."""
    value, style = getattr(cell, "value", None), getattr(cell, "number_format", None) or ""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if type(value) is int and re.fullmatch("0+", style):
        return str(value).zfill(len(style))
    return "" if value is None else str(value)


def _tidy(location: Location, rows: Iterable[tuple[int, Sequence[object]]]) -> Lines:
    kept = 0
    for line, row in rows:
        # Composed, so that an accented id is one id whichever system typed it.
        cells = [unicodedata.normalize("NFC", str(cell)).replace("\0", "").strip() for cell in row]
        cells = [FORMULA_GUARD.sub("", cell) for cell in cells]
        if not any(cells):
            continue
        kept += 1
        if kept > MAX_ROWS or any(cells[MAX_COLUMNS:]):
            raise BadInput(
                f"{location} is over the limit of {MAX_ROWS:,} rows or {MAX_COLUMNS:,} columns."
            )
        yield line, cells
