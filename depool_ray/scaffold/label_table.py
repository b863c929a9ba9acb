"""Corpora with a table: choose the one that holds the labels, and settle its columns."""

import re
from dataclasses import replace

from depool_ray.corpora.tables.table import fold_title
from depool_ray.corpora.tables.values import fold_value
from depool_ray.corpora.turn_files.segments import INTERVIEWER
from depool_ray.errors import some
from depool_ray.scaffold.class_folders import Classes
from depool_ray.scaffold.draft import Draft
from depool_ray.scaffold.folder import Folder, Sheet, path_stem, read_sheets
from depool_ray.scaffold.links import FILE_TITLE, Link, id_key, link_to_recordings, speaker_columns
from depool_ray.scaffold.questions import (
    ask_about_numbered_ids,
    groupings,
    is_class_name,
    label_columns,
    set_label,
    with_labels_from,
)
from depool_ray.scaffold.sources import set_sources

TEXT_TITLE = re.compile(r"text|transcript(?:ion)?")

VISIT_TITLE = re.compile(
    r"(?:visit|session|ses|week|month|day|wave|timepoint|time|phase|assessment)(?:id|no|number)?|date"
)
MAX_ROLES = 5
NAME_COLUMNS = {"name": "name_start", "folder": "folder"}


def find_label_table(folder: Folder, classes: Classes | None) -> Link | None:
    """Return the table that is likeliest to hold the labels, linked to the recordings."""
    recordings = _without_interviewers(folder)
    links = []
    sheets = read_sheets(folder)
    for sheet in sheets:
        link = link_to_recordings(folder, sheet, recordings)
        if link is None and sheet.titled(TEXT_TITLE) and speaker_columns(sheet) and not recordings:
            link = Link(sheet, [], [[] for _ in sheet.rows])
        if link:
            links.append(link)
    if not links:
        return None
    best = max(links, key=_rank)
    folder.label_tables.update(link.sheet.file for link in links)
    merged, files = _with_its_other_parts(best, links)
    unused = sorted({link.sheet.file for link in links} - set(files))
    if unused:
        folder.remarks.append(f"Not used, though their ids fit too: {some(unused)}.")
    return merged if label_columns(merged.sheet) else _with_labels(merged, sheets, classes)


def _rank(link: Link) -> tuple[bool, bool, int]:
    return bool(link.recordings), bool(label_columns(link.sheet)), len(link.recordings)


def _with_labels(link: Link, sheets: list[Sheet], classes: Classes | None) -> Link:
    """Give a table without labels those of a table of speakers, or of the class folders."""
    for speaker in speaker_columns(link.sheet)[:1]:
        labelled = with_labels_from(sheets, link.sheet, speaker)
        if labelled:
            sheet, file = labelled
            return replace(link, sheet=replace(sheet, file=f"{sheet.file} and {file}"))
    if classes is None or not any(map(is_class_name, set(classes.label_of.values()))):
        return link
    labels = []
    for files in link.files:
        own = {classes.label_of.get(file, "") for file in files}
        labels.append(own.pop() if len(own) == 1 else "")
    sheet = link.sheet.with_column("label", labels)
    return replace(link, sheet=replace(sheet, file=f"{sheet.file} and the classes in the paths"))


def _without_interviewers(folder: Folder) -> list[str]:
    """Leave out `p01_interviewer.wav`, where each person's microphone has its own file."""
    kept = []
    for file in folder.audio:
        words = re.findall(r"[a-z]{4,}|inv", file.casefold())
        if not any(INTERVIEWER.fullmatch(word) for word in words):
            kept.append(file)
    if not len(folder.audio) / 3 <= len(kept) < len(folder.audio):
        return folder.audio
    left_out = sorted(set(folder.audio) - set(kept))
    folder.remarks.append(
        f"{len(left_out)} recordings, such as {left_out[0]}, are named after an interviewer. They "
        "are used only if the table names them."
    )
    return kept


def _with_its_other_parts(best: Link, links: list[Link]) -> tuple[Link, list[str]]:
    """Join tables with the same titles and other recordings, such as train.csv and test.csv."""
    parts = [best]
    covered = set(best.recordings)
    for link in links:
        is_alike = link.columns == best.columns and set(link.sheet.titles) == set(best.sheet.titles)
        if link is not best and is_alike and covered.isdisjoint(link.recordings):
            parts.append(link)
            covered.update(link.recordings)
    names = [part.sheet.file for part in parts]
    if len(parts) == 1:
        return best, names
    rows, files = [], []
    for part in parts:
        rows += part.sheet.rows
        files += part.files
    sheet = Sheet(best.sheet.titles, rows, " and ".join(dict.fromkeys(names)))
    return replace(best, sheet=sheet, files=files), names


def draft_label_table(folder: Folder, link: Link) -> Draft:
    """Return the draft for a table whose rows have been linked to the recordings."""
    draft = Draft(f"{len(link.recordings)} recordings, described by {link.sheet.file}")
    link = _with_roles_renamed(link)
    speaker = _speaker_column(link)
    if speaker is None:
        link = _ask_for_speaker(draft, link)
    elif set(link.columns[1:]) & set(label_columns(link.sheet)[:1]):
        link = _ask_about_repeated_ids(draft, link, speaker)
        speaker = None
    else:
        draft.name_column("speaker", speaker)
    label = set_label(draft, link.sheet, [*link.columns[:1], speaker or ""])
    if speaker and not ask_about_numbered_ids(draft, link.sheet, speaker, label):
        count = len(link.sheet.distinct(speaker))
        draft.assumptions.insert(0, f"the {count} values of {speaker} are different people.")
    if speaker and label:
        _set_visit(draft, link, speaker, label)
    _ask_for_role(draft, link.sheet)

    if link.columns:
        set_sources(draft, folder, link, speaker)
    else:
        draft.layout = f"the table {link.sheet.file}, with transcripts and no audio"
        draft.is_text = True
        draft.name_column("text", link.sheet.titled(TEXT_TITLE)[0])
        if link.sheet.is_usable_as_is:
            draft.set("path", link.sheet.file)
        else:
            draft.use_table(folder.free_name("transcripts"), link.sheet)
    return draft


def _role_columns(sheet: Sheet) -> list[str]:
    """Return the columns that say of each row whether the interviewer or the participant speaks."""
    titles = []
    for title in sheet.titles:
        values = sheet.distinct(title)
        interviewers = [value for value in values if INTERVIEWER.fullmatch(value)]
        if len(values) <= MAX_ROLES and 0 < len(interviewers) < len(values):
            titles.append(title)
    return titles


def _with_roles_renamed(link: Link) -> Link:
    """A `speaker` column that holds INV and PAR must make way for the people's ids."""
    for title in _role_columns(link.sheet):
        if fold_title(title) == "speaker":
            sheet = link.sheet.with_column("role", [row.get(title, "") for row in link.sheet.rows])
            titles = [other for other in sheet.titles if other != title]
            return replace(link, sheet=replace(sheet, titles=titles))
    return link


def _ask_for_role(draft: Draft, sheet: Sheet) -> None:
    for title in _role_columns(sheet)[:1]:
        roles = some(sheet.distinct(title))
        draft.ask(f"keep.{title}", f"which rows are the participant's? {title} holds {roles}.")


def _speaker_column(link: Link) -> str | None:
    sheet = link.sheet
    names_files = link.holds_paths or any(FILE_TITLE.fullmatch(fold_title(t)) for t in link.columns)
    for title in speaker_columns(sheet):
        # A bare `id` that is new in every row of a list of files may only number the files.
        is_bare = fold_title(title) in ("id", "code", "name")
        if not (is_bare and names_files and len(sheet.distinct(title)) == len(sheet.rows)):
            return title
    return None if names_files else link.columns[0]


def _ask_for_speaker(draft: Draft, link: Link) -> Link:
    """Ask which column names the people, and add those that the files' names suggest."""
    sheet = link.sheet
    files = [own[0] if own else "" for own in link.files]
    choices = [f"{link.columns[0]} if each file is another person"]
    for way, speakers in groupings([path_stem(file) for file in files if file]).items():
        if way in NAME_COLUMNS:
            remaining = iter(speakers)
            cells = [next(remaining) if file else f"row {row}" for row, file in enumerate(files, 2)]
            sheet = sheet.with_column(NAME_COLUMNS[way], cells)
            people = list(dict.fromkeys(speakers))
            choices.append(f"{NAME_COLUMNS[way]} if the {len(people)} people are {some(people, 3)}")
    draft.ask(
        "columns.speaker",
        "which column says who speaks? One person under two ids makes every score too good. "
        f"Write {'; or '.join(choices)}. The table has: {some(link.sheet.titles, 20)}.",
    )
    return replace(link, sheet=sheet)


def _ask_about_repeated_ids(draft: Draft, link: Link, speaker: str) -> Link:
    """One id is in two classes: each class counts from 1, or a person was recorded in both."""
    label = link.columns[1]
    cells = [f"{row.get(label, '')}/{row.get(speaker, '')}" for row in link.sheet.rows]
    draft.ask(
        "columns.speaker",
        f"the same {speaker} has more than one {label}. Write class_and_id if those are different "
        f"people. If they are one person, write {speaker} and add `visit: {label}` below it.",
    )
    return replace(link, sheet=link.sheet.with_column("class_and_id", cells))


def _set_visit(draft: Draft, link: Link, speaker: str, label: str) -> None:
    """Name the column of visits, if a speaker's label changes from row to row."""
    labelled = [row for row in link.sheet.rows if row.get(label)]
    if not _label_varies(labelled, [speaker], label):
        return
    for title in [*link.sheet.titled(VISIT_TITLE), *link.columns[1:]]:
        if title != label and not _label_varies(labelled, [speaker, title], label):
            if _share_recordings(link):
                draft.ask(
                    f"keep.{title}",
                    f"the names of the recordings do not give their {title}. At which one were "
                    f"they made? The table has: {some(link.sheet.distinct(title), 20)}.",
                )
                return
            draft.name_column("visit", title)
            draft.assumptions.append(f"each {title} of a speaker is a visit with its own label.")
            return
    others = [title for title in link.sheet.titles if title not in (speaker, label)]
    draft.ask(
        "columns.visit",
        f"a speaker's {label} differs between rows. Which column tells their visits apart? The "
        f"table has: {some(others, 20) or 'no other'}.",
    )


def _share_recordings(link: Link) -> bool:
    """Whether all of a speaker's rows were given the same recordings, for want of a better clue."""
    if link.holds_paths or len(link.columns) != 1:
        return False
    return len(link.recordings) < sum(len(files) for files in link.files)


def _label_varies(rows: list[dict[str, str]], titles: list[str], label: str) -> bool:
    labels: dict[tuple[str, ...], str] = {}
    for row in rows:
        key = tuple(id_key(row.get(title, "")) for title in titles)
        if labels.setdefault(key, fold_value(row[label])) != fold_value(row[label]):
            return True
    return False
