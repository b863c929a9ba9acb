"""A study is several tables: find those that describe the same people or files, and join them."""

from collections.abc import Sequence

from depool_ray.importers.tables.table import fold_title
from depool_ray.importers.tables.values import NUMBER
from depool_ray.scaffold.folder import Folder
from depool_ray.scaffold.labels import label_columns
from depool_ray.scaffold.links import id_key, speaker_columns
from depool_ray.scaffold.names import VISIT_TITLE
from depool_ray.scaffold.sheets import Sheet

# As baselines, so many measures of speech would be models themselves.
FEATURE_TABLE_MEASURES = 10


def with_other_tables(folder: Folder, sheet: Sheet, ids: list[str], tables: list[Sheet]) -> Sheet:
    """Add the columns of each table that has one row for most of the sheet's people or files.

    `ids` are the sheet's columns that name its recordings.
    """
    parts = sheet.files if len(sheet.files) > 1 else []
    waiting = [t for t in tables if t.rows is not sheet.rows and t.file not in parts]
    # A table of files may give the speakers, by whom the next table goes.
    for _ in range(2):
        for table in list(waiting):
            keys = shared_column(sheet, ids, table)
            if keys:
                waiting = [other for other in waiting if other is not table]
                is_alone = sum(other.file == table.file for other in tables) == 1
                sheet = _joined(folder, sheet, table, keys, is_alone)
    return sheet


def shared_column(sheet: Sheet, ids: list[str], table: Sheet) -> tuple[str, str] | None:
    """Return a column of each table such that the second has most of the first one's ids."""
    titled = speaker_columns(table)
    for ours in dict.fromkeys([*speaker_columns(sheet), *ids[:1]]):
        wanted = set(map(id_key, sheet.distinct(ours)))
        namesakes = [title for title in table.titles if fold_title(title) == fold_title(ours)]
        # Under another title, plain numbers may be anything.
        first = [] if all(map(NUMBER.fullmatch, wanted)) and titled else table.titles[:1]
        for theirs in dict.fromkeys([*namesakes, *titled, *first]):
            if len(wanted.intersection(map(id_key, table.distinct(theirs)))) > len(wanted) / 2:
                return ours, theirs
    return None


def _joined(
    folder: Folder, sheet: Sheet, table: Sheet, keys: tuple[str, str], is_alone: bool
) -> Sheet:
    """Return the wider sheet, or the same one if the table adds nothing that can be used."""
    ours, theirs = [keys[0]], [keys[1]]
    own_titles = {fold_title(title): title for title in sheet.titles}
    for title in [*table.titled(VISIT_TITLE), "start"]:
        is_repeated = len(set(_keys(table, theirs))) < len(table.rows)
        if is_repeated and title in table.titles and fold_title(title) in own_titles:
            ours.append(own_titles[fold_title(title)])
            theirs.append(title)
    row_of = {key: row for key, row in zip(_keys(table, theirs), table.rows, strict=True) if key[0]}
    others = [title for title in table.titles if title not in theirs]
    new = [title for title in others if fold_title(title) not in own_titles]
    why = None
    brings_labels = label_columns(table) and not label_columns(sheet)
    if len(table.measures) >= FEATURE_TABLE_MEASURES and not brings_labels:
        why = "it seems to hold features; to use them, add the backbone {name: NAME, table: FILE}"
    elif len(row_of) < len(table.values(theirs[0])):
        why = f"it has several rows for one {theirs[0]}"
    elif not new:
        why = f"it has no column that {sheet.file or 'the corpus'} lacks"
    if why:
        folder.pass_over([table.file], why)
        return sheet

    rows = [row_of.get(key, {}) for key in _keys(sheet, ours)]
    wider = sheet.with_columns({title: [row.get(title, "") for row in rows] for title in new})
    wider.files = list(dict.fromkeys([*sheet.files, table.file]))
    wider.joined = sheet.joined | {table.file: ours[0]}
    # The option `tables` needs whole files, with the same title and spelling of the ids.
    same_title = list(map(fold_title, ours)) == [fold_title(theirs[0])]
    pairs = zip(sheet.cells(ours[0]), rows, strict=True)
    same_ids = all(cell == row[theirs[0]] for cell, row in pairs if row)
    if is_alone and table.path and same_title and same_ids:
        wider.path = sheet.path
    return wider


def contradictions(sheet: Sheet, ids: list[str], label: str, tables: list[Sheet]) -> list[str]:
    """Name each table that has the label's column too, and other labels for some of the people."""
    found = []
    for table in tables:
        keys = shared_column(sheet, ids, table) if label in table.titles else None
        if keys and table.file != sheet.file:
            ours, theirs = set(_keys(sheet, [keys[0], label])), set(_keys(table, [keys[1], label]))
            in_both = {name for name, own in ours if own} & {name for name, own in theirs if own}
            if in_both - {name for name, _ in ours & theirs}:
                found.append(f"{table.file} gives some people another {label}.")
    return found


def _keys(sheet: Sheet, titles: Sequence[str]) -> list[tuple[str, ...]]:
    return list(zip(*(map(id_key, sheet.cells(title)) for title in titles), strict=True))
