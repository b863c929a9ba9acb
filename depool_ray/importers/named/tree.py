"""A clinical corpus's folder: which corpus it holds, its files, and the problems met in them."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from depool_ray.errors import BadInput, Complaints, some, suggest
from depool_ray.grid.corpus_options import ClinicalCorpus
from depool_ray.importers.files import (
    ARCHIVE_SUFFIX,
    list_files,
    merge_encoding_notes,
    read_text,
    unpack_command,
    unpack_commands,
)
from depool_ray.importers.reading import Reading
from depool_ray.importers.tables.table import Table, Titles, read_table
from depool_ray.problems import Exclusion, Problem, ProblemKind
from depool_ray.store.location import Location
from depool_ray.study.records import Corpus, Example, Heading, Roles
from depool_ray.study.table import ColumnKind, ColumnRole

TABLE_SUFFIX = r"\.(?:csv|tsv|xlsx)"
# A format is recognised when each of its patterns fits the end of some file's path.
FORMAT_SIGNS = {
    "e-daic": [
        rf"(?:train|dev|test)_split{TABLE_SUFFIX}",
        rf"\d+_(?:transcript{TABLE_SUFFIX}|audio\.wav|p\.tar\.gz)",
    ],
    "daic-woz": [rf"(?:(?:train|dev)_split_depression_avec2017|full_test_split){TABLE_SUFFIX}"],
    "modma": [rf"subjects_information_audio_lanzhou_2015{TABLE_SUFFIX}"],
    "androids": [r"(?:reading|interview).?task/.*\d+_[pc][mf](?:\d+|x+)_[\dx](?:_\d+)?\.wav"],
    "eatd": [r"[tv]_\d+/new_label\.txt"],
}


def clinical_format(folder: Location) -> str | None:
    """The name of the clinical format that `folder` holds at any depth, or None."""
    names = list_files(folder, recursive=True)
    return format_of_paths(f"/{folder.name}/{name}" for name in names)


def format_of_paths(paths: Iterable[str]) -> str | None:
    """The name of the clinical format that has files with these paths, or None."""
    lines = "\n".join(paths)
    for format, signs in FORMAT_SIGNS.items():
        if all(re.search(f"/{sign}$", lines, re.IGNORECASE | re.MULTILINE) for sign in signs):
            return format
    return None


def format_advice(format: str) -> str:
    """The sentence that names the format which a folder looks like."""
    return f"It looks like {format}: write `format: {format}`."


@dataclass(frozen=True)
class Origin:
    """A clinical corpus's format name and title, and the sentence that says how to get it."""

    format: str
    title: str
    how_to_get: str


def _first_group(match: re.Match[str]) -> str:
    return match[1].lower()


class Tree:
    """The files under a corpus's `path`. Raises BadInput if there are none."""

    def __init__(self, origin: Origin, spec: ClinicalCorpus, reading: Reading) -> None:
        self.origin = origin
        self.root = Location.parse(spec.path, reading.folder)
        self.encoding = spec.encoding
        self.problems: list[Problem] = []
        self.excluded: dict[str, Exclusion] = {}
        self.files_read: set[Location] = set()
        self._tables: list[tuple[Table, set[str]]] = []
        """Each table of speakers, with the keys of the columns that were sought in it."""
        self.root.check_reachable()
        if self.root.stamp():
            raise self._not_a_folder()
        # Shallow paths come first, so of two copies the one in a backup folder is passed over.
        self._sizes = dict(list_files(self.root, recursive=True).values())
        if not self._sizes:
            state = "is empty" if self.root.is_folder() else "does not exist"
            raise BadInput(
                f"{self.root} {state}. {origin.how_to_get}\n"
                f"Unpack {origin.title} there, or pass --set corpora.{reading.name}.path=FOLDER."
            )

    def corpus(
        self,
        examples: list[Example],
        class_names: tuple[str, ...],
        official: list[Roles] | None = None,
        themes: dict[str, list[Example]] | None = None,
        groups: Collection[str] = ("gender",),
    ) -> Corpus:
        """The finished corpus. Its `score` measures the illness, and `groups` hold codes."""
        problems = merge_encoding_notes(self.problems)
        headings = {}
        for name in dict.fromkeys(name for example in examples for name in example.cells):
            role = ColumnRole.OUTCOME if name == "score" else ColumnRole.RIVAL
            headings[name] = Heading("", name, role, ColumnKind.GROUP if name in groups else None)
        uses = {}
        for table, sought in self._tables:
            for column, title in table.titles.items():
                use = f"used as the {column}"
                if column not in sought:
                    use = f"not used: no part of {self.origin.format}"
                uses[f"{table.name}, {title}"] = use
        return Corpus(
            examples,
            problems,
            themes or {},
            official or [],
            self.excluded,
            class_names=class_names,
            uses=uses,
            files=frozenset(self.files_read),
            headings=headings,
        )

    def where(self, location: Location) -> str:
        """A file's path within the corpus."""
        return location.relative_to(self.root)

    def note(self, where: str | Location, what: str, action: str) -> None:
        """List something that is used as it is."""
        self._list(where, what, action, ProblemKind.NOTE)

    def repair(self, where: str | Location, what: str, action: str) -> None:
        """List something that is used in a corrected form."""
        self._list(where, what, action, ProblemKind.REPAIRED)

    def skip(self, where: str | Location, what: str, action: str) -> None:
        """List something that is not used."""
        self._list(where, what, action, ProblemKind.SKIPPED)

    def skip_absent(self, speaker: str, what: str, action: str) -> None:
        """List a speaker's absent files, and the archive that they may still be in."""
        for _, archive in self.matches(f"{re.escape(speaker)}(?:_p)?{ARCHIVE_SUFFIX}"):
            name = self.where(archive)
            what += f"; {name} is still packed, or is damaged"
            action += f"; in the corpus folder, run: {unpack_command(Location(name))}"
            break
        self.skip(f"speaker {speaker}", what, action)

    @contextmanager
    def skip_if_unreadable(self, location: Location, action: str) -> Iterator[None]:
        """One speaker's damaged file is a problem to list, not a reason to stop."""
        try:
            yield
        except BadInput as error:
            what = " ".join(error.causes).replace(str(location), location.name)
            self.skip(location, what, action)

    def matches(self, pattern: str) -> Iterator[tuple[re.Match[str], Location]]:
        """The files whose path ends in the regular expression, at any depth and in any case."""
        ending = re.compile(f"/(?:{pattern})$", re.IGNORECASE)
        for location in self._sizes:
            match = ending.search(self._path_with_root(location))
            if match:
                yield match, location

    def find(
        self, pattern: str, key: Callable[[re.Match[str]], str] = _first_group
    ) -> dict[str, Location]:
        """One matching file for each key. Copies are passed over, and refused if they differ."""
        found: dict[str, Location] = {}
        complaints = Complaints()
        for match, location in self.matches(pattern):
            first = found.setdefault(key(match), location)
            if first == location:
                continue
            if self._are_alike(first, location):
                self.note(location, f"a second copy of {self.where(first)}", "ignored")
            else:
                complaints.add(
                    f"{first} and {location} are different versions of one file. "
                    "Move one out of the corpus folder."
                )
        complaints.raise_any()
        return found

    def require(self, found: Mapping[str, object]) -> None:
        """Raise BadInput unless something was found for each description of what was sought."""
        sought = [description for description, files in found.items() if not files]
        if not sought:
            return
        lines = [f"{self.root}: sought {self.origin.title}'s {'; '.join(sought)}."]
        looks_like = format_of_paths(map(self._path_with_root, self._sizes))
        if looks_like and looks_like != self.origin.format:
            raise BadInput(f"{lines[0]}\n{format_advice(looks_like)}")
        folders = {location.parent for location in self._sizes}
        others = []
        packed = []
        for location in self._sizes:
            if not unpack_command(location):
                others.append(self.where(location))
            elif location.parent / location.name.partition(".")[0] not in folders:
                packed.append(location)
        if others:
            lines.append(f"Found instead: {some(others)}.")
            lines.append(f"Check the corpus's `path` and `format`. {self.origin.how_to_get}")
        if packed:
            names = some(map(self.where, packed), 3)
            lines.append(f"Found archives that are still packed ({names}). Unpack them:")
            lines += [f"  {command}" for command in unpack_commands(packed)[:4]]
        raise BadInput("\n".join(lines))

    def table(
        self,
        location: Location,
        required: Titles,
        optional: Titles | None = None,
        prose: bool = False,
    ) -> Table:
        """Read one of the corpus's tables, as `read_table` does."""
        table = read_table(location, required, optional, prose, self.encoding, self.problems)
        table.name = self.where(location)
        self.files_read.add(location)
        if not prose:
            self._tables.append((table, {*required, *(optional or ())}))
        return table

    def text(self, location: Location) -> str:
        """Read one of the corpus's text files."""
        self.files_read.add(location)
        return read_text(location, self.encoding, self.problems)

    def _list(self, where: str | Location, what: str, action: str, kind: ProblemKind) -> None:
        if isinstance(where, Location):
            where = self.where(where)
        self.problems.append(Problem(where, what, action, kind))

    def _path_with_root(self, location: Location) -> str:
        """The root's own name is kept, since it may be part of the layout: `Reading-Task`."""
        return "/" + location.path[len(self.root.parent.path.rstrip("/")) :]

    def _are_alike(self, one: Location, other: Location) -> bool:
        if self._sizes[one] != self._sizes[other]:
            return False
        return one.name.lower().endswith(".wav") or one.read() == other.read()

    def _not_a_folder(self) -> BadInput:
        fix = "Give the folder that holds the corpus."
        command = unpack_command(self.root)
        if command:
            fix = f"Unpack it, and give the folder as the path:\n  {command}"
        elif re.search(f"{TABLE_SUFFIX}$", self.root.name, re.IGNORECASE):
            fix += " For a table of your own, write `format: manifest`."
        return BadInput(f"{self.root} is a file. {fix}")


def choose(option: str, asked: Sequence[str] | None, known: Collection[str]) -> list[str]:
    """The known names that were asked for, in the corpus's order. None or `all` gives them all."""
    if asked is None:
        return list(known)
    if not asked:
        raise BadInput(f"`{option}` is empty. Name at least one, or write `all`.")
    wanted = {name.strip().casefold(): name for name in asked}
    allowed = {"all", *map(str.casefold, known)}
    complaints = Complaints()
    for folded, name in wanted.items():
        if folded not in allowed:
            complaints.add(f"`{option}`: '{name}' is unknown. {suggest(name, known)}")
    complaints.raise_any()
    return [name for name in known if "all" in wanted or name.casefold() in wanted]
