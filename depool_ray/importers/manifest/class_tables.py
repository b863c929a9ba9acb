"""A manifest in several tables, one for each class: `path: {control: cc.csv, dementia: cd.csv}`."""

import posixpath
from collections.abc import Mapping

from depool_ray.importers.tables.table import Row, Table
from depool_ray.store.location import Location

CLASS = "class"
"""The column of each table's name in the grid, where the tables have a label of their own."""


def stacked(tables: Mapping[str, tuple[Location, Table]], folder: Location) -> Table:
    """The rows of all the tables, each labelled with its table's name in the grid.

    Paths in their cells now start at `folder`.
    """
    parts = [table for _, table in tables.values()]
    whole = Table(" and ".join(table.name for table in parts), parts[0].delimiter, {})
    for table in parts:
        whole.titles = table.titles | whole.titles
    column = CLASS if "label" in whole.titles else "label"
    whole.titles.setdefault(column, column)
    for name, (location, table) in tables.items():
        table.name = location.relative_to(folder)
        for row in table:
            cells = {column: name} | row.cells
            for files in {"audio", "turns"} & cells.keys():
                if posixpath.splitext(cells[files])[1][1:2].isalpha() and "://" not in cells[files]:
                    cells[files] = posixpath.join(posixpath.dirname(table.name), cells[files])
            whole.rows.append(Row(table, row.line, cells))
    return whole
