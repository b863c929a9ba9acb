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


def with_labels_from_paths(link: Link, classes: Classes) -> Link:
    """Label a table's rows by their files' paths. An id in two classes gets a row for each."""
    rows, labels, files_of_rows = [], [], []
    for row, files in zip(link.sheet.rows, link.files, strict=True):
        for label in sorted({classes.label_of.get(file, "") for file in files}) or [""]:
            rows.append(row)
            labels.append(label)
            files_of_rows.append(
                [file for file in files if classes.label_of.get(file, "") == label]
            )
    sheet = Sheet(link.sheet.titles, rows, link.sheet.files).with_columns({"label": labels})
    return Link(sheet, link.columns, files_of_rows, link.holds_paths)
