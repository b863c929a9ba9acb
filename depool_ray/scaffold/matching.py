"""Find a table's ids in the names of files and folders."""

import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from depool_ray.corpora.numbers import fold_value
from depool_ray.scaffold.folder import path_stem

# An id starts and ends where letters or digits do, so that 1 is not found in 10.
ATOM = re.compile(r"\d+|[^\W\d_]+")
MAX_ATOMS_IN_ID = 12
Place = tuple[str, int, int]
"""Where in a path an id stands: counted from the top or the bottom, which name, which atom."""


@dataclass(frozen=True)
class Found:
    """An id, and the characters of a path that spell it."""

    key: str
    start: int
    end: int


def id_key(text: str) -> str:
    """Return an id as it is compared: `P-036`, `p_36` and `P36` are alike, as are 36 and 36.0."""
    atoms = ATOM.findall(fold_value(text))
    return " ".join(atom.lstrip("0") or "0" for atom in atoms)


def ids_in(path: str) -> Iterator[tuple[Place, Found]]:
    """Yield every run of letters and digits in a path that could be an id."""
    names = path_stem(path).split("/")
    offset = 0
    for depth, name in enumerate(names):
        atoms = list(ATOM.finditer(unicodedata.normalize("NFC", name)))
        keys = [atom[0].casefold().lstrip("0") or "0" for atom in atoms]
        for first in range(len(atoms)):
            for last in range(first, min(first + MAX_ATOMS_IN_ID, len(atoms))):
                key = " ".join(keys[first : last + 1])
                found = Found(key, offset + atoms[first].start(), offset + atoms[last].end())
                yield ("top", depth, first), found
                yield ("bottom", len(names) - depth, first), found
                yield ("end of name", len(names) - depth, len(atoms) - last), found
        offset += len(name) + 1


def find_ids(
    paths: Sequence[str], keys: Collection[str], taken: Mapping[str, Found] | None = None
) -> dict[str, Found]:
    """Return the id in each path that has one, at the one place where most ids are found.

    Sticking to one place keeps speaker 3 from being given `speaker_7/3.wav`. `taken` is the part of
    each path that another column accounts for.
    """
    by_place: dict[Place, dict[str, Found]] = {}
    for path in paths:
        other = taken.get(path) if taken else None
        for place, found in ids_in(path):
            if found.key not in keys:
                continue
            if other and found.start < other.end and other.start < found.end:
                continue
            # Of `p1` and `p1 b`, the longer comes later.
            at_place = by_place.setdefault(place, {})
            if path not in at_place or len(found.key) > len(at_place[path].key):
                at_place[path] = found
    return max(by_place.values(), key=_strength, default={})


def _strength(found: Mapping[str, Found]) -> tuple[int, int]:
    """Rank one way of finding ids: by the ids that it finds, then by the files."""
    return len({match.key for match in found.values()}), len(found)
