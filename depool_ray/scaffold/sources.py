"""Point a draft at a table's recordings and turn files: by patterns if they can, else by a copy."""

import posixpath
import re
from dataclasses import replace

from depool_ray.errors import some
from depool_ray.importers.turn_files import TURN_SUFFIXES
from depool_ray.scaffold.draft import Draft
from depool_ray.scaffold.folder import Folder
from depool_ray.scaffold.links import Link, columns_of_paths
from depool_ray.scaffold.patterns import pattern_for
from depool_ray.scaffold.people import PERHAPS_SPEAKER
from depool_ray.scaffold.sheets import Sheet
from depool_ray.scaffold.tracks import QUESTION, ask_for_track, find_tracks
from depool_ray.scaffold.turns import WHICH_TURNS, TurnFiles, find_turn_files, with_turn_files

Choices = dict[str, dict[str, str]]
"""For each option, the values that fit, each with what it would find."""


def set_sources(draft: Draft, folder: Folder, link: Link, speaker: str | None) -> None:
    """Set the draft's `path`, and the options that find each row's files."""
    # While it is open who is who, the most people that there may be.
    titles = [title for title, use in draft.columns.items() if use == PERHAPS_SPEAKER]
    owner = max(titles, key=lambda title: len(link.sheet.distinct(title)), default=None)
    people = link.sheet.cells(speaker or owner or link.columns[0])
    links, question = _readings(draft, folder, link, people)
    recordings = list(dict.fromkeys(file for one in links.values() for file in one.recordings))
    link = link.only(set(recordings))
    _describe(draft, link)
    column, named = _named_turn_files(folder, link)
    if folder.audio:
        folder.use(recordings, "recordings")
    elif not link.holds_paths:  # the ids were found in the names of transcripts
        named = {file: file for file in recordings}
    for title in link.sheet.titled(re.compile("voice")):
        draft.columns[title] = "voice"
    found = find_turn_files(
        draft, folder, recordings, min(len(set(people)), len(recordings)), named
    )

    choices: Choices = {}
    if folder.audio or link.holds_paths:
        choices |= _audio_choices(folder, links)
    if column and found.turns:
        choices["columns.turns"] = {column: ""} if _are_as_written(link, column, named) else {}
    elif found.turns:
        choices["turns"] = _turn_choices(folder, link, found.turns, speaker)
    if all(choices.values()) and not found.prose and name_own_table(draft, folder, link, speaker):
        for option, values in choices.items():
            _set_or_ask(draft, option, values, question if option == "audio" else WHICH_TURNS)
        return

    sheet = with_turn_files(draft, folder, _row_per_recording(links), found)
    if len(links) > 1:
        ask_for_track(draft, [(name, one.recordings[0]) for name, one in links.items()], question)
    if not folder.audio and not link.holds_paths:
        sheet = replace(sheet, titles=[title for title in sheet.titles if title != "audio"])
    use_copy(draft, folder, sheet, "recordings")


def name_own_table(draft: Draft, folder: Folder, link: Link, speaker: str | None) -> bool:
    """Name the user's own tables in the draft, if they serve as they are."""
    sheet = link.sheet
    if not sheet.is_usable_as_is or set(sheet.joined.values()) - {speaker}:
        return False
    draft.set("path", folder.from_grid(sheet.file))
    if sheet.joined:
        draft.set("tables", list(map(folder.from_grid, sheet.joined)))
    return True


def use_copy(draft: Draft, folder: Folder, sheet: Sheet, stem: str) -> None:
    """Give the draft a table that is derived from the user's own."""
    name = folder.free_name(stem)
    draft.use_table(name, sheet)
    draft.assumptions.append(f"{name} is made from {some(sheet.files)}. Make corrections in it.")


def _readings(
    draft: Draft, folder: Folder, link: Link, people: list[str]
) -> tuple[dict[str, Link], str]:
    """Return each way of giving the rows their recordings, by name, and the question among them."""
    if link.rivals:
        links = {link.columns[0]: link}
        links |= {title: Link(link.sheet, [title], files) for title, files in link.rivals.items()}
        return links, f"which column gives the names of the recordings? {some(links)} all fit."
    has_roles = link.holds_paths and "keep" in draft.options
    if has_roles or not folder.audio:
        return {"": link}, ""
    owners = []
    for name, files in zip(people, link.files, strict=True):
        owners += [(name, file) for file in files]
    tracks = find_tracks(folder, owners)
    if tracks.are_in_doubt or (tracks.interviewers and link.holds_paths):
        files_of: dict[str, set[str]] = {}
        for file, kind in tracks.of_file.items():
            files_of.setdefault(kind, set()).add(file)
        return {kind: link.only(files) for kind, files in files_of.items()}, QUESTION
    folder.pass_over(tracks.interviewers, "named after an interviewer")
    return {"": link.only(tracks.of_file.keys() - set(tracks.interviewers))}, ""


def _describe(draft: Draft, link: Link) -> None:
    """Show one row's files, and count the rows that have none."""
    for title in link.columns:
        draft.columns.setdefault(title, "finds the recordings")
    rows = list(zip(link.sheet.rows, link.files, strict=True))
    if link.recordings and not link.holds_paths:
        row, files = next(pair for pair in rows if pair[1])
        name = " and ".join(f"{title} {row[title]}" for title in link.columns)
        draft.assumptions.append(f"the row with {name} has {some(files, 3)}, and so on.")
    without = [row.get(link.columns[0], "") for row, files in rows if not files]
    if without:
        draft.assumptions.append(f"{len(without)} rows have no file here: {some(without, 3)}.")


def _named_turn_files(folder: Folder, link: Link) -> tuple[str | None, dict[str, str]]:
    """Return the table's column of turn files, and the one that it gives each recording."""
    start = posixpath.dirname(link.sheet.file)
    for title in columns_of_paths(link.sheet, TURN_SUFFIXES):
        named = {}
        for cell, files in zip(link.sheet.cells(title), link.files, strict=True):
            turn_file = folder.file_for(cell, start)
            if turn_file and len(files) == 1:
                named[files[0]] = turn_file
        if named:
            return title, named
    return None, {}


def _are_as_written(link: Link, title: str, meant: dict[str, str]) -> bool:
    """Whether a column's paths lead from the table to the file that each recording was given."""
    start = posixpath.dirname(link.sheet.file)
    for cell, files in zip(link.sheet.cells(title), link.files, strict=True):
        written = posixpath.normpath(posixpath.join(start, cell.replace("\\", "/")))
        if files and meant.get(files[0], written).casefold() != written.casefold():
            return False
    return True


def _audio_choices(folder: Folder, links: dict[str, Link]) -> Choices:
    link, *others = links.values()
    themselves = {file: file for file in link.recordings}
    if link.holds_paths and not others and _are_as_written(link, link.columns[0], themselves):
        return {"columns.audio": {link.columns[0]: ""}}
    values = {}
    for one in links.values():
        pattern = None if one.holds_paths and others else pattern_for(folder, one)
        if pattern is None:
            return {"audio": {}}
        values[pattern] = one.recordings[0]
    return {"audio": values}


def _turn_choices(
    folder: Folder, link: Link, kinds: list[TurnFiles], speaker: str | None
) -> dict[str, str]:
    values = {}
    for kind in kinds:
        pattern = _turns_pattern(folder, link, kind.of_recording, speaker)
        if pattern is None:
            return {}
        values[pattern] = kind.example
    return values


def _turns_pattern(
    folder: Folder, link: Link, of_recording: dict[str, str], speaker: str | None
) -> str | None:
    shared = set(of_recording.values())
    if len(shared) == 1:
        path = posixpath.relpath(shared.pop(), posixpath.dirname(link.sheet.file) or ".")
        return None if set(path) & set("{}*") else path
    columns = [speaker] if link.holds_paths and speaker else link.columns
    files = []
    for recordings in link.files:
        files.append([of_recording[file] for file in recordings if file in of_recording])
    return pattern_for(folder, Link(link.sheet, columns, files))


def _set_or_ask(draft: Draft, option: str, values: dict[str, str], question: str) -> None:
    if option.startswith("columns."):
        draft.name_column(option.removeprefix("columns."), min(values))
    elif len(values) == 1:
        draft.set(option, min(values))
    else:
        choices = [f'"{pattern}" for such as {file}' for pattern, file in values.items()]
        draft.ask(option, f"{question} Write {'; or '.join(choices)}; or a pattern of your own.")


def _row_per_recording(links: dict[str, Link]) -> Sheet:
    rows = []
    columns: dict[str, list[str]] = {"audio": [], "track": []}
    for track, link in links.items():
        for row, files in zip(link.sheet.rows, link.files, strict=True):
            for file in files or ([] if link.holds_paths and track else [""]):
                rows.append(row)
                columns["audio"].append(file)
                columns["track"].append(track)
    if len(links) == 1:
        del columns["track"]
    return replace(link.sheet, rows=rows).with_columns(columns)
