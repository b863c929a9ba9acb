"""Point a draft at a table's recordings and turn files: by patterns if they can, else by a copy."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from depool_ray.corpora.files import AUDIO_SUFFIXES, fold_path
from depool_ray.corpora.manifest.files import files_by_row
from depool_ray.corpora.turn_files import TURN_SUFFIXES
from depool_ray.errors import BadInput, some
from depool_ray.scaffold.draft import Draft
from depool_ray.scaffold.folder import Folder, Sheet, suffix_of
from depool_ray.scaffold.links import Found, Link, find_ids, id_key
from depool_ray.scaffold.turns import TurnFiles, find_turn_files, set_voice, with_turns_column

PLACEHOLDER = re.compile(r"(\{[^{}]*\})")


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


def pattern_for(folder: Folder, link: Link) -> str | None:
    """Return a pattern that finds each row's files and no others, or None if there is none."""
    start = posixpath.dirname(link.sheet.file) or "."
    pattern = _pattern_of_paths(link, start) if link.holds_paths else _pattern_of_ids(link, start)
    if pattern is None or not _finds_exactly(pattern, folder, link, start):
        return None
    return pattern


def _pattern_of_paths(link: Link, start: str) -> str | None:
    """The cells are the ends of the paths, as `p01.wav` is of `clips/p01.wav`."""
    title = link.columns[0]
    templates = []
    for row, files in zip(link.sheet.rows, link.files, strict=True):
        for file in files:
            path = posixpath.relpath(file, start)
            if not fold_path(path).endswith(fold_path(row[title])):
                return None
            templates.append(f"{path[: -len(row[title])]}{{{title}}}")
    return _common_pattern(templates)


def _pattern_of_ids(link: Link, start: str) -> str | None:
    row_of = {}
    for row, files in zip(link.sheet.rows, link.files, strict=True):
        row_of.update(dict.fromkeys(files, row))
    found: dict[str, dict[str, Found]] = {}
    taken = None
    for title in link.columns:
        keys = {id_key(value) for value in link.sheet.values(title)}
        taken = found[title] = find_ids(list(row_of), keys, taken)
        if len(taken) < len(row_of):
            return None
    templates = []
    for file, row in row_of.items():
        marked = _template(file, {title: found[title][file] for title in link.columns}, row)
        templates.append(posixpath.relpath(marked, start))
    return _common_pattern(templates)


def _finds_exactly(pattern: str, folder: Folder, link: Link, start: str) -> bool:
    """Try a pattern with the manifest reader's own matcher."""
    rows = []
    for row in link.sheet.rows:
        rows.append({title: row.get(title, "") for title in link.columns})
    is_audio = suffix_of(link.recordings[0]) in AUDIO_SUFFIXES
    suffixes = AUDIO_SUFFIXES if is_audio else TURN_SUFFIXES
    try:
        found = files_by_row(folder.location / start, pattern, rows, suffixes)
    except BadInput:
        return False  # such as a brace in a file's name, or one recording in two formats
    for locations, files in zip(found, link.files, strict=True):
        if set(locations) != {folder.location / file for file in files}:
            return False
    return True


def _template(path: str, ids: Mapping[str, Found], row: Mapping[str, str]) -> str:
    """Return a path with `{title}` in place of the id that each of these columns gives it."""
    for title, found in sorted(ids.items(), key=lambda item: -item[1].start):
        spelled = path[found.start : found.end]
        padding = (
            f":0{len(spelled)}" if spelled.isdigit() and len(spelled) > len(row[title]) else ""
        )
        path = f"{path[: found.start]}{{{title}{padding}}}{path[found.end :]}"
    return path


def _common_pattern(templates: Sequence[str]) -> str | None:
    """Return one pattern that covers paths in which the ids are replaced by placeholders.

    Returns None where they have no common shape. The pattern may match further files.
    """
    # 7 is padded to 007, and 123 needs no padding: the padded placeholder serves both.
    for padded in set(re.findall(r"\{[^{}]*:0\d+\}", " ".join(set(templates)))):
        plain = padded.rpartition(":")[0] + "}"
        templates = [path.replace(plain, padded) for path in templates]
    paths = [path.split("/") for path in set(templates)]
    if len({len(names) for names in paths}) == 1:
        return _joined([_common_name(set(names)) for names in zip(*paths, strict=True)])

    # The depth varies, so `**` stands on each side of the names that hold the ids.
    holders = [[name for name in names[:-1] if "{" in name] for names in paths]
    if len({len(names) for names in holders}) > 1:
        return None
    pattern: list[str | None] = ["**"]
    for names in zip(*holders, strict=True):
        pattern += [_common_name(set(names)), "**"]
    return _joined([*pattern, _common_name({names[-1] for names in paths})])


def _joined(names: Sequence[str | None]) -> str | None:
    if None in names:
        return None
    return "/".join(name for name in names if name)


def _common_name(names: set[str]) -> str | None:
    """Return a pattern for the names at one depth, with `*` where they differ."""
    split = [PLACEHOLDER.split(name) for name in names]
    if len({tuple(parts[1::2]) for parts in split}) > 1:
        return None
    pattern = ""
    for texts in zip(*split, strict=True):
        if len(set(texts)) == 1:
            pattern += texts[0]
            continue
        # Only the separators next to an id, and the suffix, are worth keeping.
        opening = posixpath.commonprefix(texts)[:1] if pattern else ""
        ending = posixpath.commonprefix([text[::-1] for text in texts])[::-1]
        closing = re.search(r"\.\w+$|[\W_]$", ending)
        closing_text = closing[0] if closing else ""
        if opening.isalnum() or min(map(len, texts)) < len(opening + closing_text):
            opening = ""
        pattern += f"{opening}*{closing_text}"
    return pattern
