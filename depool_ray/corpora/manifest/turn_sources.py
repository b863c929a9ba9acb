"""A manifest's turn files: which goes with which recording, and the participant's part of each."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from depool_ray.corpora.files import fold_path
from depool_ray.corpora.manifest.columns import Columns
from depool_ray.corpora.manifest.files import File, PatternFiles, TableFolder
from depool_ray.corpora.manifest.patterns import FilePattern, Values
from depool_ray.corpora.manifest.spans import TimeSpan
from depool_ray.corpora.tables.table import Row
from depool_ray.corpora.tables.values import WHOLE_NUMBER
from depool_ray.corpora.turn_files import (
    TURN_SUFFIXES,
    Segment,
    VoiceCensus,
    participant_text,
    participant_turns,
    read_turn_file,
)
from depool_ray.errors import BadInput, some
from depool_ray.grid.corpus_options import Manifest
from depool_ray.problems import Problem, ProblemKind
from depool_ray.store.location import Location


def stem_of(recording: Location) -> str:
    """A recording's name without its suffix, folded."""
    return fold_path(recording.name).rsplit(".", 1)[0]


class TurnFileChoice:
    """The turn files that a row has, ready to be looked up by recording."""

    def __init__(self, files: Sequence[File], wildcards_correspond: bool) -> None:
        """`wildcards_correspond` is true where both patterns have the same placeholders."""
        self.files = files
        self._wildcards_correspond = wildcards_correspond
        self._by_clue: dict[object, list[File]] = defaultdict(list)
        for file in files:
            for clue in self._clues(file, _possible_stems(file.location)):
                self._by_clue[clue].append(file)

    def for_recording(self, recording: File, other_stems: Collection[str]) -> Location | None:
        """The recording's turn file, or None. `other_stems` are of the example's recordings."""
        stem = stem_of(recording.location)
        several: list[File] = []
        for clue in self._clues(recording, [stem]):
            fitting = [file for file in self._by_clue.get(clue, ()) if self._fits(file, recording)]
            if len(fitting) == 1:
                return fitting[0].location
            several = several or fitting
        if several:
            raise BadInput(
                f"{recording.location.name} could go with any of the turn files "
                f"{some((file.location.name for file in several), 3)}. Narrow the pattern `turns`."
            )
        if len(self.files) != 1 or not self._fits(self.files[0], recording):
            return None
        only = self.files[0].location
        named_after_another = any(stem in other_stems for stem in _possible_stems(only))
        return None if named_after_another else only

    def _clues(self, file: File, stems: Sequence[str]) -> list[object]:
        """What a recording and its turn file may have in common, the surest first."""
        clues: list[object] = [("stem", stem) for stem in stems]
        if self._wildcards_correspond and file.wild:
            clues.insert(0, ("wild", file.wild))
            if _numbers(file):
                clues.append(("numbers", _numbers(file)))
        return clues

    def _fits(self, turn_file: File, recording: File) -> bool:
        """p1_2.rttm is not the turn file of p1_1.wav, even if it is p1's only one."""
        if not (self._wildcards_correspond and _numbers(turn_file) and _numbers(recording)):
            return True
        # One wildcard may also cover a folder, or a `_v2`, that the other does not.
        shorter, longer = sorted([_numbers(turn_file), _numbers(recording)], key=len)
        return shorter in (longer[: len(shorter)], longer[-len(shorter) :])


def _possible_stems(turn_file: Location) -> list[str]:
    """p1.wav.rttm and p1.en.srt are both named after p1.wav."""
    pieces = fold_path(turn_file.name).split(".")
    stems = [".".join(pieces[:-1])]
    if len(pieces) > 2 and not pieces[-2].isdecimal():
        stems.append(".".join(pieces[:-2]))
    return stems


def _numbers(file: File) -> tuple[int, ...]:
    return tuple(int(digits) for digits in re.findall(r"\d+", file.wild))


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
        if spec.turns:
            pattern = FilePattern("turns", spec.turns, columns.table)
            self.found = PatternFiles("turns", pattern, folder, TURN_SUFFIXES)
            if audio_pattern:
                self._wildcards_correspond = _columns_in(audio_pattern) == _columns_in(pattern)
        self._choices: dict[Values | None, TurnFileChoice] = {}
        self._census = VoiceCensus()
        self._recording_of: dict[tuple[Location, Segment], Location] = {}
        self._damaged: dict[Location, BadInput] = {}
        self._opened: set[Location] = set()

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
        cut = []
        for turn in _within(row, turns, span):
            end = turn.end if span.end is None else min(turn.end, span.end)
            cut.append(replace(turn, start=max(turn.start, span.start), end=end))
        return cut

    def text(
        self, row: Row, turn_file: Location, segments: Sequence[Segment], span: TimeSpan
    ) -> str:
        """The participant's words among `segments`, within the row's own span."""
        where = self.folder.where(turn_file)
        return participant_text(_within(row, segments, span), self._voices(row), where)

    def finish(self) -> None:
        """List the files that went unused, and raise BadInput for what is wrong with them all."""
        if self._damaged and len(self._damaged) == len(self._opened):
            first = next(iter(self._damaged.values()))
            raise BadInput(*first.causes, "None of the turn files can be read.")
        self._census.check(self.problems)
        if self.found is None:
            return
        unused = dict.fromkeys(self.found.without_row, "this turn file has no row in the table")
        for choice in self._choices.values():
            for file in choice.files:
                if file.location not in self._opened:
                    unused[file.location] = "this turn file goes with no recording that is used"
        for location, what in unused.items():
            where = self.folder.where(location)
            self.problems.append(Problem(where, what, "skipped the file", ProblemKind.SKIPPED))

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
        if other != recording and (self.spec.turns or self.spec.audio):
            raise BadInput(
                f"{self.folder.where(turn_file)} would give the same times to "
                f"{self.folder.where(other)} and {self.folder.where(recording)}. Name each turn "
                "file after its recording, and put a * in `turns`."
            )


def _columns_in(pattern: FilePattern) -> Collection[str]:
    return {placeholder.column for placeholder in pattern.placeholders}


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
