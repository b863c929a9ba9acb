"""The files below a folder, listed once. Paths are from that folder, with forward slashes."""

import os
import posixpath
from collections.abc import Iterator
from pathlib import Path

from depool_ray.corpora.file_names import AUDIO_SUFFIXES, CLUTTER, fold_path, natural_order
from depool_ray.errors import BadInput, some
from depool_ray.store.location import Location

MAX_FILES = 1_000_000
TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl", ".json", ".txt", ".xls", ".ods", ".parquet")
ARCHIVE_SUFFIXES = (".zip", ".gz", ".tgz", ".tar", ".7z", ".rar")
# Python environments hold sample audio and tables, and runs hold tables of speakers.
MARKS_OF_OTHER_FOLDERS = ("pyvenv.cfg", "conda-meta", "run.json")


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
