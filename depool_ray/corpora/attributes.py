"""A manifest's other columns, where they hold one number or group per speaker."""

from collections.abc import Mapping, Sequence

from depool_ray.corpora.table import NUMBER, Row, Table
from depool_ray.errors import BadInput
from depool_ray.problems import Problem

MAX_GROUP_NAME = 80
Value = str | float


def read_attributes(
    table: Table,
    columns: Sequence[str],
    rows_of: Mapping[str, Sequence[Row]],
    problems: list[Problem],
) -> dict[str, dict[str, Value]]:
    """By speaker. Each column that is left out joins `problems`."""
    attributes: dict[str, dict[str, Value]] = {name: {} for name in rows_of}
    for column in columns:
        pairs = _speakers_values(column, rows_of)
        if cause := _why_no_attribute(pairs, len(rows_of)):
            where = f"{table.name}, column {table.titles[column]}"
            problems.append(Problem(where, cause, "not used as an attribute"))
            continue
        for name, value in pairs:
            attributes[name][column] = value
    return attributes


def _speakers_values(column: str, rows_of: Mapping[str, Sequence[Row]]) -> set[tuple[str, Value]]:
    """Numbers if all are; otherwise text, in the first spelling of each."""
    given = [
        (name, row) for name, rows in rows_of.items() for row in rows if not row.is_missing(column)
    ]
    try:
        return {(name, row.number(column) or 0.0) for name, row in given}
    except BadInput:
        spellings: dict[str, str] = {}
        return {
            (name, spellings.setdefault(row[column].casefold(), row[column])) for name, row in given
        }


def _why_no_attribute(pairs: set[tuple[str, Value]], speakers: int) -> str | None:
    """Attributes are stored in the run, which must hold no transcript under another title."""
    if len(pairs) > len(dict(pairs)):
        return "varies within a speaker"
    texts = {value for _, value in pairs if isinstance(value, str) and not NUMBER.fullmatch(value)}
    if len(texts) > speakers / 2 or any(len(text) > MAX_GROUP_NAME for text in texts):
        return "holds free text, not groups"
    return None
