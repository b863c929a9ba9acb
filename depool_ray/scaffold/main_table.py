"""Find the table that describes the recordings, with the columns of all that belong to it."""

import posixpath
from collections import Counter
from dataclasses import replace

from depool_ray.importers.turn_files import TURN_SUFFIXES
from depool_ray.scaffold import names
from depool_ray.scaffold.class_folders import (
    Classes,
    find_classes,
    table_of_classes,
    with_labels_from_paths,
)
from depool_ray.scaffold.folder import Folder, path_stem, suffix_of
from depool_ray.scaffold.joins import FEATURE_TABLE_MEASURES, shared_column, with_other_tables
from depool_ray.scaffold.labels import could_be_label, label_columns
from depool_ray.scaffold.links import Link, columns_of_paths, link_to_recordings, speaker_columns
from depool_ray.scaffold.people import FEWEST_SPEAKERS
from depool_ray.scaffold.sheets import Sheet
from depool_ray.scaffold.turns import look_into

FEWEST_FEATURES = 3


def find_main_table(folder: Folder, sheets: list[Sheet]) -> Link | None:
    """Return the study's table with each row's files, or else a table of its class folders."""
    link, classes = _best_table(folder, sheets), find_classes(folder)
    if classes is None:
        return link
    if link is None:
        return table_of_classes(classes)
    return with_labels_from_paths(link, classes) if _paths_give_labels(link, classes) else link


def _best_table(folder: Folder, sheets: list[Sheet]) -> Link | None:
    recordings = folder.audio or _transcripts(folder)
    links = []
    for sheet in sheets:
        link = link_to_recordings(folder, sheet, recordings)
        if link or not folder.audio:
            links.append(link or Link(sheet, [], [[] for _ in sheet.rows]))
    links = [_with_its_other_parts(link, links) for link in links]
    most = max((len(link.recordings) for link in links), default=0)
    without_labels = []
    for link in sorted(links, key=lambda link: _rank(link, most), reverse=True):
        link = replace(link, sheet=with_other_tables(folder, link.sheet, link.columns, sheets))
        if link.columns or text_columns(link.sheet) or feature_table(link, sheets):
            if label_columns(link.sheet):
                return link
            if link.columns or speaker_columns(link.sheet):
                without_labels.append(link)
    return next(iter(without_labels), None)


def _rank(link: Link, most: int) -> tuple[int, ...]:
    """A list of files or of turns says more than a list of people, which can be joined to it."""
    sheet, has_labels = link.sheet, bool(label_columns(link.sheet))
    return (
        bool(link.recordings),
        len(link.recordings) >= (0.5 if has_labels else 0.9) * most,
        len(sheet.measures) < FEATURE_TABLE_MEASURES,
        link.holds_paths,
        link.holds_paths and bool(sheet.titled(names.EDGE_TITLE)),
        bool(text_columns(sheet)),
        has_labels,
        len(link.recordings),
    )


def _with_its_other_parts(link: Link, links: list[Link]) -> Link:
    """Stack tables with the same titles and other recordings: one for each split, or each class."""
    parts, covered = [link], set(link.recordings)
    for other in links:
        is_alike = other.columns == link.columns and {*other.sheet.titles} == {*link.sheet.titles}
        if is_alike and covered and other.recordings and covered.isdisjoint(other.recordings):
            parts.append(other)
            covered.update(other.recordings)
    if len(parts) == 1:
        return link
    files = [part.sheet.file for part in parts]
    sheet = Sheet(link.sheet.titles, [row for part in parts for row in part.sheet.rows], files)
    classes = _classes_of_tables(files)
    if classes and not _has_classes(sheet):
        labels = [name for name, part in zip(classes, parts, strict=True) for _ in part.sheet.rows]
        sheet = sheet.with_columns({"label": labels})
        in_one_folder = len(set(map(posixpath.dirname, files))) == 1
        if in_one_folder and all(part.sheet.path for part in parts):
            sheet.path = dict(zip(classes, files, strict=True))
    return Link(sheet, link.columns, [own for p in parts for own in p.files], link.holds_paths)


def _classes_of_tables(files: list[str]) -> list[str] | None:
    """Return the words that tell the tables apart, unless those are splits, sites or numbers."""
    words = [path_stem(file).replace("/", " ").replace("_", " ").split() for file in files]
    shared = set.intersection(*map(set, words))
    classes = ["_".join(word for word in own if word not in shared) for own in words]
    for name in classes:
        is_other = names.has_word(name, names.SPLIT) or names.names_a_circumstance(name)
        if is_other or not name or names.has_word(name, r"\d+"):
            return None
    return classes if len(set(classes)) == len(files) else None


def _has_classes(sheet: Sheet) -> bool:
    """Whether a table has a label that is no mere score of another illness, such as the MMSE."""
    return any(names.illnesses_in(title) <= {"mood"} for title in label_columns(sheet))


def _paths_give_labels(link: Link, classes: Classes) -> bool:
    """Whether the table has no label, or gives one label to files of two class folders."""
    sheet = link.sheet
    if not classes.are_named_as_classes:
        spare = [title for title in sheet.titles if title not in link.columns]
        spare = [title for title in spare if not names.names_a_circumstance(title)]
        return not label_columns(sheet) and not any(could_be_label(sheet, t) for t in spare)
    if not _has_classes(sheet):
        return True
    in_two = [len(set(map(classes.label_of.get, files)) - {None}) > 1 for files in link.files]
    # Where nearly all have files in both, people were asked about `positive` and `negative` things.
    return classes.depth is not None and 0 < sum(in_two) <= 0.9 * len(in_two)


def _transcripts(folder: Folder) -> list[str]:
    """Return the commonest kind of file in a folder without audio, if such files hold words."""
    suffixes = Counter(suffix_of(file) for file in folder.files if suffix_of(file) in TURN_SUFFIXES)
    for suffix, count in suffixes.most_common():
        files = [file for file in folder.files if suffix_of(file) == suffix]
        if count >= 2 * FEWEST_SPEAKERS:
            kind = look_into(folder, {file: file for file in files})
            if kind.has_words or kind.is_prose:
                return files
    return []


def text_columns(sheet: Sheet) -> list[str]:
    """Return the columns that hold transcripts."""
    titles = sheet.titled(names.TEXT_TITLE)
    paths = columns_of_paths(replace(sheet, titles=titles), TURN_SUFFIXES)
    return [title for title in titles if title not in paths and len(sheet.distinct(title)) > 1]


def feature_table(link: Link, sheets: list[Sheet]) -> Sheet | None:
    """Return the table with the most measures of speech, if it is about the link's people."""
    for table in sorted(sheets, key=lambda table: -len(table.measures)):
        if len(table.measures) < FEWEST_FEATURES:
            break
        if table.file in link.sheet.files or shared_column(link.sheet, link.columns, table):
            return table
    return None
