"""Which recordings belong to which rows of a table: by a column of paths, or by ids in names."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product

from depool_ray.importers.files import AUDIO_SUFFIXES
from depool_ray.importers.tables.values import fold_value
from depool_ray.scaffold.folder import Folder, path_stem
from depool_ray.scaffold.names import BARE_ID_TITLE, FILE_TITLE, NAME_TITLE, PERSON_TITLE
from depool_ray.scaffold.sheets import Sheet, as_number

FEWEST_IDS = 4

# An id starts and ends where letters or digits do, so that 1 is not found in 10.
ATOM = re.compile(r"\d+|[^\W\d_]+")
REDCAP_ARM = re.compile(r" arm \d+$")
Words = list[list[str]]
"""A path without its suffix, as the runs of letters and of digits in each of its names."""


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
    alternatives: list["Link"] = field(default_factory=list)
    """By other columns that fit the files' names as well."""
    is_partial: bool = False
    """Whether some files that the columns name have been left out."""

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
        files = [[file for file in own if file in kept] for own in self.files]
        return replace(self, files=files, is_partial=files != self.files)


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
    words = {
        file: [id_key(name).split() for name in path_stem(file).split("/")] for file in recordings
    }
    links = []
    for title in _id_columns(sheet):
        keys = list(map(id_key, sheet.cells(title)))
        found = _find_ids(words, set(keys))
        if not found and len({key.partition(" ")[0] for key in keys if key}) == 1:
            keys = [key.partition(" ")[2] for key in keys]  # a prefix that only the table has
            found = _find_ids(words, set(keys))
        count = len({key for key, _ in found.values()})
        if count >= 2 and (count >= len(set(keys)) / 2 or len(found) >= len(recordings) / 2):
            files_of = defaultdict(list)
            for file, (key, _) in found.items():
                files_of[key].append(file)
            links.append((count, Link(sheet, [title], [files_of[key] for key in keys]), found))
    if not links:
        return None
    most, best, found = max(links, key=lambda one: one[0])
    others = [link for count, link, _ in links if count == most and link.files != best.files]
    if best.shares_recordings:
        best = _shared_out(best, {file: rest for file, (_, rest) in found.items()})
    return replace(best, alternatives=others)


def _shared_out(link: Link, words: Mapping[str, Words]) -> Link:
    """Share out an id's recordings among its rows, if a second column such as the visit can."""
    spelled = {word for names in words.values() for name in names for word in name}
    for title in link.sheet.titles:
        keys = [REDCAP_ARM.sub("", id_key(cell)) for cell in link.sheet.cells(title)]
        fitting = {key for key in keys if key and spelled.issuperset(key.split())}
        if len(fitting) < len(set(keys)) / 4 or not link.sheet.varies(title, link.columns):
            continue
        key_of = {file: key for file, (key, _) in _find_ids(words, fitting).items()}
        rows = zip(keys, link.files, strict=True)
        files = [[file for file in own if key_of.get(file) == key] for key, own in rows]
        narrowed = Link(link.sheet, [*link.columns, title], files)
        if len(narrowed.recordings) > 0.7 * len(link.recordings):
            return narrowed
    return link


def _find_ids(paths: Mapping[str, Words], keys: Collection[str]) -> dict[str, tuple[str, Words]]:
    """Return the id in each path that has one and the path's other words.

    Ids are taken from the one place where most are found, counted from either end of the path or
    of a name. That keeps speaker 3 from being given `speaker_7/3.wav`.
    """
    lengths = sorted({key.count(" ") + 1 for key in keys})  # so of `p1` and `p1 b`, the longer wins
    by_place: dict[tuple[int, int], dict[str, tuple[str, Words]]] = defaultdict(dict)
    for path, names in paths.items():
        for depth, name in enumerate(names):
            for first, length in product(range(len(name)), lengths):
                end = first + length
                key = " ".join(name[first:end])
                if end <= len(name) and key in keys:
                    rest = [*names[:depth], name[:first] + name[end:], *names[depth + 1 :]]
                    up = depth - len(names)
                    for place in [(depth, first), (up, first), (up, end - len(name) - 1)]:
                        by_place[place][path] = key, rest

    def rank(found: dict[str, tuple[str, Words]]) -> tuple[int, int]:
        return len({key for key, _ in found.values()}), len(found)

    return max(by_place.values(), key=rank, default={})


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
