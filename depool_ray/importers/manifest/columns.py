"""Which of a manifest's columns holds what."""

import re
from copy import copy
from dataclasses import dataclass

from depool_ray.errors import BadInput, suggest
from depool_ray.grid.corpus_options import AUTO, Manifest, channel_named
from depool_ray.importers.declared import MADE_COLUMN
from depool_ray.importers.manifest.spans import TimeColumns, find_time_columns
from depool_ray.importers.manifest.table import ALWAYS_OURS
from depool_ray.importers.reading import Reading
from depool_ray.importers.tables.table import Table, column_in_option, fold_title
from depool_ray.importers.turn_files import TURN_SUFFIXES
from depool_ray.problems import Problem
from depool_ray.study.records import Heading
from depool_ray.study.table import VISIT_ORDER, ColumnRole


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


def find_columns(
    table: Table, spec: Manifest, reading: Reading, problems: list[Problem]
) -> Columns:
    """Settle the use of each column. Raises BadInput if one is lacking."""
    in_use = _without_ignored(table, spec)
    turns = None if spec.turns else _turns_column(in_use, spec)
    has_turn_files = bool(spec.turn_files or turns)
    has_content = spec.audio or has_turn_files or {"audio", "text"} & table.titles.keys()
    if reading.kinds and not has_content:
        known = suggest("audio", table.titles.values())
        raise BadInput(
            f"{table.name} has no column 'audio' or 'text'. {known} Name the column with "
            '`columns`, or find the files with `audio: "wav/{speaker}.wav"`.'
        )
    if not table.rows:
        raise BadInput(f"{table.name} has no rows yet. Add one for each recording or text.")
    has_voices = has_turn_files or spec.turns == AUTO
    if not has_voices and (spec.voice or "voice" in spec.columns):
        raise BadInput(
            "`voice` picks the participant in turn files, and this corpus has none. Name them with "
            "`turns`. If the table has rows of both voices, write `keep: {COLUMN: NAME}` instead."
        )
    voice = in_use.column_named("voice") if has_voices else None
    channel = _channel_column(in_use, spec)
    times = find_time_columns(in_use, spec)
    if "speech" in reading.kinds:
        times.note_doubts(in_use, spec, has_turn_files, problems)

    # These stay rivals. So does the channel, since a side of the call can go with the label.
    uses = {table.column_named(name): "used by `keep`" for name in spec.keep}
    for name in re.findall(r"\{([^{}:]+)", f"{spec.audio} {spec.turns}"):
        uses[table.column_named(name.strip())] = "used to find the files"
    uses[channel] = "used as the channel"
    ours = {column: column for column in (*ALWAYS_OURS, *spec.columns) if column != "channel"}
    ours |= times.roles | {turns or "": "turn file", voice or "": "participant's voice"}
    headings = {}
    for column, title in table.titles.items():
        home = table.homes.get(column, table.name)
        headings[column] = Heading(home, title, use=uses.get(column, ""))
        if column in ours:
            headings[column] = Heading(
                home, title, ColumnRole.ID, use=f"used as the {ours[column]}"
            )

    tiers = []
    for name in spec.ignore if has_turn_files else ():
        is_column = table.column_named(name) or reading.is_only_in_features(name, table)
        if not (is_column or MADE_COLUMN.fullmatch(fold_title(name))):
            tiers.append(name)
            headings[name] = Heading(
                "", name, ColumnRole.ID, use="not used: `ignore` names this tier"
            )
    has_visits = "visit" in spec.columns
    return Columns(
        table, times, channel, turns, voice, has_visits, has_turn_files, headings, tuple(tiers)
    )


def _without_ignored(table: Table, spec: Manifest) -> Table:
    """The table without the columns in `ignore`, so that none is taken for times or a channel."""
    names = [name for name in spec.ignore if name.casefold() != VISIT_ORDER]
    ignored = {column_in_option(table, "ignore", one) for one in names if table.column_named(one)}
    if needed := ignored & {*ALWAYS_OURS, *spec.columns}:
        raise BadInput(f"`ignore` names the column that holds the {min(needed)}. Take it out.")
    rest = copy(table)
    rest.titles = {column: title for column, title in table.titles.items() if column not in ignored}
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
