"""Find the study's table, with each row's recordings. Its labels may come from the paths."""

import posixpath
import re
from dataclasses import replace

from depool_ray.importers.files import AUDIO_SUFFIXES
from depool_ray.scaffold import names
from depool_ray.scaffold.draft import Draft
from depool_ray.scaffold.folder import Folder, path_stem
from depool_ray.scaffold.joins import FEATURE_TABLE_MEASURES, with_other_tables
from depool_ray.scaffold.labels import could_be_label, label_columns
from depool_ray.scaffold.links import Link, link_by_ids, link_by_paths, speaker_columns
from depool_ray.scaffold.people import FEWEST_SPEAKERS
from depool_ray.scaffold.sheets import Sheet

SOURCE = "source table"
MAX_CLASS_FOLDERS = 4
WORD = re.compile(r"(?:no[nt][ _-])?[^\W\d_]+", re.IGNORECASE)


def find_main_table(draft: Draft, sheets: list[Sheet]) -> Link | None:
    """Return the table that says most about the recordings, or else one of their classes."""
    links = [link for sheet in sheets if (link := _link(draft.folder, sheet))]
    class_of = _classes_in_paths(draft.folder.audio)
    if not links:
        sheet = Sheet({"label": list(class_of.values()), "audio": list(class_of)})
        return Link(sheet, ["audio"], [[file] for file in class_of], True) if class_of else None

    studies = [_parts_of(link, links) for link in links]
    most = max(sum(len(part.all_files) for part in parts) for parts in studies)
    joined = []
    for parts in sorted(studies, key=lambda parts: _rank(parts, most), reverse=True):
        others = [sheet for sheet in sheets if all(sheet is not part.sheet for part in parts)]
        joined.append(with_other_tables(draft, _stacked(parts), others))
        if label_columns(joined[-1].sheet):
            break
    link = joined[-1] if label_columns(joined[-1].sheet) else joined[0]
    if class_of and _paths_give_labels(link, class_of):
        return _with_labels(link, class_of)
    return replace(link, sheet=_labelled_by_table(link.sheet))


def _link(folder: Folder, sheet: Sheet) -> Link | None:
    """Find a table's recordings. In a folder without any, a table of people will do."""
    if link := link_by_paths(folder, sheet, AUDIO_SUFFIXES):
        return link
    if not folder.audio:
        is_of_people = label_columns(sheet) or speaker_columns(sheet)
        return Link(sheet, [], [[]] * len(sheet)) if is_of_people else None
    # A table for each of train/ and test/ means the recordings beside it.
    start = posixpath.dirname(sheet.files[0])
    beside = [file for file in folder.audio if file.startswith(f"{start}/")]
    return link_by_ids(sheet, beside or folder.audio)


def _rank(parts: list[Link], most: int) -> tuple[int, ...]:
    """A list of files or of turns says more than a list of people, which can be joined to it."""
    link, count = parts[0], sum(len(part.all_files) for part in parts)
    has_labels = bool(label_columns(link.sheet))
    return (
        count >= (0.5 if has_labels else 0.9) * most,
        len(link.sheet.measures) < FEATURE_TABLE_MEASURES,
        link.holds_paths,
        link.holds_paths and bool(link.sheet.titled(names.EDGE_TITLE)),
        bool(link.sheet.titled(names.TEXT_TITLE)),
        has_labels,
        count,
    )


def _parts_of(link: Link, links: list[Link]) -> list[Link]:
    """Return it, and the tables with its titles and other recordings: of other splits, say."""
    parts, covered = [link], set(link.all_files)
    for other in links:
        is_alike = other.sheet.columns.keys() == link.sheet.columns.keys()
        if is_alike and covered and other.all_files and covered.isdisjoint(other.all_files):
            parts.append(other)
            covered.update(other.all_files)
    return parts


def _stacked(parts: list[Link]) -> Link:
    """Return the parts as one. Where a row was filed may be its split, its site or its class."""
    if len(parts) == 1:
        return parts[0]
    files = [part.sheet.files[0] for part in parts]
    words = [re.split(r"[/_ -]+", path_stem(file)) for file in files]
    shared = set.intersection(*map(set, words))
    columns: dict[str, list[str]] = {}
    for part, own in zip(parts, words, strict=True):
        name = "_".join(word for word in own if word not in shared)
        for title, cells in ({SOURCE: [name] * len(part.sheet)} | part.sheet.columns).items():
            columns.setdefault(title, []).extend(cells)
    files_of_rows = [own for part in parts for own in part.files]
    return Link(Sheet(columns, files), parts[0].columns, files_of_rows, parts[0].holds_paths)


def _labelled_by_table(sheet: Sheet) -> Sheet:
    """Give stacked tables without a label their names for one, unless those are splits or sites."""
    if SOURCE not in sheet.columns or _has_classes(sheet):
        return sheet
    for name in sheet.distinct(SOURCE):
        if names.has_word(name, rf"{names.SPLIT.pattern}|\d+") or names.names_a_circumstance(name):
            return sheet
    columns = dict(sheet.columns)
    columns["label"] = columns.pop(SOURCE)
    return Sheet(columns, sheet.files)


def _classes_in_paths(audio: list[str]) -> dict[str, str]:
    """Return each file's class, if a level of folders or a word in the names divides most."""
    readings = []
    for depth in range(max((file.count("/") for file in audio), default=0)):
        readings.append({file: file.split("/")[depth] for file in audio if file.count("/") > depth})
    in_names = {}
    for file in audio:
        for word in filter(names.is_class_name, WORD.findall(path_stem(file))):
            in_names[file] = word
    fitting = []
    for class_of in [*readings, in_names]:
        classes = set(map(str.casefold, class_of.values()))
        is_most = len(class_of) >= max(len(audio) / 2, FEWEST_SPEAKERS)
        are_splits = all(names.has_word(name, names.SPLIT) for name in classes)
        if is_most and 2 <= len(classes) <= MAX_CLASS_FOLDERS and not are_splits:
            fitting.append(class_of)
    return max(fitting, key=_are_named_as_classes, default={})


def _are_named_as_classes(class_of: dict[str, str]) -> bool:
    """Whether the names say so, and are not such as `cc` and `cd`, which may be anything."""
    classes = set(class_of.values())
    return any(map(names.is_class_name, classes)) or classes == {"0", "1"}


def _has_classes(sheet: Sheet) -> bool:
    """Whether a table has a label that is no mere score of another illness, such as the MMSE."""
    return any(names.illnesses_in(title) <= {"mood"} for title in label_columns(sheet))


def _paths_give_labels(link: Link, class_of: dict[str, str]) -> bool:
    """Whether the table lacks classes. Under names that may be anything, it lacks any label."""
    if _are_named_as_classes(class_of):
        return not _has_classes(link.sheet)
    spare = [title for title in link.sheet.columns if not names.names_a_circumstance(title)]
    return not any(could_be_label(link.sheet, t) for t in spare if t not in link.columns)


def _with_labels(link: Link, class_of: dict[str, str]) -> Link:
    """Label a table's rows by their files' paths. An id in two classes gets a row for each."""
    rows, labels, files_of_rows = [], [], []
    for row, files in enumerate(link.files):
        for label in sorted({class_of.get(file, "") for file in files}) or [""]:
            rows.append(row)
            labels.append(label)
            files_of_rows.append([file for file in files if class_of.get(file, "") == label])
    sheet = link.sheet.with_rows(rows).with_columns({"label": labels})
    return Link(sheet, link.columns, files_of_rows, link.holds_paths)
