"""Which of a manifest's columns holds what, and which of its rows the option `keep` chooses."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from depool_ray.corpora.manifest.spans import TIME_TITLES, TimeColumns, find_time_columns
from depool_ray.corpora.tables.table import Row, Table, fold_title, read_table
from depool_ray.corpora.tables.values import fold_value
from depool_ray.corpora.turn_files import TURN_SUFFIXES
from depool_ray.corpora.turn_files.segments import INTERVIEWER, is_short
from depool_ray.errors import BadInput, some, suggest
from depool_ray.grid.corpus_options import Manifest, channel_number
from depool_ray.grid.schema import Kind
from depool_ray.problems import Problem, ProblemKind
from depool_ray.store.location import Location

ALWAYS_OURS = ("speaker", "label", "audio", "start", "end", "text", "theme")

VOICE_TITLE = re.compile(
    r"voice|role|tier|who|party|side|personid|participant|"
    r"(speaker|talker|spk|spkr)(role|type|label|tag|name|id)?"
)


@dataclass(frozen=True)
class Columns:
    """A manifest's table, and the keys of the columns whose title alone does not settle their use.

    A column titled `turns`, `voice`, `channel`, `duration` or `visit` may be a plain attribute.
    """

    table: Table
    times: TimeColumns
    channel: str | None
    turns: str | None
    voice: str | None
    has_visits: bool
    has_turn_files: bool
    others: list[str]
    """The columns that may be attributes."""
    ignored: tuple[str, ...]


def read_columns(
    location: Location, spec: Manifest, kinds: Collection[Kind], problems: list[Problem]
) -> Columns:
    """Read the table, and settle the use of each column. Raises BadInput if one is lacking."""
    table = _read_table(location, spec, problems)
    in_use = _without_ignored(table, spec, problems)
    turns = None if spec.turns else _turns_column(in_use, spec)
    has_turn_files = bool(spec.turns or turns)
    if kinds and not (spec.audio or has_turn_files or {"audio", "text"} & table.titles.keys()):
        raise BadInput(
            f"{location} has no column 'audio' or 'text'. {suggest('audio', table.titles.values())}"
            ' Name the column with `columns`, or find the files with `audio: "wav/{speaker}.wav"`.'
        )
    if not table.rows:
        raise BadInput(f"{location} has no rows yet. Add one for each recording or text.")
    if not has_turn_files and (spec.voice or "voice" in spec.columns):
        raise BadInput(
            "`voice` picks the participant in turn files, and this corpus has none. Name them with "
            "`turns`. If the table has rows of both voices, write `keep: {COLUMN: NAME}` instead."
        )
    voice = in_use.column_named("voice") if has_turn_files else None
    times = find_time_columns(in_use, spec)
    if "speech" in kinds and not has_turn_files:
        times.note_unread_columns(in_use, problems)
    # The channel may be an attribute too, since a side of the call can go with the label.
    ours = {*ALWAYS_OURS, *spec.columns, *times.keys, turns, voice} - {"channel"}
    others = [column for column in in_use.titles if column not in ours]
    channel = _channel_column(in_use, spec)
    has_visits = "visit" in spec.columns
    ignored = tuple(column for column in table.titles if column not in in_use.titles)
    return Columns(table, times, channel, turns, voice, has_visits, has_turn_files, others, ignored)


def _read_table(location: Location, spec: Manifest, problems: list[Problem]) -> Table:
    titles = {column: [column] for column in ALWAYS_OURS} | TIME_TITLES
    for column, title in spec.columns.items():
        titles[column] = [title]
    required: dict[str, list[str]] = {}
    twins = {}  # one of the table's columns may be two of ours, as when files are named by id
    column_of: dict[str, str] = {}
    for column in dict.fromkeys(["speaker", "label", *spec.columns]):
        first = column_of.setdefault(fold_title(titles[column][0]), column)
        if first == column:
            required[column] = titles[column]
        else:
            twins[column] = first
    if "audio" not in spec.columns and "audio" in column_of:
        twins["audio"] = column_of["audio"]
    optional = {column: titles[column] for column in titles if column not in twins}
    table = read_table(location, required, optional, encoding=spec.encoding, problems=problems)
    for twin, first in twins.items():
        table.titles[twin] = table.titles[first]
        for row in table:
            row.cells[twin] = row[first]
    return table


def _without_ignored(table: Table, spec: Manifest, problems: list[Problem]) -> Table:
    """The table without the columns in `ignore`. They are listed, since they may be confounds."""
    ignored = {column_in_option(table, "ignore", name) for name in spec.ignore}
    needed = ignored & {"speaker", "label", "audio", "text", "theme", *spec.columns}
    if needed:
        raise BadInput(f"`ignore` names the column that holds the {min(needed)}. Take it out.")
    if ignored:
        what = f"`ignore` names the columns {some(spec.ignore, 50)}"
        problems.append(Problem(table.name, what, "did not use them", ProblemKind.NOTE))
    titles = {column: title for column, title in table.titles.items() if column not in ignored}
    rest = Table(table.name, table.delimiter, titles)
    rest.rows = table.rows
    return rest


def column_in_option(table: Table, option: str, name: str) -> str:
    """The key of the column that an option names. Raises BadInput if the table has none such.

    The table's own titles come first: its `speaker` may be the voice, and our `speaker` its `ID`.
    """
    for key, title in table.titles.items():
        if title.casefold() == name.casefold():
            return key
    column = table.column_named(name)
    if column is None:
        known = suggest(name, table.titles.values())
        raise BadInput(f"`{option}`: {table.name} has no column '{name}'. {known}")
    return column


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
    if values & {"left", "right"} or all(channel_number(value) is not None for value in values):
        return column
    return None


def kept_rows(
    table: Table, keep: Mapping[str, Sequence[str]], problems: list[Problem]
) -> list[Row]:
    """The rows that pass every filter. Raises BadInput for a column or value that is not there."""
    rows = table.rows
    for name, values in keep.items():
        column = column_in_option(table, "keep", name)
        if not values:
            raise BadInput(f"`keep`: give at least one value of '{name}'.")
        present = {fold_value(row[column]): row[column] for row in table}
        for value in values:
            if fold_value(value) not in present:
                raise BadInput(
                    f"`keep`: no row has '{value}' in the column '{table.titles[column]}'. "
                    + _advice(column, value, list(present.values()))
                )
        wanted = {fold_value(value) for value in values}
        note_near_misses(f"{table.name}, column {table.titles[column]}", present, wanted, problems)
        rows = [row for row in rows if fold_value(row[column]) in wanted]
    if not rows:
        raise BadInput(f"`keep`: no row passes the filters on {some(keep)} together. Loosen one.")
    return rows


def chooses_within_speakers(table: Table, name: str, values: Sequence[str]) -> bool:
    """Whether a filter keeps some of a speaker's rows and not others, as one on the voice does."""
    column = column_in_option(table, "keep", name)
    wanted = set(map(fold_value, values))
    outcomes = {(row["speaker"], fold_value(row[column]) in wanted) for row in table}
    return len(outcomes) > len({speaker for speaker, _ in outcomes})


def rows_before(table: Table, kept: Sequence[Row]) -> dict[str, int]:
    """For each speaker who lost some rows but not all, how many they had."""
    before = Counter(row["speaker"] for row in table)
    after = Counter(row["speaker"] for row in kept)
    return {speaker: before[speaker] for speaker in after if after[speaker] < before[speaker]}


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


def note_near_misses(
    where: str, present: Mapping[str, str], wanted: set[str], problems: list[Problem]
) -> None:
    """List values such as `reading.`, which differ from a wanted word in punctuation alone."""
    words = {fold_title(value) for value in wanted if re.search(r"[^\W\d_]", value)}
    near = [
        present[value] for value in present if value not in wanted and fold_title(value) in words
    ]
    if near:
        what = f"some rows have nearly a value that `keep` names: {some(near)}"
        problems.append(Problem(where, what, "skipped those rows", ProblemKind.SKIPPED))


def _advice(column: str, value: str, present: Sequence[str]) -> str:
    """Offer the column's values, unless they may be what someone said."""
    if not any(present):
        return "The column is empty."
    if column == "text" or not all(map(is_short, present)):
        return "Check its spelling."
    return suggest(value, filter(None, present))
