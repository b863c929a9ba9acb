"""Patterns such as `wav/{speaker}_*.wav`, and how a path is matched against one."""

import glob
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase

from depool_ray.errors import BadInput, suggest
from depool_ray.importers.files import fold_path
from depool_ray.importers.tables.table import Row, Table
from depool_ray.importers.tables.values import without_zero_decimals

MAX_SPECIAL_PARTS = 16
SPECIAL = re.compile(r"(\{[^{}]*\}|\*{2,}/?|\*)")
ZERO_PADDED = re.compile(r"(.+):0(\d\d?)d?")

Values = tuple[str, ...]
"""What a row gives for each of a pattern's placeholders, in order, folded."""


@dataclass(frozen=True)
class Placeholder:
    """`{column}`, or `{column:04}` for a number that is padded with zeros to that width."""

    column: str
    width: int = 0

    def padded(self, value: str) -> str:
        """A cell's value as it stands in a file's name."""
        return value.zfill(self.width) if value.isdecimal() else value


@dataclass(frozen=True)
class Wildcard:
    """`*` stays within a name. `**` crosses folders, and `**/` stands for any number of them."""

    written: str

    def ends(self, path: str, start: int) -> Iterable[int]:
        """Where in `path` it can stop, if it starts at `start`."""
        if self.written == "*":
            slash = path.find("/", start)
            return range(start, (len(path) if slash < 0 else slash) + 1)
        if self.written.endswith("/"):
            return [start, *(at + 1 for at in range(start, len(path)) if path[at] == "/")]
        return range(start, len(path) + 1)


Part = str | Placeholder | Wildcard


class FilePattern:
    """A pattern with the values that a table's rows give it. A value is text, never a wildcard."""

    def __init__(self, option: str, written: str, table: Table) -> None:
        self.written = written
        text = written.strip().replace("\\", "/")
        first_special = re.search(r"[{*]|$", text)
        assert first_special is not None
        folder_end = text.rfind("/", 0, first_special.start()) + 1
        self.folder = text[:folder_end] or "."
        """The fixed start of the pattern. The paths that are matched are relative to it."""
        self.parts = _parse(option, text[folder_end:], table)
        self.placeholders = [part for part in self.parts if isinstance(part, Placeholder)]
        self._lengths: dict[Values, set[int]] = defaultdict(set)
        self._known: set[Values] = set()
        for row in table:
            for values in self.values_of(row):
                for count in range(len(values)):
                    self._lengths[values[:count]].add(len(values[count]))
                    self._known.add(values[: count + 1])

    @property
    def reaches_into_folders(self) -> bool:
        """Whether a match can lie below the files of `folder` itself."""
        for part in self.parts:
            if isinstance(part, str) and "/" in part:
                return True
            if isinstance(part, Wildcard) and part.written != "*":
                return True
        return any("/" in values[-1] for values in self._known)

    def values_of(self, row: Row) -> list[Values]:
        """The row's values as typed and, where a spreadsheet made 7 into 7.0, without that."""
        typed, whole = [], []
        for placeholder in self.placeholders:
            cell = row[placeholder.column]
            if not cell:
                return []
            value = fold_path(posixpath.normpath(cell.replace("\\", "/")))
            typed.append(placeholder.padded(value))
            whole.append(placeholder.padded(without_zero_decimals(value)))
        return list(dict.fromkeys([tuple(typed), tuple(whole)]))

    def match(self, path: str) -> dict[Values, str]:
        """The rows' values that a folded path fits, each with the text that its wildcards took.

        The time taken does not depend on the number of rows, since values are looked up by length.
        """
        # Each way in which the parts so far can match: (position in the path, values used).
        ways: dict[tuple[int, Values], str] = {(0, ()): ""}
        for index in range(len(self.parts)):
            advanced: dict[tuple[int, Values], str] = {}
            for (start, values), wild in ways.items():
                for end, longer in self._steps(index, path, start, values):
                    if (end, longer) not in advanced:
                        taken = path[start:end] if isinstance(self.parts[index], Wildcard) else ""
                        advanced[end, longer] = wild + taken
            ways = advanced
        return {values: wild for (end, values), wild in ways.items() if end == len(path)}

    def could_match(self, path: str) -> bool:
        """Whether a folded path would fit some row, if the table had that row."""
        shape = "".join(glob.escape(part) if isinstance(part, str) else "*" for part in self.parts)
        return fnmatchcase(path, shape)

    def filled(self, row: Row) -> str:
        """The pattern with the row's values in it, for a message."""
        placeholders = iter(self.placeholders)

        def value(special: re.Match[str]) -> str:
            if not special[0].startswith("{"):
                return special[0]
            placeholder = next(placeholders)
            cell = row[placeholder.column]
            if placeholder.column == "text" or not cell:
                return special[0]
            return placeholder.padded(cell)

        return SPECIAL.sub(value, self.written)

    def _steps(
        self, index: int, path: str, start: int, values: Values
    ) -> Iterator[tuple[int, Values]]:
        """Each position at which one part can end, with the values that are then used."""
        part = self.parts[index]
        if isinstance(part, str):
            if path.startswith(part, start):
                yield start + len(part), values
        elif isinstance(part, Wildcard):
            for end in part.ends(path, start):
                yield end, values
        elif not (self._is_wildcard(index - 1) and _splits_a_word(path, start)):
            for length in self._lengths.get(values, ()):
                end = start + length
                longer = (*values, path[start:end])
                if end > len(path) or longer not in self._known:
                    continue
                if not (self._is_wildcard(index + 1) and _splits_a_word(path, end)):
                    yield end, longer

    def _is_wildcard(self, index: int) -> bool:
        return 0 <= index < len(self.parts) and isinstance(self.parts[index], Wildcard)


def _splits_a_word(path: str, position: int) -> bool:
    """A wildcard never continues a value's number or word: `p1*` is not p10, nor `ann*` anna."""
    pair = path[position - 1 : position + 1] if position else ""
    return len(pair) == 2 and (pair.isdecimal() or pair.isalpha())


def _parse(option: str, text: str, table: Table) -> list[Part]:
    pieces = SPECIAL.split(text)
    if len(pieces) // 2 > MAX_SPECIAL_PARTS:
        raise BadInput(
            f"`{option}` is over the limit of {MAX_SPECIAL_PARTS} placeholders and wildcards."
        )
    parts: list[Part] = []
    for position, piece in enumerate(pieces):
        if position % 2 == 0:
            if "{" in piece or "}" in piece:
                raise BadInput(f"`{option}`: a brace is not matched. Write a column as {{name}}.")
            if piece:
                parts.append(fold_path(piece))
        elif piece.startswith("*"):
            parts.append(Wildcard(piece))
        else:
            parts.append(_placeholder(option, piece[1:-1].strip(), table))
    return parts


def _placeholder(option: str, name: str, table: Table) -> Placeholder:
    padded = ZERO_PADDED.fullmatch(name)
    column = table.column_named(padded[1] if padded else name)
    if column is None:
        known = suggest(name, table.titles.values())
        raise BadInput(f"`{option}`: {table.name} has no column '{name}'. {known}")
    return Placeholder(column, int(padded[2]) if padded else 0)
