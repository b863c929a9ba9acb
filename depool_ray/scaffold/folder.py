"""A folder's files, listed once, and its tables, read without knowing their titles.

Paths are from that folder, with forward slashes.
"""

import csv
import io
import os
import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from depool_ray.corpora.files import AUDIO_SUFFIXES, CLUTTER, fold_path, natural_order
from depool_ray.corpora.tables.cells import readings
from depool_ray.corpora.tables.table import HEADER_WITHIN_ROWS, fold_title
from depool_ray.corpora.tables.values import MISSING, NUMBER
from depool_ray.errors import BadInput, some
from depool_ray.store.location import Location

MAX_FILES = 1_000_000
TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl", ".json", ".txt", ".xls", ".ods", ".parquet")
ARCHIVE_SUFFIXES = (".zip", ".gz", ".tgz", ".tar", ".7z", ".rar")
# Python environments hold sample audio and tables, and runs hold tables of speakers.
MARKS_OF_OTHER_FOLDERS = ("pyvenv.cfg", "conda-meta", "run.json")

MAX_TABLES = 40
MAX_TABLES_OF_ONE_SHAPE = 10
FEWEST_ROWS = 2
# Notes and settings have these suffixes too, so nothing is said when such a file is no table.
OFTEN_NO_TABLE = (".txt", ".json")
FORMULA = re.compile(r"'*[=+\-@]")
NEGATIVE_NUMBER = re.compile(r"-\d+(?:\.\d+)?")


def suffix_of(path: str) -> str:
    """Return a path's suffix in lower case."""
    return posixpath.splitext(path)[1].lower()


def path_stem(path: str) -> str:
    """Return a path without its suffix, in its own letter case."""
    return posixpath.splitext(path)[0]


class Folder:
    """A folder that may hold a corpus."""

    def __init__(self, path: Path) -> None:
        self.root = Path(os.path.abspath(path))
        self.location = Location.parse(self.root)
        self.remarks: list[str] = []
        """What the user should know of files that were passed over."""
        self.label_tables: set[str] = set()
        """The tables whose rows name recordings, which therefore are no turn files."""
        self.files = sorted(self._walk(), key=natural_order)
        self.audio = self._recordings()
        self.tables = [file for file in self.files if suffix_of(file) in TABLE_SUFFIXES]
        self._by_ending: dict[str, list[str]] = {}
        for file in self.files:
            for ending in _endings(file):
                self._by_ending.setdefault(ending, []).append(file)
        archives = [file for file in self.files if suffix_of(file) in ARCHIVE_SUFFIXES]
        if archives and not self.audio:
            self.remarks.append(f"Archives are not looked into. Unpack {some(archives, 3)} first.")

    def named(self, name: str) -> list[str]:
        """Return the files with this name, at any depth and in any letter case."""
        return self._by_ending.get(fold_path(name), [])

    def file_for(self, written: str, start: str) -> str | None:
        """Return the file that a path means, which was written in the folder `start` or elsewhere.

        A path from another machine means the file here that shares the longest ending with it.
        """
        written = written.replace("\\", "/")
        if written.startswith(f"{self.root.as_posix()}/"):
            written, start = written.removeprefix(f"{self.root.as_posix()}/"), ""
        direct = posixpath.normpath(posixpath.join(start, written))
        if os.path.isfile(self.root / direct):
            return direct
        for ending in _endings(written):
            files = self._by_ending.get(ending, [])
            if files:
                return files[0] if len(files) == 1 else None
        return None

    def free_name(self, stem: str) -> str:
        """Return a name for a new CSV file that no file of the user's has."""
        name, number = f"{stem}.csv", 1
        while os.path.lexists(self.root / name):
            number += 1
            name = f"{stem}-{number}.csv"
        return name

    def _walk(self) -> Iterator[str]:
        """Unlike `list_files`, never enter a folder that is hidden, closed or no corpus's."""
        count = 0
        seen: set[str] = set()
        for parent, folders, names in os.walk(self.root, followlinks=True):
            real = os.path.realpath(parent)
            is_other = any(mark in names or mark in folders for mark in MARKS_OF_OTHER_FOLDERS)
            if real in seen or (seen and is_other):
                folders.clear()
                continue
            seen.add(real)
            folders[:] = sorted(name for name in folders if not CLUTTER.match(f"{name}/"))
            count += len(names)
            if count > MAX_FILES:
                raise BadInput(
                    f"{self.root} is over the limit of {MAX_FILES:,} files. Name the folder that "
                    "holds the corpus alone."
                )
            for name in names:
                path = Path(parent, name).relative_to(self.root).as_posix()
                if not CLUTTER.match(name) and self._can_be_written(path):
                    yield path

    def _can_be_written(self, path: str) -> bool:
        try:
            path.encode()
        except UnicodeEncodeError:
            self.remarks.append(f"Passed over {path!a}, whose name is not UTF-8. Rename it.")
            return False
        return True

    def _recordings(self) -> list[str]:
        audio = [file for file in self.files if suffix_of(file) in AUDIO_SUFFIXES]
        best: dict[str, str] = {}
        # WAV and FLAC come first among the suffixes, and video last.
        for file in sorted(audio, key=lambda file: AUDIO_SUFFIXES.index(suffix_of(file))):
            best.setdefault(path_stem(file), file)
        if len(best) < len(audio):
            copies = len(audio) - len(best)
            self.remarks.append(f"Passed over {copies} recordings that are there in two formats.")
        return [file for file in audio if best[path_stem(file)] == file]


def _endings(path: str) -> list[str]:
    """Return a folded path's endings, the longest first: `wav/p01.wav`, then `p01.wav`."""
    names = fold_path(path).split("/")
    return ["/".join(names[first:]) for first in range(len(names))]


@dataclass
class Sheet:
    """A table in memory: the user's own, or one that is derived from a layout."""

    titles: list[str]
    rows: list[dict[str, str]]
    file: str = ""
    """Where it was read from."""
    is_usable_as_is: bool = False
    """Whether the grid may name that file, which then must hold exactly this table."""

    def values(self, title: str) -> list[str]:
        """Return a column's cells, without those that are missing."""
        cells = [row.get(title, "") for row in self.rows]
        return [cell for cell in cells if cell.casefold() not in MISSING]

    def distinct(self, title: str) -> list[str]:
        """Return a column's different values, in their first order."""
        return list(dict.fromkeys(self.values(title)))

    def titled(self, pattern: re.Pattern[str]) -> list[str]:
        """Return the titles that match, without regard to letter case and punctuation."""
        return [title for title in self.titles if pattern.fullmatch(fold_title(title))]

    def with_column(self, title: str, cells: list[str]) -> "Sheet":
        """Return a copy with this column, in place of any with the same title."""
        titles = [other for other in self.titles if fold_title(other) != fold_title(title)]
        rows = [row | {title: cell} for row, cell in zip(self.rows, cells, strict=True)]
        return Sheet([*titles, title], rows, self.file)

    def as_csv(self) -> str:
        """Return the table as CSV, in which no cell would run as a spreadsheet's formula."""
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(_as_text(title) for title in self.titles)
        for row in self.rows:
            writer.writerow(_as_text(row.get(title, "")) for title in self.titles)
        return text.getvalue()


def _as_text(cell: str) -> str:
    if FORMULA.match(cell) and not NEGATIVE_NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell


def shape_of(path: str) -> str:
    """Return a path with its numbers blanked, which is the same for every speaker's file."""
    return re.sub(r"\d+", "#", path.casefold())


def read_sheets(folder: Folder) -> list[Sheet]:
    """Return the folder's tables, shallowest first, but not those that each recording has."""
    recordings = {path_stem(file) for file in folder.audio}
    shapes = Counter(shape_of(file) for file in folder.tables)
    files = []
    for file in folder.tables:
        is_one_of_many = shapes[shape_of(file)] > MAX_TABLES_OF_ONE_SHAPE
        if path_stem(file) not in recordings and not is_one_of_many:
            files.append(file)
    files.sort(key=lambda file: (file.count("/"), suffix_of(file) in OFTEN_NO_TABLE))

    sheets = []
    for file in files[:MAX_TABLES]:
        try:
            sheets += _sheets_in(folder, file)
        except BadInput as error:
            if suffix_of(file) not in OFTEN_NO_TABLE:
                folder.remarks.append(f"Passed over a table. {error.causes[0]}")
    return sheets


def _sheets_in(folder: Folder, file: str) -> list[Sheet]:
    """Return a workbook's sheets, or a text file under the delimiter that splits it most evenly."""
    worksheets = []
    best_width, best_lines, best_top = 0, None, []
    for delimiter, lines in readings(folder.location / file):
        try:
            top = [cells for _, cells in islice(lines, HEADER_WITHIN_ROWS)]
        except BadInput:
            continue  # a quote that another delimiter may balance
        if not delimiter:
            worksheets.append(top + [cells for _, cells in lines])
        elif top and _usual_width(top) > best_width:
            best_width, best_lines, best_top = _usual_width(top), lines, top
    if best_lines is not None:
        worksheets.append(best_top + [cells for _, cells in best_lines])
    return [_sheet(file, rows) for rows in worksheets if len(rows) > FEWEST_ROWS]


def _usual_width(rows: list[list[str]]) -> int:
    return Counter(len(cells) for cells in rows).most_common(1)[0][0]


def _sheet(file: str, rows: list[list[str]]) -> Sheet:
    is_usable_as_is = True
    if all(len(cells) == 1 for cells in rows):
        rows = [cells[0].split() for cells in rows]  # separated by spaces
        is_usable_as_is = False
    filled = [sum(map(bool, cells)) for cells in rows[:HEADER_WITHIN_ROWS]]
    header = next(at for at, count in enumerate(filled) if count > max(filled) / 2)
    titles, body = rows[header], rows[header + 1 :]
    if body and _is_data(titles, body[0]):
        body = rows[header:]
        titles = [f"column {number}" for number in range(1, len(titles) + 1)]
        if len(titles) == 2:
            titles = ["id", "label"]
        is_usable_as_is = False
    cells_by_title = [dict(zip(titles, cells, strict=False)) for cells in body if cells != titles]
    named = list(dict.fromkeys(title for title in titles if title))
    return Sheet(named, cells_by_title, file, is_usable_as_is)


def _is_data(first: list[str], second: list[str]) -> bool:
    """Whether a table's first row is one of its rows, rather than titles."""
    if NUMBER.fullmatch(first[0]):
        return True
    return "#" in shape_of(first[0]) and shape_of(first[0]) == shape_of(second[0])
