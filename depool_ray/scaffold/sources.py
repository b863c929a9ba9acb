"""Point a draft at the table and its recordings: the user's own if it can, or else a copy."""

import posixpath
from dataclasses import replace
from os.path import isfile

from depool_ray.errors import some
from depool_ray.scaffold import names
from depool_ray.scaffold.draft import Draft
from depool_ray.scaffold.links import Link
from depool_ray.scaffold.patterns import from_table, pattern_for
from depool_ray.scaffold.questions import Question
from depool_ray.scaffold.tracks import find_tracks


def set_sources(draft: Draft, link: Link, speaker: str) -> Link:
    """Set `path`, `tables` and `audio`. Returns the link as the manifest's reader will see it."""
    folder, sheet = draft.folder, link.sheet
    if sheet.joined_on and (sheet.joined_on != {speaker} or "columns.speaker" in draft.questions):
        link = replace(link, sheet=replace(sheet, is_copy=True))
    if link.columns:
        link = _set_audio(draft, link, speaker)
    if link.sheet.is_copy:
        name = folder.free_name("recordings")
        draft.tables[name] = link.sheet
        draft.set("path", name)
        origin = some(sheet.files) or "the paths of the recordings"
        draft.assume(f"{name} is a copy, made from {origin}. Make later corrections in it.")
    else:
        draft.set("path", folder.from_grid(sheet.files[0]))
        for file in sheet.files[1:]:
            draft.declare("tables", folder.from_grid(file))
    return link


def _set_audio(draft: Draft, link: Link, speaker: str) -> Link:
    """Say how each row's recordings are found, and ask if several sets of them may be meant."""
    if link.alternatives:
        readings = [link, *(replace(other, sheet=link.sheet) for other in link.alternatives)]
        cause = f"The columns {some(one.columns[0] for one in readings)} all fit the files' names."
    else:
        has_roles = link.holds_paths and "keep" in draft.options
        readings = [link] if has_roles else find_tracks(draft.folder, link, speaker)
        cause = (
            "A person's recordings may be a talk's sides and its mix, versions of one, or visits."
        )

    link_of = {}
    for reading in readings if not link.holds_paths else ():
        if pattern := pattern_for(draft.folder, reading):
            link_of[from_table(draft.folder, link.sheet, pattern)] = reading
    if len(link_of) < len(readings):
        if len(readings) > 1:
            examples = some(dict.fromkeys(reading.all_files[0] for reading in readings))
            draft.doubts.append(f"{cause} Of such as {examples}, leave only the participant's.")
        return _with_audio_column(draft, readings[0])
    if len(readings) > 1:
        choices = {}
        for pattern, reading in link_of.items():
            choices[pattern] = f"for such as {some(next(filter(None, reading.files)), 3)}"
        draft.ask(Question("audio", f"Which files are the participant's? {cause}", choices))
    else:
        draft.set("audio", min(link_of))
    for reading in readings:
        draft.columns = dict.fromkeys(reading.columns, "finds the recordings") | draft.columns
    return link_of.get(draft.options["audio"], link)


def _with_audio_column(draft: Draft, link: Link) -> Link:
    """Use a column of paths as it is written, or else return a copy with a row per recording."""
    if link.holds_paths and (_is_as_written(link) or not link.all_files):
        draft.name_column("audio", link.columns[0])
        return link
    rows, recordings = [], []
    for row, files in enumerate(link.files):
        for file in files or ([] if link.holds_paths else [""]):
            rows.append(row)
            recordings.append(file)
    sheet = link.sheet.with_rows(rows)
    if link.holds_paths:
        del sheet.columns[link.columns[0]]
    for title in sheet.titled(names.TEXT_TITLE):  # a row's words are said once
        cells = zip(sheet.columns[title], rows, [-1, *rows], strict=False)
        sheet.columns[title] = [text if row != above else "" for text, row, above in cells]
    sheet = sheet.with_columns({"audio": list(map(draft.folder.from_grid, recordings))})
    return Link(sheet, ["audio"], [[file] if file else [] for file in recordings], True)


def _is_as_written(link: Link) -> bool:
    """Whether the cells of the user's own table lead straight to the link's files."""
    if link.sheet.is_copy:
        return False
    start = posixpath.dirname(link.sheet.files[0])
    for cell, files in zip(link.sheet.cells(link.columns[0]), link.files, strict=True):
        path = posixpath.normpath(posixpath.join(start, cell.replace("\\", "/")))
        if cell and not (files and (files == [path] or (posixpath.isabs(path) and isfile(path)))):
            return False
    return True
