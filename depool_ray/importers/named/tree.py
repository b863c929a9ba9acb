"""A clinical corpus's folder: which corpus it holds, its files, and the problems met in them."""

import re
import shlex
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

from depool_ray.errors import BadInput, some, suggest
from depool_ray.grid.corpus_options import ClinicalCorpus
from depool_ray.importers.files import list_files, read_text
from depool_ray.importers.reading import Reading
from depool_ray.importers.tables.table import Row, Titles, read_table
from depool_ray.problems import Exclusion, Problem, ProblemKind
from depool_ray.store.location import Location
from depool_ray.study.records import Corpus, Example, Heading, Roles, Turn
from depool_ray.study.table import ColumnKind, ColumnRole

T = TypeVar("T")
TABLE = r"\.(?:csv|tsv|xlsx)"
LEFT_OUT = "speaker left out"
UNPACKERS = {".zip": "unzip -n", ".tar.gz": "tar -xzf"}


class Origin(NamedTuple):
    """Where a corpus is to be had, and patterns that each fit the end of some path in it."""

    address: str
    signs: list[str]


ORIGINS = {
    "e-daic": Origin(
        "https://dcapswoz.ict.usc.edu/",
        [rf"(?:train|dev|test)_split{TABLE}", rf"\d+_(?:transcript{TABLE}|audio\.wav|p\.tar\.gz)"],
    ),
    "daic-woz": Origin(
        "https://dcapswoz.ict.usc.edu/",
        [rf"(?:(?:train|dev)_split_depression_avec2017|full_test_split){TABLE}"],
    ),
    "modma": Origin(
        "https://modma.lzu.edu.cn/data/index/", [rf"subjects_information_audio_lanzhou_2015{TABLE}"]
    ),
    "androids": Origin(
        "https://github.com/androidscorpus/data",
        [r"(?:reading|interview).?task/.*\d+_[pc][mf](?:\d+|x+)_[\dx](?:_\d+)?\.wav"],
    ),
    "eatd": Origin(
        "https://github.com/speechandlanguageprocessing/ICASSP2022-Depression",
        [r"[tv]_\d+/new_label\.txt"],
    ),
}


def clinical_format(folder: Location) -> str | None:
    """The name of the clinical format that `folder` holds at any depth, or None."""
    names = list_files(folder, recursive=True)
    return format_of_paths(f"/{folder.name}/{name}" for name in names)


def format_of_paths(paths: Iterable[str]) -> str | None:
    """The name of the clinical format that has files with these paths, or None."""
    lines = "\n".join(paths)
    for format, origin in ORIGINS.items():
        if all(re.search(f"/{sign}$", lines, re.I | re.MULTILINE) for sign in origin.signs):
            return format
    return None


def format_advice(format: str) -> str:
    """The sentence that names the format which a folder looks like."""
    return f"It looks like {format}: write `format: {format}`."


class Tree:
    """The files under a corpus's `path`."""

    def __init__(self, spec: ClinicalCorpus, reading: Reading) -> None:
        self.spec = spec
        self.name = reading.name
        self.root = Location.parse(spec.path, reading.folder)
        self.problems: list[Problem] = []
        self.excluded: dict[str, Exclusion] = {}
        self.files_read: set[Location] = set()
        self._uses: dict[str, str] = {}
        self.root.check_reachable()
        # Shallow paths come first, so of two copies the one in a backup folder is passed over.
        self._files = list_files(self.root, recursive=True)

    def matches(self, pattern: str) -> Iterator[tuple[re.Match[str], Location]]:
        """The files whose path ends in the regular expression, at any depth and in any case."""
        ending = re.compile(f"/(?:{pattern})$", re.IGNORECASE)
        for name, (location, _) in self._files.items():
            # The root's own name may be part of the layout, as `Reading-Task` is.
            if match := ending.search(f"/{self.root.name}/{name}"):
                yield match, location

    def find(
        self, pattern: str, key: Callable[[re.Match[str]], str] = lambda match: match[1].lower()
    ) -> dict[str, Location]:
        """One matching file for each key. Copies are passed over, and refused if they differ."""
        found: dict[str, Location] = {}
        for match, location in self.matches(pattern):
            first = found.setdefault(key(match), location)
            if first == location:
                continue
            if self._identity(first) != self._identity(location):
                raise BadInput(
                    f"{first} and {location} are different versions of one file. "
                    "Move one out of the corpus folder."
                )
            self.note(location, f"a second copy of {self.where(first)}", "ignored")
        return found

    def require(self, found: Mapping[str, object]) -> None:
        """Raise BadInput unless something was found for each description of what was sought."""
        sought = "; ".join(description for description, files in found.items() if not files)
        if not sought:
            return
        looks_like = clinical_format(self.root)
        if looks_like and looks_like != self.spec.format:
            raise BadInput(f"{self.root}: sought {sought}.\n{format_advice(looks_like)}")
        state = f"holds {some(self._files) or 'no files'}"
        if not self.root.is_folder():
            state = "is a file" if self.root.stamp() else "does not exist"
        lines = [
            f"{self.root} {state}. Sought {sought}.",
            f"Get {self.spec.format} from {ORIGINS[self.spec.format].address} and unpack it there, "
            f"or pass --set corpora.{self.name}.path=FOLDER.",
        ]
        for suffix, tool in UNPACKERS.items():
            if any(name.endswith(suffix) for name in [self.root.name, *self._files]):
                folder = shlex.quote(self.root.path)
                lines.append("If its archives are still packed, run on a local copy:")
                lines.append(f"  find -H {folder} -name '*{suffix}' -execdir {tool} {{}} \\;")
        raise BadInput("\n".join(lines))

    def rows(self, location: Location, columns: Titles, required: Iterable[str]) -> list[Row]:
        """The rows of a table of speakers, of which only `columns` are used."""
        needed = {column: columns[column] for column in required}
        table = read_table(
            location, needed, columns, encoding=self.spec.encoding, problems=self.problems
        )
        table.name = self.where(location)
        self.files_read.add(location)
        for column, title in table.titles.items():
            unused = f"not used: no part of {self.spec.format}"
            self._uses[f"{table.name}, {title}"] = (
                f"used as the {column}" if column in columns else unused
            )
        return table.rows

    def text(self, location: Location) -> str:
        """Read one of the corpus's text files."""
        self.files_read.add(location)
        return read_text(location, self.spec.encoding, self.problems)

    def present(self, speaker: str, files: Mapping[str, T | None]) -> list[T]:
        """Those of a speaker's files that were found. The others are listed by their names."""
        if absent := [name for name, file in files.items() if not file]:
            action = "used what there is; if they are still packed, unpack them"
            self.skip(f"speaker {speaker}", f"no {some(absent)}", action)
        return [file for file in files.values() if file]

    def whole_turns(self, recordings: Iterable[Location]) -> tuple[Turn, ...]:
        """Each recording as one turn."""
        return tuple(Turn(audio, where=self.where(audio)) for audio in recordings)

    def where(self, location: Location) -> str:
        """A file's path within the corpus."""
        return location.relative_to(self.root)

    def note(
        self, where: str | Location, what: str, action: str, kind: ProblemKind = ProblemKind.NOTE
    ) -> None:
        """List something in problems.csv."""
        where = self.where(where) if isinstance(where, Location) else where
        self.problems.append(Problem(where, what, action, kind))

    def skip(self, where: str | Location, what: str, action: str) -> None:
        """List something that is not used."""
        self.note(where, what, action, ProblemKind.SKIPPED)

    @contextmanager
    def skip_if_unreadable(self, location: Location, action: str) -> Iterator[None]:
        """One speaker's damaged file is a problem to list, not a reason to stop."""
        try:
            yield
        except BadInput as error:
            self.skip(location, str(error).replace(str(location), location.name), action)

    def corpus(
        self,
        examples: list[Example],
        class_names: tuple[str, ...],
        official: list[Roles],
        themes: dict[str, list[Example]],
        groups: Collection[str] = ("gender",),
    ) -> Corpus:
        """The finished corpus. Its `score` measures the illness, and `groups` hold codes."""
        headings = {}
        for name in dict.fromkeys(name for example in examples for name in example.cells):
            role = ColumnRole.OUTCOME if name == "score" else ColumnRole.RIVAL
            headings[name] = Heading("", name, role, ColumnKind.GROUP if name in groups else None)
        return Corpus(
            examples,
            list(dict.fromkeys(self.problems)),
            themes,
            official,
            self.excluded,
            class_names=class_names,
            uses=self._uses,
            files=frozenset(self.files_read),
            headings=headings,
        )

    def _identity(self, location: Location) -> object:
        """What copies of a file share. Recordings are too large to compare."""
        if location.name.lower().endswith(".wav"):
            return self._files[self.where(location)][1]
        return location.read()


def choose(option: str, asked: Sequence[str] | None, known: Collection[str]) -> list[str]:
    """The known names that were asked for, in the corpus's order. None or `all` gives them all."""
    if asked is not None and not asked:
        raise BadInput(f"`{option}` is empty. Name at least one, or write `all`.")
    wanted = [name.strip().casefold() for name in asked or ["all"]]
    for name in wanted:
        if name not in ("all", *map(str.casefold, known)):
            raise BadInput(f"`{option}`: '{name}' is unknown. {suggest(name, known)}")
    return [name for name in known if "all" in wanted or name.casefold() in wanted]


def together_or_apart(
    examples: list[Example],
    fill: Callable[[Example, list[str]], Example],
    speech_tasks: list[str],
    as_themes: bool,
) -> tuple[list[Example], dict[str, list[Example]]]:
    """The examples filled with all the tasks; or else as they are, and a theme for each task."""
    if not as_themes:
        return [fill(example, speech_tasks) for example in examples], {}
    return examples, {task: [fill(one, [task]) for one in examples] for task in speech_tasks}
