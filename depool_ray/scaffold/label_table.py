"""Corpora with a table: choose the main one, and settle its columns."""

import re
from collections import Counter
from dataclasses import replace

from depool_ray.errors import BadInput, some
from depool_ray.importers.tables.table import fold_title
from depool_ray.importers.turn_files import TURN_SUFFIXES
from depool_ray.importers.turn_files.segments import INTERVIEWER
from depool_ray.scaffold.class_folders import Classes
from depool_ray.scaffold.draft import Draft
from depool_ray.scaffold.folder import Folder, suffix_of
from depool_ray.scaffold.joins import (
    FEATURE_TABLE_MEASURES,
    contradicts,
    shared_column,
    with_other_tables,
)
from depool_ray.scaffold.labels import is_class_name, label_columns, set_label
from depool_ray.scaffold.links import Link, columns_of_paths, link_to_recordings, speaker_columns
from depool_ray.scaffold.people import FEWEST_SPEAKERS, VISIT_TITLE, set_speaker, set_visit
from depool_ray.scaffold.sheets import Sheet, read_sheets
from depool_ray.scaffold.sources import name_own_table, set_sources, use_copy
from depool_ray.scaffold.turns import look_into

TEXT_TITLE = re.compile(r"text|transcript(?:ion)?s?")
EDGE_TITLE = re.compile(r"(?:start|begin|end|stop)(?:time)?(?:s|sec|ms)?")
DATE = re.compile(r"\d{4}-\d\d?-\d\d?|\d\d?[./-]\d\d?[./-]\d{2,4}|^[^\W\d_]{2,}")
MAX_ROLES = 5
FEWEST_FEATURES = 3


def draft_label_table(folder: Folder, classes: Classes | None) -> Draft | None:
    """Return the draft for the table that names the recordings, or holds the text or features."""
    sheets = read_sheets(folder)
    link = _main_table(folder, sheets)
    if link is None:
        return None
    folder.use(link.sheet.files, "tables")
    link = _with_roles_renamed(_with_labels_from_paths(link, classes))
    draft = Draft(f"{len(link.recordings)} recordings, described by {some(link.sheet.files)}")
    link, speaker = set_speaker(draft, folder, link)
    sheet = link.sheet
    taken = [*link.columns[:1], *draft.columns, *sheet.titled(VISIT_TITLE), *_role_columns(sheet)]
    label = set_label(draft, sheet, taken)
    if speaker and label:
        set_visit(draft, link, speaker, label)
    _settle_roles_and_times(draft, link)
    for title in _text_columns(sheet)[:1]:
        draft.name_column("text", title)
        draft.has_text = True

    if not folder.audio and not (link.holds_paths and link.recordings):
        _use_without_audio(draft, folder, link, sheets)
    if link.recordings or draft.has_audio:
        set_sources(draft, folder, link, speaker)
    elif not name_own_table(draft, folder, link, speaker):
        use_copy(draft, folder, sheet, "transcripts" if draft.has_text else "labels")
    if label:
        _ask_if_labels_disagree(draft, folder, link, label, sheets)
    draft.account_for(sheet)
    return draft


def _main_table(folder: Folder, sheets: list[Sheet]) -> Link | None:
    """Return the table that says most of the recordings, with the columns of those that join it."""
    recordings = folder.audio or _transcripts(folder)
    links = []
    for sheet in sheets:
        link = link_to_recordings(folder, sheet, recordings)
        if link is None and not folder.audio:
            link = Link(sheet, [], [[] for _ in sheet.rows])
        if link:
            links.append(link)
    links = [_with_its_other_parts(link, links) for link in links]
    most = max((len(link.recordings) for link in links), default=0)
    joined = []
    for link in sorted(links, key=lambda link: _rank(link, most), reverse=True):
        others = [one for one in sheets if one.file not in link.sheet.joined]
        if link.sheet.joined:  # its own first part
            others = [one for one in others if one.file != link.sheet.file]
        link = replace(link, sheet=with_other_tables(folder, link.sheet, link.columns, others))
        if link.columns or _text_columns(link.sheet) or _feature_table(link, sheets):
            if label_columns(link.sheet):
                return link
            joined.append(link)
    return next((link for link in joined if link.columns or speaker_columns(link.sheet)), None)


def _rank(link: Link, most: int) -> tuple[int, ...]:
    """A list of files or of turns says more than a list of people, which can be joined to it."""
    sheet, has_labels = link.sheet, bool(label_columns(link.sheet))
    return (
        bool(link.recordings),
        len(link.recordings) >= (0.5 if has_labels else 0.9) * most,
        len(sheet.measures) < FEATURE_TABLE_MEASURES,
        link.holds_paths,
        link.holds_paths and bool(sheet.titled(EDGE_TITLE)),
        bool(_text_columns(sheet)),
        has_labels,
        len(link.recordings),
    )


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


def _text_columns(sheet: Sheet) -> list[str]:
    titles = sheet.titled(TEXT_TITLE)
    paths = columns_of_paths(replace(sheet, titles=titles), TURN_SUFFIXES)
    return [title for title in titles if title not in paths and len(sheet.distinct(title)) > 1]


def _feature_table(link: Link, sheets: list[Sheet]) -> Sheet | None:
    """Return the table with the most measures of speech, if it is about the link's people."""
    for table in sorted(sheets, key=lambda table: -len(table.measures)):
        if len(table.measures) < FEWEST_FEATURES:
            break
        if table.file in link.sheet.files or shared_column(link.sheet, link.columns, table):
            return table
    return None


def _use_without_audio(draft: Draft, folder: Folder, link: Link, sheets: list[Sheet]) -> None:
    table = _feature_table(link, sheets)
    if table:
        draft.features = folder.from_grid(table.file)
        folder.use([table.file], "features")
        for title in table.measures:
            draft.columns.setdefault(title, "features")
    # A list of recordings with nothing else to go on is taken to mean audio that lies elsewhere.
    draft.has_audio = link.holds_paths and not (table or draft.has_text)
    if not draft.has_audio:
        held = "features" if table else "transcripts"
        draft.layout = f"{held} and no audio, described by {some(link.sheet.files)}"


def _with_its_other_parts(link: Link, links: list[Link]) -> Link:
    """Join tables with the same titles and other recordings, such as train.csv and test.csv."""
    sheet, files, covered = link.sheet, link.files, set(link.recordings)
    for other in links:
        is_alike = other.columns == link.columns and set(other.sheet.titles) == set(sheet.titles)
        if other is not link and is_alike and covered and covered.isdisjoint(other.recordings):
            parts = sheet.joined | {other.sheet.file: ""}
            sheet = Sheet(sheet.titles, sheet.rows + other.sheet.rows, sheet.file, joined=parts)
            files = files + other.files
            covered.update(other.recordings)
    return link if sheet is link.sheet else Link(sheet, link.columns, files, link.holds_paths)


def _with_labels_from_paths(link: Link, classes: Classes | None) -> Link:
    """Label the rows by the class in their files' paths, if the table has none or cannot be right.

    An id with files in two classes gets a row for each, and the table's cells belong to neither.
    """
    if classes is None or not any(map(is_class_name, set(classes.label_of.values()))):
        return link
    by_class: list[dict[str, list[str]]] = []
    for files in link.files:
        by_class.append({})
        for file in files:
            by_class[-1].setdefault(classes.label_of.get(file, ""), []).append(file)
    in_two = [len(own.keys() - {""}) > 1 for own in by_class]
    # With one row each and files in both, people were all asked for `positive` and `negative`.
    are_tasks = classes.depth is None or (
        sum(in_two) > 0.9 * len(in_two) and not link.shares_recordings
    )
    if label_columns(link.sheet) and (are_tasks or not any(in_two)):
        return link
    rows, labels, files_of_rows = [], [], []
    for row, own, is_in_two in zip(link.sheet.rows, by_class, in_two, strict=True):
        for label, files in own.items() or [("", [])]:
            if not (is_in_two and files in files_of_rows):
                rows.append({title: row[title] for title in link.columns} if is_in_two else row)
                labels.append(label)
                files_of_rows.append(files)
    sheet = replace(link.sheet, rows=rows).with_columns({"label": labels})
    return Link(sheet, link.columns, files_of_rows, link.holds_paths)


def _role_columns(sheet: Sheet) -> list[str]:
    """Return the columns that say of each row whether the interviewer or the participant speaks."""
    titles = []
    for title in sheet.titles:
        values = sheet.distinct(title)
        if len(values) <= MAX_ROLES and 0 < sum(
            map(bool, map(INTERVIEWER.fullmatch, values))
        ) < len(values):
            titles.append(title)
    return titles


def _with_roles_renamed(link: Link) -> Link:
    """A `speaker` column that holds INV and PAR must make way for the people's ids."""
    for title in _role_columns(link.sheet):
        if fold_title(title) == "speaker":
            sheet = link.sheet.with_columns({"role": link.sheet.cells(title)})
            titles = [other for other in sheet.titles if other != title]
            return replace(link, sheet=replace(sheet, titles=titles))
    return link


def _settle_roles_and_times(draft: Draft, link: Link) -> None:
    sheet = link.sheet
    for title in _role_columns(sheet)[:1]:
        roles = some(sheet.distinct(title))
        draft.ask(f"keep.{title}", f"which rows are the participant's? {title} holds {roles}.")
    for title in sheet.titled(EDGE_TITLE):
        if any(map(DATE.search, sheet.distinct(title))):
            draft.ignore(title, "it holds no times within a recording")
        elif sheet.distinct(title):
            draft.columns[title] = "where the participant's speech starts or ends"
            draft.has_turns = True


def _ask_if_labels_disagree(
    draft: Draft, folder: Folder, link: Link, label: str, sheets: list[Sheet]
) -> None:
    for table in sheets:
        if table.file != link.sheet.file and contradicts(table, link.sheet, link.columns, label):
            cause = (
                f"{link.sheet.file} and {table.file} give some people different values of {label}."
            )
            if draft.tables:
                raise BadInput(f"{cause} Move the wrong one out of {folder.root}.")
            right = draft.options["path"]
            draft.ask(
                "path",
                f"{cause} Write {right} if that is right. Otherwise move it away, delete this grid "
                "and run `init` again.",
            )
