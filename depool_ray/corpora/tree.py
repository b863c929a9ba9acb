"""A corpus folder, listed once: its files by name, and the problems met while reading them."""

import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from depool_ray.corpora.records import Reading
from depool_ray.corpora.table import Table, read_table
from depool_ray.errors import BadInput, Complaints, describe, some
from depool_ray.problems import Problem
from depool_ray.store.location import Location

CLUTTER = re.compile(r"(?:^|/)(?:\.|~\$|__MACOSX/)", re.IGNORECASE)
TABLE_SUFFIX = r"\.(?:csv|tsv|xlsx)"
UNPACKERS = {
    ".zip": "unzip -n",
    ".tar.gz": "tar -xzf",
    ".tgz": "tar -xzf",
    ".tar": "tar -xf",
    ".7z": "7z x",
    ".rar": "unrar x",
}


@dataclass(frozen=True)
class Source:
    title: str
    how_to_get: str


class Tree:
    def __init__(self, source: Source, path: str, reading: Reading) -> None:
        self.source = source
        self.root = Location.parse(path, reading.folder)
        self.problems: list[Problem] = []
        self.root.check_reachable()
        if self.root.stamp():
            fix = "Give the folder that holds the corpus."
            if command := unpack_command(self.root):
                fix = f"Unpack it, and give the folder as the path:\n  {command}"
            raise BadInput(f"{self.root} is a file. {fix}")
        try:
            listed = self.root.files(recursive=True)
        except OSError as error:
            fix = "Check its permissions and links."
            raise BadInput(f"{self.root} cannot be listed ({describe(error)}). {fix}") from error
        # Shallowest first, so that of two copies the one in a backup folder is passed over.
        locations = sorted(listed, key=lambda location: (location.path.count("/"), location))
        self._sizes = {p: listed[p].size for p in locations if not CLUTTER.search(self.where(p))}
        if not self._sizes:
            state = "is empty" if self.root.is_folder() else "does not exist"
            raise BadInput(
                f"{self.root} {state}. {source.how_to_get}\n"
                f"Unpack {source.title} there, or pass --set corpora.{reading.name}.path=FOLDER."
            )

    def where(self, location: Location) -> str:
        return location.relative_to(self.root)

    def note(self, where: str | Location, what: str, action: str) -> None:
        where = self.where(where) if isinstance(where, Location) else where
        self.problems.append(Problem(where, what, action))

    def matches(self, pattern: str) -> Iterator[tuple[re.Match[str], Location]]:
        """Files whose path ends in `pattern`, at any depth and in any letter case."""
        ending = re.compile(f"/(?:{pattern})$", re.IGNORECASE)
        start = len(self.root.parent.path.rstrip("/"))
        for location in self._sizes:
            if match := ending.search(f"/{location.path[start:]}"):
                yield match, location

    def find(
        self, pattern: str, key: Callable[[re.Match[str]], str] = lambda match: match[1].lower()
    ) -> dict[str, Location]:
        """One file for each key. Copies are passed over, unless they differ."""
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
        """Stop unless something was found for each description of what was sought."""
        sought = [description for description, files in found.items() if not files]
        if not sought:
            return
        lines = [f"{self.root}: sought {self.source.title}'s {'; '.join(sought)}."]
        archives = [location for location in self._sizes if unpack_command(location)]
        if others := [
            self.where(location) for location in self._sizes if not unpack_command(location)
        ]:
            lines += [
                f"Found instead: {some(others)}.",
                f"Check the corpus's `path` and `format`. {self.source.how_to_get}",
            ]
        folders = {location.parent for location in self._sizes}
        if packed := [a for a in archives if a.parent / a.name.partition(".")[0] not in folders]:
            names = some(map(self.where, packed), 3)
            lines += [f"Found archives that are still packed ({names}). Unpack them:"]
            lines += [f"  {command}" for command in _unpack_commands(packed)[:4]]
        raise BadInput("\n".join(lines))

    def note_absent(self, speaker: str, what: str, action: str) -> None:
        """A speaker lacks files, which may be in an archive named after them."""
        suffixes = "|".join(map(re.escape, UNPACKERS))
        for _, archive in self.matches(f"{re.escape(speaker)}(?:_p)?(?:{suffixes})"):
            command = unpack_command(Location(self.where(archive)))
            why = f"{what}; {self.where(archive)} is still packed, or is damaged"
            self.note(f"speaker {speaker}", why, f"{action}; in the corpus folder, run: {command}")
            return
        self.note(f"speaker {speaker}", what, action)

    def table(
        self,
        location: Location,
        required: Mapping[str, Sequence[str]],
        optional: Mapping[str, Sequence[str]] | None = None,
        prose: bool = False,
    ) -> Table:
        table = read_table(location, required, optional, prose=prose)
        table.name = self.where(location)
        return table

    @contextmanager
    def unless_unreadable(self, location: Location, action: str) -> Iterator[None]:
        """One speaker's damaged file is a problem to list, not a reason to stop."""
        try:
            yield
        except BadInput as error:
            self.note(
                location, " ".join(error.causes).replace(str(location), location.name), action
            )

    def _are_alike(self, one: Location, other: Location) -> bool:
        if self._sizes[one] != self._sizes[other]:
            return False
        return one.name.lower().endswith(".wav") or one.read() == other.read()


def unpack_command(archive: Location, names: str = "") -> str | None:
    """Unpacks beside the archive; with `names`, a shell pattern, all of those in its folder."""
    tool = next((t for end, t in UNPACKERS.items() if archive.name.lower().endswith(end)), None)
    if tool is None:
        return None
    command = f"{tool} {shlex.quote(f'./{archive.name}')}"
    if names:
        command = f'for f in ./{names}; do {tool} "$f"; done'
    if archive.bucket:
        return f"{command}  # on a local copy of {archive.parent}, then upload the result"
    folder = archive.parent.path
    return f"(cd {shlex.quote(folder)} && {command})" if folder else command


def _unpack_commands(archives: Sequence[Location]) -> list[str | None]:
    groups: dict[tuple[Location, str], list[Location]] = defaultdict(list)
    for archive in archives:
        suffix = next(end for end in UNPACKERS if archive.name.lower().endswith(end))
        groups[archive.parent, archive.name[-len(suffix) :]].append(archive)
    return [
        unpack_command(group[0], f"*{suffix}" if len(group) > 1 else "")
        for (_, suffix), group in groups.items()
    ]
