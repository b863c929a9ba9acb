"""A manifest's other columns, where they hold one number or group per example."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from depool_ray.corpora.manifest.columns import Columns, column_in_option
from depool_ray.corpora.records import Example
from depool_ray.corpora.tables.table import Row, fold_title
from depool_ray.corpora.tables.values import NUMBER, MissingValues, likely_codes
from depool_ray.errors import BadInput, some
from depool_ray.grid.corpus_options import Manifest
from depool_ray.problems import Problem, ProblemKind

MAX_GROUP_NAME = 80
MAX_NUMBERED_GROUPS = 4
# Wider than for scores, since an attribute has no known scale: an age of 88 among students is real.
CODE_RATIO = 4

Value = str | float
Who = tuple[str, str | None]
"""A speaker, and a visit or None."""


def read_attributes(
    columns: Columns,
    spec: Manifest,
    rows_of: Mapping[Who, Sequence[Row]],
    examples: Sequence[Example],
    problems: list[Problem],
) -> dict[Who, dict[str, Value]]:
    """The attributes of each speaker and visit. A column that is left out joins `problems`."""
    attributes: dict[Who, dict[str, Value]] = {key: {} for key in rows_of}
    missing = MissingValues(spec.missing)
    speakers = {speaker for speaker, _ in rows_of}
    categorical = {column_in_option(columns.table, "categorical", c) for c in spec.categorical}
    for column in columns.others:
        title = columns.table.titles[column]
        where = f"{columns.table.name}, column {title}"
        pairs = _values(column, rows_of, missing)
        values = dict(pairs)
        has_conflicting_values = len(pairs) > len(values)
        cause = None
        if has_conflicting_values:
            cause = "varies within a visit" if columns.has_visits else "varies within a speaker"
        elif column in categorical:
            _check_group_names(where, values)
        elif is_free_text(values.values(), len(speakers)):
            cause = "holds free text, not groups"
        elif fold_title(title) == "label" or _repeats_the_score(values, examples):
            cause = "holds the label or score in another form"
        if cause:
            if column != columns.channel:
                problems.append(Problem(where, cause, "not used as an attribute", ProblemKind.NOTE))
            continue
        if column not in categorical:
            values = _without_codes(where, values, missing, problems)
        _note_missing(where, column, rows_of, missing, problems)
        for key, value in _spread_over_visits(where, values, rows_of, problems).items():
            attributes[key][column] = value
    return attributes


def _values(
    column: str, rows_of: Mapping[Who, Sequence[Row]], missing: MissingValues
) -> set[tuple[Who, Value]]:
    """Each example's values: numbers if all are, otherwise text in its first spelling."""
    given = []
    for key, rows in rows_of.items():
        given += [(key, row) for row in rows if row[column] not in missing]
    try:
        return {(key, row.number(column) or 0.0) for key, row in given}
    except BadInput:
        spellings: dict[str, str] = {}
        texts: set[tuple[Who, Value]] = set()
        for key, row in given:
            texts.add((key, spellings.setdefault(row[column].casefold(), row[column])))
        return texts


def is_free_text(values: Iterable[Value], speakers: int) -> bool:
    """Attributes are stored in the run, which must hold no transcript under another title."""
    texts = {value for value in values if isinstance(value, str)}
    words = [text for text in texts if not NUMBER.fullmatch(text)]
    return len(words) > speakers / 2 or any(len(text) > MAX_GROUP_NAME for text in words)


def _check_group_names(where: str, values: Mapping[Who, Value]) -> None:
    if any(len(str(value)) > MAX_GROUP_NAME for value in values.values()):
        raise BadInput(
            f"{where} is `categorical`, and a group's name may have {MAX_GROUP_NAME} characters. "
            "Shorten the names, or take the column out of `categorical`."
        )


def _repeats_the_score(values: Mapping[Who, Value], examples: Sequence[Example]) -> bool:
    """Whether the column is the score, perhaps rescaled.

    A column with fewer than four values never is, even if they match the labels: a site that
    does is the very confound that the baselines must find.
    """
    pairs = []
    for example in examples:
        value = values.get((example.speaker, example.visit))
        if isinstance(value, float) and example.score is not None:
            pairs.append((value, example.score))
    if len({value for value, _ in pairs}) < 4 or len({score for _, score in pairs}) < 4:
        return False
    with np.errstate(all="ignore"):
        return bool(abs(np.corrcoef(np.transpose(pairs)).flat[1]) > 0.9999)


def _without_codes(
    where: str, values: dict[Who, Value], missing: MissingValues, problems: list[Problem]
) -> dict[Who, Value]:
    """An age of 999 would weaken the baseline that the models must beat, so it is left blank.

    Among a few group numbers, 99 does no harm as one more group.
    """
    numbers = {value for value in values.values() if isinstance(value, float)}
    codes = likely_codes(numbers, CODE_RATIO)
    if not codes or missing.all_numbers_are_real:
        return values
    what = f"{some(f'{code:.10g}' for code in codes)} looks like a code. {missing.advice(codes)}"
    if len(numbers) <= MAX_NUMBERED_GROUPS:
        problems.append(Problem(where, what, "took it for a group", ProblemKind.NOTE))
        return values
    problems.append(Problem(where, what, "left it blank", ProblemKind.REPAIRED))
    return {key: value for key, value in values.items() if value not in codes}


def _note_missing(
    where: str,
    column: str,
    rows_of: Mapping[Who, Sequence[Row]],
    missing: MissingValues,
    problems: list[Problem],
) -> None:
    spellings: Counter[str] = Counter()
    for rows in rows_of.values():
        spellings.update(row[column] for row in rows if row[column] and row[column] in missing)
    if spellings:
        what = f'says "no value" ({some(spellings)}) in {spellings.total()} of its cells'
        problems.append(Problem(where, what, "left them blank", ProblemKind.NOTE))


def _spread_over_visits(
    where: str,
    values: Mapping[Who, Value],
    rows_of: Mapping[Who, Sequence[Row]],
    problems: list[Problem],
) -> Mapping[Who, Value]:
    """A column that nobody has at more than one visit, as age often is, holds for all of them."""
    of_speaker = {speaker: value for (speaker, _), value in values.items()}
    spread = {key: of_speaker[key[0]] for key in rows_of if key[0] in of_speaker}
    given_at_several_visits = len(of_speaker) < len(values)
    has_gaps = len(spread) > len(values)
    if given_at_several_visits or not has_gaps:
        return values
    what = "is given at one visit of each speaker"
    problems.append(Problem(where, what, "used it for all their visits", ProblemKind.REPAIRED))
    return spread
