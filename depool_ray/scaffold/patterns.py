"""From the files that each row of a table has, to the pattern for them in a grid."""

import posixpath
import re
from contextlib import suppress

from depool_ray.errors import BadInput
from depool_ray.importers.files import AUDIO_SUFFIXES
from depool_ray.importers.manifest.files import files_by_row
from depool_ray.importers.turn_files import TURN_SUFFIXES
from depool_ray.scaffold.folder import Folder, suffix_of
from depool_ray.scaffold.links import Link
from depool_ray.scaffold.sheets import Sheet

PLACEHOLDER = re.compile(r"(\{[^{}]*\})")
# An id may be in a path twice, as in `1/1.wav`: all of its places count, the first, or the last.
PLACES = (slice(None), slice(1), slice(-1, None))


def pattern_for(folder: Folder, link: Link) -> str | None:
    """Return a pattern by which the manifest's reader finds exactly each row's files, if any."""
    suffixes = AUDIO_SUFFIXES if suffix_of(link.all_files[0]) in AUDIO_SUFFIXES else TURN_SUFFIXES
    wanted = [{folder.location / file for file in files} for files in link.files]
    for places in PLACES:
        pattern = covering_pattern(link, places)
        with suppress(BadInput):  # such as for a brace in a file's name
            found = files_by_row(folder.location, pattern, _rows(link), suffixes)
            if list(map(set, found)) == wanted:
                return pattern
    return None


def covering_pattern(link: Link, places: slice = PLACES[0]) -> str:
    """Return a pattern that finds each row's files, and perhaps further ones."""
    templates = []
    for row, files in zip(_rows(link), link.files, strict=True):
        templates += [_template(file, row, places) for file in files]
    return _common_pattern(templates)


def _rows(link: Link) -> list[dict[str, str]]:
    cells = {title: link.sheet.cells(title) for title in link.columns}
    return [{title: cells[title][row] for title in cells} for row in range(len(link.sheet))]


def from_table(folder: Folder, sheet: Sheet, pattern: str) -> str:
    """Return a pattern as the grid must spell it, which is from the table's own folder."""
    if sheet.is_copy:
        return folder.from_grid(pattern)
    return posixpath.relpath(pattern, posixpath.dirname(sheet.files[0]) or ".")


def _template(path: str, row: dict[str, str], places: slice) -> str:
    """Return a path with `{title}` in place of each of the row's cells."""
    for title, cell in row.items():
        spelled = re.escape(posixpath.normpath(cell.replace("\\", "/")))
        matches = re.finditer(rf"(?<![\d{{])(0*){spelled}(?![\d}}])", path, re.IGNORECASE)
        for match in reversed(list(matches)[places]):
            padding = f":0{len(match[0])}" if match[1] else ""
            path = f"{path[: match.start()]}{{{title}{padding}}}{path[match.end() :]}"
    return path


def _common_pattern(templates: list[str]) -> str:
    """Return one pattern that covers the paths, with the placeholders that they all have."""
    # 7 is padded to 007, and 123 needs no padding: the padded placeholder serves both.
    for padded in set(re.findall(r"\{[^{}]*:0\d+\}", " ".join(templates))):
        templates = [one.replace(padded.rpartition(":")[0] + "}", padded) for one in templates]
    paths = [template.split("/") for template in set(templates)]
    if len(set(map(len, paths))) > 1:  # `**` stands on each side of a folder that holds the id
        held = {name for path in paths for name in path[:-1] if "{" in name}
        paths = [["**", *([min(held), "**"] if held else []), path[-1]] for path in paths]
    pattern = []
    for names in zip(*paths, strict=True):
        split = [PLACEHOLDER.split(name) for name in set(names)]
        if len({tuple(parts[1::2]) for parts in split}) > 1:
            split = [[PLACEHOLDER.sub("*", name)] for name in set(names)]
        pattern.append("".join(_common_text(set(texts)) for texts in zip(*split, strict=True)))
    return "/".join(pattern)


def _common_text(texts: set[str]) -> str:
    """Return the texts' shared beginning and ending, with `*` where they differ."""
    if len(texts) == 1:
        return min(texts)
    beginning = posixpath.commonprefix(list(texts)).rstrip("0123456789*")
    ending = posixpath.commonprefix([text[len(beginning) :][::-1] for text in texts])[::-1]
    return beginning + "*" + re.sub(r"^(?:[^\W_]|\*)+", "", ending)
