"""Tables that are no text: Excel's workbooks, Parquet and Stata, as rows of the text they show."""

import datetime
import io
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from depool_ray.errors import BadInput, describe
from depool_ray.store.location import Location

MAX_WORKBOOK_BYTES = 500_000_000
HOURS_AND_MINUTES = re.compile(r"\[?hh?\]?:mm(?:;@)?", re.IGNORECASE)
MERGED_RANGE = re.compile(rb"<(?:\w+:)?mergeCell\s+ref=[\"']([A-Z]{1,3})(\d+):[A-Z]+(\d+)")
WORKBOOK = "a workbook"

Lines = Iterator[tuple[int, list[str]]]
"""Each row's line number and cells."""


def workbook_sheets(location: Location, content: bytes) -> Iterator[Lines]:
    """The rows of each sheet. Raises BadInput if the workbook is damaged or too large."""
    import openpyxl

    file = io.BytesIO(content)
    with refusing_damage(location, WORKBOOK):
        archive = zipfile.ZipFile(file)
        if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
            raise BadInput(f"{location} unpacks to over the limit of {MAX_WORKBOOK_BYTES:,} bytes.")
        workbook = openpyxl.load_workbook(file, read_only=True, data_only=True)
    for sheet in workbook.worksheets:
        yield _sheet_rows(location, sheet, archive)


def _sheet_rows(location: Location, sheet: Any, archive: zipfile.ZipFile) -> Lines:
    """A sheet's rows. A merged cell's value stands in its first column, in each of its rows."""
    from openpyxl.utils import column_index_from_string

    sheet.reset_dimensions()  # some programs record a wrong size
    with refusing_damage(location, WORKBOOK):
        # openpyxl gives merged ranges only where it holds every cell in memory.
        merges_from = defaultdict(list)
        for letters, first, last in MERGED_RANGE.findall(archive.read(sheet._worksheet_path)):
            column = column_index_from_string(letters.decode()) - 1
            merges_from[int(first)].append((column, int(last)))
        merged: dict[int, tuple[int, str]] = {}  # by column: the last row, and the value
        for number, row in enumerate(sheet.iter_rows(), 1):
            cells = [_as_shown(cell.value, cell.number_format or "") for cell in row]
            for column, (last, value) in merged.items() if any(cells) else ():
                if number <= last:
                    cells += [""] * (column + 1 - len(cells))
                    cells[column] = value
            for column, last in merges_from.get(number, ()):
                merged[column] = last, cells[column] if column < len(cells) else ""
            yield number, cells


def parquet_rows(location: Location, content: bytes, max_cells: int) -> Lines:
    """A header, and then the rows of a Parquet file."""
    import pyarrow
    import pyarrow.parquet

    with refusing_damage(location, "a Parquet file"):
        file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(content))
        if file.metadata.num_rows * file.metadata.num_columns > max_cells:
            raise BadInput(f"{location} is over the limit of {max_cells:,} cells.")
        yield 0, list(file.schema_arrow.names)
        number = 0
        for batch in file.iter_batches(batch_size=256):
            for row in zip(*map(_values_of, batch.columns), strict=True):
                number += 1
                yield number, [_as_shown(value) for value in row]


def _values_of(column: Any) -> list[Any]:
    """A Parquet column's values. Through text, a float32 0.7 is not widened to 0.699999988."""
    if column.type == "float32":
        column = column.cast("string").cast("float64")
    return column.to_pylist()


def stata_rows(location: Location, content: bytes) -> Lines:
    """A header, and then the rows of a Stata file. A value that has a label is given as that."""
    import pandas as pd

    file = io.BytesIO(content)
    with refusing_damage(location, "a Stata file"), pd.read_stata(file, iterator=True) as reader:
        # pandas would refuse to put in the labels where two values share one.
        frame = reader.read(convert_categoricals=False)
        label_sets = reader.value_labels()
        labels = [label_sets.get(name, {}) for name in reader._lbllist]
    for title in frame.select_dtypes("float32"):
        frame[title] = [float(str(value)) for value in frame[title].to_numpy()]
    yield 0, list(frame.columns)
    for number, row in enumerate(frame.itertuples(index=False), 1):
        values = [own.get(value, value) for own, value in zip(labels, row, strict=True)]
        yield number, ["" if pd.isna(value) else _as_shown(value) for value in values]


@contextmanager
def refusing_damage(location: Location, kind: str) -> Iterator[None]:
    """Turn a library's failure to read a file of some kind into BadInput."""
    try:
        yield
    except BadInput:
        raise
    except Exception as error:  # damage surfaces as any error of zipfile, zlib or a parser
        raise BadInput(
            f"{location} is not {kind} that can be read ({describe(error)}). Save it again, or "
            "as .csv."
        ) from error


def _as_shown(value: Any, style: str = "") -> str:
    """A cell as Excel shows it: 36 under the format 0000 is the id 0036."""
    if value is None:
        return ""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if type(value) is int and re.fullmatch("0+", style):
        return str(value).zfill(len(style))
    # Excel stores a typed 1:02 as an hour and two minutes. `parse_clock_time` mends its 24:10.
    if isinstance(value, datetime.time) and HOURS_AND_MINUTES.fullmatch(style):
        return f"{value.hour}:{value.minute:02}"
    if isinstance(value, datetime.timedelta) and HOURS_AND_MINUTES.fullmatch(style):
        hours, minutes = divmod(round(value.total_seconds() / 60), 60)
        return f"{hours}:{minutes:02}"
    return str(value)
