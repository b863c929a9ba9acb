"""JSON Lines, or a JSON list of objects, as the rows of a table."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from depool_ray.errors import BadInput
from depool_ray.importers.tables.binary import Lines
from depool_ray.store.location import Location

MAX_NESTING = 8
BETWEEN_VALUES = re.compile(r"[\s,\ufeff]*")
# Numbers stay as they were typed, like every other cell.
DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str, strict=False)


def object_rows(
    location: Location, objects: Iterable[tuple[int, dict[str, Any]]], max_columns: int
) -> Lines:
    """A header of every key that occurs, then a row per object. `{"a": {"b": 1}}` has `a.b`."""
    titles: dict[str, str] = {}
    rows = []
    for number, entry in objects:
        cells: dict[str, str] = {}
        for title, cell in _flattened(entry):
            key = title.strip().casefold()
            if key in cells:
                raise BadInput(
                    f"{location}, row {number}: '{title[:40]}' is given twice. Keep one."
                )
            titles.setdefault(key, title)
            cells[key] = cell
        if len(titles) > max_columns:
            raise BadInput(f"{location} is over the limit of {max_columns:,} columns.")
        rows.append((number, cells))
    yield 0, list(titles.values())
    for number, cells in rows:
        yield number, [cells.get(key, "") for key in titles]


def json_objects(location: Location, text: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each object with its line number, or with its place in a list."""
    for line, value in _json_values(location, text):
        entries = enumerate(value, 1) if isinstance(value, list) else [(line, value)]
        for number, entry in entries:
            if not isinstance(entry, dict):
                raise BadInput(
                    f"{location}, row {number}: each row must be a JSON object, such as "
                    '{"speaker": "p1", "label": 1}.'
                )
            yield number, entry


def _json_values(location: Location, text: str) -> Iterator[tuple[int, Any]]:
    line = 1
    start = end = 0
    while True:
        gap = BETWEEN_VALUES.match(text, end)
        following = gap.end() if gap else end
        if following == len(text):
            return
        line += text.count("\n", start, following)
        start = following
        try:
            value, end = DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise BadInput(
                f"{location}, row {line}: not valid JSON ({error.msg}). Write one object a line."
            ) from error
        except RecursionError as error:
            raise BadInput(f"{location}, row {line}: the JSON is nested too deeply.") from error
        yield line, value


def _flattened(entry: dict[str, Any], parents: tuple[str, ...] = ()) -> Iterator[tuple[str, str]]:
    for key, value in entry.items():
        path = (*parents, _encodable(key))
        if isinstance(value, dict) and len(path) < MAX_NESTING:
            yield from _flattened(value, path)
        else:
            yield ".".join(path), _json_cell(value)


def _json_cell(value: Any) -> str:
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if value is None or value == []:
        return ""
    if isinstance(value, str):
        return _encodable(value)
    return json.dumps(value)


def _encodable(text: str) -> str:
    """JSON can escape half of a surrogate pair, which no output file could hold."""
    return text.encode(errors="replace").decode()
