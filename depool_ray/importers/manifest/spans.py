"""The stretch of a recording that a manifest's row names: its time columns, and their units."""

import re
from dataclasses import dataclass

from depool_ray.dates import as_dates
from depool_ray.errors import BadInput
from depool_ray.grid.corpus_options import Manifest
from depool_ray.importers.tables.table import Row, Table
from depool_ray.importers.tables.times import Edge, time_title
from depool_ray.importers.tables.values import parse_clock_time
from depool_ray.problems import Problem, ProblemKind

# A date's shape, which 1.2020 (a time) and 1:02:30 do not have.
THREE_PARTS = re.compile(r"\w[-/ .]\w+,?[-/ .]\w")
TO_THE_END = -1
"""Kaldi's end time for a turn that runs to the end of its recording."""


@dataclass(frozen=True)
class TimeSpan:
    """A start and an end, in seconds or in samples. The default is a whole recording."""

    start: float = 0.0
    end: float | None = None
    in_samples: bool = False

    @property
    def is_whole(self) -> bool:
        """Whether it cuts nothing."""
        return self.start == 0 and self.end is None


@dataclass(frozen=True)
class TimeColumn:
    """A column of times, and the unit of its plain numbers."""

    key: str
    unit: str

    def read(self, row: Row) -> tuple[float | None, bool]:
        """The row's time, or None if it is missing; and whether it is in samples, not seconds."""
        seconds = parse_clock_time(row[self.key])
        if seconds is not None:
            return seconds, False
        if re.search(r"[:a-df-z]", row[self.key].lower()) and not row.is_missing(self.key):
            raise BadInput(
                f"{row.where}: {self.key} '{row[self.key][:30]}' is not a time. "
                "Write one such as 62.5 or 00:01:02.5."
            )
        number = row.number(self.key)
        if number is None or number == 0 or number == TO_THE_END:
            return number, False
        if self.unit == "ms":
            return number / 1000, False
        return number, self.unit == "samples"


@dataclass(frozen=True)
class TimeColumns:
    """The columns that cut a manifest's recordings. `duration` is set only where `end` is not."""

    start: TimeColumn | None
    end: TimeColumn | None
    duration: TimeColumn | None

    @property
    def roles(self) -> dict[str, str]:
        """What each column in use holds, by its key."""
        columns = {"start": self.start, "end": self.end, "duration": self.duration}
        return {column.key: f"turn's {edge}" for edge, column in columns.items() if column}

    @property
    def keys(self) -> list[str]:
        """The keys of the columns in use."""
        return list(self.roles)

    def span(self, row: Row, problems: list[Problem]) -> TimeSpan:
        """The stretch that the row names. One time of two that is missing joins `problems`."""
        closing = self.end or self.duration
        start, start_in_samples = self.start.read(row) if self.start else (None, False)
        end, end_in_samples = closing.read(row) if closing else (None, False)
        if self.start and closing and (start is None) != (end is None):
            lacking = "end" if end is None else "start"
            action = f"took the recording's {lacking}"
            problems.append(
                Problem(row.where, f"the turn has no {lacking}", action, ProblemKind.REPAIRED)
            )
        start = start or 0.0
        if end == TO_THE_END:
            end = None
        if start and end and start_in_samples != end_in_samples:
            raise BadInput(
                f"{row.where}: one time is in samples, and one is not. Write them alike."
            )
        if end is not None and self.duration:
            end = round(start + end, 9)
        if start < 0 or (end is not None and end < start):
            times = " and ".join(f"{key} {row[key]}" for key in self.keys)
            raise BadInput(f"{row.where}: {times} are no span of a recording. Correct them.")
        return TimeSpan(start, end, start_in_samples or end_in_samples)

    def note_doubts(
        self, table: Table, spec: Manifest, has_turn_files: bool, problems: list[Problem]
    ) -> None:
        """Where the table gives no start and end, list the columns that may be misread."""
        if self.start and (self.end or self.duration):
            return
        for column, title in table.titles.items():
            if has_turn_files and column in self.keys and column not in spec.columns:
                what = "is taken for a time in the recording; if it is none, name it in `ignore`"
                problems.append(Problem(table.where(column), what, "cut the turns by it"))
            elif not has_turn_files and column not in self.keys and time_title(title):
                what = "may hold the times of turns; if so, name `start` and `end` under `columns`"
                problems.append(Problem(table.where(column), what, "did not cut the audio by it"))


def find_time_columns(table: Table, spec: Manifest) -> TimeColumns:
    """The columns that hold each turn's start and its end or duration, where there are any."""
    start = _time_column(table, spec, "start")
    end = _time_column(table, spec, "end")
    duration = _time_column(table, spec, "duration")
    if "duration" in spec.columns:
        if "end" in spec.columns:
            raise BadInput("`columns` names both `end` and `duration`. Keep one.")
        end = None
    # NeMo's manifests call the start `offset`. Beside `onset`, that word means the end.
    is_nemo = duration and "offset" in table.titles and "onset" not in table.titles
    if is_nemo and start is None and end is None:
        start = TimeColumn("offset", spec.time_unit)
    # With no start, a duration may be that of the whole file, or of the illness.
    if end or (start is None and "duration" not in spec.columns):
        duration = None
    return TimeColumns(start, end, duration)


def _time_column(table: Table, spec: Manifest, edge: Edge) -> TimeColumn | None:
    candidates = []
    in_seconds = []
    for key, title in table.titles.items():
        named = time_title(title)
        if key == edge and key in spec.columns:
            unit = named.unit if named and named.is_plain else None
            candidates = [TimeColumn(key, unit or "s")]
            break
        if not (named and named.is_plain and named.edge == edge) or key in spec.columns:
            continue
        cells = {row[key] for row in table if not row.is_missing(key)}
        if cells and all(map(THREE_PARTS.search, cells)) and as_dates(cells):
            continue  # the day on which the study or the treatment started
        candidates.append(TimeColumn(key, named.unit or "s"))
        if named.unit in (None, "s") and not named.is_elans and edge != "duration":
            in_seconds.append(title)
    if len(in_seconds) > 1 and edge not in spec.columns:
        raise BadInput(
            f"{table.name}: the columns '{in_seconds[0]}' and '{in_seconds[1]}' both mean {edge}. "
            f"Name the right one: `columns: {{{edge}: COLUMN}}`."
        )
    if not candidates:
        return None
    # ELAN can export each time in several units at once.
    best = max(candidates, key=lambda one: (one.key == edge, one.unit == spec.time_unit))
    return best if spec.time_unit == "s" else TimeColumn(best.key, spec.time_unit)
