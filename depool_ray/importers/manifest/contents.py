"""What each example gives to hear and to read: its turns and its text."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from depool_ray.errors import BadInput, Complaints
from depool_ray.grid.corpus_options import Channel, Manifest, channel_named
from depool_ray.grid.schema import Kind
from depool_ray.importers.files import AUDIO_SUFFIXES
from depool_ray.importers.manifest.columns import Columns
from depool_ray.importers.manifest.files import (
    File,
    PatternFiles,
    TableFolder,
    refuse_both_sides,
    refuse_shared_files,
)
from depool_ray.importers.manifest.pairing import stem_of
from depool_ray.importers.manifest.patterns import FilePattern
from depool_ray.importers.manifest.turn_sources import TurnSources
from depool_ray.importers.tables.table import Row
from depool_ray.importers.turn_files import SeveralVoices
from depool_ray.importers.voice_rows import rows_of_other_voices
from depool_ray.problems import Problem, ProblemKind
from depool_ray.store.location import Location
from depool_ray.study.records import Example, Turn, Who


@dataclass
class _Said:
    """What an example's rows give: the participant's turns and words, and the other voices'."""

    turns: dict[Turn, Turn] = field(default_factory=dict)
    """By the turn without its `where`, so that each is used once."""
    other_turns: list[Turn] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    other_texts: list[str] = field(default_factory=list)


class Contents:
    """Fills examples with the turns and text that their rows name, for the `kinds` in the grid."""

    def __init__(
        self,
        spec: Manifest,
        columns: Columns,
        kept: Sequence[Row],
        folder: Location,
        kinds: Collection[Kind],
        problems: list[Problem],
        complaints: Complaints,
    ) -> None:
        self.spec = spec
        self.columns = columns
        self.folder = TableFolder(folder)
        self.kinds = kinds
        self.problems = problems
        self.complaints = complaints
        self._other_rows = rows_of_other_voices(columns.table, kept, spec.keep)
        self._absent: list[str] = []
        self._named_count = 0
        self._recordings: PatternFiles | None = None
        self._turn_files: TurnSources | None = None

        reads_turn_files = bool(kinds) and columns.has_turn_files
        pattern = FilePattern("audio", spec.audio, columns.table) if spec.audio else None
        if pattern and ("speech" in kinds or reads_turn_files):
            self._recordings = PatternFiles("audio", pattern, self.folder, AUDIO_SUFFIXES)
            if "speech" in kinds and not self._recordings.found_any:
                raise self._recordings.nothing_found(kept[0])
            refuse_shared_files(self._recordings, columns, kept)
        if reads_turn_files:
            has_column = "audio" in columns.table.titles
            self._turn_files = TurnSources(spec, columns, self.folder, pattern, problems)
            found = self._turn_files.found
            if found and not found.found_any:
                raise found.nothing_found(kept[0])
            has_recordings = self._recordings.found_any if self._recordings else has_column
            if found and not has_recordings:
                refuse_shared_files(found, columns, kept)

    def fill(self, example: Example, rows: Sequence[Row]) -> Example:
        """The example with its turns and text. Mistakes in `rows` join the complaints."""
        if not self.kinds:
            return example
        recordings_of = [self._recordings_of(row) for row in rows]
        stems = {stem_of(file.location) for recordings in recordings_of for file in recordings}
        said = _Said(other_turns=list(self._turns_of_other_rows(rows, recordings_of)))
        transcripts = set()
        for row, recordings in zip(rows, recordings_of, strict=True):
            if "speech" in self.kinds and not (self.spec.voice or self.columns.voice):
                refuse_both_sides(recordings, self.folder)
            try:
                transcript = self._read_row(row, recordings, stems, said)
            except SeveralVoices:  # true of every file, so once is enough
                raise
            except BadInput as error:
                self.complaints.causes += error.causes
                continue
            if row["text"]:
                said.texts.append(row["text"])
            elif transcript not in transcripts:  # a speaker's rows may all name one turn file
                transcripts.add(transcript)
                said.texts.append(transcript)
        other_turns = tuple(dict.fromkeys(said.other_turns))
        example = replace(example, turns=tuple(said.turns.values()), other_turns=other_turns)
        if "text" not in self.kinds:
            return example
        other_text = " ".join(filter(None, dict.fromkeys(said.other_texts)))
        return replace(example, text=" ".join(" ".join(said.texts).split()), other_text=other_text)

    def finish(self) -> None:
        """After the last example: list the files without a row, and complain of absent ones."""
        if self._recordings and "speech" in self.kinds:
            for location in self._recordings.without_row:
                what = "this recording has no row in the table"
                self._skip(self.folder.where(location), what, "file")
        if self._turn_files and not self.complaints.causes:
            self._turn_files.finish()
        if not self._absent:
            return
        if len(self._absent) > 1 and len(self._absent) == self._named_count:
            self.complaints.add(f"{self._absent[0]} Nor do the other {len(self._absent) - 1}.")
        else:
            self.complaints.causes += self._absent
        self.complaints.add(
            "Audio paths start at the manifest's folder. If you copied it here, point the grid's "
            '`path` at the original. If they lie in another, write `audio: "FOLDER/{audio}"`.'
        )

    @property
    def turn_files_read(self) -> Collection[Location]:
        """The turn files that were read so far, without the damaged ones."""
        return self._turn_files.files_read if self._turn_files else ()

    def owners(self, rows_of: Mapping[Who, Sequence[Row]]) -> dict[str, set[Who | None]]:
        """Whose each recording is, as `Corpus.owners` has it. One in a cell need not exist."""
        if self.spec.audio and self._recordings is None:
            pattern = FilePattern("audio", self.spec.audio, self.columns.table)
            self._recordings = PatternFiles("audio", pattern, self.folder, AUDIO_SUFFIXES)
        owner_of = {id(row): who for who, rows in rows_of.items() for row in rows}
        owners: dict[str, set[Who | None]] = defaultdict(set)
        for row, path in self.paths_of(self.columns.table.rows):
            owners[path].add(owner_of.get(id(row)))
        return dict(owners)

    def paths_of(self, rows: Sequence[Row]) -> list[tuple[Row, str]]:
        """The path of each recording that these rows name, as far as it was looked for."""
        if not self._recordings:
            return [(row, row["audio"]) for row in rows if row["audio"]]
        found = self._recordings
        return [(row, file.location.path) for row in rows for file in found.of(row)]

    def _recordings_of(self, row: Row) -> Sequence[File]:
        if self.spec.audio:
            return self._recordings.of(row) if self._recordings else ()
        if not row["audio"] or not ("speech" in self.kinds or self._turn_files):
            return ()
        with self.complaints.gather():
            named = Location.parse(row["audio"], self.folder.location)
            if "speech" not in self.kinds:  # only its name is needed, to find its turn file
                return [File(named)]
            self._named_count += 1
            location = self.folder.find(named)
            if location is None:
                self._absent.append(f"{row.where}: the audio file {named} does not exist.")
            return [File(location or named)]
        return ()

    def _read_row(
        self, row: Row, recordings: Sequence[File], stems: Collection[str], said: _Said
    ) -> str:
        """Add the row's turns to `said`, and return the participant's words in its turn files."""
        hears, sources = "speech" in self.kinds, self._turn_files
        if not recordings:
            self._note_no_recording(row)
        if not (sources or (recordings and hears)):
            return ""
        span = self.columns.times.span(row, self.problems)
        if len(recordings) > 1 and not span.is_whole:
            raise BadInput(
                f"{row.where}: the row has times, but `audio` finds {len(recordings)} recordings "
                "for it. Add the column that tells them apart to the pattern."
            )
        channel = self._channel(row) if hears else None
        if sources is None:
            for file in recordings:
                turn = Turn(
                    file.location, span.start, span.end, row.where, channel, span.in_samples
                )
                self._add_once(row, replace(turn, voice=self._voice(row)), said)
            return ""
        texts = []
        for turn_file, audio in self._with_turn_files(sources, row, recordings, stems):
            spoken = sources.read(row, turn_file, audio, span, hears)
            texts.append(spoken.text)
            said.other_texts.append(spoken.other_text)
            if not (audio and hears):
                continue
            for own in spoken.turns:
                turn = Turn(audio, own.start, own.end, own.where, channel, own.in_samples)
                self._add_once(row, turn, said)
            for other in spoken.other_turns:  # which are not in the participant's channel
                turn = Turn(audio, other.start, other.end, other.where, None, other.in_samples)
                said.other_turns.append(turn)
        return " ".join(texts)

    def _with_turn_files(
        self, sources: TurnSources, row: Row, recordings: Sequence[File], stems: Collection[str]
    ) -> list[tuple[Location, Location | None]]:
        """The row's turn files, each with its recording. Text needs none."""
        choice = sources.choice(row)
        if not recordings and "text" in self.kinds and sources.differ_by_row:
            if not choice.files:
                self._skip(row.where, f"speaker {row['speaker']} has no turn file", "row")
            return [(file.location, None) for file in choice.files]
        pairs: list[tuple[Location, Location | None]] = []
        for recording in recordings:
            if turn_file := choice.for_recording(recording, stems):
                pairs.append((turn_file, recording.location))
            else:  # used whole, it would hold the interviewer too
                what = f"this recording of speaker {row['speaker']} has no turn file"
                self._skip(self.folder.where(recording.location), what, "recording")
        return pairs

    def _turns_of_other_rows(
        self, rows: Sequence[Row], recordings_of: Sequence[Sequence[File]]
    ) -> Iterator[Turn]:
        """The other voices' timed rows in the recordings of these rows."""
        if not self._other_rows or "speech" not in self.kinds:
            return
        recording_named = {}
        for row, recordings in zip(rows, recordings_of, strict=True):
            if len(recordings) == 1:
                recording_named[self._recording_name(row)] = recordings[0].location
        for row in self._other_rows.get(rows[0]["speaker"], []):
            audio = recording_named.get(self._recording_name(row))
            with suppress(BadInput):  # a row that `keep` left out cannot stop the grid
                span = self.columns.times.span(row, [])
                if audio and not span.is_whole:
                    yield Turn(audio, span.start, span.end, row.where, None, span.in_samples)

    def _recording_name(self, row: Row) -> str:
        return self._recordings.pattern.filled(row) if self._recordings else row["audio"]

    def _note_no_recording(self, row: Row) -> None:
        may_have_spoken_text = self._turn_files and "text" in self.kinds
        if self._recordings and "speech" in self.kinds:
            sought = self._recordings.pattern.filled(row)
            part = "row's audio" if "text" in self.kinds else "row"
            self._skip(row.where, f"speaker {row['speaker']} has no recording {sought}", part)
        elif not (row["audio"] or row["text"] or self.spec.audio or may_have_spoken_text):
            self._skip(row.where, "no audio and no text", "row")

    def _add_once(self, row: Row, turn: Turn, said: _Said) -> None:
        first = said.turns.setdefault(replace(turn, where=""), turn)
        if first is not turn:
            what = "repeats a turn of an earlier row"
            self.problems.append(Problem(row.where, what, "used it once", ProblemKind.REPAIRED))

    def _voice(self, row: Row) -> str | None:
        """Under `turns: auto`, the participant's voice as the row or else the corpus names it."""
        column = self.columns.voice
        if column is None or row.is_missing(column):
            return ", ".join(self.spec.voice or ()) or None
        return row[column]

    def _channel(self, row: Row) -> Channel | None:
        column = self.columns.channel
        if column is None or row.is_missing(column):
            return None
        channel = channel_named(row[column])
        if channel is None:
            raise BadInput(
                f"{row.where}: '{row[column][:30]}' is no channel. Write left, right, A, B, a "
                "number from 0, or mix."
            )
        return channel

    def _skip(self, where: str, what: str, part: str) -> None:
        self.problems.append(Problem(where, what, f"skipped the {part}", ProblemKind.SKIPPED))
