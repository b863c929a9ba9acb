"""A folder's files, by their paths from it, with what `init` has made of each."""

import os
import posixpath
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TypeVar

from depool_ray.errors import BadInput
from depool_ray.importers.files import AUDIO_SUFFIXES, fold_path
from depool_ray.report.file_kinds import MAX_FOLDERS, Listing, file_lines
from depool_ray.store.location import Location

MAX_FILES = 1_000_000
UNKNOWN = "not tied to any row of the table; archives must be unpacked"
T = TypeVar("T")


def suffix_of(path: str) -> str:
    """Return a path's suffix in lower case."""
    return posixpath.splitext(path)[1].lower()


def path_stem(path: str) -> str:
    """Return a path without its suffix, in its own letter case."""
    return posixpath.splitext(path)[0]


def spread(items: Sequence[T], count: int) -> list[T]:
    """Return about `count` of the items, from all over the list."""
    # An odd step, since lists often alternate between two kinds.
    return list(items[:: len(items) // count | 1])


class Folder:
    """A folder that may hold a corpus. `out` is where its grid will be written."""

    def __init__(self, path: Path, out: Path) -> None:
        self.root = Path(os.path.abspath(path))
        self.out = Path(os.path.abspath(out))
        self.location = Location.parse(self.root)
        self._listing = Listing(self.location)
        if len(self._listing.files) > MAX_FILES or not self._listing.is_complete:
            raise BadInput(
                f"{self.root} is over the limit of {MAX_FILES:,} files or {MAX_FOLDERS:,} folders. "
                "Name the folder that holds the corpus alone."
            )
        self.used: dict[str, str] = {}
        self._reasons = dict.fromkeys(self._listing.files, UNKNOWN)
        self.files: list[str] = []
        self._by_ending: dict[str, list[str]] = {}
        for file in self._listing.files:
            if file.encode(errors="replace").decode() != file:
                self.pass_over([file], "the name is not UTF-8; rename it")
                continue
            self.files.append(file)
            for ending in _endings(file):
                self._by_ending.setdefault(ending, []).append(file)
        self.audio = self._recordings()

    def use(self, files: Iterable[str], use: str) -> None:
        """Note what the grid uses these files as."""
        self.used.update(dict.fromkeys(files, use))

    def pass_over(self, files: Iterable[str], why: str) -> None:
        """Note why these files are not used, should they find no use later."""
        self._reasons.update(dict.fromkeys(files, why))

    def account(self) -> list[str]:
        """Return lines that say what became of every file."""
        unused = {file: why for file, why in self._reasons.items() if file not in self.used}
        return file_lines(self._listing.kinds(self.used, unused))

    def file_for(self, written: str, start: str) -> str | None:
        """Return the file that a path means, which was written in the folder `start` or elsewhere.

        A path from another machine means the file here that shares the longest ending with it.
        """
        written = written.replace("\\", "/")
        if os.path.isfile(self.root / start / written):
            return os.path.normpath(self.root / start / written).removeprefix(f"{self.root}/")
        for ending in _endings(written):
            if files := self._by_ending.get(ending):
                return files[0] if len(files) == 1 else None
        return None

    def from_grid(self, path: str) -> str:
        """Return a path as the grid, or a table that is written beside it, must spell it."""
        return path if self.out == self.root or not path else (self.root / path).as_posix()

    def free_name(self, stem: str) -> str:
        """Return a name for a new CSV file that no file of the user's has."""
        name, number = f"{stem}.csv", 1
        while os.path.lexists(self.out / name):
            number += 1
            name = f"{stem}-{number}.csv"
        return name

    def _recordings(self) -> list[str]:
        audio = [file for file in self.files if suffix_of(file) in AUDIO_SUFFIXES]
        best: dict[str, str] = {}
        # WAV and FLAC come first among the suffixes, and video last.
        for file in sorted(audio, key=lambda file: AUDIO_SUFFIXES.index(suffix_of(file))):
            if best.setdefault(path_stem(file), file) != file:
                self.pass_over([file], "the same recording is there in another format")
        return [file for file in audio if best[path_stem(file)] == file]


def _endings(path: str) -> list[str]:
    """Return a folded path's endings, the longest first: `wav/p01.wav`, then `p01.wav`."""
    names = fold_path(path).split("/")
    return ["/".join(names[first:]) for first in range(len(names))]
