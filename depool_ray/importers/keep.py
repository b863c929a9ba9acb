"""The option `keep`: values and ranges, and the rows or examples that they choose."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from depool_ray.errors import BadInput, some, suggest
from depool_ray.grid.ranges import Range, parse_range
from depool_ray.importers.reading import Reading
from depool_ray.importers.tables.table import Row, Table, column_in_option
from depool_ray.importers.tables.values import (
    ATTRIBUTE_CODE_RATIO,
    MissingValues,
    fold_value,
    likely_codes,
    parse_number,
)
from depool_ray.importers.turn_files.segments import is_short
from depool_ray.problems import Exclusion, Problem, ProblemKind
from depool_ray.study.records import Corpus


class Filter:
    """What one entry of `keep` wants of a column, given the cells that the column has.

    A value that a cell has as it stands, such as the age band `>=65`, is no range.
    """

    def __init__(
        self, where: str, values: Sequence[str], cells: Collection[str], missing: MissingValues
    ) -> None:
        self.where = where
        self.present = {fold_value(cell): cell for cell in dict.fromkeys(cells)}
        self.absent: list[str] = []
        """The plain values that no cell has."""
        self.wanted: set[str] = set()
        """The folded cells that pass."""
        self.unknown: set[str] = set()
        """The folded cells that a range cannot judge, since they mean "no value"."""
        self.ranges: list[Range] = []
        for value in values:
            span = parse_range(value)
            if fold_value(value) in self.present:
                self.wanted.add(fold_value(value))
            elif span:
                self.ranges.append(span)
            else:
                self.absent.append(value)
        if self.ranges:
            self._check_ranges()
            self._apply_ranges(missing)

    def passes(self, cell: str) -> bool:
        """Whether a row with this cell is kept."""
        return fold_value(cell) in self.wanted

    def note_losses(self, cells: Sequence[str], problems: list[Problem]) -> None:
        """List the rows that lack a value."""
        lacking = sum(fold_value(cell) in self.unknown for cell in cells)
        if lacking:
            what = f"{lacking} rows have no value to compare with the range in `keep`"
            problems.append(Problem(self.where, what, "skipped those rows", ProblemKind.SKIPPED))

    def _is_in_range(self, number: float) -> bool:
        return any(number in one for one in self.ranges)

    def _check_ranges(self) -> None:
        floors = [one.low for one in self.ranges if one.high == math.inf]
        ceilings = [one.high for one in self.ranges if one.low == -math.inf]
        if floors and ceilings and min(floors) <= max(ceilings) and self._is_in_range(min(floors)):
            raise BadInput(
                f"`keep`: a row needs to be in only one of the ranges for {self.where}, so all "
                f'would be kept. Write one range, as in "{min(floors):g}..{max(ceilings):g}".'
            )

    def _apply_ranges(self, missing: MissingValues) -> None:
        numbers = {}
        for value, cell in self.present.items():
            if value in self.wanted:
                continue
            if cell in missing:
                self.unknown.add(value)
                continue
            with suppress(ValueError):
                numbers[value] = parse_number(cell)
            if value not in numbers:
                shown = f"'{cell}'" if is_short(cell) else "text"
                raise BadInput(
                    f"`keep`: a range needs numbers, and {self.where} holds {shown}. Correct it, "
                    "or list it under `missing`."
                )
        # An age of 999 is not over 50.
        codes = likely_codes(numbers.values(), ATTRIBUTE_CODE_RATIO)
        for value, number in numbers.items():
            if number in codes and not missing.all_numbers_are_real:
                self.unknown.add(value)
            elif self._is_in_range(number):
                self.wanted.add(value)


@dataclass(frozen=True)
class Kept:
    """What `keep` chose of a table."""

    rows: list[Row]
    within_speakers: dict[str, bool]
    """For each filter, whether it kept some of a speaker's rows and not others."""


def own_filters(
    table: Table, keep: Mapping[str, list[str]], reading: Reading
) -> dict[str, list[str]]:
    """The entries of `keep`, without those that name a column of the feature tables alone."""
    return {name: keep[name] for name in keep if not reading.is_only_in_features(name, table)}


def kept_rows(
    table: Table, keep: Mapping[str, Sequence[str]], missing: MissingValues, problems: list[Problem]
) -> Kept:
    """The rows that pass every filter. Raises BadInput for a column or value that is not there."""
    passing = [True] * len(table.rows)
    within_speakers = {}
    for name, values in keep.items():
        column = column_in_option(table, "keep", name)
        if not values:
            raise BadInput(f"`keep`: give at least one value of '{name}'.")
        has_range = any(map(parse_range, values))
        cells = _cells_to_judge(table, column, has_range, missing, problems)
        chosen = Filter(table.where(column), values, cells, missing)
        if chosen.absent:
            raise BadInput(
                f"`keep`: no row has '{chosen.absent[0]}' in the column '{table.titles[column]}'. "
                + _advice(column, chosen.absent[0], list(chosen.present.values()))
            )
        chosen.note_losses(cells, problems)
        passes = [chosen.passes(cell) for cell in cells]
        outcomes = {(row["speaker"], one) for row, one in zip(table, passes, strict=True)}
        within_speakers[name] = len(outcomes) > len({speaker for speaker, _ in outcomes})
        passing = [so_far and one for so_far, one in zip(passing, passes, strict=True)]
    if not any(passing):
        raise BadInput(f"`keep`: no row passes the filters on {some(keep)} together. Loosen one.")
    return Kept([row for row, one in zip(table, passing, strict=True) if one], within_speakers)


def _cells_to_judge(
    table: Table, column: str, has_range: bool, missing: MissingValues, problems: list[Problem]
) -> list[str]:
    """Each row's cell. A fact of the person, such as age, fills the empty cells of their rows.

    It is such a fact if nobody has two values, unless it is a mere mark on the rows to use.
    """
    cells = [row[column] for row in table]
    values_of: dict[str, dict[str, str]] = defaultdict(dict)
    for row in [*table.rows, *table.spare_rows]:
        if row[column] not in missing:
            values_of[row["speaker"]][fold_value(row[column])] = row[column]
    is_mark = not has_range and len({value for own in values_of.values() for value in own}) < 2
    if is_mark or any(len(own) > 1 for own in values_of.values()):
        return cells
    fact_of = {speaker: cell for speaker, own in values_of.items() for cell in own.values()}
    filled = [row[column] or fact_of.get(row["speaker"], "") for row in table]
    if filled != cells:
        action = "`keep` took it to hold for all their rows"
        problems.append(Problem(table.where(column), "is in only some rows of a speaker", action))
    return filled


def _advice(column: str, value: str, present: Sequence[str]) -> str:
    """Offer the column's values, unless they may be what someone said."""
    if not any(present):
        return "The column is empty."
    if re.match(r"[<>=]|\d+\s*(-|\.\.)\s*\d", value):
        return 'Write a range as ">= 50", "< 18" or "50..70".'
    if column == "text" or not all(map(is_short, present)):
        return "Check its spelling."
    return suggest(value, filter(None, present))


def with_kept_examples(corpus: Corpus, keep: Mapping[str, list[str]], reading: Reading) -> Corpus:
    """A corpus that has no table of the user's, with `keep` applied to its columns."""
    names = ["speaker", *corpus.headings]
    table = Table("the corpus", ",", {name: name for name in names})
    for position, example in enumerate(corpus.examples):
        cells = {name: own[0] for name, own in example.cells.items()}
        table.rows.append(Row(table, position, cells | {"speaker": example.speaker}))
    problems = list(corpus.problems)
    kept = kept_rows(table, own_filters(table, keep, reading), MissingValues(None), problems)
    speakers = {row["speaker"] for row in kept.rows}
    left_out = [row["speaker"] for row in table if row["speaker"] not in speakers]
    themes = {}
    for theme, examples in corpus.themes.items():
        themes[theme] = [example for example in examples if example.speaker in speakers]
    return replace(
        corpus,
        examples=[corpus.examples[row.line] for row in kept.rows],
        themes=themes,
        problems=problems,
        excluded=corpus.excluded | dict.fromkeys(left_out, Exclusion.FILTERED),
        rows_filtered=len(left_out),
        filters=kept.within_speakers,
    )
