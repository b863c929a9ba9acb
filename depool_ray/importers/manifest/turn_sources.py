"""A manifest's turn files: which belong to a row, and the participant's part of each."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from depool_ray.errors import BadInput, some, suggest
from depool_ray.grid.corpus_options import Manifest
from depool_ray.importers.manifest.columns import Columns
from depool_ray.importers.manifest.files import File, PatternFiles, TableFolder
from depool_ray.importers.manifest.pairing import TurnFileChoice
from depool_ray.importers.manifest.patterns import FilePattern, Values
from depool_ray.importers.manifest.spans import TimeSpan
from depool_ray.importers.tables.table import Row
from depool_ray.importers.tables.values import WHOLE_NUMBER
from depool_ray.importers.turn_files import (
    TURN_SUFFIXES,
    Segment,
    VoiceCensus,
    other_text,
    other_voices,
    participant_text,
    participant_turns,
    read_turn_file,
)
from depool_ray.importers.turn_files.segments import fold_name
from depool_ray.problems import Problem, ProblemKind
from depool_ray.store.location import Location


class TurnSources:
    """Finds and reads the turn files that the option or column `turns` names."""

    def __init__(
        self,
        spec: Manifest,
        columns: Columns,
        folder: TableFolder,
        audio_pattern: FilePattern | None,
        problems: list[Problem],
    ) -> None:
        self.spec = spec
        self.columns = columns
        self.folder = folder
        self.problems = problems
        self.found: PatternFiles | None = None
        self._wildcards_correspond = False
        if spec.turn_files:
            pattern = FilePattern("turns", spec.turn_files, columns.table)
            self.found = PatternFiles("turns", pattern, folder, TURN_SUFFIXES)
            if audio_pattern:
                self._wildcards_correspond = _columns_in(audio_pattern) == _columns_in(pattern)
        self._choices: dict[Values | None, TurnFileChoice] = {}
        self._census = VoiceCensus()
        self._recording_of: dict[tuple[Location, Segment], Location] = {}
        self._damaged: dict[Location, BadInput] = {}
        self._opened: set[Location] = set()
        self._ignored_found: set[str] = set()

    @property
    def differ_by_row(self) -> bool:
        """Whether a row says which files are its own, without the help of a recording's name."""
        return self.found is None or bool(self.found.pattern.placeholders)

    @property
    def files_read(self) -> set[Location]:
        """The files that were opened, and are not damaged."""
        return self._opened - self._damaged.keys()

    def choice(self, row: Row) -> TurnFileChoice:
        """The row's turn files. Raises BadInput if its cell names one that does not exist."""
        if self.found:
            values = self.found.values_of(row)
            if values not in self._choices:
                files = self.found.of(row)
                self._choices[values] = TurnFileChoice(files, self._wildcards_correspond)
            return self._choices[values]
        column = self.columns.turns or ""
        if row.is_missing(column):
            return TurnFileChoice([], wildcards_correspond=False)
        named = Location.parse(row[column], self.folder.location)
        location = self.folder.find(named)
        if location is None:
            raise BadInput(f"{row.where}: the turn file {named} does not exist.")
        return TurnFileChoice([File(location)], wildcards_correspond=False)

    def segments(self, row: Row, turn_file: Location, recording: Location | None) -> list[Segment]:
        """All voices' segments of one recording. A damaged file is listed, and gives none."""
        if turn_file in self._damaged:
            return []
        self._opened.add(turn_file)
        try:
            segments = read_turn_file(
                turn_file,
                encoding=self.spec.encoding,
                time_unit=self.spec.time_unit,
                recording=recording.path if recording else None,
                problems=self.problems,
            )
        except BadInput as error:
            self._damaged[turn_file] = error
            what = " ".join(error.causes).replace(str(turn_file), turn_file.name)
            where = self.folder.where(turn_file)
            self.problems.append(Problem(where, what, "skipped the file", ProblemKind.SKIPPED))
            return []
        segments = self._without_ignored(segments)
        self._census.add(segments, self._voices(row))
        if segments and recording:
            self._refuse_reuse(turn_file, segments[0], recording)
        return segments

    def turns(
        self, row: Row, turn_file: Location, segments: Sequence[Segment], span: TimeSpan
    ) -> list[Segment]:
        """The participant's turns among `segments`, cut to the row's own span."""
        if turn_file in self._damaged:
            return []
        where = self.folder.where(turn_file)
        turns = participant_turns(segments, self._voices(row), where, self.problems)
        within = _cut_to(row, turns, span)
        if turns and not within:
            what = f"none of the participant's turns in {where} lies within the row's times"
            action = "skipped the row; if they are no times in the recording, name them in `ignore`"
            self.problems.append(Problem(row.where, what, action, ProblemKind.SKIPPED))
        return within

    def other_turns(
        self, row: Row, turn_file: Location, segments: Sequence[Segment], span: TimeSpan
    ) -> list[Segment]:
        """The other voices' turns among `segments`, cut to the row's own span."""
        where = self.folder.where(turn_file)
        return _cut_to(row, other_voices(segments, self._voices(row), where), span)

    def text(
        self, row: Row, turn_file: Location, segments: Sequence[Segment], span: TimeSpan
    ) -> tuple[str, str]:
        """The participant's words among `segments`, and the others', within the row's own span."""
        within, voices = _within(row, segments, span), self._voices(row)
        where = self.folder.where(turn_file)
        return participant_text(within, voices, where), other_text(within, voices, where)

    def finish(self, cuts_audio: bool) -> None:
        """List the files that went unused, and raise BadInput for what is wrong with them all."""
        if self._damaged and len(self._damaged) == len(self._opened):
            first = next(iter(self._damaged.values()))
            raise BadInput(*first.causes, "None of the turn files can be read.")
        for name in self.columns.ignored_tiers if self._opened else ():
            if fold_name(name) not in self._ignored_found:
                known = suggest(name, self.columns.table.titles.values())
                raise BadInput(f"`ignore`: there is no column or tier '{name}'. {known}")
        self._census.check(self.problems)
        if cuts_audio:
            self._census.refuse_covering_tiers()
        if self.found is None:
            return
        unused = {}
        for location in self.found.without_row:
            if self.folder.where(location) != self.columns.table.name:  # {speaker}.csv fits it too
                unused[location] = "this turn file has no row in the table"
        for choice in self._choices.values():
            for file in choice.files:
                if file.location not in self._opened:
                    unused[file.location] = "this turn file goes with no recording that is used"
        for location, what in unused.items():
            where = self.folder.where(location)
            self.problems.append(Problem(where, what, "skipped the file", ProblemKind.SKIPPED))

    def _without_ignored(self, segments: list[Segment]) -> list[Segment]:
        """The segments without those of the tiers in `ignore`, which mark no voice."""
        ignored = set(map(fold_name, self.columns.ignored_tiers))
        found = ignored.intersection(fold_name(segment.voice or "") for segment in segments)
        self._ignored_found |= found
        if not found:
            return segments
        what = f"`ignore` names the tiers {some(self.columns.ignored_tiers)}"
        self.problems.append(Problem("turn files", what, "did not take them for voices"))
        return [segment for segment in segments if fold_name(segment.voice or "") not in found]

    def _voices(self, row: Row) -> Sequence[str]:
        """The row's cell, where `A, B` or `A; B` are two names; or else the option."""
        column = self.columns.voice
        if column is None or row.is_missing(column):
            return self.spec.voice or ()
        cell = row[column]
        whole = WHOLE_NUMBER.fullmatch(cell)  # a spreadsheet may have made voice 1 into 1.0
        if whole and "," not in cell:
            return [cell, whole[1]]
        names = [name.strip() for name in re.split(r"[,;|]", cell)]
        return list(dict.fromkeys([cell, *filter(None, names)]))

    def _refuse_reuse(self, turn_file: Location, first: Segment, recording: Location) -> None:
        """One file may time many recordings only if it names them, or the table says so."""
        other = self._recording_of.setdefault((turn_file, first), recording)
        if other != recording and (self.spec.turn_files or self.spec.audio):
            raise BadInput(
                f"{self.folder.where(turn_file)} would give the same times to "
                f"{self.folder.where(other)} and {self.folder.where(recording)}. Name each turn "
                "file after its recording, and put a * in `turns`."
            )


def _columns_in(pattern: FilePattern) -> Collection[str]:
    return {placeholder.column for placeholder in pattern.placeholders}


def _cut_to(row: Row, segments: Sequence[Segment], span: TimeSpan) -> list[Segment]:
    cut = []
    for segment in _within(row, segments, span):
        end = segment.end if span.end is None else min(segment.end, span.end)
        cut.append(replace(segment, start=max(segment.start, span.start), end=end))
    return cut


def _within(row: Row, segments: Sequence[Segment], span: TimeSpan) -> Sequence[Segment]:
    """The segments that overlap the row's span."""
    if span.is_whole:
        return segments
    if any(segment.in_samples != span.in_samples for segment in segments):
        raise BadInput(
            f"{row.where}: only one of the row and its turn file counts samples. "
            "Write the row's times in seconds."
        )
    end = math.inf if span.end is None else span.end
    return [segment for segment in segments if segment.end > span.start and segment.start < end]
