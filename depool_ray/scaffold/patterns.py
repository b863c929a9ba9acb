"""From the files that each row of a table has, to a pattern that finds exactly those."""

import posixpath
import re
from collections import Counter

from depool_ray.errors import BadInput
from depool_ray.importers.files import AUDIO_SUFFIXES
from depool_ray.importers.manifest.files import files_by_row
from depool_ray.importers.turn_files import TURN_SUFFIXES
from depool_ray.scaffold.folder import Folder, suffix_of
from depool_ray.scaffold.links import Link
from depool_ray.scaffold.sheets import shape_of

PLACEHOLDER = re.compile(r"(\{[^{}]*\})")


def pattern_for(folder: Folder, link: Link) -> str | None:
    """Return a pattern that finds each row's files and no others, or None if there is none."""
    start = posixpath.dirname(link.sheet.file) or "."
    if not link.recordings:  # they lie elsewhere, where the cells say
        return f"{{{link.columns[0]}}}"
    readings = []
    for row, files in zip(link.sheet.rows, link.files, strict=True):
        for file in files:
            readings.append(_templates(posixpath.relpath(file, start), row, link.columns))
    # An id may fit a path twice, as 1 fits `1/1.wav`. Most paths show which place is meant.
    counts = Counter(shape_of(template) for templates in readings for template in templates)
    pattern = _common_pattern([max(own, key=lambda one: counts[shape_of(one)]) for own in readings])
    if pattern == f"{{{link.columns[0]}}}" and not link.is_partial:
        return pattern  # the cells are the paths, which may lead out of the table's folder
    return pattern if pattern and _finds_exactly(pattern, folder, link, start) else None


def _templates(path: str, row: dict[str, str], columns: list[str]) -> list[str]:
    """Return the ways to write a path with `{title}` in place of the row's cell in each column."""
    templates = [path]
    for title in columns:
        cell = posixpath.normpath(row.get(title, "").replace("\\", "/"))
        spelling = re.compile(rf"(?<![\d{{])(0*){re.escape(cell)}(?![\d}}])", re.IGNORECASE)
        marked = []
        for template in templates:
            for match in spelling.finditer(template):
                padding = f":0{len(match[0])}" if match[1] else ""
                marked.append(
                    f"{template[: match.start()]}{{{title}{padding}}}{template[match.end() :]}"
                )
        templates = marked or templates
    return templates


def _common_pattern(templates: list[str]) -> str | None:
    """Return one pattern that covers the templates, and perhaps further files."""
    # 7 is padded to 007, and 123 needs no padding: the padded placeholder serves both.
    for padded in set(re.findall(r"\{[^{}]*:0\d+\}", " ".join(set(templates)))):
        templates = [one.replace(padded.rpartition(":")[0] + "}", padded) for one in templates]
    paths = [template.split("/") for template in set(templates)]
    if len(set(map(len, paths))) > 1:  # `**` stands on each side of a folder that holds the id
        for path in paths:
            holders = [name for name in path[:-1] if "{" in name]
            path[:-1] = ["**", holders[0], "**"] if holders else ["**"]
    if len(set(map(len, paths))) != 1:
        return None
    pattern = []
    for names in zip(*paths, strict=True):
        split = [PLACEHOLDER.split(name) for name in set(names)]
        if len({tuple(parts[1::2]) for parts in split}) > 1:
            return None
        pattern.append("".join(_common_text(set(texts)) for texts in zip(*split, strict=True)))
    return "/".join(pattern)


def _common_text(texts: set[str]) -> str:
    """Return the texts' shared beginning and ending, with `*` where they differ."""
    if len(texts) == 1:
        return min(texts)
    beginning = posixpath.commonprefix(list(texts)).rstrip("0123456789")
    ending = posixpath.commonprefix([text[len(beginning) :][::-1] for text in texts])[::-1]
    return beginning + "*" + re.sub(r"^[^\W_]+", "", ending)


def _finds_exactly(pattern: str, folder: Folder, link: Link, start: str) -> bool:
    """Try a pattern with the manifest reader's own matcher."""
    rows = [{title: row.get(title, "") for title in link.columns} for row in link.sheet.rows]
    suffixes = AUDIO_SUFFIXES if suffix_of(link.recordings[0]) in AUDIO_SUFFIXES else TURN_SUFFIXES
    try:
        found = files_by_row(folder.location / start, pattern, rows, suffixes)
    except BadInput:
        return False  # such as a brace in a file's name, or one recording in two formats
    for locations, files in zip(found, link.files, strict=True):
        if set(locations) != {folder.location / file for file in files}:
            return False
    return True
