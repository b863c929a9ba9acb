"""From a table file of any kind to rows of tidy text cells, within stated limits."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass

from depool_ray.corpora.decoding import MAX_FILE_BYTES, read_bytes, read_text
from depool_ray.corpora.delimited import DELIMITERS, Lines, split_rows, split_transcript_rows
from depool_ray.corpora.json_rows import json_rows
from depool_ray.corpora.workbooks import workbook_sheets
from depool_ray.errors import BadInput
from depool_ray.problems import Problem
from depool_ray.store.location import Location

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
UNREAD_SUFFIXES = (".xls", ".ods", ".numbers", ".parquet", ".sav", ".dta")
# The apostrophe that keeps a spreadsheet from running a cell as a formula.
FORMULA_GUARD = re.compile(r"'+[=+\-@]")


@dataclass(frozen=True)
class Limits:
    """The largest table that is read."""

    bytes: int = MAX_FILE_BYTES
    rows: int = 1_000_000
    columns: int = 1000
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
