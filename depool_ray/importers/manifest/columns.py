"""Which of a manifest's columns holds what."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from depool_ray.errors import BadInput, some, suggest
from depool_ray.grid.corpus_options import AUTO, Manifest, channel_named
from depool_ray.importers.declared import MADE_COLUMN
from depool_ray.importers.manifest.class_tables import stacked
from depool_ray.importers.manifest.joining import joined, read_other_table
from depool_ray.importers.manifest.spans import TimeColumns, find_time_columns
from depool_ray.importers.named.tree import clinical_format, format_advice
from depool_ray.importers.reading import Reading
from depool_ray.importers.tables.table import (
    Row,
    Table,
    Titles,
    column_in_option,
    fold_title,
    read_table,
)
from depool_ray.importers.tables.values import fold_value
from depool_ray.importers.turn_files import TURN_SUFFIXES
from depool_ray.importers.turn_files.segments import INTERVIEWER, is_short
from depool_ray.problems import Problem, ProblemKind
from depool_ray.store.location import Location
from depool_ray.study.records import Heading
from depool_ray.study.table import VISIT_ORDER, ColumnRole

ALWAYS_OURS = ("speaker", "label", "audio", "text", "theme")
IGNORED_TIER = "not used: `ignore` names this tier"
TOTALS = ("total", "totals", "grandtotal", "sum", "mean", "average", "median")

VOICE_TITLE = re.compile(
    r"voice|role|tier|who|party|side|personid|participant|"
    r"(speaker|talker|spk|spkr)(role|type|label|tag|name|id)?"
)


@dataclass(frozen=True)
class Columns:
    """A manifest's table, and the keys of the columns whose title alone does not settle their use.

    A column titled `turns`, `voice`, `channel`, `duration` or `visit` may be a plain rival.
    """

    table: Table
    times: TimeColumns
    channel: str | None
    turns: str | None
    voice: str | None
    has_visits: bool
    has_turn_files: bool
    headings: dict[str, Heading]
    """By each column's key."""
    ignored_tiers: tuple[str, ...]
    """The names in `ignore` that are no columns, and must be voices of the turn files."""


def read_columns(spec: Manifest, reading: Reading, problems: list[Problem]) -> Columns:
    """Read the tables, and settle the use of each column. Raises BadInput if one is lacking."""
    kinds = reading.kinds
    table = _read_tables(spec, reading, problems)
    location = " and ".join(str(Location.parse(path, reading.folder)) for path in spec.paths)
    # `ignore` may also name the order of visits, a column of a feature table, or a tier.
    ignore = [name for name in spec.ignore if name.casefold() != VISIT_ORDER]
    in_use = _without_ignored(table, [name for name in ignore if table.column_named(name)], spec)
    tiers = []
    if spec.turn_files or (spec.turns is None and _turns_column(table, spec)):
        for name in ignore:
            is_column = table.column_named(name) or reading.is_only_in_features(name, table)
            if not is_column and not MADE_COLUMN.fullmatch(fold_title(name)):
                tiers.append(name)
    turns = None if spec.turns else _turns_column(in_use, spec)
    has_turn_files = bool(spec.turn_files or turns)
    if kinds and not (spec.audio or has_turn_files or {"audio", "text"} & table.titles.keys()):
        raise BadInput(
            f"{location} has no column 'audio' or 'text'. {suggest('audio', table.titles.values())}"
            ' Name the column with `columns`, or find the files with `audio: "wav/{speaker}.wav"`.'
        )
    if not table.rows:
        raise BadInput(f"{location} has no rows yet. Add one for each recording or text.")
    has_voices = has_turn_files or spec.turns == AUTO
    if not has_voices and (spec.voice or "voice" in spec.columns):
        raise BadInput(
            "`voice` picks the participant in turn files, and this corpus has none. Name them with "
            "`turns`. If the table has rows of both voices, write `keep: {COLUMN: NAME}` instead."
        )
    voice = in_use.column_named("voice") if has_voices else None
    times = find_time_columns(in_use, spec)
    if "speech" in kinds:
        times.note_doubts(in_use, spec, has_turn_files, problems)
    ours = {column: column for column in (*ALWAYS_OURS, *spec.columns)} | times.roles
    ours |= {turns or "": "turn file", voice or "": "participant's voice"}
    # The channel is a rival too, since a side of the call can go with the label.
    ours.pop("channel", None)
    channel = _channel_column(in_use, spec)
    headings = _headings(table, ours, channel, spec)
    headings |= {tier: Heading("", tier, ColumnRole.ID, use=IGNORED_TIER) for tier in tiers}
    has_visits = "visit" in spec.columns
    return Columns(
        table, times, channel, turns, voice, has_visits, has_turn_files, headings, tuple(tiers)
    )


def _headings(
    table: Table, ours: Mapping[str, str], channel: str | None, spec: Manifest
) -> dict[str, Heading]:
    """`ours` are the columns that say who or where an example is, each with what it holds."""
    uses = {table.column_named(name): "used by `keep`" for name in spec.keep}
    for name in re.findall(r"\{([^{}:]+)", f"{spec.audio} {spec.turns}"):
        uses[table.column_named(name.strip())] = "used to find the files"
    uses[channel] = "used as the channel"
    headings = {}
    for column, title in table.titles.items():
        home = table.homes.get(column, table.name)
        headings[column] = Heading(home, title, use=uses.get(column, ""))
        if column in ours:
            use = f"used as the {ours[column]}"
            headings[column] = Heading(home, title, ColumnRole.ID, use=use)
    return headings


def table_locations(spec: Manifest, folder: Location) -> list[Location]:
    """The manifest, and then the tables that are joined to it."""
    return list(dict.fromkeys(Location.parse(path, folder) for path in [*spec.paths, *spec.tables]))


def _read_tables(spec: Manifest, reading: Reading, problems: list[Problem]) -> Table:
    column: str
    titles = {column: [column] for column in ALWAYS_OURS}
    for column, title in spec.columns.items():
        titles[column] = [title]
    required: dict[str, list[str]] = {}
    twins = {}  # one of the table's columns may be two of ours, as when files are named by id
    column_of: dict[str, str] = {}
    needed = ["speaker", "label"] if reading.needs_labels else ["speaker"]
    for column in dict.fromkeys([*needed, *spec.columns]):
        first = column_of.setdefault(fold_title(titles[column][0]), column)
        if first == column:
            required[column] = titles[column]
        else:
            twins[column] = first
    if "audio" not in spec.columns and "audio" in column_of:
        twins["audio"] = column_of["audio"]
    optional = {column: titles[column] for column in titles if column not in twins}
    others = table_locations(spec, reading.folder)[len(spec.paths) :]
    in_main = required
    if others or isinstance(spec.path, dict):
        in_main = {"speaker": required["speaker"]}
    table = _read_manifest(spec, reading.folder, in_main, optional, problems)
    names = [table.name]
    for file in others:
        other = read_other_table(file, optional, table, spec.encoding, problems)
        if other.name in names:
            other.name = f"{file.parent.name}/{file.name}"
        names.append(other.name)
        table = joined(table, other, spec, problems)
    for key, (title,) in required.items():
        if key not in table.titles:
            known = suggest(title, table.titles.values())
            raise BadInput(f"None of the tables ({some(names)}) has a column '{title}'. {known}")
    for twin, first in twins.items():
        table.titles[twin] = table.titles[first]
        table.homes[twin] = table.homes.get(first, table.name)
        for row in table:
            row.cells[twin] = row[first]
    return table


def _read_manifest(
    spec: Manifest, start: Location, required: Titles, optional: Titles, problems: list[Problem]
) -> Table:
    """The table of `path`, or the tables of all the classes as one."""
    tables = []
    for path in spec.paths:
        location = Location.parse(path, start)
        _refuse_folder(location)
        table = read_table(location, required, optional, encoding=spec.encoding, problems=problems)
        _drop_totals(table, problems)
        tables.append((location, table))
    if isinstance(spec.path, str):
        return table
    return stacked(dict(zip(spec.path, tables, strict=True)), spec.folder(start))


def _refuse_folder(location: Location) -> None:
    location.check_reachable()
    if location.is_folder():
        fix = "Name the table in it, or let `depool-ray init` look at the folder."
        looks_like = clinical_format(location)
        if looks_like:
            fix = format_advice(looks_like)
        raise BadInput(f"{location} is a folder, and a manifest is a table. {fix}")


def _drop_totals(table: Table, problems: list[Problem]) -> None:
    """A spreadsheet may end in rows of sums or means, which are nobody's."""
    while table.rows and fold_title(table.rows[-1]["speaker"]) in TOTALS:
        row = table.rows.pop()
        what = f"'{row['speaker']}' sums up the table, and is no speaker"
        problems.append(Problem(row.where, what, "skipped the row", ProblemKind.SKIPPED))


def _without_ignored(table: Table, ignore: Collection[str], spec: Manifest) -> Table:
    """The table without the columns in `ignore`, so that none is taken for times or a channel."""
    ignored = {column_in_option(table, "ignore", name) for name in ignore}
    needed = ignored & {"speaker", "label", "audio", "text", "theme", *spec.columns}
    if needed:
        raise BadInput(f"`ignore` names the column that holds the {min(needed)}. Take it out.")
    titles = {column: title for column, title in table.titles.items() if column not in ignored}
    rest = Table(table.name, table.delimiter, titles)
    rest.rows, rest.homes = table.rows, table.homes
    return rest


def _turns_column(table: Table, spec: Manifest) -> str | None:
    """A column titled `turns` names files only if its cells do: it may be a count."""
    column = table.column_named("turns")
    if column is None or "turns" in spec.columns:
        return column
    suffixes = tuple(suffix.lower() for suffix in TURN_SUFFIXES)
    return column if any(row[column].lower().endswith(suffixes) for row in table) else None


def _channel_column(table: Table, spec: Manifest) -> str | None:
    """A column titled `channel` picks channels unless its cells are such as `phone` or `studio`."""
    column = table.column_named("channel")
    if column is None or "channel" in spec.columns:
        return column
    values = {row[column].casefold() for row in table if not row.is_missing(column)}
    if values & {"left", "right"} or all(channel_named(value) is not None for value in values):
        return column
    return None


def rows_of_other_voices(
    table: Table, kept: Sequence[Row], keep: Iterable[str]
) -> dict[str, list[Row]]:
    """By speaker, the rows whose voice `keep` left out, as `keep: {role: patient}` does."""
    others = defaultdict(list)
    for name in keep:
        column = column_in_option(table, "keep", name)
        if VOICE_TITLE.fullmatch(fold_title(table.titles[column])):
            own = {"", *(fold_value(row[column]) for row in kept)}
            for row in table:
                if fold_value(row[column]) not in own:
                    others[row["speaker"]].append(row)
    return others


def refuse_interviewer_rows(table: Table, rows: Sequence[Row], spec: Manifest) -> None:
    """Raise BadInput if speakers have rows of two voices, and `keep` does not choose among them."""
    filtered = {column_in_option(table, "keep", name) for name in spec.keep}
    for column, title in table.titles.items():
        if column in filtered or not VOICE_TITLE.fullmatch(fold_title(title)):
            continue
        interviewed = {row["speaker"] for row in rows if INTERVIEWER.fullmatch(row[column])}
        others = set()
        for row in rows:
            if row["speaker"] in interviewed and not INTERVIEWER.fullmatch(row[column]):
                others.add(row[column])
        voices = sorted(voice for voice in others if voice and is_short(voice))
        if voices:
            interviewers = {row[column] for row in rows if INTERVIEWER.fullmatch(row[column])}
            raise BadInput(
                f"{table.name}: the column '{title}' gives speakers rows of several voices "
                f"({some([*sorted(interviewers), *voices])}), and an interviewer's speech can give "
                f"the label away. Choose the participant's rows: `keep: {{{title}: {voices[0]}}}`."
            )
