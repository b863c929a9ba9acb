"""The option `keep`: values and ranges, and the rows or examples that they choose."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from depool_ray.errors import BadInput, some, suggest
from depool_ray.grid.ranges import Range, parse_range
from depool_ray.importers.reading import Reading
from depool_ray.importers.tables.table import Row, Table, column_in_option
from depool_ray.importers.tables.values import MissingValues, fold_value, is_number, parse_number
from depool_ray.importers.turn_files.segments import is_short
from depool_ray.problems import Exclusion, Problem, ProblemKind
from depool_ray.study.records import Corpus


@dataclass(frozen=True)
class Kept:
    """What `keep` chose of a table."""

    rows: list[Row]
    within_speakers: dict[str, bool]
    """For each filter, whether it kept some of a speaker's rows and not others."""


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
        passes = _passes(table, column, values, missing, problems)
        outcomes = set(zip(table.cells("speaker"), passes, strict=True))
        within_speakers[name] = len(outcomes) > len(set(table.cells("speaker")))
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
    cells = table.cells(column)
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


def _passes(
    table: Table,
    column: str,
    values: Sequence[str],
    missing: MissingValues,
    problems: list[Problem],
) -> list[bool]:
    """Whether each row has one of the values, or a number in one of the ranges among them.

    A value that a cell has as it stands, such as the age band `>=65`, is no range.
    """
    where = table.where(column)
    cells = _cells_to_judge(table, column, any(map(parse_range, values)), missing, problems)
    folded = {cell: fold_value(cell) for cell in cells}
    wanted, ranges = set(), []
    for value in values:
        if alike := {cell for cell in folded if folded[cell] == fold_value(value)}:
            wanted |= alike
        elif span := parse_range(value):
            ranges.append(span)
        else:
            advice = _advice(column, value, list(folded))
            raise BadInput(f"`keep`: no row has '{value}' in {where}. {advice}")
    if ranges:
        _refuse_ranges_that_keep_all(where, ranges)
        numbers = _numbers(where, [cell for cell in folded if cell not in wanted], missing)
        if lacking := sum(cell not in numbers and cell not in wanted for cell in cells):
            what = f"{lacking} rows have no value to compare with the range in `keep`"
            problems.append(Problem(where, what, "skipped those rows", ProblemKind.SKIPPED))
        wanted.update(cell for cell in numbers if any(numbers[cell] in one for one in ranges))
    return [cell in wanted for cell in cells]


def _advice(column: str, value: str, cells: Sequence[str]) -> str:
    """Offer the column's values, unless they may be what someone said."""
    if not any(cells):
        return "The column is empty."
    if re.match(r"[<>=]|\d+\s*(-|\.\.)\s*\d", value):
        return 'Write a range as ">= 50", "< 18" or "50..70".'
    if column == "text" or not all(map(is_short, cells)):
        return "Check its spelling."
    return suggest(value, filter(None, cells))


def _refuse_ranges_that_keep_all(where: str, ranges: Sequence[Range]) -> None:
    floor = min((one.low for one in ranges if one.high == math.inf), default=math.inf)
    ceiling = max((one.high for one in ranges if one.low == -math.inf), default=-math.inf)
    if floor <= ceiling and any(floor in one for one in ranges):
        raise BadInput(
            f"`keep`: a row needs to be in only one of the ranges for {where}, so all would be "
            f'kept. Write one range, as in "{floor:g}..{ceiling:g}".'
        )


def _numbers(where: str, cells: Sequence[str], missing: MissingValues) -> dict[str, float]:
    """The number in each cell that has a value. An age of 999 has none, and is not over 50."""
    numbers = {}
    for cell in cells:
        if cell in missing:
            continue
        if not is_number(cell):
            shown = f"'{cell}'" if is_short(cell) else "text"
            raise BadInput(
                f"`keep`: a range needs numbers, and {where} holds {shown}. Correct it, or list "
                "it under `missing`."
            )
        numbers[cell] = parse_number(cell)
    codes = missing.codes_among(numbers.values())
    return {cell: number for cell, number in numbers.items() if number not in codes}


def with_kept_examples(corpus: Corpus, keep: Mapping[str, list[str]], reading: Reading) -> Corpus:
    """A corpus that has no table of the user's, with `keep` applied to its columns."""
    table = Table("the corpus", ",", {name: name for name in ["speaker", *corpus.headings]})
    for position, example in enumerate(corpus.examples):
        cells = {name: own[0] for name, own in example.cells.items()}
        table.rows.append(Row(table, position, cells | {"speaker": example.speaker}))
    problems = list(corpus.problems)
    kept = kept_rows(table, reading.own_filters(keep, table), MissingValues(None), problems)
    speakers = {row["speaker"] for row in kept.rows}
    left_out = [speaker for speaker in table.cells("speaker") if speaker not in speakers]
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
