"""A manifest's tables as one: that of `path`, or one for each class, and those of `tables`."""

import posixpath
from collections.abc import Mapping

from depool_ray.errors import BadInput, some, suggest
from depool_ray.grid.corpus_options import Manifest
from depool_ray.importers.manifest.joining import joined, read_other_table
from depool_ray.importers.named.tree import clinical_format, format_advice
from depool_ray.importers.reading import Reading
from depool_ray.importers.tables.table import Row, Table, Titles, fold_title, read_table
from depool_ray.problems import Problem, ProblemKind
from depool_ray.store.location import Location

# A column with such a title is used, whether or not `columns` names it.
ALWAYS_OURS = ("speaker", "label", "audio", "text", "theme")
TOTALS = ("total", "totals", "grandtotal", "sum", "mean", "average", "median")


def table_locations(spec: Manifest, folder: Location) -> list[Location]:
    """The manifest, and then the tables that are joined to it."""
    return list(dict.fromkeys(Location.parse(path, folder) for path in [*spec.paths, *spec.tables]))


def read_manifest(spec: Manifest, reading: Reading, problems: list[Problem]) -> Table:
    """All the tables, with our names for the columns of `columns` and of ALWAYS_OURS."""
    needed = ["speaker", *(["label"] if reading.needs_labels else []), *spec.columns]
    title_of: dict[str, str] = {ours: ours for ours in [*needed, *ALWAYS_OURS]}
    title_of.update(spec.columns.items())
    # One of the table's columns may be two of ours, as when files are named by id.
    first_with: dict[str, str] = {}
    twins = {}
    for ours, title in title_of.items():
        first = first_with.setdefault(fold_title(title), ours)
        if first != ours and ours in [*needed, "audio"]:
            twins[ours] = first
    titles = {ours: [title_of[ours]] for ours in first_with.values()}

    locations = table_locations(spec, reading.folder)
    in_main = needed if len(locations) == 1 else ["speaker"]
    required = {ours: titles[ours] for ours in in_main if ours not in twins}
    own = {}
    for location in locations[: len(spec.paths)]:
        own[location] = table = _read(location, required, titles, spec.encoding, problems)
    if isinstance(spec.path, dict):
        table = _stacked(own, list(spec.path), spec.folder(reading.folder))
    names = [table.name]
    for location in locations[len(spec.paths) :]:
        other = read_other_table(location, titles, table, spec.encoding, problems)
        if other.name in names:
            other.name = f"{location.parent.name}/{location.name}"
        names.append(other.name)
        table = joined(table, other, spec, problems)

    for ours in needed:
        if twins.get(ours, ours) not in table.titles:
            title = title_of[ours]
            known = suggest(title, table.titles.values())
            raise BadInput(f"None of the tables ({some(names)}) has a column '{title}'. {known}")
    for twin, first in twins.items():
        table.titles[twin] = table.titles[first]
        table.homes[twin] = table.homes.get(first, table.name)
        for row in table:
            row.cells[twin] = row[first]
    return table


def _read(
    location: Location,
    required: Titles,
    optional: Titles,
    encoding: str | None,
    problems: list[Problem],
) -> Table:
    """One table of `path`, without the rows of sums or means that a spreadsheet may end in."""
    location.check_reachable()
    if location.is_folder():
        fix = "Name the table in it, or let `depool-ray init` look at the folder."
        if looks_like := clinical_format(location):
            fix = format_advice(looks_like)
        raise BadInput(f"{location} is a folder, and a manifest is a table. {fix}")
    table = read_table(location, required, optional, encoding=encoding, problems=problems)
    while table.rows and fold_title(table.rows[-1]["speaker"]) in TOTALS:
        row = table.rows.pop()
        what = f"'{row['speaker']}' sums up the table, and is no speaker"
        problems.append(Problem(row.where, what, "skipped the row", ProblemKind.SKIPPED))
    return table


def _stacked(tables: Mapping[Location, Table], classes: list[str], folder: Location) -> Table:
    """The rows of each class's table, labelled with its name. Their paths now start at `folder`.

    Where the tables have a label of their own, the names are the column `class`.
    """
    parts = list(tables.values())
    whole = Table(" and ".join(table.name for table in parts), parts[0].delimiter, {})
    for table in parts:
        whole.titles = table.titles | whole.titles
    column = "class" if "label" in whole.titles else "label"
    whole.titles.setdefault(column, column)
    for name, (location, table) in zip(classes, tables.items(), strict=True):
        table.name = location.relative_to(folder)
        for row in table:
            cells = {column: name} | row.cells
            for files in {"audio", "turns"} & cells.keys():
                if posixpath.splitext(cells[files])[1][1:2].isalpha() and "://" not in cells[files]:
                    cells[files] = posixpath.join(posixpath.dirname(table.name), cells[files])
            whole.rows.append(Row(table, row.line, cells))
    return whole
