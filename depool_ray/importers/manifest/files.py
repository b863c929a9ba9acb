"""The files of a manifest's rows: named in a column, or found by a pattern in one listing."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from depool_ray.errors import BadInput, some
from depool_ray.importers.files import fold_path, list_files, natural_order, without_suffix
from depool_ray.importers.manifest.columns import Columns
from depool_ray.importers.manifest.patterns import FilePattern, Values, Wildcard
from depool_ray.importers.tables.table import Row, Table
from depool_ray.importers.tables.values import fold_value
from depool_ray.importers.turn_files.segments import INTERVIEWER
from depool_ray.store.location import Location


@dataclass(frozen=True)
class File:
    """A recording or turn file of a row."""

    location: Location
    wild: str = ""
    """What the pattern's wildcards stood for, which tells one of a row's files from another."""


class TableFolder:
    """The table's folder, from which paths start. Each folder below it is listed once at most."""

    def __init__(self, location: Location) -> None:
        self.location = location
        self._listings: dict[Location, dict[str, list[Location]]] = {}

    def where(self, file: Location) -> str:
        """A file's name in problems.csv, which is the same wherever the corpus is moved."""
        if file.bucket == self.location.bucket:
            relative = file.relative_to(self.location)
            if not relative.startswith("../"):
                return relative
        return f"{file.parent.name}/{file.name}"

    def find(self, location: Location) -> Location | None:
        """The file or folder that `location` means in any letter case. None if there is none."""
        if location == self.location or "/" not in location.path.strip("/"):
            return location
        name = fold_path(location.name)
        matches = self._children(location.parent).get(name)
        if matches is None:
            parent = self.find(location.parent)
            matches = self._children(parent).get(name) if parent else None
        if matches and location in matches:
            return location
        return matches[0] if matches and len(matches) == 1 else None

    def _children(self, folder: Location) -> dict[str, list[Location]]:
        if folder not in self._listings:
            children = defaultdict(list)
            for child in folder.children():
                children[fold_path(child.name)].append(child)
            self._listings[folder] = children
        return self._listings[folder]


class PatternFiles:
    """The files that a pattern finds for each row."""

    def __init__(
        self, option: str, pattern: FilePattern, folder: TableFolder, suffixes: Collection[str]
    ) -> None:
        """`suffixes` are those of the files sought. They decide where the pattern gives none."""
        self.option = option
        self.pattern = pattern
        self.folder = folder
        self.without_row: list[Location] = []
        """The files that fit the pattern's shape, but none of the table's rows."""
        self._files: dict[Values, list[File]] = defaultdict(list)
        root = Location.parse(pattern.folder, folder.location)
        root.check_reachable()
        if not root.is_folder():
            root = folder.find(root) or root
        self._root = root
        self._listed = list_files(root, pattern.reaches_into_folders)

        ending = pattern.parts[-1] if pattern.parts else ""
        usual_suffixes = tuple(suffix.lower() for suffix in suffixes)
        for name in sorted(self._listed, key=natural_order):
            path = fold_path(name)
            is_usual = path.endswith(usual_suffixes)
            if isinstance(ending, Wildcard) and not is_usual:
                continue
            location = self._listed[name][0]
            matches = pattern.match(path)
            for values, wild in matches.items():
                if isinstance(ending, Wildcard):
                    wild = wild.rpartition(".")[0]
                self._files[values].append(File(location, wild))
            if not matches and (is_usual or isinstance(ending, str)) and pattern.could_match(path):
                self.without_row.append(location)
        for files in self._files.values():
            self._refuse_doubles(files)

    @property
    def found_any(self) -> bool:
        """Whether any row has a file."""
        return bool(self._files)

    def values_of(self, row: Row) -> Values | None:
        """The values under which the row has files. Rows with equal values have the same files."""
        for values in self.pattern.values_of(row):
            if values in self._files:
                return values
        return None

    def of(self, row: Row) -> Sequence[File]:
        """The row's files, in natural order: 2 comes before 10."""
        values = self.values_of(row)
        return () if values is None else self._files[values]

    def nothing_found(self, row: Row) -> BadInput:
        """The refusal of a pattern that fits no file, with what `row` sought and what is there."""
        present = [self.folder.where(location) for location in self.without_row]
        if not present:
            listed = self._listed or list_files(self._root, recursive=True)
            present = [self.folder.where(location) for location, _ in listed.values()]
        found = f"There are: {some(present, 3)}." if present else f"{self._root} has no files."
        return BadInput(
            f"`{self.option}` finds no file for any row, such as {self.pattern.filled(row)} for "
            f"{row.where}. {found} Patterns start at the table's folder. Write {{speaker:04}} for "
            "ids that have lost leading zeros."
        )

    def _refuse_doubles(self, files: Sequence[File]) -> None:
        """p1.wav beside p1.mp3 is one recording twice."""
        first_of: dict[str, Location] = {}
        for file in files:
            first = first_of.setdefault(without_suffix(file.location.path), file.location)
            if first != file.location:
                raise BadInput(
                    f"`{self.option}` finds both {self.folder.where(first)} and "
                    f"{self.folder.where(file.location)}, which may be one file in two forms. "
                    "End the pattern with one suffix, or remove one."
                )


def files_by_row(
    folder: Location, pattern: str, rows: Sequence[Mapping[str, str]], suffixes: Collection[str]
) -> list[list[Location]]:
    """The files that a pattern would find for each of some rows, given as cells by title."""
    table = Table("the table", ",", {})
    for line, cells in enumerate(rows, 1):
        table.titles.update({title.casefold(): title for title in cells})
        table.rows.append(Row(table, line, {title.casefold(): cells[title] for title in cells}))
    found = PatternFiles(
        "pattern", FilePattern("pattern", pattern, table), TableFolder(folder), suffixes
    )
    files = []
    for row in table:
        files.append([file.location for file in found.of(row)])
    return files


def refuse_both_sides(recordings: Sequence[File], folder: TableFolder) -> None:
    """Raise BadInput if a wildcard gives a row the interviewer's recording beside another."""
    theirs = []
    for file in recordings:
        # Short codes such as `int` and `exp` may be tasks.
        if any(map(INTERVIEWER.fullmatch, re.findall(r"[a-z]{5,}", file.wild))):
            theirs.append(file)
    if 0 < len(theirs) < len(recordings):
        raise BadInput(
            f"`audio` finds {folder.where(theirs[0].location)} among one speaker's recordings, and "
            "an interviewer's speech can give the label away. Narrow the pattern. If it is the "
            "participant's, list the recordings in an `audio` column instead."
        )


def refuse_shared_files(found: PatternFiles, columns: Columns, kept: Sequence[Row]) -> None:
    """Raise BadInput if two examples get one file, with no times, channel or voice to part them.

    A row that `keep` leaves out still owns its files: p1 never gets those of a filtered p1a.
    """
    parting = [*columns.times.keys, *filter(None, [columns.channel, columns.voice, columns.turns])]
    kept_ids = {id(row) for row in kept}
    filtered = [row for row in columns.table if id(row) not in kept_ids]
    claimant: dict[object, Row] = {}
    seen = set()
    for row in [*kept, *filtered]:
        is_kept = id(row) in kept_ids
        share = tuple(fold_value(row[column]) for column in parting)
        values = found.values_of(row)
        claim = (values, share, _owner(row, columns) if is_kept else None)
        if claim in seen:
            continue
        seen.add(claim)
        for file in found.of(row):
            first = claimant.get((file.location, share))
            if first is None:
                if is_kept:
                    claimant[file.location, share] = row
                continue
            is_another_example = is_kept and _owner(first, columns) != _owner(row, columns)
            is_namesake = first["speaker"] != row["speaker"] and found.values_of(first) != values
            if is_another_example or is_namesake:
                raise _shared(found, found.folder.where(file.location), first, row)


def _owner(row: Row, columns: Columns) -> tuple[str, str]:
    return row["speaker"], fold_value(row["visit"]) if columns.has_visits else ""


def _shared(found: PatternFiles, name: str, first: Row, second: Row) -> BadInput:
    if first["speaker"] == second["speaker"]:
        return BadInput(
            f"`{found.option}` gives {name} to two visits of speaker {first['speaker']} (rows "
            f"{first.line} and {second.line}). Put {{visit}} in the pattern."
        )
    return BadInput(
        f"`{found.option}` gives {name} to both speaker {first['speaker']} and speaker "
        f"{second['speaker']}. Write the pattern so that it tells them apart. If they do share "
        "the file, give each their times, channel or voice."
    )
