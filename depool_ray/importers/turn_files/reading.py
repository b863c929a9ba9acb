"""Read a turn file in the format that its suffix names."""

import posixpath
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise

from depool_ray.errors import BadInput
from depool_ray.importers.files import AUDIO_SUFFIXES, fold_path, read_text
from depool_ray.importers.tables.cells import JSON_SUFFIXES
from depool_ray.importers.turn_files.json_formats import read_json
from depool_ray.importers.turn_files.line_formats import read_chat, read_rttm, read_subtitles
from depool_ray.importers.turn_files.segments import Segment, SegmentsByRecording, in_order
from depool_ray.importers.turn_files.tables import read_turn_table, segments_by_recording
from depool_ray.importers.turn_files.tier_formats import read_eaf, read_textgrid
from depool_ray.problems import Problem, ProblemKind
from depool_ray.store.location import Location, Stamp

MAX_TURN_FILE_BYTES = 50_000_000
SLIP_SECONDS = 0.5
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
    """Return the segments of all voices in a turn file, by their start. Damage raises BadInput.

    `time_unit` is that of plain numbers in tables and JSON; other formats fix their own. Where a
    file covers several recordings, `recording` is the name or path of the one to return, and one
    that it lacks has no segments.
    """
    stamp = location.stamp()
    if stamp and stamp.size > MAX_TURN_FILE_BYTES:
        raise BadInput(f"{location} is over the limit of {MAX_TURN_FILE_BYTES:,} bytes. Split it.")
    recordings, own_problems = _recordings(location, stamp, encoding, time_unit)
    if problems is not None:
        problems += own_problems
    # A file of one recording may call it anything: pyannote often writes `waveform`.
    if len(recordings) <= 1:
        return list(next(iter(recordings.values()), []))
    if recording is None:
        raise BadInput(f"{location.name} covers {len(recordings)} recordings. Name one.")
    ending = _plain_path(recording)
    while ending not in recordings and "/" in ending:
        ending = ending.partition("/")[2]
    return list(recordings.get(ending, []))


# One file may serve thousands of recordings. `stamp` makes a changed file be read again.
@lru_cache(maxsize=8)
def _recordings(
    location: Location, stamp: Stamp | None, encoding: str | None, time_unit: str
) -> tuple[SegmentsByRecording, list[Problem]]:
    """Return a file's segments by the end of each recording's path, and what was met in it."""
    problems: list[Problem] = []
    parsed = _parse(location, encoding, time_unit, problems)
    # The folder that all of them share may be that of another machine.
    shared_folder = posixpath.commonprefix([_plain_path(name) for name in parsed]).rfind("/") + 1
    recordings: SegmentsByRecording = {}
    for name, segments in parsed.items():
        recordings.setdefault(_plain_path(name)[shared_folder:], []).extend(segments)
    for name, segments in recordings.items():
        _list_times_that_run_backwards(segments, problems)
        recordings[name] = in_order(map(_running_forwards, segments))
    return recordings, problems


def _parse(
    location: Location, encoding: str | None, time_unit: str, problems: list[Problem]
) -> SegmentsByRecording:
    suffix = posixpath.splitext(location.name)[1].casefold()
    if suffix not in TURN_SUFFIXES:
        raise BadInput(
            f"{location}: a turn file's suffix is one of {', '.join(TURN_SUFFIXES)}. Export it as "
            "one of those. A typed transcript needs each turn's start and end."
        )
    if suffix in TABLE_SUFFIXES:
        return segments_by_recording(read_turn_table(location, encoding, problems), time_unit)
    text = read_text(location, encoding, problems).replace("\r\n", "\n").replace("\r", "\n")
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


def _list_times_that_run_backwards(segments: list[Segment], problems: list[Problem]) -> None:
    """List a segment that ends before it starts, and a clock that starts again.

    Rows may be in any order, so a step back counts only where a voice overlaps itself.
    """
    backwards = [segment for segment in segments if segment.end < segment.start]
    timed = [segment for segment in segments if segment.is_timed]
    if timed != in_order(timed):
        timed.sort(key=lambda segment: (segment.voice or "", segment.start))
        for one, later in pairwise(timed):
            if one.voice == later.voice and later.start < one.end - SLIP_SECONDS:
                backwards.append(later)
    if backwards:
        what = f"the times run backwards here, as in {len(backwards)} of the file's segments"
        action = "took them as written, so turns may be lost; correct them"
        problems.append(Problem(backwards[0].where, what, action, ProblemKind.SKIPPED))


def _running_forwards(segment: Segment) -> Segment:
    """Times before 0 become 0, and a segment that ends before it starts becomes untimed."""
    if 0 <= segment.start <= segment.end:
        return segment
    start = max(segment.start, 0.0)
    return replace(segment, start=start, end=max(start, segment.end))
