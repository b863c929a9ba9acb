"""Read a turn file in the format that its suffix names."""

import posixpath
from collections import defaultdict
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise

from depool_ray.errors import BadInput, some
from depool_ray.importers.files import AUDIO_SUFFIXES, fold_path, read_text
from depool_ray.importers.tables.cells import JSON_SUFFIXES
from depool_ray.importers.turn_files.json_formats import read_json
from depool_ray.importers.turn_files.line_formats import read_chat, read_rttm, read_subtitles
from depool_ray.importers.turn_files.segments import Segment, SegmentsByRecording
from depool_ray.importers.turn_files.tables import read_turn_table
from depool_ray.importers.turn_files.tier_formats import read_eaf, read_textgrid
from depool_ray.problems import Problem, ProblemKind
from depool_ray.store.location import Location, Stamp

MAX_TURN_FILE_BYTES = 50_000_000
SLIP_SECONDS = 0.5
DOCUMENT_SUFFIXES = (".doc", ".docx", ".odt", ".rtf", ".pdf")
ONE_RECORDING_READERS = {
    ".textgrid": read_textgrid,
    ".eaf": read_eaf,
    ".srt": read_subtitles,
    ".vtt": read_subtitles,
    ".cha": read_chat,
}
TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".txt")
TURN_SUFFIXES = (".rttm", *ONE_RECORDING_READERS, *JSON_SUFFIXES, *TABLE_SUFFIXES)


def read_turn_file(
    location: Location,
    *,
    encoding: str | None = None,
    time_unit: str = "s",
    recording: str | None = None,
    problems: list[Problem] | None = None,
) -> list[Segment]:
    """Return the segments of all voices in a turn file, by their start.

    `time_unit` is that of plain numbers in tables and JSON; other formats fix their own. Where a
    file covers several recordings, `recording` is the name or path of the one to return, and one
    that it lacks has no segments. A guessed encoding is noted in `problems`. A damaged file
    raises BadInput.
    """
    stamp = location.stamp()
    if stamp is None:
        raise BadInput(f"{location}: no such turn file. Check `turns`.")
    if stamp.size > MAX_TURN_FILE_BYTES:
        raise BadInput(
            f"{location} is over the limit of {MAX_TURN_FILE_BYTES:,} bytes for a turn file. "
            "Split it by recording."
        )
    turn_file = _turn_file(location, stamp, encoding, time_unit)
    if problems is not None:
        problems += turn_file.problems
    return list(turn_file.segments_of(recording))


def recordings_in(location: Location) -> list[str]:
    """Return the names of the recordings that a turn file covers, as `recording` takes them."""
    return list(_turn_file(location, location.stamp(), None, "s").recordings)


class _TurnFile:
    """A parsed file, in which a recording is found by the end of its path."""

    def __init__(self, location: Location, encoding: str | None, time_unit: str) -> None:
        self.name = location.name
        self.problems: list[Problem] = []
        self.recordings: SegmentsByRecording = {}
        self.damage: tuple[str, ...] = ()
        """Why it cannot be read. Kept, so that each of its recordings need not find out again."""
        try:
            parsed = _parse(location, encoding, time_unit, self.problems)
        except BadInput as error:
            self.damage = error.causes
            return
        # The folder that all of them share may be that of another machine.
        paths = [_plain_path(recording) for recording in parsed]
        shared_folder = posixpath.commonprefix(paths).rfind("/") + 1
        for path, segments in zip(paths, parsed.values(), strict=True):
            self.recordings.setdefault(path[shared_folder:], []).extend(segments)
        for recording, segments in self.recordings.items():
            self.problems += _times_that_run_backwards(segments)
            self.recordings[recording] = _in_order(segments)

    def segments_of(self, recording: str | None) -> list[Segment]:
        if self.damage:
            raise BadInput(*self.damage)
        # A file of one recording may call it anything: pyannote often writes `waveform`.
        if len(self.recordings) <= 1:
            return next(iter(self.recordings.values()), [])
        if recording is None:
            raise BadInput(f"{self.name} covers {len(self.recordings)} recordings. Name one.")
        parts = _plain_path(recording).split("/")
        for first in range(len(parts)):
            ending = "/".join(parts[first:])
            if ending in self.recordings:
                return self.recordings[ending]
        return []


# One file may serve thousands of recordings. `stamp` makes a changed file be read again.
@lru_cache(maxsize=8)
def _turn_file(
    location: Location, stamp: Stamp | None, encoding: str | None, time_unit: str
) -> _TurnFile:
    return _TurnFile(location, encoding, time_unit)


def _parse(
    location: Location, encoding: str | None, time_unit: str, problems: list[Problem]
) -> SegmentsByRecording:
    suffix = posixpath.splitext(location.name)[1].casefold()
    if suffix in DOCUMENT_SUFFIXES:
        raise BadInput(
            f"{location} is a typed transcript in a document, which is not read. Export it as "
            "subtitles, or as a table with each turn's start, end and speaker."
        )
    if suffix not in TURN_SUFFIXES:
        raise BadInput(
            f"{location}: a turn file's suffix gives its format, and is one of "
            f"{some(TURN_SUFFIXES, len(TURN_SUFFIXES))}. Rename or convert it."
        )
    if suffix in TABLE_SUFFIXES:
        return read_turn_table(location, encoding, time_unit, problems)
    text = read_text(location, encoding, problems, MAX_TURN_FILE_BYTES)
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if suffix == ".rttm":
        return read_rttm(text, location.name)
    if suffix in JSON_SUFFIXES:
        return read_json(location, text, time_unit)
    return {"": ONE_RECORDING_READERS[suffix](text, location.name)}


def _plain_path(recording: str) -> str:
    """Return a recording's path as it is compared: `WAV/P01.wav` is `wav/p01`."""
    path = fold_path(recording).replace("\\", "/")
    stem, suffix = posixpath.splitext(path)
    return stem if suffix in AUDIO_SUFFIXES or suffix in TURN_SUFFIXES else path


def _times_that_run_backwards(segments: list[Segment]) -> list[Problem]:
    """List the segments that end before they start, and a clock that starts again.

    Rows may be in any order, so a step back counts only where a voice overlaps itself.
    """
    problems = []
    backwards = [segment for segment in segments if segment.end < segment.start]
    if backwards:
        what = f"it ends before it starts, as {len(backwards)} of the file's segments do"
        action = "cut no audio by them; correct their times"
        problems.append(Problem(backwards[0].where, what, action, ProblemKind.SKIPPED))
    timed_by_voice: dict[str | None, list[Segment]] = defaultdict(list)
    steps_back = []
    latest = 0.0
    for segment in segments:
        if not segment.is_timed:
            continue
        if segment.start < latest and segment.voice in timed_by_voice:
            steps_back.append(segment)
        timed_by_voice[segment.voice].append(segment)
        latest = segment.start
    for timed in timed_by_voice.values() if steps_back else ():
        timed.sort(key=lambda segment: segment.start)
        if any(later.start < one.end - SLIP_SECONDS for one, later in pairwise(timed)):
            what = "the times run backwards here, into speech that the file has already timed"
            action = "took them as written, so turns are lost; if the clock restarted, correct them"
            return [*problems, Problem(steps_back[0].where, what, action, ProblemKind.SKIPPED)]
    return problems


def _in_order(segments: list[Segment]) -> list[Segment]:
    """Sort by start. Times before 0 become 0, and a segment that runs backwards becomes untimed."""
    mended = []
    for segment in segments:
        if segment.start < 0 or segment.end < segment.start:
            start = max(segment.start, 0.0)
            segment = replace(segment, start=start, end=max(start, segment.end))
        mended.append(segment)
    return sorted(mended, key=lambda segment: segment.start)
