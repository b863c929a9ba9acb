"""A manifest's other columns, where they hold one number, date or group per example."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress

import numpy as np

from depool_ray.errors import BadInput, some
from depool_ray.importers.tables.table import Row, Table, fold_title
from depool_ray.importers.tables.values import (
    ATTRIBUTE_CODE_RATIO,
    MAX_GROUP_NAME,
    MOST_NUMERIC_CODES,
    MOSTLY,
    MissingValues,
    fold_value,
    is_free_text,
    likely_codes,
)
from depool_ray.importers.visits import as_dates
from depool_ray.problems import Problem, ProblemKind
from depool_ray.study.records import AS_ATTRIBUTE, Example

Value = str | float
Who = tuple[str, str | None]
"""A speaker, and a visit or None."""
Given = list[tuple[Who, Row]]
"""Rows, each with the example that it describes."""


class Attributes:
    """Reads columns as the attributes of the examples whose rows are `rows_of`.

    `other_rows` are those that give no example, such as the rows that `keep` left out. They still
    say what an example's own rows do not, as an enrolment row gives the age.
    """

    def __init__(
        self,
        table: Table,
        rows_of: Mapping[Who, Sequence[Row]],
        other_rows: Iterable[Row],
        examples: Sequence[Example],
        missing: MissingValues,
        problems: list[Problem],
    ) -> None:
        self.table = table
        self.examples = examples
        self.missing = missing
        self.problems = problems
        self.of: dict[Who, dict[str, Value]] = {who: {} for who in rows_of}
        self._has_visits = any(visit is not None for _, visit in rows_of)
        self._examples_of: dict[str, list[Who]] = defaultdict(list)
        self._own: dict[str, Given] = defaultdict(list)
        self._other: dict[str, list[Row]] = defaultdict(list)
        for who, rows in rows_of.items():
            self._examples_of[who[0]].append(who)
            for row in rows:
                described = (who, row)
                for column in row.cells:
                    self._own[column].append(described)
        for row in other_rows:
            if row["speaker"] in self._examples_of:
                for column in row.cells:
                    self._other[column].append(row)

    def read(self, column: str, is_categorical: bool = False, quietly: bool = False) -> str:
        """Add a column to `of`, and say what became of it. One that is left out is listed."""
        where = self.table.where(column)
        own = self._own[column]
        counts = Counter(row.cells[column] for _, row in own)
        no_values = {cell: count for cell, count in counts.items() if cell in self.missing}
        if no_values:
            own = [(who, row) for who, row in own if row[column] not in no_values]
        borrowed = self._from_other_rows(column, {who for who, _ in own})
        pairs = _values(column, own + borrowed, 1 if is_categorical else MOSTLY)
        values = dict(pairs)
        texts = [value for _, value in pairs if isinstance(value, str)]
        is_text = len(texts) == len(pairs)
        dates = as_dates(set(texts)) if texts and is_text and not is_categorical else []
        cause = None
        if len(dates) == 1:
            values = self._first_days(where, pairs, dates[0])
        elif len(pairs) > len(values):
            cause = "varies within a visit" if self._has_visits else "varies within a speaker"
        elif is_categorical:
            _check_group_names(where, values)
        elif is_free_text(texts, len(self._examples_of)):
            cause = "holds free text, not groups"
            if dates:
                cause = "holds dates in which day and month may be swapped; write 2024-01-31"
        elif fold_title(self.table.titles[column]) == "label" or self._repeats_the_score(values):
            cause = "holds the label or score in another form"
        elif not values and any(row[column] not in self.missing for row in self._other[column]):
            cause = "is only in rows that are not used, where it varies within a speaker"
        if cause:
            if not quietly:
                self.problems.append(Problem(where, cause, "not used as an attribute"))
            return f"not used: it {cause}"
        if borrowed:
            what = f"{len(borrowed)} examples have it only in rows that are not used"
            self.problems.append(Problem(where, what, "took it from those", ProblemKind.REPAIRED))
        if texts and not is_text:
            what = f"is numbers, but for {len(texts)} of its values. Correct those"
            self.problems.append(Problem(where, what, "the baselines count them as missing"))
        if not is_categorical:
            values = self._without_codes(where, values)
        no_values.pop("", None)
        if no_values:
            what = f'says "no value" ({some(no_values)}) in {sum(no_values.values())} of its cells'
            self.problems.append(Problem(where, what, "left them blank"))
        for who, value in self._spread_over_visits(where, values).items():
            self.of[who][column] = value
        return AS_ATTRIBUTE if values else "not used: it is empty"

    def _from_other_rows(self, column: str, having: Collection[Who]) -> Given:
        """A row for each example that lacks the column, if its speaker's other rows agree."""
        rows_of = defaultdict(list)
        for row in self._other[column]:
            if row[column] not in self.missing:
                rows_of[row["speaker"]].append(row)
        borrowed = []
        for speaker, rows in rows_of.items():
            for who in self._examples_of[speaker]:
                if who in having:
                    continue
                visit = fold_value(who[1] or "")
                nearest = [row for row in rows if visit and fold_value(row["visit"]) == visit]
                nearest = nearest or rows
                if len({fold_value(row[column]) for row in nearest}) == 1:
                    borrowed.append((who, nearest[0]))
        return borrowed

    def _first_days(
        self, where: str, pairs: Collection[tuple[Who, Value]], dates: Mapping[str, str]
    ) -> dict[Who, Value]:
        days = {(who, dates[str(text)]) for who, text in pairs}
        first: dict[Who, Value] = dict(sorted(days, key=lambda pair: pair[1], reverse=True))
        if len(first) < len(days):
            what = "gives some examples several dates"
            self.problems.append(Problem(where, what, "took the first", ProblemKind.REPAIRED))
        return first

    def _repeats_the_score(self, values: Mapping[Who, Value]) -> bool:
        """Whether the column is the score, perhaps rescaled.

        A column with fewer than four values never is, even if they match the labels: a site that
        does is the very confound that the baselines must find.
        """
        pairs = []
        for example in self.examples if values else ():
            value = values.get((example.speaker, example.visit))
            if isinstance(value, float) and example.score is not None:
                pairs.append((value, example.score))
        if len({value for value, _ in pairs}) < 4 or len({score for _, score in pairs}) < 4:
            return False
        with np.errstate(all="ignore"):
            return bool(abs(np.corrcoef(np.transpose(pairs)).flat[1]) > 0.9999)

    def _without_codes(self, where: str, values: dict[Who, Value]) -> dict[Who, Value]:
        """An age of 999 would weaken the baseline that the models must beat, so it is left blank.

        Among a few group numbers, 99 does no harm as one more group.
        """
        numbers = {value for value in values.values() if isinstance(value, float)}
        codes = likely_codes(numbers, ATTRIBUTE_CODE_RATIO)
        if not codes or self.missing.all_numbers_are_real:
            return values
        shown = some(f"{code:.10g}" for code in codes)
        what = f"{shown} looks like a code. {self.missing.advice(codes)}"
        if len(numbers) <= MOST_NUMERIC_CODES:
            self.problems.append(Problem(where, what, "took it for a group"))
            return values
        self.problems.append(Problem(where, what, "left it blank", ProblemKind.REPAIRED))
        return {who: value for who, value in values.items() if value not in codes}

    def _spread_over_visits(self, where: str, values: Mapping[Who, Value]) -> Mapping[Who, Value]:
        """A column that nobody has at more than one visit, as age often is, holds for them all."""
        if not self._has_visits:
            return values
        of_speaker = {speaker: value for (speaker, _), value in values.items()}
        if len(of_speaker) < len(values):
            return values
        spread = {who: of_speaker[who[0]] for who in self.of if who[0] in of_speaker}
        if len(spread) > len(values):
            what, action = "is given at one visit of each speaker", "used it for all their visits"
            self.problems.append(Problem(where, what, action, ProblemKind.REPAIRED))
        return spread


def _values(column: str, given: Given, share_of_numbers: float) -> set[tuple[Who, Value]]:
    """Each example's values: numbers if this share of the cells are, and the rest as text.

    Text keeps its first spelling.
    """
    numbers: dict[str, float] = {}
    for cell, row in {row[column]: row for _, row in given}.items():
        with suppress(BadInput):
            numbers[cell] = row.number(column) or 0.0
    if sum(row[column] in numbers for _, row in given) < share_of_numbers * len(given):
        numbers = {}
    spellings: dict[str, str] = {}
    values: set[tuple[Who, Value]] = set()
    for who, row in given:
        cell = row[column]
        if cell in numbers:
            values.add((who, numbers[cell]))
        else:
            values.add((who, spellings.setdefault(cell.casefold(), cell)))
    return values


def _check_group_names(where: str, values: Mapping[Who, Value]) -> None:
    if any(len(str(value)) > MAX_GROUP_NAME for value in values.values()):
        raise BadInput(
            f"{where} is `categorical`, and a group's name may have {MAX_GROUP_NAME} characters. "
            "Shorten the names, or take the column out of `categorical`."
        )
