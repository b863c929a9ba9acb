"""A feature table's cells as numbers, with NaN for the gaps. Few columns are held as text."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice

import numpy as np

from depool_ray.errors import BadInput, Complaints, some
from depool_ray.grid.corpus_options import CorpusSpec, Manifest
from depool_ray.importers.features.titles import names_only_a_circumstance
from depool_ray.importers.tables.cells import Limits, Lines
from depool_ray.importers.tables.table import (
    Row,
    Table,
    column_keys,
    find_headers,
    fold_title,
    only_sheet,
)
from depool_ray.importers.tables.values import (
    CODE,
    AmbiguousNumber,
    MissingValues,
    decimal_marks,
    parse_number,
)
from depool_ray.importers.voice_rows import names_voices
from depool_ray.problems import Problem
from depool_ray.store.location import Location

# ComParE has 6,373 features, so this holds 7,000 of its rows.
FEATURE_LIMITS = Limits(bytes=600_000_000)
CLINICAL_SPEAKER_TITLES = ["Participant_ID", "subject id"]
FILE_TITLES = ["file", "filename", "filepath", "path", "recording", "wav", "name"]
# A feature has no known scale, so -1 and -9 may well be real.
SMALLEST_CODE = 99
CELLS_FOR_DECIMAL_MARK = 100_000
# A spreadsheet's number formats can write -0.5 as (0.5) or 0.5-.
FORMATTED_NEGATIVE = re.compile(r"\(([\d.,]+)\)|([\d.,]+)-")


@dataclass(frozen=True)
class FeatureCells:
    """A table of features."""

    location: Location
    table: Table
    """The cells that are no numbers, or may choose rows. A row's `line` is its row of `values`."""
    columns: list[str]
    """The keys of all the columns that may be features."""
    values: np.ndarray
    """float32 [rows, columns], with NaN for a cell that is missing or holds text."""
    is_text: np.ndarray
    """bool [columns]"""
    is_by_file: bool
    """Whether its `speaker` column holds the names of recordings, as openSMILE writes them."""

    @cached_property
    def titles(self) -> list[str]:
        """Those of `columns`."""
        return [self.table.titles[column] for column in self.columns]


def titles_of(column: str, spec: CorpusSpec) -> list[str]:
    """The titles that one of our columns may have in a feature table, best first."""
    names = spec.columns.items() if isinstance(spec, Manifest) else ()
    return [*(title for ours, title in names if ours == column), column]


def declared_columns(spec: CorpusSpec) -> set[str]:
    """The folded titles that the grid's options take for columns of the study."""
    names = [*spec.categorical, *spec.outcomes, *spec.symptoms, *spec.match, spec.hold_out or ""]
    return set(map(fold_title, names)) - {""}


def read_feature_table(
    location: Location, spec: CorpusSpec, partners: Sequence[CorpusSpec], problems: list[Problem]
) -> FeatureCells:
    """Read a table for the corpus of `spec`. Raises BadInput for a few words among numbers.

    `partners` are the corpora that share its models. What names their speakers, visits or themes
    is no feature here either.
    """
    location.check_reachable()
    titles = {ours: titles_of(ours, spec) for ours in ("speaker", "visit", "theme")}
    if not isinstance(spec, Manifest):
        titles["speaker"] += CLINICAL_SPEAKER_TITLES
    file_titles = [*titles_of("audio", spec), *FILE_TITLES]
    naming: set[str] = set()
    for corpus in [spec, *partners]:
        for ours in titles:
            if len(names := titles_of(ours, corpus)) > 1:
                naming.update(map(fold_title, names))

    def read(delimiter: str, header: list[str], rows: Lines) -> FeatureCells:
        present = set(map(fold_title, header))
        is_by_file = present.isdisjoint(map(fold_title, titles["speaker"]))
        keys: dict[str, str] = {}
        for ours, names in (titles | {"speaker": titles["speaker"] + file_titles}).items():
            if found := [name for name in map(fold_title, names) if name in present]:
                keys.setdefault(found[0], ours)
        key_at = column_keys(location, header, keys)
        table = Table(location.name, delimiter, {key: header[at] for at, key in key_at.items()})
        columns = [key for key in table.titles if fold_title(table.titles[key]) not in naming]
        columns = [key for key in columns if key != "speaker"]
        values, is_text = _read_rows(table, key_at, columns, header, rows, spec)
        return FeatureCells(location, table, columns, values, is_text, is_by_file)

    ids = {"speaker": titles["speaker"] + file_titles}
    encoding = getattr(spec, "encoding", None)
    sheets = find_headers(location, ids, (), False, encoding, problems, FEATURE_LIMITS)
    cells = only_sheet(
        location, (read(*sheet) for sheet in sheets), lambda one: bool(one.table.rows)
    )
    _blank_codes(cells, MissingValues.of(spec), problems)
    return cells


def _read_rows(
    table: Table,
    key_at: dict[int, str],
    columns: Collection[str],
    header: list[str],
    rows: Lines,
    spec: CorpusSpec,
) -> tuple[np.ndarray, np.ndarray]:
    """Fill in the table's rows. Gives the numbers in `columns`, and which of those hold text."""
    missing = MissingValues.of(spec)
    named = {"corpus", *declared_columns(spec), *getattr(spec, "columns", ())}
    named.update(map(fold_title, [*spec.keep, *spec.ignore]))
    as_text = []
    for at, key in key_at.items():
        is_named = key in ("speaker", "visit", "theme") or fold_title(header[at]) in named
        if is_named or names_voices(header[at]) or names_only_a_circumstance(header[at]):
            as_text.append(at)
    position_of = {key: at for at, key in key_at.items()}
    as_numbers = [position_of[key] for key in columns]
    first_rows = list(islice(rows, 1 + CELLS_FOR_DECIMAL_MARK // len(header)))
    marks = decimal_marks([header, *(cells for _, cells in first_rows)], table.delimiter)

    row_values: list[np.ndarray] = []
    text_counts = np.zeros(len(columns), dtype=int)
    first_texts: dict[int, str] = {}
    for line, cells in chain(first_rows, rows):
        if (len(row_values) + 1) * len(header) > FEATURE_LIMITS.cells:
            raise BadInput(f"{table.name} is over the limit of {FEATURE_LIMITS.cells:,} cells.")
        cells += [""] * (len(header) - len(cells))
        texts = {key_at[at]: cells[at] for at in as_text}
        numbers = [math.nan] * len(columns)
        for column, at in enumerate(as_numbers):
            try:
                numbers[column] = _number(cells[at], marks[at], missing)
            except ValueError as error:
                texts[key_at[at]] = cells[at]
                text_counts[column] += 1
                fault = error if isinstance(error, AmbiguousNumber) else "is not a number"
                first_texts.setdefault(column, f"{line}: {header[at]} '{cells[at][:20]}' {fault}")
        table.rows.append(Row(table, len(row_values), texts))
        with np.errstate(over="ignore"):
            row_values.append(np.array(numbers, dtype=np.float32))
    values = np.array(row_values, dtype=np.float32).reshape(len(row_values), len(columns))
    values[np.isinf(values)] = np.nan

    # A column of numbers with a few words in it has a slip, or a code that we do not know.
    is_text = (~np.isnan(values)).sum(axis=0) < 4 * text_counts
    complaints = Complaints()
    for column, fault in first_texts.items():
        if not is_text[column]:
            complaints.add(f"{table.name}, row {fault}. Write a number, or empty the cell.")
    complaints.raise_any()
    return values, is_text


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


def _blank_codes(cells: FeatureCells, missing: MissingValues, problems: list[Problem]) -> None:
    """Make gaps of numbers such as -999, by which a model could learn who has no value."""
    titles, all_codes = [], set()
    for title, values in zip(cells.titles, cells.values.T, strict=True):
        known = values[~np.isnan(values)]
        if len(known) and any(CODE.fullmatch(f"{end:.7g}") for end in (known.min(), known.max())):
            codes = missing.codes_among(np.unique(known).tolist())
            if codes := [code for code in codes if abs(code) >= SMALLEST_CODE]:
                values[np.isin(values, codes)] = np.nan
                titles.append(title)
                all_codes.update(codes)
    if titles:
        problems.append(missing.blanked(f"{cells.table.name}, column {some(titles)}", all_codes))
