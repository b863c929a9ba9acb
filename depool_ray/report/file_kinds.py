"""An account of a study's folder, for `init` and `check`: what each kind of file is used as."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from depool_ray.errors import BadInput, some
from depool_ray.grid.load import GridFile
from depool_ray.importers.files import AUDIO_SUFFIXES, CLUTTER, natural_order
from depool_ray.store.location import Location
from depool_ray.study.cohorts import Cohort
from depool_ray.study.members import FeatureTable

MAX_FOLDERS = 100_000
# `check` also runs on tables that lie in a home folder, where it must not wander for long.
MAX_FOLDERS_BESIDE_A_CORPUS = 2000
# Python environments hold sample audio and tables, and runs hold tables of speakers.
MARKS_OF_OTHER_FOLDERS = ("pyvenv.cfg", "conda-meta", "run.json")
OUR_FILES = ("grid.yaml", "grid.schema.json")
FOLDER = "folder"
SHOWN_KINDS = 12
SHOWN_COLUMNS = 20


@dataclass(frozen=True)
class FileKind:
    """The files that have one suffix and one use."""

    suffix: str
    """In lower case, or `folder` for folders that were not entered."""
    count: int
    examples: list[str]
    is_used: bool
    use: str
    """What they are used as, or else why they are not."""


class Listing:
    """The files below a folder, by their paths from it. Hidden files do not count."""

    def __init__(self, root: Location, most_folders: int = MAX_FOLDERS) -> None:
        self.root = root
        self.skipped: dict[str, str] = {}
        """The folders that were not entered, and why."""
        self._folders_left = most_folders
        self._linked: set[str] = set()
        paths = [self.path_of(file) for file in root.files(recursive=True, skip=self._skips)]
        shown = [path for path in paths if not CLUTTER.search(path) and path not in OUR_FILES]
        self.files = sorted(shown, key=natural_order)

    @property
    def is_complete(self) -> bool:
        """Whether it stayed within the limit on folders."""
        return self._folders_left >= 0

    def path_of(self, file: Location) -> str:
        """Return a file's path from the root, or its full name if it lies elsewhere."""
        prefix = self.root.path.rstrip("/") + "/"
        return file.path.removeprefix(prefix) if file.path.startswith(prefix) else str(file)

    def kinds(self, used: Mapping[str, str], unused: Mapping[str, str]) -> list[FileKind]:
        """Group files by suffix and by their use, or the reason why they have none."""
        groups: dict[tuple[bool, str, str], list[str]] = defaultdict(list)
        for path, use in [*used.items(), *unused.items()]:
            groups[path in used, use, posixpath.splitext(path)[1].lower()].append(path)
        for path, why in self.skipped.items():
            groups[False, why, FOLDER].append(f"{path}/")
        kinds = []
        for (is_used, use, suffix), paths in groups.items():
            examples = sorted(paths, key=natural_order)[:3]
            kinds.append(FileKind(suffix, len(paths), examples, is_used, use))
        return sorted(kinds, key=lambda kind: (not kind.is_used, -kind.count))

    def _skips(self, folder: Location) -> bool:
        if CLUTTER.match(f"{folder.name}/"):
            return True
        self._folders_left -= 1
        why = self._why_not_to_enter(folder)
        if why:
            self.skipped[self.path_of(folder)] = f"not looked into, {why}"
        return why is not None

    def _why_not_to_enter(self, folder: Location) -> str | None:
        if folder.bucket:
            return None
        if not self.is_complete:
            return "since there are so many folders"
        if not os.access(folder.path, os.R_OK | os.X_OK):
            return "for want of permission"
        if any(os.path.lexists(f"{folder}/{mark}") for mark in MARKS_OF_OTHER_FOLDERS):
            return "being a run or a Python environment"
        if folder.is_link():
            target = os.path.realpath(folder.path)
            if target in self._linked or target.startswith(f"{os.path.realpath(self.root.path)}/"):
                return "being a link to a folder that is listed already"
            self._linked.add(target)
        return None


def files_of_corpus(source: GridFile, cohorts: Sequence[Cohort]) -> list[FileKind]:
    """Return what the grid makes of the files in a corpus's folder. `cohorts` are its themes."""
    written = getattr(source.grid.corpora[cohorts[0].source], "paths", None)
    if written is None:
        return []
    used: dict[Location, str] = {}
    for cohort in cohorts:
        used |= dict.fromkeys(cohort.corpus.files, "tables, turns or text")
        for modality in cohort.modalities:
            if isinstance(modality, FeatureTable):
                used[Location.parse(modality.path)] = "features"
        for member in cohort.members:
            used |= {span.audio: "recordings" for span in member.spans}

    path = Location.parse(written[0], source.folder)
    root = _folder_of_corpus(path, used, source.folder)
    holding = {posixpath.dirname(file.path) for file in used}
    try:
        listing = Listing(root, 3 * len(holding) + MAX_FOLDERS_BESIDE_A_CORPUS)
    except (OSError, BadInput):  # a bucket may let its files be read, but not be listed
        return [FileKind(FOLDER, 1, [str(root)], False, "it cannot be listed")]
    uses = {listing.path_of(file): use for file, use in used.items()}
    unused = {}
    for file in listing.files:
        if file not in uses:
            unused[file] = "nothing in the grid reads such a file"
            if file.lower().endswith(AUDIO_SUFFIXES):
                unused[file] = "no speaker who is analysed has speech there that the grid reads"
    return listing.kinds(uses, unused)


def _folder_of_corpus(path: Location, used: Iterable[Location], grids: Location) -> Location:
    """Return the table's folder or, if files are used from outside it, the grid's above it."""
    if path.is_folder():
        return path
    if path.path.startswith(f"{grids.path}/"):
        own, above = f"{path.parent.path}/", f"{grids.path}/"
        if any(file.path.startswith(above) and not file.path.startswith(own) for file in used):
            return grids
    return path.parent


def file_lines(kinds: Iterable[FileKind]) -> list[str]:
    """Return a line for each use of files, and for each reason why some have none."""
    named: dict[str, list[str]] = defaultdict(list)
    for kind in kinds:
        opening = f"Files used as {kind.use}" if kind.is_used else f"Not used ({kind.use})"
        if kind.count == len(kind.examples):
            named[opening] += kind.examples
        else:
            noun = "folders" if kind.suffix == FOLDER else f"{kind.suffix} files".strip()
            named[opening].append(f"{kind.count:,} {noun} such as {kind.examples[0]}")
    return [f"{opening}: {some(names, SHOWN_KINDS)}" for opening, names in named.items()]


def column_lines(table: str, uses: Mapping[str, str]) -> list[str]:
    """Return a line for each use of columns, given each column's title and use."""
    titles: dict[str, list[str]] = defaultdict(list)
    for title, use in uses.items():
        titles[use].append(title)
    lines = [f"  {some(alike, SHOWN_COLUMNS)}: {use}" for use, alike in titles.items()]
    return [f"Columns of {table}:", *lines] if lines else []
