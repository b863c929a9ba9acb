"""CSV and its relatives: from text to rows of cells."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress

from depool_ray.errors import BadInput
from depool_ray.store.location import Location

DELIMITERS = ",;\t|"
# str.splitlines would also break at characters that may stand inside a cell.
LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
TIME = re.compile(r'[\s"]*\d[\d.,:]*[\s"]*')

Lines = Iterator[tuple[int, list[str]]]
"""Each row's line number and cells."""

# A transcript may stand in one cell. The limit on the file's size bounds it.
csv.field_size_limit(2**31 - 1)


class UnbalancedQuote(BadInput):
    """A double quote is left open. Above the header, this may only mean a wrong delimiter."""


def split_rows(location: Location, text: str, delimiter: str) -> Lines:
    """The rows of a table. Raises UnbalancedQuote where a stray quote would swallow rows."""
    # Spaces after a closing quote are harmless, but strict parsing would refuse them.
    text = re.sub(rf'" +(?=\r?$|{re.escape(delimiter)})', '"', text, flags=re.MULTILINE)
    lines = LINE.findall(text)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    first_line = 1
    try:
        for cells in reader:
            spanned = lines[first_line - 1 : reader.line_num]
            if len(spanned) > 1 and _look_like_rows(spanned, delimiter, len(cells)):
                raise UnbalancedQuote(
                    f"{location}, row {first_line}: a double quote opens here, and takes in the "
                    f"rows up to {reader.line_num}. Remove it, or double it and put quotes around "
                    "its cell."
                )
            yield first_line, cells
            first_line = reader.line_num + 1
    except csv.Error as error:
        raise UnbalancedQuote(
            f"{location}, row {first_line}: a double quote is open. Close it, and double any "
            "quote inside a quoted cell."
        ) from error


def split_transcript_rows(location: Location, text: str, delimiter: str) -> Lines:
    """The rows of a transcript, in which a stray quote stays in its own row.

    A line with two times always starts a row, so no quote can swallow the next speaker's words.
    """
    rows: list[tuple[int, list[str]]] = []
    quotes = 0
    for number, line in enumerate(LINE.findall(text), 1):
        if quotes % 2 == 0 and not line.strip():
            continue
        times = [cell for cell in line.split(delimiter) if TIME.fullmatch(cell)]
        if quotes % 2 == 0 or len(times) >= 2:
            rows.append((number, []))
            quotes = 0
        rows[-1][1].append(line.rstrip("\r\n") + "\n")
        quotes += line.count('"')
    for number, lines in rows:
        row = "".join(lines)
        cells = row.split(delimiter)
        if '"' in row:
            with suppress(UnbalancedQuote):
                _, cells = next(split_rows(location, row, delimiter))
        yield number, cells


def _look_like_rows(lines: list[str], delimiter: str, width: int) -> bool:
    """Whether the lines of one quoted cell are really rows that lie between two stray quotes.

    Unlike lines of prose, rows each have every column, with a digit in the same one.
    """
    rows = []
    for line in lines:
        cells = line.split(delimiter)
        if len(cells) == width:
            rows.append(cells)
    if len(rows) < 2 or width < 2:
        return False
    return any(_all_have_digits(column) for column in zip(*rows, strict=True))


def _all_have_digits(cells: tuple[str, ...]) -> bool:
    return all(re.search(r"\d", cell) for cell in cells)
