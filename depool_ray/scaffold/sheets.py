"""Read the tables of a folder that may hold its labels, without knowing their titles."""

import re
from collections import Counter
from itertools import islice

from depool_ray.corpora.cells import readings
from depool_ray.corpora.numbers import NUMBER
from depool_ray.errors import BadInput
from depool_ray.scaffold.draft import Sheet
from depool_ray.scaffold.folder import Folder, path_stem, suffix_of

MAX_TABLES = 40
MAX_TABLES_OF_ONE_SHAPE = 10
HEADER_WITHIN_ROWS = 50
FEWEST_ROWS = 2
# Notes and settings have these suffixes too, so nothing is said when such a file is no table.
OFTEN_NO_TABLE = (".txt", ".json")


def shape_of(path: str) -> str:
    """Return a path with its numbers blanked, which is the same for every speaker's file."""
    return re.sub(r"\d+", "#", path.casefold())


def read_sheets(folder: Folder) -> list[Sheet]:
    """Return the folder's tables, shallowest first, but not those that each recording has."""
    recordings = {path_stem(file) for file in folder.audio}
    shapes = Counter(shape_of(file) for file in folder.tables)
    files = []
    for file in folder.tables:
        is_one_of_many = shapes[shape_of(file)] > MAX_TABLES_OF_ONE_SHAPE
        if path_stem(file) not in recordings and not is_one_of_many:
            files.append(file)
    files.sort(key=lambda file: (file.count("/"), suffix_of(file) in OFTEN_NO_TABLE))

    sheets = []
    for file in files[:MAX_TABLES]:
        try:
            sheets += _sheets_in(folder, file)
        except BadInput as error:
            if suffix_of(file) not in OFTEN_NO_TABLE:
                folder.remarks.append(f"Passed over a table. {error.causes[0]}")
    return sheets


def _sheets_in(folder: Folder, file: str) -> list[Sheet]:
    """Return a workbook's sheets, or a text file under the delimiter that splits it most evenly."""
    worksheets = []
    best_width, best_lines, best_top = 0, None, []
    for delimiter, lines in readings(folder.location / file):
        try:
            top = [cells for _, cells in islice(lines, HEADER_WITHIN_ROWS)]
        except BadInput:
            continue  # a quote that another delimiter may balance
        if not delimiter:
            worksheets.append(top + [cells for _, cells in lines])
        elif top and _usual_width(top) > best_width:
            best_width, best_lines, best_top = _usual_width(top), lines, top
    if best_lines is not None:
        worksheets.append(best_top + [cells for _, cells in best_lines])
    return [_sheet(file, rows) for rows in worksheets if len(rows) > FEWEST_ROWS]


def _usual_width(rows: list[list[str]]) -> int:
    return Counter(len(cells) for cells in rows).most_common(1)[0][0]


def _sheet(file: str, rows: list[list[str]]) -> Sheet:
    is_usable_as_is = True
    if all(len(cells) == 1 for cells in rows):
        rows = [cells[0].split() for cells in rows]  # separated by spaces
        is_usable_as_is = False
    filled = [sum(map(bool, cells)) for cells in rows[:HEADER_WITHIN_ROWS]]
    header = next(at for at, count in enumerate(filled) if count > max(filled) / 2)
    titles, body = rows[header], rows[header + 1 :]
    if body and _is_data(titles, body[0]):
        body = rows[header:]
        titles = [f"column {number}" for number in range(1, len(titles) + 1)]
        if len(titles) == 2:
            titles = ["id", "label"]
        is_usable_as_is = False
    cells_by_title = [dict(zip(titles, cells, strict=False)) for cells in body if cells != titles]
    named = list(dict.fromkeys(title for title in titles if title))
    return Sheet(named, cells_by_title, file, is_usable_as_is)


def _is_data(first: list[str], second: list[str]) -> bool:
    """Whether a table's first row is one of its rows, rather than titles."""
    if NUMBER.fullmatch(first[0]):
        return True
    return "#" in shape_of(first[0]) and shape_of(first[0]) == shape_of(second[0])
