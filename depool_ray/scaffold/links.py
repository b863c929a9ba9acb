"""Which recordings belong to which rows of a table: by a column of paths, or by ids in names."""

import posixpath
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from depool_ray.corpora.files import AUDIO_SUFFIXES
from depool_ray.corpora.tables.values import NUMBER, fold_value
from depool_ray.scaffold.folder import Folder, Sheet, path_stem, suffix_of

PERSON = "speaker|spk|participant|subject|subj|patient|client|person|user|proband|respondent"
# Folded titles, the surest first.
SPEAKER_TITLES = [
    re.compile(r"speaker"),
    re.compile(rf"(?:id)?(?:{PERSON})(?:id|no|nr|num|number|code|name)?|pid|sid|ppid"),
    re.compile(r"(?:study|record)?id|code|name"),
]
FILE_TITLE = re.compile(
    r"(?:audio|wav|sound)?(?:file|audio|wav|path|recording|utterance|utt|clip|segment|sample)"
    r"(?:file)?(?:name|path|id)?"
)
MAX_COLUMNS_TRIED = 4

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

    @property
    def recordings(self) -> list[str]:
        """Every recording that has a row."""
        return list(dict.fromkeys(file for files in self.files for file in files))


def link_to_recordings(folder: Folder, sheet: Sheet, recordings: Sequence[str]) -> Link | None:
    """Find the recordings of a table's rows, by a column of paths or else by a column of ids."""
    start = posixpath.dirname(sheet.file)
    for title in sheet.titles:
        cells = sheet.values(title)
        if sum(suffix_of(cell) in AUDIO_SUFFIXES for cell in cells) > len(cells) / 2:
            found = [folder.file_for(row.get(title, ""), start) for row in sheet.rows]
            # The audio may also lie in a bucket, or on a disk that is not mounted.
            if any(found) or not recordings:
                files = [[file] if file else [] for file in found]
                return Link(sheet, [title], files, holds_paths=True)
    # A table for each of train/ and test/ means the recordings beside it.
    beside = [file for file in recordings if file.startswith(f"{start}/")]
    return _link_by_ids(sheet, beside or recordings)


def _link_by_ids(sheet: Sheet, recordings: Sequence[str]) -> Link | None:
    present = _keys_in(tuple(recordings))
    keys_of = {title: _keys(sheet, title, present) for title in _id_columns(sheet)}
    likely = sorted(keys_of, key=lambda title: -len(present.intersection(keys_of[title])))
    best_title = ""
    best: dict[str, Found] = {}
    for title in likely[:MAX_COLUMNS_TRIED]:
        found = find_ids(recordings, set(keys_of[title]))
        if _id_count(found) > _id_count(best):
            best_title, best = title, found
    if _id_count(best) < 2:
        return None
    keys = keys_of[best_title]
    if _id_count(best) < len(set(keys)) / 2 and len(best) < len(recordings) / 2:
        return None

    files_of: dict[str, list[str]] = {}
    for file, match in best.items():
        files_of.setdefault(match.key, []).append(file)
    link = Link(sheet, [best_title], [files_of.get(key, []) for key in keys])
    if len(set(keys)) == len(keys):
        return link
    return _narrowed(link, keys, best) or link


def _narrowed(link: Link, keys: list[str], first: dict[str, Found]) -> Link | None:
    """Share out an id's recordings among its rows, by a second column such as the visit."""
    sheet = link.sheet
    for title in sheet.titles:
        second_keys = [id_key(row.get(title, "")) for row in sheet.rows]
        pairs = list(zip(keys, second_keys, strict=True))
        if len(set(pairs)) == len(set(keys)):
            continue
        second = find_ids(list(first), set(second_keys), taken=first)
        files_of: dict[tuple[str, str], list[str]] = {}
        for file, match in second.items():
            files_of.setdefault((first[file].key, match.key), []).append(file)
        files = [files_of.get(pair, []) for pair in pairs]
        if sum(map(bool, files)) > 0.7 * sum(map(bool, link.files)):
            return Link(sheet, [*link.columns, title], files)
    return None


def _id_count(found: dict[str, Found]) -> int:
    return len({match.key for match in found.values()})


@lru_cache(maxsize=1)
def _keys_in(recordings: tuple[str, ...]) -> frozenset[str]:
    keys: set[str] = set()
    for file in recordings:
        keys.update(found.key for _, found in ids_in(file))
    return frozenset(keys)


def speaker_columns(sheet: Sheet) -> list[str]:
    """Return the columns whose titles say that they name people, the likeliest first."""
    titles = []
    for pattern in SPEAKER_TITLES:
        titles += [title for title in sheet.titled(pattern) if len(sheet.distinct(title)) > 3]
    return list(dict.fromkeys(titles))


def _id_columns(sheet: Sheet) -> list[str]:
    """Return the columns that may hold ids. Ages and row numbers would fit numbered files too."""
    speakers = speaker_columns(sheet)
    titles = [*speakers, *sheet.titled(FILE_TITLE)]
    for title in sheet.titles:
        values = sheet.distinct(title)
        if all(NUMBER.fullmatch(value) for value in values):
            is_id = not speakers and len(values) == len(sheet.rows)
        else:
            is_id = len(values) >= min(10, len(sheet.rows))
        if is_id:
            titles.append(title)
    return list(dict.fromkeys(titles))


def _keys(sheet: Sheet, title: str, present: frozenset[str]) -> list[str]:
    """Return each row's id, without a prefix that all ids have and the files lack: `sub-`."""
    keys = [id_key(row.get(title, "")) for row in sheet.rows]
    prefixes = {key.partition(" ")[0] for key in keys if key}
    if len(prefixes) == 1 and present.isdisjoint(keys):
        return [key.partition(" ")[2] for key in keys]
    return keys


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
