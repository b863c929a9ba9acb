"""Which recordings belong to which rows of a table: by a column of paths, or by ids in names."""

import posixpath
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

from depool_ray.importers.files import AUDIO_SUFFIXES
from depool_ray.importers.tables.values import fold_value
from depool_ray.scaffold.folder import Folder, path_stem
from depool_ray.scaffold.names import BARE_ID_TITLE, FILE_TITLE, NAME_TITLE, PERSON_TITLE
from depool_ray.scaffold.sheets import Sheet, as_number

FEWEST_IDS = 4

# An id starts and ends where letters or digits do, so that 1 is not found in 10.
ATOM = re.compile(r"\d+|[^\W\d_]+")
REDCAP_ARM = re.compile(r" arm \d+$")
Place = tuple[str, int, int]
"""Where in a path an id stands: counted from the top or the bottom, which name, which atom."""


@dataclass(frozen=True)
class Found:
    """An id, and the characters of a path that spell it."""

    key: str
    start: int
    end: int


@dataclass(frozen=True)
class Link:
    """A table, and the recordings of each of its rows."""

    sheet: Sheet
    columns: list[str]
    """The titles of the columns that name the recordings."""
    files: list[list[str]]
    """For each row."""
    holds_paths: bool = False
    """Whether the column's cells are file names, rather than ids."""
    alternatives: dict[str, list[list[str]]] = field(default_factory=dict)
    """Other columns that fit the files' names as well, and what each would give the rows."""

    @cached_property
    def recordings(self) -> list[str]:
        """Every recording that has a row."""
        return list(dict.fromkeys(file for files in self.files for file in files))

    @property
    def shares_recordings(self) -> bool:
        """Whether an id's rows were all given the same recordings, for want of a better clue."""
        return not self.holds_paths and len(self.recordings) < sum(map(len, self.files))

    def only(self, kept: Collection[str]) -> "Link":
        """Return the link with just these of its recordings."""
        return replace(self, files=[[file for file in own if file in kept] for own in self.files])


def link_to_recordings(folder: Folder, sheet: Sheet, recordings: Sequence[str]) -> Link | None:
    """Find the recordings of a table's rows, by a column of paths or else by a column of ids."""
    start = posixpath.dirname(sheet.file)
    for title in columns_of_paths(sheet, AUDIO_SUFFIXES):
        found = [folder.file_for(cell, start) for cell in sheet.cells(title)]
        # The audio may also lie in a bucket, or on a disk that is not mounted.
        if any(found) or not folder.audio:
            return Link(sheet, [title], [[file] if file else [] for file in found], True)
    # A table for each of train/ and test/ means the recordings beside it.
    beside = [file for file in recordings if file.startswith(f"{start}/")]
    return _link_by_ids(sheet, beside or recordings) if recordings else None


def columns_of_paths(sheet: Sheet, suffixes: tuple[str, ...]) -> list[str]:
    """Return the columns in which most values end in one of these suffixes."""
    titles = []
    for title in sheet.titles:
        values = sheet.distinct(title)
        if sum(value.lower().endswith(suffixes) for value in values) > len(values) / 2:
            titles.append(title)
    return titles


def _link_by_ids(sheet: Sheet, recordings: Sequence[str]) -> Link | None:
    links: list[Link] = []
    best: dict[str, Found] = {}
    best_keys: list[str] = []
    for title in _id_columns(sheet):
        keys, found = _keys_and_finds(sheet.cells(title), recordings)
        files_of: dict[str, list[str]] = {}
        for file, match in found.items():
            files_of.setdefault(match.key, []).append(file)
        link = Link(sheet, [title], [files_of.get(key, []) for key in keys])
        if _id_count(found) > _id_count(best):
            links, best, best_keys = [link], found, keys
        elif _id_count(found) == _id_count(best):
            links.append(link)
    ids = set(best_keys)
    if _id_count(best) < 2 or (_id_count(best) < len(ids) / 2 and len(best) < len(recordings) / 2):
        return None
    link, *others = links
    if len(ids) < len(best_keys):
        link = _narrowed(link, best_keys, best) or link
    alternatives = {one.columns[0]: one.files for one in others if one.files != links[0].files}
    return replace(link, alternatives=alternatives)


def _keys_and_finds(cells: list[str], paths: Sequence[str]) -> tuple[list[str], dict[str, Found]]:
    """Return each row's id and each path's, without a prefix that only the table has: `sub-`."""
    keys = list(map(id_key, cells))
    found = find_ids(paths, set(keys))
    if not found and len({key.partition(" ")[0] for key in keys if key}) == 1:
        keys = [key.partition(" ")[2] for key in keys]
        found = find_ids(paths, set(keys))
    return keys, found


def _narrowed(link: Link, keys: list[str], first: dict[str, Found]) -> Link | None:
    """Share out an id's recordings among its rows, by a second column such as the visit."""
    sheet = link.sheet
    spelled: set[str] = set()  # beside the ids: a quick way to rule out most columns
    for file, own in first.items():
        atoms = [atom for name in _atoms(file) for atom in name]
        spelled.update(atom.key for atom in atoms if not own.start <= atom.start < own.end)
    for title in sheet.titles:
        key_of = {cell: REDCAP_ARM.sub("", id_key(cell)) for cell in sheet.distinct(title)}
        if sum(spelled.issuperset(key.split()) for key in key_of.values()) < len(key_of) / 4:
            continue
        pairs = list(zip(keys, (key_of.get(cell, "") for cell in sheet.cells(title)), strict=True))
        if len({pair for pair in pairs if pair[1]}) <= len({key for key, own in pairs if own}):
            continue
        files_of: dict[tuple[str, str], list[str]] = {}
        for file, match in find_ids(list(first), set(key_of.values()), taken=first).items():
            files_of.setdefault((first[file].key, match.key), []).append(file)
        narrowed = Link(sheet, [*link.columns, title], [files_of.get(pair, []) for pair in pairs])
        if len(narrowed.recordings) > 0.7 * len(link.recordings):
            return narrowed
    return None


def _id_count(found: Mapping[str, Found]) -> int:
    return len({match.key for match in found.values()})


def speaker_columns(sheet: Sheet) -> list[str]:
    """Return the columns whose titles say that they may name people, the likeliest first."""
    titles = sheet.titled("speaker")
    for pattern in (PERSON_TITLE, BARE_ID_TITLE, NAME_TITLE):
        titles += sheet.titled(pattern)
    return [title for title in dict.fromkeys(titles) if len(sheet.distinct(title)) >= FEWEST_IDS]


def _id_columns(sheet: Sheet) -> list[str]:
    """Return the columns that may hold ids. Ages and row numbers would fit numbered files too."""
    speakers = speaker_columns(sheet)
    has_ids = bool(set(speakers) - set(sheet.titled(NAME_TITLE)))
    titles = [*speakers, *sheet.titled(FILE_TITLE)]
    for title in sheet.titles:
        values = sheet.distinct(title)
        if None not in map(as_number, values):
            is_id = not has_ids and len(values) == len(sheet.rows) and title not in sheet.measures
        else:
            is_id = len(values) >= min(10, len(sheet.rows))
        if is_id:
            titles.append(title)
    return list(dict.fromkeys(titles))


def id_key(text: str) -> str:
    """Return an id as it is compared: `P-036`, `p_36` and `P36` are alike, as are 36 and 36.0."""
    atoms = ATOM.findall(fold_value(text))
    return " ".join(atom.lstrip("0") or "0" for atom in atoms)


def words_in(path: str) -> list[str]:
    """Return the runs of letters and of digits in a path without its suffix, in lower case."""
    return ATOM.findall(path_stem(path).casefold())


@lru_cache(maxsize=100_000)
def _atoms(path: str) -> list[list[Found]]:
    """Return the runs of letters and of digits in each name of a path."""
    names, offset = [], 0
    for name in path_stem(path).split("/"):
        atoms = []
        for atom in ATOM.finditer(unicodedata.normalize("NFC", name)):
            key = atom[0].casefold().lstrip("0") or "0"
            atoms.append(Found(key, offset + atom.start(), offset + atom.end()))
        names.append(atoms)
        offset += len(name) + 1
    return names


def _ids_in(path: str, lengths: Mapping[str, set[int]]) -> Iterator[tuple[Place, Found]]:
    """Yield what could be an id in a path. `lengths` has the ids' atom counts, by first atom."""
    names = _atoms(path)
    for depth, atoms in enumerate(names):
        for first, atom in enumerate(atoms):
            for length in lengths.get(atom.key, ()):
                run = atoms[first : first + length]
                found = Found(" ".join(one.key for one in run), atom.start, run[-1].end)
                yield ("top", depth, first), found
                yield ("bottom", len(names) - depth, first), found
                yield ("end of name", len(names) - depth, len(atoms) - first - len(run)), found


def find_ids(
    paths: Sequence[str], keys: Collection[str], taken: Mapping[str, Found] | None = None
) -> dict[str, Found]:
    """Return the id in each path that has one, at the one place where most ids are found.

    Sticking to one place keeps speaker 3 from being given `speaker_7/3.wav`. `taken` is the part of
    each path that another column accounts for.
    """
    lengths: dict[str, set[int]] = {}
    for key in keys:
        lengths.setdefault(key.partition(" ")[0], set()).add(key.count(" ") + 1)
    by_place: dict[Place, dict[str, Found]] = {}
    for path in paths:
        other = taken.get(path) if taken else None
        for place, found in _ids_in(path, lengths):
            if found.key not in keys:
                continue
            if other and found.start < other.end and other.start < found.end:
                continue
            # Of `p1` and `p1 b`, the longer is meant.
            at_place = by_place.setdefault(place, {})
            if path not in at_place or len(found.key) > len(at_place[path].key):
                at_place[path] = found
    return max(by_place.values(), key=lambda found: (_id_count(found), len(found)), default={})
