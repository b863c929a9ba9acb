"""Point a draft at a table's recordings and turn files: by patterns if they can, else by a copy."""

import posixpath
from dataclasses import replace

from depool_ray.errors import some
from depool_ray.scaffold.draft import Draft, Sheet
from depool_ray.scaffold.folder import Folder
from depool_ray.scaffold.links import Link
from depool_ray.scaffold.patterns import pattern_for
from depool_ray.scaffold.turns import TurnFiles, find_turn_files, set_voice, with_turns_column


def set_sources(draft: Draft, folder: Folder, link: Link, speaker: str | None) -> None:
    """Set the draft's `path`, and the options that find each row's files."""
    _describe(draft, folder, link)
    turn_files = None
    if not {"turns", "start"} & {title.casefold() for title in link.sheet.titles}:
        turn_files = find_turn_files(folder, link.recordings)
    if turn_files:
        set_voice(draft, turn_files, link.sheet)

    options = _options_for_own_table(folder, link, turn_files, speaker)
    if options is not None:
        draft.set("path", link.sheet.file)
        for option, value in options.items():
            draft.set(option, value)
        return
    sheet = _row_per_recording(link)
    if turn_files:
        sheet = with_turns_column(sheet, turn_files)
    name = folder.free_name("recordings")
    draft.use_table(name, sheet)
    draft.assumptions.append(
        f"{name} lists each recording with its row of {link.sheet.file}. It is a copy: make "
        "later corrections there."
    )


def _describe(draft: Draft, folder: Folder, link: Link) -> None:
    """Show one row's files, and count what is left over on each side."""
    if not link.holds_paths:
        row, files = next(pair for pair in zip(link.sheet.rows, link.files, strict=True) if pair[1])
        name = " and ".join(f"{title} {row[title]}" for title in link.columns)
        draft.assumptions.append(f"the row with {name} has {some(files, 3)}, and so on.")
    rows_without_file = sum(not files for files in link.files)
    if rows_without_file:
        folder.remarks.append(f"Rows whose recording was not found here: {rows_without_file}.")
    linked = set(link.recordings)
    unlinked = [file for file in folder.audio if file not in linked]
    if unlinked:
        folder.remarks.append(f"Recordings without a row: {some(unlinked, 3)}.")


def _options_for_own_table(
    folder: Folder, link: Link, turn_files: TurnFiles | None, speaker: str | None
) -> dict[str, str] | None:
    """Return the options under which the user's own table serves, or None if there are none."""
    if not link.sheet.is_usable_as_is:
        return None
    options = {}
    if not _paths_are_as_written(link):
        pattern = pattern_for(folder, link)
        if pattern is None:
            return None
        options["audio"] = pattern
    elif link.columns[0].casefold() != "audio":
        options["columns.audio"] = link.columns[0]
    if turn_files:
        pattern = _turns_pattern(folder, link, turn_files, speaker)
        if pattern is None:
            return None
        options["turns"] = pattern
    return options


def _paths_are_as_written(link: Link) -> bool:
    if not link.holds_paths:
        return False
    start = posixpath.dirname(link.sheet.file)
    for row, files in zip(link.sheet.rows, link.files, strict=True):
        written = row.get(link.columns[0], "").replace("\\", "/")
        path = posixpath.normpath(posixpath.join(start, written))
        if files and files[0].casefold() != path.casefold():
            return False
    return True


def _turns_pattern(
    folder: Folder, link: Link, turn_files: TurnFiles, speaker: str | None
) -> str | None:
    of_recording = turn_files.of_recording
    shared = set(of_recording.values())
    if len(shared) == 1:
        path = posixpath.relpath(shared.pop(), posixpath.dirname(link.sheet.file) or ".")
        return None if set(path) & set("{}*") else path
    columns = [speaker] if link.holds_paths and speaker else link.columns
    files = []
    for recordings in link.files:
        files.append([of_recording[file] for file in recordings if file in of_recording])
    return pattern_for(folder, replace(link, columns=columns, files=files, holds_paths=False))


def _row_per_recording(link: Link) -> Sheet:
    rows, cells = [], []
    for row, files in zip(link.sheet.rows, link.files, strict=True):
        for file in files or [""]:
            rows.append(row)
            cells.append(file)
    return Sheet(link.sheet.titles, rows).with_column("audio", cells)
