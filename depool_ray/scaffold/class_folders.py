"""Labels in the paths: folders such as `depressed/`, or names such as `p01_HC`."""

import re
from dataclasses import dataclass

from depool_ray.scaffold.folder import Folder, path_stem
from depool_ray.scaffold.links import Link
from depool_ray.scaffold.names import SPLIT, has_word, is_class_name
from depool_ray.scaffold.people import FEWEST_SPEAKERS
from depool_ray.scaffold.sheets import Sheet

MAX_CLASS_FOLDERS = 4
WORD = re.compile(r"(?:no[nt][ _-])?[^\W\d_]+", re.IGNORECASE)


@dataclass(frozen=True)
class Classes:
    """The recordings whose paths give their class."""

    label_of: dict[str, str]
    """By file."""
    depth: int | None = None
    """How many folders lie above the class folders. None where the files' names hold the class."""

    @property
    def names(self) -> set[str]:
        """The classes, in lower case."""
        return {label.casefold() for label in self.label_of.values()}

    @property
    def are_named_as_classes(self) -> bool:
        """Whether the names say so, and are not such as `cc` and `cd`, which may be anything."""
        return any(map(is_class_name, self.names)) or self.names == {"0", "1"}


def find_classes(folder: Folder) -> Classes | None:
    """Find the level of folders, or the word in the names, that divides the recordings."""
    candidates = []
    for depth in range(max((file.count("/") for file in folder.audio), default=0)):
        files = [file for file in folder.audio if file.count("/") > depth]
        candidates.append(Classes({file: file.split("/")[depth] for file in files}, depth))
    in_names = Classes({})
    for file in folder.audio:
        for word in filter(is_class_name, WORD.findall(path_stem(file))):
            in_names.label_of[file] = word

    fitting = []
    for classes in [*candidates, in_names]:
        is_most = len(classes.label_of) >= max(len(folder.audio) / 2, FEWEST_SPEAKERS)
        are_splits = all(has_word(name, SPLIT) for name in classes.names)
        if is_most and 2 <= len(classes.names) <= MAX_CLASS_FOLDERS and not are_splits:
            fitting.append(classes)
    return max(fitting, key=lambda classes: classes.are_named_as_classes, default=None)


def table_of_classes(classes: Classes) -> Link:
    """Return a table of the files and their classes, and their speakers if folders name those."""
    files = list(classes.label_of)
    sheet = Sheet(["label", "audio"], [{"label": classes.label_of[f], "audio": f} for f in files])
    if classes.depth is not None and all(file.count("/") > classes.depth + 1 for file in files):
        inner = sheet.with_columns({"speaker": [f.split("/")[classes.depth + 1] for f in files]})
        are_many = len(inner.distinct("speaker")) >= 2 * FEWEST_SPEAKERS
        if are_many and not inner.varies("label", ["speaker"]):
            sheet = inner
    return Link(sheet, ["audio"], [[file] for file in files], holds_paths=True)


def files_by_class(link: Link, classes: Classes) -> list[dict[str, list[str]]]:
    """Return each row's files, under the class that their paths give."""
    by_class: list[dict[str, list[str]]] = []
    for files in link.files:
        by_class.append({})
        for file in files:
            by_class[-1].setdefault(classes.label_of.get(file, ""), []).append(file)
    return by_class


def with_labels_from_paths(link: Link, classes: Classes) -> Link:
    """Label a table's rows by the class in their files' paths.

    An id with files in two classes gets a row for each, and the table's cells belong to neither.
    """
    rows, labels, files_of_rows = [], [], []
    for row, by_class in zip(link.sheet.rows, files_by_class(link, classes), strict=True):
        is_in_two = len(by_class.keys() - {""}) > 1
        for label, files in by_class.items() or [("", [])]:
            if not (is_in_two and files in files_of_rows):
                rows.append({title: row[title] for title in link.columns} if is_in_two else row)
                labels.append(label)
                files_of_rows.append(files)
    sheet = Sheet(link.sheet.titles, rows, link.sheet.files).with_columns({"label": labels})
    return Link(sheet, link.columns, files_of_rows, link.holds_paths)
