"""A manifest's turn files: which belong to a row, and the participant's part of each."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from depool_ray.errors import BadInput, some, suggest
from depool_ray.grid.corpus_options import Manifest
from depool_ray.grid.typed_yaml import as_typed
from depool_ray.importers.manifest.columns import Columns
from depool_ray.importers.manifest.files import File, PatternFiles, TableFolder
from depool_ray.importers.manifest.pairing import TurnFileChoice
from depool_ray.importers.manifest.patterns import FilePattern, Values
from depool_ray.importers.manifest.spans import TimeSpan
from depool_ray.importers.tables.table import Row
from depool_ray.importers.tables.values import WHOLE_NUMBER
from depool_ray.importers.turn_files import TURN_SUFFIXES, participant, read_turn_file
from depool_ray.importers.turn_files.segments import Segment, fold_name, joined, seconds_in
from depool_ray.problems import Problem, ProblemKind
from depool_ray.store.location import Location

# Nobody talks over another person this much.
MOST_OVERLAP = 0.8


class Spoken(NamedTuple):
    """What the participant and the other named voices say within a row's span."""

    turns: Sequence[Segment] = ()
    other_turns: Sequence[Segment] = ()
    text: str = ""
    other_text: str = ""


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
        self.files_read: set[Location] = set()
        self.found: PatternFiles | None = None
        self._wildcards_correspond = False
        if spec.turn_files:
            pattern = FilePattern("turns", spec.turn_files, columns.table)
            self.found = PatternFiles("turns", pattern, folder, TURN_SUFFIXES)
            if audio_pattern:
                self._wildcards_correspond = _columns_in(audio_pattern) == _columns_in(pattern)
        self._choices: dict[Values | None, TurnFileChoice] = {}
        self._recording_of: dict[tuple[Location, Segment], Location] = {}
        self._damaged: dict[Location, BadInput] = {}
        # The rest shows what is wrong with all the files together.
        self._names_met: set[str] = set()
        self._lacking: list[tuple[Sequence[str], list[Segment]]] = []
        """For each file that lacks the participant's voice, that and the voices it has."""
        self._has_voice = False
        self._taken_whole = 0
        self._seconds_spoken = 0.0
        self._seconds_under: dict[str | None, float] = defaultdict(float)

    @property
    def differ_by_row(self) -> bool:
        """Whether a row says which files are its own, without the help of a recording's name."""
        return self.found is None or bool(self.found.pattern.placeholders)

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

    def read(
        self, row: Row, file: Location, audio: Location | None, span: TimeSpan, cuts_audio: bool
    ) -> Spoken:
        """What a turn file says of one recording. A file that gives nothing is listed."""
        where, voices = self.folder.where(file), self._voices(row)
        segments = self._segments(file, audio)
        if segments is None:
            return Spoken()
        own, others = participant.split_by_voice(segments, voices, where)
        if not own:
            present = participant.voices_in(segments)
            self._lacking.append((voices, present))
            what = f"it has no speech of {some(voices) or 'anyone'} in this recording"
            self._skip(where, f"{what}; its voices: {participant.listed(present)}")
            return Spoken()
        self._has_voice |= bool(voices)
        if not voices and all(one.voice is None or one.is_tier for one in segments):
            self._taken_whole += 1
        named = [other for other in others if other.voice is not None]
        text, other_text = _words(_cut_to(row, own, span)), _words(_cut_to(row, named, span))
        if not (audio and cuts_audio):
            return Spoken(text=text, other_text=other_text)

        self._count_overlap(own, named)
        turns = participant.participant_turns(own, others, where, self.problems)
        within = _cut_to(row, turns, span)
        if turns and not within:
            what = f"none of the participant's turns in {where} lies within the row's times"
            action = "skipped the row; if they are no times in the recording, name them in `ignore`"
            self.problems.append(Problem(row.where, what, action, ProblemKind.SKIPPED))
        other_turns = _cut_to(row, [other for other in named if other.is_timed], span)
        return Spoken(within, other_turns, text, other_text)

    def finish(self) -> None:
        """List the files that went unused, and raise BadInput for what is wrong with them all."""
        if self._damaged and not self.files_read:
            first = next(iter(self._damaged.values()))
            raise BadInput(*first.causes, "None of the turn files can be read.")
        for name in self.columns.ignored_tiers if self.files_read else ():
            if fold_name(name) not in self._names_met:
                known = suggest(name, self.columns.table.titles.values())
                raise BadInput(f"`ignore`: there is no column or tier '{name}'. {known}")
            what = f"`ignore` names the tier {name}"
            self.problems.append(Problem("turn files", what, "did not take it for a voice"))
        sought = dict.fromkeys(voice for voices, _ in self._lacking for voice in voices)
        if sought and not self._has_voice:
            present = participant.listed([one for _, voices in self._lacking for one in voices])
            raise BadInput(
                f"no turn file has the voice {some(sought)}. Their voices: {present}. Set `voice` "
                "to the participant's, or remove it if the files mark nobody else."
            )
        limit = MOST_OVERLAP * self._seconds_spoken
        if covering := [name for name, seconds in self._seconds_under.items() if seconds > limit]:
            raise BadInput(
                f"In the turn files, over {MOST_OVERLAP:.0%} of the participant's speech would be "
                f"cut, since it lies under {some(map(repr, covering))}. If that marks no voice, "
                f"write `ignore: {as_typed(covering)}`. If it is theirs, add it to `voice`."
            )
        if self._taken_whole:
            what = f"{self._taken_whole} have one tier, or do not say who speaks."
            action = f"took all of them for the participant's. {participant.WHY_IT_MATTERS}"
            self.problems.append(Problem("turn files", what, action))
        offered = [file.location for choice in self._choices.values() for file in choice.files]
        for location in dict.fromkeys([*self.found.without_row, *offered] if self.found else []):
            where = self.folder.where(location)
            is_used = location in self.files_read or location in self._damaged
            if not is_used and where != self.columns.table.name:  # {speaker}.csv fits that too
                self._skip(where, "this turn file goes with no row or recording that is used")

    def _segments(self, file: Location, audio: Location | None) -> list[Segment] | None:
        """One recording's segments, without the tiers in `ignore`. None for a damaged file."""
        if file in self._damaged:
            return None
        try:
            segments = read_turn_file(
                file,
                encoding=self.spec.encoding,
                time_unit=self.spec.time_unit,
                recording=audio.path if audio else None,
                problems=self.problems,
            )
        except BadInput as error:
            self._damaged[file] = error
            self._skip(self.folder.where(file), str(error).replace(str(file), file.name))
            return None
        self.files_read.add(file)
        if segments and audio:
            self._refuse_reuse(file, segments[0], audio)
        self._names_met.update(fold_name(segment.voice or "") for segment in segments)
        ignored = set(map(fold_name, self.columns.ignored_tiers))
        return [segment for segment in segments if fold_name(segment.voice or "") not in ignored]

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

    def _count_overlap(self, own: Sequence[Segment], others: Sequence[Segment]) -> None:
        stretches = joined(own)
        self._seconds_spoken += seconds_in(stretches)
        for other in filter(participant.may_be_shown, others):
            self._seconds_under[other.voice] += participant.overlap(other, stretches)

    def _refuse_reuse(self, turn_file: Location, first: Segment, recording: Location) -> None:
        """One file may time many recordings only if it names them, or the table says so."""
        other = self._recording_of.setdefault((turn_file, first), recording)
        if other != recording and (self.spec.turn_files or self.spec.audio):
            raise BadInput(
                f"{self.folder.where(turn_file)} would give the same times to "
                f"{self.folder.where(other)} and {self.folder.where(recording)}. Name each turn "
                "file after its recording, and put a * in `turns`."
            )

    def _skip(self, where: str, what: str) -> None:
        self.problems.append(Problem(where, what, "skipped the file", ProblemKind.SKIPPED))


def _columns_in(pattern: FilePattern) -> Collection[str]:
    return {placeholder.column for placeholder in pattern.placeholders}


def _words(segments: Sequence[Segment]) -> str:
    return " ".join(segment.text for segment in segments if segment.text)


def _cut_to(row: Row, segments: Sequence[Segment], span: TimeSpan) -> Sequence[Segment]:
    """The parts of the segments that lie within the row's span."""
    if span.is_whole:
        return segments
    if any(segment.in_samples != span.in_samples for segment in segments):
        raise BadInput(
            f"{row.where}: only one of the row and its turn file counts samples. "
            "Write the row's times in seconds."
        )
    end = math.inf if span.end is None else span.end
    return [
        replace(segment, start=max(segment.start, span.start), end=min(segment.end, end))
        for segment in segments
        if segment.end > span.start and segment.start < end
    ]
