"""Which files belong to which rows of a table: by a column of paths, or by ids in their names."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product

from depool_ray.importers.files import AUDIO_SUFFIXES
from depool_ray.importers.tables.values import fold_value
from depool_ray.scaffold.folder import Folder, path_stem, suffix_of
from depool_ray.scaffold.names import BARE_ID_TITLE, FILE_TITLE, NAME_TITLE, PERSON_TITLE, has_word
from depool_ray.scaffold.sheets import Sheet, are_numbers

FEWEST_IDS = 4
Words = list[list[str]]
"""A path without its suffix, as the words of each of its names."""


@dataclass(frozen=True)
class Link:
    """A table, and the files of each of its rows."""

    sheet: Sheet
    columns: list[str]
    """The titles of the columns that name the files."""
    files: list[list[str]]
    holds_paths: bool = False
    """Whether the column's cells are file names, rather than ids."""
    alternatives: list["Link"] = field(default_factory=list)
    """By other columns that fit the files' names as well."""

    @cached_property
    def all_files(self) -> list[str]:
        """Every file that has a row."""
        return list(dict.fromkeys(file for files in self.files for file in files))

    @property
    def repeats(self) -> int:
        """How often a file is given to a further row of its id, for want of a better clue."""
        return 0 if self.holds_paths else sum(map(len, self.files)) - len(self.all_files)

    def only(self, kept: Collection[str]) -> "Link":
        """Return the link with just these of its files."""
        return replace(self, files=[[file for file in own if file in kept] for own in self.files])


def id_words(text: str) -> list[str]:
    """Return the runs of letters and of digits, so that `P-036` is `p36`, and 1 is not in 10."""
    return [run.lstrip("0") or "0" for run in re.findall(r"\d+|[^\W\d_]+", fold_value(text))]


def link_by_paths(folder: Folder, sheet: Sheet, suffixes: Collection[str]) -> Link | None:
    """Follow the first column in which most values end in one of these suffixes."""
    start = posixpath.dirname(next(iter(sheet.files), ""))
    for title in sheet.columns:
        values = sheet.distinct(title)
        if sum(suffix_of(value) in suffixes for value in values) > len(values) / 2:
            found = [folder.file_for(cell, start) for cell in sheet.cells(title)]
            # The audio may also lie in a bucket, or on a disk that is not mounted.
            if any(found) or not folder.audio:
                return Link(sheet, [title], [[file] if file else [] for file in found], True)
    return None


def link_by_ids(sheet: Sheet, files: Sequence[str]) -> Link | None:
    """Find the column that has the most of its ids in the files' paths."""
    paths = {file: list(map(id_words, path_stem(file).split("/"))) for file in files}
    links = []
    for title in _id_columns(sheet):
        keys = _keys(sheet, title)
        found = _find_ids(paths, set(keys))
        if not found and len({key[0] for key in keys if key}) == 1:
            keys = [key[1:] for key in keys]  # a prefix that only the table has
            found = _find_ids(paths, set(keys))
        files_of = defaultdict(list)
        for file, (key, _) in found.items():
            files_of[key].append(file)
        count = len(files_of)
        if count >= 2 and (count >= len(set(keys)) / 2 or len(found) >= len(files) / 2):
            links.append((count, Link(sheet, [title], [files_of[key] for key in keys]), found))
    if not links:
        return None
    most, best, found = max(links, key=lambda one: one[0])
    others = [link for count, link, _ in links if count == most and link.files != best.files]
    if best.repeats:
        best = _shared_out(best, {file: rest for file, (_, rest) in found.items()})
    return replace(best, alternatives=others)


def _shared_out(link: Link, paths: Mapping[str, Words]) -> Link:
    """Share out an id's files among its rows, if a second column such as the visit can."""
    spelled = {word for names in paths.values() for name in names for word in name}
    for title in link.sheet.columns:
        keys = _keys(link.sheet, title)
        days = [("".join(word.zfill(2) for word in key),) for key in keys]  # 2024-1-31 as 20240131
        if any(day in spelled and re.fullmatch(r"\d{8}", day) for (day,) in days):
            keys = list(days)
        fitting = {key for key in keys if key and spelled.issuperset(key)}
        if len(fitting) >= len(set(keys)) / 4:
            key_of = {file: key for file, (key, _) in _find_ids(paths, fitting).items()}
            rows = zip(keys, link.files, strict=True)
            files = [[file for file in own if key_of.get(file) == key] for key, own in rows]
            narrowed = Link(link.sheet, [*link.columns, title], files)
            if narrowed.repeats < link.repeats and len(narrowed.all_files) > 0.7 * len(paths):
                return narrowed
    return link


def _keys(sheet: Sheet, title: str) -> list[tuple[str, ...]]:
    """Return each cell's words: of a recording's path only its name, and without REDCap's arm."""
    keys = []
    for cell in sheet.cells(title):
        if suffix_of(cell) in AUDIO_SUFFIXES:
            cell = path_stem(re.split(r"[/\\]", cell)[-1])
        keys.append(tuple(id_words(re.sub(r"_arm_\d+$", "", cell))))
    return keys


def _find_ids(
    paths: Mapping[str, Words], keys: Collection[tuple[str, ...]]
) -> dict[str, tuple[tuple[str, ...], Words]]:
    """Return the id in each path that has one, and the path's other words.

    Ids are taken from the one place where most are found, counted from either end of the path or
    of a name. That keeps speaker 3 from being given `speaker_7/3.wav`.
    """
    lengths = sorted(set(map(len, keys)) - {0})  # so of `p1` and `p1 b`, the longer wins
    by_place: dict[tuple[int, int], dict[str, tuple[tuple[str, ...], Words]]] = defaultdict(dict)
    for path, names in paths.items():
        for depth, name in enumerate(names):
            for first, length in product(range(len(name)), lengths):
                end = first + length
                if end <= len(name) and tuple(name[first:end]) in keys:
                    rest = [*names[:depth], name[:first] + name[end:], *names[depth + 1 :]]
                    up = depth - len(names)
                    for place in [(depth, first), (up, first), (up, end - len(name) - 1)]:
                        by_place[place][path] = tuple(name[first:end]), rest
    places = list(by_place.values())
    return max(places, key=lambda at: (len({key for key, _ in at.values()}), len(at)), default={})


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
    for title in sheet.columns:
        values = sheet.distinct(title)
        if are_numbers(values):
            may_be_ids = not has_ids or has_word(title, "audio")
            is_id = may_be_ids and len(values) == len(sheet) and title not in sheet.measures
        else:
            is_id = len(values) >= min(10, len(sheet)) and not (has_ids and has_word(title, "date"))
        if is_id:
            titles.append(title)
    return list(dict.fromkeys(titles))
