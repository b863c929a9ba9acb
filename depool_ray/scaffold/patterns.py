"""From the files that each row of a table has, to a pattern that finds exactly those."""

import posixpath
import re
from collections.abc import Mapping, Sequence

from depool_ray.errors import BadInput
from depool_ray.importers.files import AUDIO_SUFFIXES, fold_path
from depool_ray.importers.manifest.files import files_by_row
from depool_ray.importers.turn_files import TURN_SUFFIXES
from depool_ray.scaffold.folder import Folder, suffix_of
from depool_ray.scaffold.links import Found, Link, find_ids, id_key

PLACEHOLDER = re.compile(r"(\{[^{}]*\})")


def pattern_for(folder: Folder, link: Link) -> str | None:
    """Return a pattern that finds each row's files and no others, or None if there is none."""
    if not link.recordings:
        return None
    start = posixpath.dirname(link.sheet.file) or "."
    if len(link.recordings) == 1:  # such as one RTTM file for all
        path = posixpath.relpath(link.recordings[0], start)
        return None if set(path) & set("{}*") else path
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
