"""Excel workbooks: from bytes to rows of cells, as their user sees them."""

import datetime
import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from depool_ray.corpora.delimited import Lines
from depool_ray.errors import BadInput, describe
from depool_ray.store.location import Location

MAX_WORKBOOK_BYTES = 500_000_000
HOURS_AND_MINUTES = re.compile(r"\[?hh?\]?:mm(?:;@)?", re.IGNORECASE)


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
