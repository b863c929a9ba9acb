"""The one reader of tables, as people and spreadsheets save them. Every cell stays text."""

import csv
import io
import math
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import charset_normalizer

from depool_ray.errors import BadInput, describe, some, suggest
from depool_ray.store.place import Place

MAX_TABLE_BYTES = 100_000_000
MAX_ROWS = 1_000_000
MAX_COLUMNS = 1000
HEADER_WITHIN_ROWS = 50
DELIMITERS = ",;\t|"
ENCODINGS = ["utf_8", "utf_16", "cp1252", "gb18030"]
MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "-", "?", "."})
FORMULA_GUARD = re.compile(r"^'(?='*[=+\-@])")
THOUSANDS_OR_DECIMAL = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")

csv.field_size_limit(MAX_TABLE_BYTES)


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
        text = re.sub(r"(?<=\d)[\s'\u2019](?=\d{3})", "", self[column]).replace("\u2212", "-")
        if "," in text and "." in text:
            text = text.replace("," if text.rfind(",") < text.rfind(".") else ".", "")
        elif THOUSANDS_OR_DECIMAL.fullmatch(text) and not self.table.has_decimal_commas:
            raise BadInput(
                f"{self.where}: {column} '{text}' could be {text.replace(',', '.')} or "
                f"{text.replace(',', '')}. Write it as one of those."
            )
        try:
            if math.isfinite(value := float(text.replace(",", "."))):
                return value
        except ValueError:
            pass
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
        if any(
            re.fullmatch(r"-?\d+,\d+", c) and not THOUSANDS_OR_DECIMAL.fullmatch(c) for c in cells
        ):
            return True
        return self.delimiter == ";" and not any(re.fullmatch(r"-?\d+\.\d+", c) for c in cells)


def fold_title(title: str) -> str:
    """`Participant_ID`, `participant id` and `ParticipantID` are one column."""
    return re.sub(r"[\W_]+", "", title).casefold()


def read_text(place: Place) -> str:
    decoded = charset_normalizer.from_bytes(
        _bounded(place), cp_isolation=ENCODINGS, threshold=1.0
    ).best()
    if decoded is None:
        raise BadInput(f"{place} is not a text file. Save it as UTF-8.")
    return str(decoded)


def read_table(
    place: Place,
    required: Mapping[str, Sequence[str]],
    optional: Mapping[str, Sequence[str]] | None = None,
) -> Table:
    """Read a CSV, TSV or xlsx file, whose header is the first row with every required column.

    `required` and `optional` map our column keys to the titles that each may have in the file.
    Any other titled column is kept under its title in lower case.
    """
    wanted = {**required, **(optional or {})}
    keys = {fold_title(title): key for key, titles in wanted.items() for title in titles}
    nearest: tuple[int, int, list[str]] = (-1, 0, [])
    for delimiter, rows in _readings(place):
        try:
            for _, header in islice(rows, HEADER_WITHIN_ROWS):
                found = {keys.get(fold_title(title)) for title in header} & set(required)
                if len(found) == len(required):
                    break
                nearest = max(nearest, (len(found), len(header), header), key=lambda seen: seen[:2])
            else:
                continue
        except BadInput:  # quotes that make no sense under this delimiter
            continue
        return _table(place, delimiter, header, keys, rows)
    titles = [title[:40] for title in nearest[2] if title]
    if not titles:
        raise BadInput(f"{place} has no header row. It needs the columns {some(required)}.")
    present = {keys.get(fold_title(title)) for title in titles}
    raise BadInput(
        *(
            f"{place} has no column '{names[0]}'. {suggest(names[0], titles)}"
            for key, names in required.items()
            if key not in present
        )
    )


def read_cells(place: Place) -> list[list[str]]:
    """The non-blank rows of a table that has no single header, split as widely as they go."""
    readings = []
    for _, rows in _readings(place):
        try:
            readings.append([cells for _, cells in rows])
        except BadInput:
            continue
    return max(readings, key=lambda rows: sum(map(len, rows)), default=[])


Lines = Iterator[tuple[int, list[str]]]


def _table(
    place: Place, delimiter: str, header: list[str], keys: dict[str, str], rows: Lines
) -> Table:
    titles: dict[str, str] = {}
    positions: dict[str, int] = {}
    for position, title in enumerate(header):
        if not title:
            continue
        key = keys.get(fold_title(title), title.casefold())
        if key in titles and fold_title(title) in keys:
            raise BadInput(
                f"{place}: the columns '{titles[key]}' and '{title}' both mean {key}. Remove or rename one."
            )
        if key in titles or (key in keys.values() and fold_title(title) not in keys):
            key = f"{key} (column {position + 1})"
        titles[key], positions[key] = title, position
    table = Table(place.name, delimiter, titles)
    folded_header = [title.casefold() for title in header]
    for line, cells in rows:
        if delimiter and any(cells[len(header) :]):
            raise BadInput(
                f"{place}, row {line}: {len(cells)} cells under {len(header)} columns. "
                f"Put double quotes around a cell that holds {delimiter!r}."
            )
        if [cell.casefold() for cell in cells] == folded_header:
            continue  # the header again, as where files were joined
        values = {key: cells[at] if at < len(cells) else "" for key, at in positions.items()}
        table.rows.append(Row(table, line, values))
    return table


def _bounded(place: Place) -> bytes:
    stamp = place.stamp()
    if stamp is None:
        raise BadInput(
            f"{place}: no such file. Check the path; a relative one starts at the grid file."
        )
    if stamp.size > MAX_TABLE_BYTES:
        raise BadInput(f"{place} is over the limit of {MAX_TABLE_BYTES:,} bytes for a table.")
    try:
        return place.read()
    except PermissionError as error:
        raise BadInput(f"{place} may not be read. Check its permissions.") from error


def _readings(place: Place) -> Iterator[tuple[str, Lines]]:
    """Each way the file might be read: one per delimiter, or per sheet."""
    name = place.name.lower()
    if name.endswith((".xls", ".ods", ".numbers")):
        raise BadInput(f"{place}: save it as .xlsx or .csv.")
    if name.endswith((".xlsx", ".xlsm")):
        for sheet in _sheets(place):
            yield "", _tidy(place, enumerate(sheet, 1))
    else:
        text = read_text(place)
        for delimiter in DELIMITERS:
            yield delimiter, _tidy(place, _split(place, text, delimiter))


def _split(place: Place, text: str, delimiter: str) -> Lines:
    # Spaces after a closing quote are harmless, but strict parsing would refuse them.
    text = re.sub(rf'" +(?=\r?$|{re.escape(delimiter)})', '"', text, flags=re.MULTILINE)
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        fix = "Close it, and double any quote inside a quoted cell."
        raise BadInput(f"{place}, row {line}: a double quote is unbalanced. {fix}") from error


def _sheets(place: Place) -> Iterator[Iterable[Sequence[object]]]:
    import openpyxl

    content = io.BytesIO(_bounded(place))
    try:
        if (
            sum(member.file_size for member in zipfile.ZipFile(content).infolist())
            > 5 * MAX_TABLE_BYTES
        ):
            raise BadInput(
                f"{place} unpacks to over {5 * MAX_TABLE_BYTES:,} bytes, the limit for a workbook."
            )
        workbook = openpyxl.load_workbook(content, read_only=True, data_only=True)
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError) as error:
        raise BadInput(
            f"{place} is not a workbook ({describe(error)}). Save it again as .xlsx."
        ) from error
    for sheet in workbook.worksheets:
        sheet.reset_dimensions()
        yield ([_shown(cell) for cell in row] for row in sheet.iter_rows())


def _shown(cell: object) -> str:
    """A workbook cell as its user sees it: 36 under the format 0000 is the id 0036."""
    value, style = getattr(cell, "value", None), getattr(cell, "number_format", None) or ""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if type(value) is int and re.fullmatch("0+", style):
        return str(value).zfill(len(style))
    return "" if value is None else str(value)


def _tidy(place: Place, rows: Iterable[tuple[int, Sequence[object]]]) -> Lines:
    kept = 0
    for line, row in rows:
        cells = [FORMULA_GUARD.sub("", str(cell).strip()) for cell in row]
        if not any(cells):
            continue
        kept += 1
        if kept > MAX_ROWS or any(cells[MAX_COLUMNS:]):
            raise BadInput(
                f"{place} is over the limit of {MAX_ROWS:,} rows or {MAX_COLUMNS:,} columns."
            )
        yield line, cells
