"""A study is several tables: join those that describe the same people or files."""

from collections.abc import Sequence
from dataclasses import replace

from depool_ray.errors import some
from depool_ray.importers.tables.table import fold_title
from depool_ray.importers.tables.values import fold_value
from depool_ray.scaffold.draft import Draft
from depool_ray.scaffold.labels import label_columns
from depool_ray.scaffold.links import Link, link_by_ids, speaker_columns
from depool_ray.scaffold.names import FILE_TITLE, NUMBERED, VISIT_TITLE, has_word
from depool_ray.scaffold.sheets import Sheet, are_numbers
from depool_ray.study.ids import id_as_meant

# As rivals, so many measures of speech would be models themselves.
FEATURE_TABLE_MEASURES = 10
FEWEST_CODES = 10


def with_other_tables(draft: Draft, link: Link, tables: list[Sheet]) -> Link:
    """Add the columns of each table that has one row for most of the link's people or files."""
    waiting = list(tables)
    # A table of files may give the speakers, by whom the next table goes.
    for _ in range(2):
        for table in list(waiting):
            if keys := shared_column(link, table):
                waiting.remove(table)
                link = replace(link, sheet=_joined(draft, link.sheet, table, *keys))
    return link


def shared_column(link: Link, table: Sheet) -> tuple[str, str] | None:
    """Return a column of each table such that the second has most of the first one's ids."""
    titled = speaker_columns(table)
    codes = [t for t in link.sheet.columns if t in table.columns and _holds_codes(link.sheet, t)]
    for ours in dict.fromkeys([*speaker_columns(link.sheet), *link.columns[:1], *codes]):
        ids = link.sheet.distinct(ours)
        wanted = set(map(id_as_meant, ids))
        # Under another title, plain numbers may be anything.
        first = [] if are_numbers(ids) and titled else list(table.columns)[:1]
        for theirs in [*table.titled(fold_title(ours)), *titled, *first]:
            if len(wanted.intersection(map(id_as_meant, table.distinct(theirs)))) > len(ids) / 2:
                return ours, theirs
    return None


def is_about(link: Link, table: Sheet) -> bool:
    """Whether a table names some of the link's people or their files, as `p1_read.wav` does."""
    titles = [*speaker_columns(table), *table.titled(FILE_TITLE)]
    is_named = any(link_by_ids(link.sheet, table.distinct(title)) for title in titles)
    return is_named or shared_column(link, table) is not None


def doubt_unused(draft: Draft, link: Link, tables: list[Sheet]) -> None:
    """Have the user look at tables about these people that could not be joined."""
    unused = [table for table in tables if table.files[0] not in draft.folder.used]
    unused = [table for table in unused if len(table.measures) < FEATURE_TABLE_MEASURES]
    if files := [table.files[0] for table in unused if is_about(link, table)]:
        draft.doubts.append(
            f"{some(files)} could not be joined to it, for want of one row for each person. Copy "
            "any possible confound from there into it. A table of turns goes under `turns`."
        )


def _holds_codes(sheet: Sheet, title: str) -> bool:
    """Whether a column such as `healthCode` may name people."""
    return has_word(title, NUMBERED) and len(sheet.distinct(title)) >= FEWEST_CODES


def _joined(draft: Draft, sheet: Sheet, table: Sheet, our_id: str, their_id: str) -> Sheet:
    """Return the wider sheet, or the same one if the table cannot be used."""
    file, our_titles = table.files[0], {fold_title(title): title for title in sheet.columns}
    rows = [row for row, cell in enumerate(table.cells(their_id)) if cell]
    keys = {their_id: our_id}
    for title in [*table.titled(VISIT_TITLE), *table.titled("start")]:
        if fold_title(title) in our_titles and table.varies(title, list(keys)):
            keys[title] = our_titles[fold_title(title)]
    their_keys = _keys(table, list(keys))
    row_of = {their_keys[row]: row for row in rows}
    brings_labels = label_columns(table) and not label_columns(sheet)
    if len(table.measures) >= FEATURE_TABLE_MEASURES and not brings_labels:
        why = "it seems to hold features; to use them, add the backbone {name: NAME, table: FILE}"
        draft.folder.pass_over([file], why)
        return sheet
    if len(row_of) < len(rows):
        draft.folder.pass_over([file], f"it has several rows for one {their_id}")
        return sheet

    partners = [row_of.get(key) for key in _keys(sheet, list(keys.values()))]
    columns = dict(sheet.columns)
    # The option `tables` joins whole files, by the speaker's title.
    is_copy = len(keys) > 1 or file in sheet.files or fold_title(our_id) != fold_title(their_id)
    for title in [title for title in table.columns if title not in keys]:
        theirs, same = table.cells(title), our_titles.get(fold_title(title))
        cells = ["" if row is None else theirs[row] for row in partners]
        pairs = list(zip(sheet.cells(same) if same else cells, cells, strict=True))
        if all(fold_value(own) == fold_value(other) for own, other in pairs if own and other):
            columns[same or title] = [own or other for own, other in pairs]
            continue
        columns[f"{title} ({file})"], is_copy = cells, True
        if same in label_columns(sheet):
            draft.doubts.append(f"{file} gives some people another {title}.")
    files = list(dict.fromkeys([*sheet.files, file]))
    return Sheet(columns, files, sheet.is_copy or is_copy, sheet.joined_on | {our_id})


def _keys(sheet: Sheet, titles: Sequence[str]) -> list[tuple[object, ...]]:
    return list(zip(*(map(id_as_meant, sheet.cells(title)) for title in titles), strict=True))
