"""A feature table's cells as numbers, with NaN for the gaps. No table of text is ever held."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np

from depool_ray.errors import BadInput, Complaints, some
from depool_ray.importers.files import merge_encoding_notes
from depool_ray.importers.tables.cells import Limits, Lines
from depool_ray.importers.tables.table import find_headers, fold_title, only_sheet
from depool_ray.importers.tables.values import (
    ATTRIBUTE_CODE_RATIO,
    CODE,
    AmbiguousNumber,
    MissingValues,
    decimal_marks,
    likely_codes,
    parse_number,
)
from depool_ray.problems import Problem, ProblemKind
from depool_ray.store.location import Location

# ComParE has 6,373 features, so this holds 7,000 of its rows.
FEATURE_LIMITS = Limits(bytes=600_000_000)
# A feature has no known scale, so -1 and -9 may well be real.
SMALLEST_CODE = 99
CELLS_FOR_DECIMAL_MARK = 100_000
# A spreadsheet's number formats can write -0.5 as (0.5) or 0.5-.
FORMATTED_NEGATIVE = re.compile(r"\(([\d.,]+)\)|([\d.,]+)-")


@dataclass(frozen=True)
class Layout:
    """The columns of a feature table that say whose a row is."""

    speaker_titles: Sequence[str]
    """Best first."""
    is_tag: Callable[[str], bool]
    """Whether rows may be chosen by the column with this title, so that its text is needed."""
    never_features: Collection[str]
    """Folded titles."""


@dataclass(frozen=True)
class FeatureCells:
    """A feature table. `values` has all the columns that may be features."""

    location: Location
    speaker_title: str
    speakers: list[str]
    tags: dict[str, list[str]]
    """By title, the cells of the columns of text, and of those by which rows may be chosen."""
    titles: list[str]
    values: np.ndarray
    """float32 [rows, columns], with NaN for a cell that is missing or holds text."""
    is_text: np.ndarray
    """bool [columns]"""
    is_by_file: bool = False
    """Whether `speakers` are the names of recordings, as openSMILE writes them."""

    @property
    def name(self) -> str:
        """The file's name."""
        return self.location.name

    def tag_titled(self, titles: Sequence[str]) -> str | None:
        """The first of these titles that a tag has, as the table spells it."""
        spellings = {fold_title(title): title for title in reversed(self.tags)}
        return next(filter(None, (spellings.get(fold_title(title)) for title in titles)), None)


def read_feature_cells(
    location: Location,
    layout: Layout,
    missing: MissingValues,
    encoding: str | None,
    problems: list[Problem],
) -> FeatureCells:
    """Read a table. Raises BadInput for a few words in a column of numbers."""
    ids = {"speaker": layout.speaker_titles}
    notes: list[Problem] = []
    headers = find_headers(location, ids, encoding=encoding, problems=notes, limits=FEATURE_LIMITS)
    sheets = (_read_rows(location, layout, missing, problems, *sheet) for sheet in headers)
    found = only_sheet(location, sheets, lambda cells: bool(cells.speakers))
    problems += merge_encoding_notes(notes)
    return found


def _read_rows(
    location: Location,
    layout: Layout,
    missing: MissingValues,
    problems: list[Problem],
    delimiter: str,
    header: list[str],
    rows: Lines,
) -> FeatureCells:
    speaker_at = _position(header, layout.speaker_titles)
    tag_at = {title: header.index(title) for title in header if layout.is_tag(title)}
    positions = []
    for at, title in enumerate(header):
        if at != speaker_at and fold_title(title) not in layout.never_features:
            positions.append(at)
    titles = [header[at] for at in positions]
    first_rows = list(islice(rows, 1 + CELLS_FOR_DECIMAL_MARK // len(header)))
    marks = decimal_marks([header, *(cells for _, cells in first_rows)], delimiter)

    speakers: list[str] = []
    tags: dict[str, list[str]] = {title: [] for title in tag_at}
    row_values = []
    text_counts = np.zeros(len(positions), dtype=int)
    first_texts: dict[int, str] = {}
    texts: dict[int, dict[int, str]] = defaultdict(dict)
    for line, cells in chain(first_rows, rows):
        if (len(speakers) + 1) * len(header) > FEATURE_LIMITS.cells:
            raise BadInput(f"{location} is over the limit of {FEATURE_LIMITS.cells:,} cells.")
        cells += [""] * (len(header) - len(cells))
        numbers = [math.nan] * len(positions)
        for column, at in enumerate(positions):
            try:
                numbers[column] = _number(cells[at], marks[at], missing)
            except ValueError as error:
                text_counts[column] += 1
                texts[column][len(speakers)] = cells[at]
                if column not in first_texts:
                    fault = str(error) if isinstance(error, AmbiguousNumber) else "is not a number"
                    first_texts[column] = f"row {line}: {titles[column]} '{cells[at][:20]}' {fault}"
        speakers.append(cells[speaker_at])
        for title, at in tag_at.items():
            tags[title].append(cells[at])
        with np.errstate(over="ignore"):
            row_values.append(np.array(numbers, dtype=np.float32))
    values = np.array(row_values, dtype=np.float32).reshape(len(speakers), len(positions))
    values[np.isinf(values)] = np.nan

    # A column of numbers with a few words in it has a slip, or a code that we do not know.
    number_counts = (~np.isnan(values)).sum(axis=0)
    is_text = (text_counts > 0) & (number_counts < 4 * text_counts)
    complaints = Complaints()
    for column, fault in first_texts.items():
        if not is_text[column]:
            complaints.add(f"{location.name}, {fault}. Write a number, or empty the cell.")
    complaints.raise_any()
    for column, text_in in texts.items():
        as_numbers = map(number_as_text, values[:, column])
        written = [text_in.get(row, number) for row, number in enumerate(as_numbers)]
        tags.setdefault(titles[column], written)
    if not missing.all_numbers_are_real:
        _blank_codes(location, titles, values, missing, problems)
    # A separator at the end of each line gives a column with no title and no cells.
    is_present = (
        np.array([bool(title) for title in titles], dtype=bool) | is_text | (number_counts > 0)
    )
    titles = [title for title, present in zip(titles, is_present, strict=True) if present]
    values, is_text = values[:, is_present], is_text[is_present]
    return FeatureCells(location, header[speaker_at], speakers, tags, titles, values, is_text)


def number_as_text(number: np.float32) -> str:
    """A cell of `FeatureCells.values` in its fewest digits, or "" for a gap."""
    return "" if np.isnan(number) else str(number)


def _blank_codes(
    location: Location,
    titles: Sequence[str],
    values: np.ndarray,
    missing: MissingValues,
    problems: list[Problem],
) -> None:
    """Make gaps of numbers such as -999, by which a model could learn who has no value."""
    found: dict[str, list[float]] = {}
    for column, title in enumerate(titles):
        known = values[~np.isnan(values[:, column]), column]
        if len(known) and any(CODE.fullmatch(f"{end:.7g}") for end in (known.min(), known.max())):
            codes = likely_codes(np.unique(known).tolist(), ATTRIBUTE_CODE_RATIO)
            codes = [code for code in codes if abs(code) >= SMALLEST_CODE]
            if codes:
                found[title] = codes
                values[np.isin(values[:, column], codes), column] = np.nan
    if found:
        codes = sorted({code for own in found.values() for code in own})
        shown = some(f"{code:.10g}" for code in codes)
        what = f"{shown} looks like a code, in: {some(found)}. {missing.advice(codes)}"
        problems.append(Problem(location.name, what, "left it blank", ProblemKind.REPAIRED))


def _position(header: Sequence[str], titles: Sequence[str]) -> int:
    folded_header = [fold_title(title) for title in header]
    present = [fold_title(title) for title in titles if fold_title(title) in folded_header]
    return folded_header.index(present[0])


def _number(cell: str, mark: str, missing: MissingValues) -> float:
    """A cell's number, or NaN if it is missing. Raises ValueError for other text."""
    if missing.option and cell in missing:
        return math.nan
    # There are millions of cells, and float() reads the usual ones much faster.
    if "_" not in cell and (cell[-4:-3] == mark or cell[-4:-3] not in (".", ",")):
        try:
            return float(cell.replace(",", "."))
        except ValueError:
            pass
    if cell in missing or cell.casefold() == "none":
        return math.nan
    negative = FORMATTED_NEGATIVE.fullmatch(cell)
    if negative:
        return -parse_number(negative[1] or negative[2], mark)
    return parse_number(cell, mark)
