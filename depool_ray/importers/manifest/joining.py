"""The option `tables`: more tables about the same people, joined to the manifest's rows."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress

from depool_ray.errors import BadInput, some
from depool_ray.grid.corpus_options import Manifest
from depool_ray.importers.tables.cells import TABLE_LIMITS
from depool_ray.importers.tables.table import NoHeader, Row, Table, Titles, read_table
from depool_ray.importers.tables.values import fold_value
from depool_ray.problems import Problem, ProblemKind
from depool_ray.store.location import Location
from depool_ray.study.ids import cut_people, ids_meant, ids_respelled

ID_TITLES = [
    *("speaker", "speaker id", "participant", "participant id", "subject", "subject id"),
    *("patient", "patient id", "record id", "study id", "id", "pid"),
]
# Two tables may not differ in these, since they say what is used.
DECISIVE = {"label", "audio", "text", "theme", "start", "end", "turns", "voice", "channel"}

Pairs = list[tuple[Row, Row | None]]
"""Each row of the manifest with its row of another table."""


def read_other_table(
    location: Location, titles: Titles, main: Table, encoding: str | None, problems: list[Problem]
) -> Table:
    """Read a table of `tables`, whose rows name a speaker or else one of the manifest's files.

    `titles` are those of our columns. The ids may stand under another usual title.
    """
    location.check_reachable()
    for key in ("speaker", "audio"):
        if key in main.titles and key in titles:
            with suppress(NoHeader):
                return read_table(location, {key: titles[key]}, titles, False, encoding, problems)
    what = f"has no column '{main.titles['speaker']}'"
    with suppress(NoHeader):
        table = read_table(location, {"speaker": ID_TITLES}, titles, False, encoding, problems)
        problems.append(Problem(table.name, what, f"joined it on '{table.titles['speaker']}'"))
        return table
    raise BadInput(f"`tables`: {location} {what} to join it on. Give its ids that title.")


def joined(main: Table, other: Table, spec: Manifest, problems: list[Problem]) -> Table:
    """The rows of `main`, each with the cells of its row in `other`.

    A row that has several there is repeated for each: see `refuse_repeated_rows`.
    """
    by = "speaker" if "speaker" in other.titles else "audio"
    keys = _further_keys(main, other, spec)
    ours, theirs = (dict.fromkeys(filter(None, one.cells(by))) for one in (main, other))
    id_of = ids_respelled(ours, theirs, other.name, problems)
    if spec.person:
        people = cut_people(spec.person, [name for name in ours if name not in id_of])
        spelled = ids_meant(set(people.values()), theirs)
        id_of |= {name: spelled[one] for name, one in people.items() if one in spelled}

    other_rows = _without_copies(other, problems)
    rows_of: dict[tuple[str | None, ...], list[Row]] = defaultdict(list)
    for row in other_rows:
        rows_of[row[by], *(fold_value(row[key]) for key in keys)].append(row)
    pairs: Pairs = []
    for row in main:
        partners = rows_of.get((id_of.get(row[by]), *(fold_value(row[key]) for key in keys)))
        pairs += [(row, partner) for partner in partners] if partners else [(row, None)]
        if len(pairs) > TABLE_LIMITS.rows:
            raise BadInput(f"`tables`: {other.name} repeats its ids too often to be joined.")
    used = {id(partner) for _, partner in pairs}
    unused = [row for row in other_rows if id(row) not in used]
    _list_unjoined(main, other, [by, *keys], pairs, unused, problems)

    table = Table(main.name, main.delimiter, dict(main.titles))
    table.homes = {column: main.homes.get(column, main.name) for column in main.titles}
    table.uses = dict(main.uses)
    column_of = _add_columns(table, other, [by, *keys], pairs, spec, problems)

    def cells_of(partner: Row) -> dict[str, str]:
        return {column_of[key]: cell for key, cell in partner.cells.items() if key in column_of}

    for row, partner in pairs:
        parts, cells = row.parts or (row,), dict(row.cells)
        if partner:
            own = cells_of(partner)
            parts += (Row(other, partner.line, own),)
            cells |= {column: own[column] for column in own if row.is_missing(column)}
        table.rows.append(Row(table, row.line, cells, parts))

    # A row of another visit, such as the enrolment, still says how old its speaker is.
    speaker_of = {id_of[row[by]]: row["speaker"] for row in main if row[by] in id_of}
    table.spare_rows = list(main.spare_rows)
    for row in unused:
        if row[by] in speaker_of:
            whose = {key: row[key] for key in keys} | {"speaker": speaker_of[row[by]]}
            table.spare_rows.append(Row(other, row.line, cells_of(row) | whose))
    return table


def refuse_repeated_rows(kept: Sequence[Row], has_visits: bool) -> None:
    """Raise BadInput if a row of the manifest is left with two rows of a joined table.

    Only a row that names no recording or text of its own may serve several visits.
    """
    first_of: dict[tuple[str, str], Row] = {}
    for row in kept:
        if not row.parts:
            continue
        has_content = any(row.parts[0][column] for column in ("audio", "text", "turns"))
        visit = fold_value(row["visit"]) if has_visits and not has_content else ""
        first = first_of.setdefault((row.parts[0].where, visit), row)
        for one, another in zip(first.parts, row.parts, strict=False):
            if one.where != another.where:
                raise BadInput(
                    f"`tables`: {one.where} and row {another.line} are both of speaker "
                    f"{row['speaker']} in {row.where}. Remove one, or choose with `keep`. If they "
                    "are visits, give both tables that column, and name it under `columns`."
                )


def _further_keys(main: Table, other: Table, spec: Manifest) -> list[str]:
    """The visit, and the columns of `keep` that tell a speaker's rows apart in both tables."""
    keys = ["visit"] if "visit" in spec.columns else []
    for column in filter(None, map(other.column_named, spec.keep)):
        if column != "label" and other.varying_values(column):
            keys.append(column)
    return [key for key in dict.fromkeys(keys) if key in main.titles and key in other.titles]


def _without_copies(table: Table, problems: list[Problem]) -> list[Row]:
    first_of: dict[frozenset[tuple[str, str]], Row] = {}
    for row in table:
        first = first_of.setdefault(frozenset(row.cells.items()), row)
        if first is not row:
            what = f"repeats row {first.line}"
            problems.append(Problem(row.where, what, "used it once", ProblemKind.REPAIRED))
    return list(first_of.values())


def _list_unjoined(
    main: Table,
    other: Table,
    keys: Sequence[str],
    pairs: Pairs,
    unused: Sequence[Row],
    problems: list[Problem],
) -> None:
    """List who is in only one of the tables. Raises BadInput if that is everybody."""

    def names(rows: Iterable[Row]) -> list[str]:
        return list(dict.fromkeys("@".join(row[key] or "(empty)" for key in keys) for row in rows))

    lacking, spare = names(row for row, partner in pairs if partner is None), names(unused)
    if not any(partner for _, partner in pairs):
        raise BadInput(
            f"`tables`: no row of {other.name} ({some(spare, 3)}) goes with one of {main.name} "
            f"({some(lacking, 3)}). Spell them alike."
        )
    if lacking:
        what = f"has no row for {len(lacking)} of {main.name}: {some(lacking, 20)}"
        problems.append(Problem(other.name, what, "left their cells empty"))
    if spare:
        what = f"has rows for {len(spare)} that {main.name} lacks: {some(spare, 20)}"
        problems.append(Problem(other.name, what, "made no examples of them", ProblemKind.SKIPPED))


def _add_columns(
    table: Table,
    other: Table,
    keys: Sequence[str],
    pairs: Pairs,
    spec: Manifest,
    problems: list[Problem],
) -> dict[str, str]:
    """Give `table` the columns of `other`, and return the key that each has there.

    A column that both have is one, if they agree. Otherwise both stay, as two rivals.
    """
    decisive = {*DECISIVE, *spec.columns, *map(table.column_named, spec.keep)}
    decisive -= set(map(table.column_named, spec.ignore))
    column_of = {}
    for key, title in other.titles.items():
        if key in keys:
            table.uses[f"{other.name}, {title}"] = "used to join the tables"
            continue
        column_of[key] = key
        clash = _first_clash(key, pairs) if key in table.titles else None
        if clash and key in decisive:
            raise BadInput(
                f"`tables`: {clash[0].holder(key).where} and {clash[1].where} differ in the "
                f"column '{title}'. Correct one, or rename one of the columns."
            )
        if clash:
            column_of[key] = f"{key} ({other.name.casefold()})"
            what = f"differs from that column of {table.homes[key]}, as in row {clash[1].line}"
            action = f"kept both, and called this one '{column_of[key]}'"
            problems.append(Problem(other.where(key), what, action))
        elif key in table.titles:
            table.uses[f"{other.name}, {title}"] = f"used with that column of {table.homes[key]}"
        table.titles.setdefault(column_of[key], title)
        table.homes.setdefault(column_of[key], other.name)
    return column_of


def _first_clash(column: str, pairs: Pairs) -> tuple[Row, Row] | None:
    for row, partner in pairs:
        if partner and not (row.is_missing(column) or partner.is_missing(column)):
            ours, theirs = (fold_value(one[column]).replace(",", ".") for one in (row, partner))
            if ours != theirs:
                return row, partner
    return None
