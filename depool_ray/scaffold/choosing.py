"""Choose the table that describes a folder's corpus, and complete it from the others."""

import re
from dataclasses import replace

from depool_ray.corpora.turn_files.names import INTERVIEWER
from depool_ray.errors import some
from depool_ray.scaffold.class_folders import Classes
from depool_ray.scaffold.draft import Sheet
from depool_ray.scaffold.folder import Folder
from depool_ray.scaffold.labels import is_class_name, label_columns, with_labels_from
from depool_ray.scaffold.links import Link, link_to_recordings, speaker_columns
from depool_ray.scaffold.sheets import read_sheets

TEXT_TITLE = re.compile(r"text|transcript(?:ion)?")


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
