"""What the recordings' paths say of each example: `ward/p1_phone.wav` may hold two confounds."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from depool_ray.importers.columns import MOST_NUMBERED, SPEAKER, without_own_id
from depool_ray.importers.tables.table import Row
from depool_ray.importers.tables.values import fold_value
from depool_ray.study.records import Corpus, Example, Heading
from depool_ray.study.table import ColumnRole

FILE_NAME = "file name"
NO_NAME = "(none)"
WORD = re.compile(r"[^\W\d_]+")
NUMBERED_WORD = re.compile(rf"({WORD.pattern})[ _-]?(\d+)")
# Other folders that part the classes may be sites, as `ward/` and `campus/` are.
CLASS_FOLDER = re.compile(
    r"depress|patient|control|healthy|normal|positive|(?<![a-z])(?:mdd|dep|pos|hc|ctrl)(?![a-z])",
    re.IGNORECASE,
)

Paths = Mapping[tuple[str, str], Sequence[tuple[Row, str]]]
"""By example id and theme, or "": the path of each recording, with the row that names it."""


class NamedFile(NamedTuple):
    """What a recording's name holds, and the `known` cells that it may only repeat."""

    speaker: str
    words: list[str]
    numbered_words: list[tuple[str, str]]
    known: list[str]


def folder_columns(paths: Sequence[str]) -> dict[str, list[str]]:
    """Each path's `folder 1`, `folder 2` and so on, from the first level at which they differ."""
    folders = [path.replace("\\", "/").split("/")[:-1] for path in paths]
    columns: dict[str, list[str]] = {}
    for level in range(max(map(len, folders), default=0)):
        names = [own[level] if level < len(own) else NO_NAME for own in folders]
        if columns or len(set(names)) > 1:
            columns[f"folder {len(columns) + 1}"] = names
    return columns


def with_path_columns(corpus: Corpus, paths: Paths, pattern: str) -> Corpus:
    """The corpus with a column for each level of folders, and one for the files' names.

    A level that only repeats the speaker's id or another cell of the row is left to that cell.
    """
    in_folders, _, in_name = pattern.replace("\\", "/").rpartition("/")
    found = [(key, row, path) for key, own in paths.items() for row, path in own]
    rows = [row for _, row, _ in found]
    columns = {}
    for name, folders in folder_columns([path for _, _, path in found]).items():
        pairs = list(zip(rows, folders, strict=True))
        if not all(fold_value(one) in map(fold_value, row.cells.values()) for row, one in pairs):
            columns[name] = [without_own_id(folder, [row["speaker"]]) for row, folder in pairs]
    if "*" in in_name or not pattern:
        files = []
        for _, row, path in found:
            known = [row["speaker"]] if pattern else [*filter(None, row.cells.values())]
            files.append(_named_file(path, row["speaker"], known))
        listed = _file_names(files)
        said = {(row["speaker"], name) for row, name in zip(rows, listed, strict=True)}
        # Listed names that no two speakers share explain nothing.
        if pattern or len(set(listed)) < len(said):
            columns[FILE_NAME] = listed

    cells: dict[tuple[str, str], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    headings = dict(corpus.headings)
    target_of = {one.id: one.score if one.label is None else one.label for one in corpus.examples}
    are_folders_written = "*" not in in_folders and "**" not in in_name
    for title, names in columns.items():
        if len(set(names)) < 2:
            continue
        name = f"{title} (of the path)" if title in headings else title
        for ((example, theme), _, _), cell in zip(found, names, strict=True):
            for key in {(example, theme), (example, "")}:
                cells[key][name].append(cell)
        targets = [target_of[example] or 0 for (example, _), _, _ in found]
        is_written = not pattern if title == FILE_NAME else are_folders_written
        is_filing = is_written and _one_for_each_class(names, targets, len(corpus.class_names))
        headings[name] = Heading("", name, ColumnRole.OUTCOME if is_filing else ColumnRole.RIVAL)

    def with_cells(examples: Sequence[Example], theme: str = "") -> list[Example]:
        return [replace(one, cells={**one.cells, **cells[one.id, theme]}) for one in examples]

    themes = {theme: with_cells(examples, theme) for theme, examples in corpus.themes.items()}
    return replace(corpus, examples=with_cells(corpus.examples), themes=themes, headings=headings)


def _named_file(path: str, speaker: str, known: list[str]) -> NamedFile:
    stem = posixpath.splitext(posixpath.basename(path.replace("\\", "/")))[0]
    words = WORD.findall(without_own_id(stem, known).replace(SPEAKER, " "))
    return NamedFile(speaker, words, NUMBERED_WORD.findall(without_own_id(stem, [speaker])), known)


def _file_names(files: Sequence[NamedFile]) -> list[str]:
    """The words of each file's name, less its known cells: `mic1 take` of `p7_mic1_take3.wav`."""
    numbered = _numbered_words(files)
    names = []
    for file in files:
        words, number_of = file.words, dict(file.numbered_words)
        parts = [word + number_of.get(word, "") if word in numbered else word for word in words]
        names.append(" ".join(parts) or NO_NAME)
    return names


def _numbered_words(files: Sequence[NamedFile]) -> set[str]:
    """The words whose number may be a device's or a site's: each speaker has one, of a few."""
    said = defaultdict(set)
    say_more_than_cells = set()
    for file in files:
        for word, number in file.numbered_words:
            said[word].add((file.speaker, number))
            if number not in file.known:
                say_more_than_cells.add(word)
    numbered = set()
    for word in say_more_than_cells:
        speakers = {speaker for speaker, _ in said[word]}
        numbers = {number for _, number in said[word]}
        are_few = 1 < len(numbers) <= min(MOST_NUMBERED, len(speakers) - 1)
        if are_few and len(said[word]) == len(speakers):
            numbered.add(word)
    return numbered


def _one_for_each_class(folders: Sequence[str], targets: Sequence[float], classes: int) -> bool:
    """Whether the recordings were filed by class, as in `depressed/` and `control/`."""
    targets_in = defaultdict(list)
    for folder, target in zip(folders, targets, strict=True):
        targets_in[folder].append(target)
    ranges = sorted((min(own), max(own)) for own in targets_in.values())
    is_apart = all(lower[1] < higher[0] for lower, higher in pairwise(ranges))
    return is_apart and len(ranges) <= max(classes, 2) and any(map(CLASS_FOLDER.search, targets_in))
