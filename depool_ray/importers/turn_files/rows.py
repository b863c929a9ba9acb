"""Turns given as rows with titled cells, whether they come from a table or from JSON."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from depool_ray.errors import BadInput
from depool_ray.importers.tables.table import fold_title
from depool_ray.importers.tables.times import Edge, time_title
from depool_ray.importers.tables.values import parse_clock_time, parse_number
from depool_ray.importers.turn_files.segments import (
    INTERVIEWER,
    Segment,
    SegmentsByRecording,
    checked_time,
    is_role,
    labels_are_roles,
    labels_may_be_names,
    with_voices_from_text,
)
from depool_ray.importers.turn_files.tiers import Tier, segments_of_tiers

# In order of preference: beside `role`, a `speaker` column tends to hold the study's id.
VOICE_TITLES = (
    *("role", "speakerrole", "speakertype", "voice", "who", "tier", "tiername", "tierid"),
    *("speaker", "speakerid", "speakername", "speakerlabel", "spk", "spkr", "spkid", "talker"),
    *("person", "participant", "name"),
)
TRANSCRIPT_TITLES = (
    *("text", "transcript", "transcription", "utterance", "words", "word", "content", "sentence"),
)
# Under the last four, a cell may hold a voice's name just as well as words.
TEXT_TITLES = (*TRANSCRIPT_TITLES, "value", "annotation", "label", "name")
RECORDING_TITLES = (
    *("recording", "recordingid", "file", "filename", "fileid", "filepath", "audio", "audiofile"),
    *("audiofilepath", "wav", "path", "uri"),
)
NO_VALUE = ("", "na", "n/a", "nan", "none", "null", "<na>", "-")
THOUSANDS = re.compile(r"\d{1,3}(?:,\d{3})+")
# DAIC-WOZ marks so the stretches whose audio was zeroed.
SCRUBBED = "scrubbed_entry"


@dataclass(frozen=True)
class TurnRow:
    """One row of a turn file."""

    where: str
    cells: dict[str, str]
    """By title, as the file has it."""

    def __getitem__(self, title: str | None) -> str:
        return "" if title is None else self.cells.get(title, "")


@dataclass(frozen=True)
class TurnTimes:
    """A column of times."""

    title: str
    unit: str | None
    """The unit that the title names, if any."""

    def value(self, row: TurnRow, time_unit: str) -> float | None:
        """Return a row's time in seconds, or in samples for that unit. None if it is empty."""
        cell = row[self.title]
        if cell.casefold() in NO_VALUE:
            return None
        seconds = parse_clock_time(cell)
        if seconds is not None:
            return seconds
        unit = self.unit or time_unit
        if unit != "s" and THOUSANDS.fullmatch(cell):
            cell = cell.replace(",", "")
        with suppress(ValueError):  # `checked_time` refuses it, without quoting the cell
            cell = str(parse_number(cell))
        number = checked_time(cell, row.where)
        return number / 1000 if unit == "ms" else number


def time_column(titles: Sequence[str], edge: Edge) -> TurnTimes | None:
    """Find the column of `start`, `end` or `duration` among the titles."""
    for title in titles:
        named = time_title(title)
        if named and named.edge == edge and named.unit != "other":
            return TurnTimes(title, named.unit)
    return None


def time_columns(titles: Sequence[str]) -> tuple[TurnTimes, TurnTimes, bool] | None:
    """Return the start's column, the end's, and whether that one holds durations. Or None."""
    start = time_column(titles, "start")
    end = time_column(titles, "end")
    duration = time_column(titles, "duration")
    if start and end and start.title != end.title:
        return start, end, False
    # Speech toolkits call the start `offset` where they give a duration.
    if start is None and end and fold_title(end.title).startswith("offset"):
        start = end
    if start and duration:
        return start, duration, True
    return None


def segments_of_rows(
    titles: Sequence[str], rows: Sequence[TurnRow], name: str, time_unit: str
) -> SegmentsByRecording:
    """Return the segments of rows under these titles, for each recording that they name."""
    times = time_columns(titles)
    if times is None:
        raise BadInput(f"{name} has no `start` with an `end` or a `duration`. Add them.")
    time_titles = {times[0].title, times[1].title}
    titles = [title for title in titles if title not in time_titles]
    recording_title = next(iter(_titled(titles, RECORDING_TITLES)), None)
    by_recording: dict[str, list[TurnRow]] = {}
    for row in rows:
        by_recording.setdefault(row[recording_title], []).append(row)
    if "" in by_recording and len(by_recording) > 1:
        raise BadInput(f"{by_recording[''][0].where}: the recording is not named. Fill it in.")

    text_title = next(iter(_titled(titles, TEXT_TITLES)), None)
    others = [title for title in titles if title not in (recording_title, text_title)]
    voice_title = _voice_title(others, rows)
    tier_titles = [title for title in others if is_role(title)]
    recordings = {}
    for recording, own_rows in by_recording.items():
        segments = _timed(own_rows, times, text_title, time_unit)
        if len(tier_titles) > 1 and text_title is None:
            segments = _from_tier_columns(segments, own_rows, tier_titles)
        elif voice_title is None:
            is_transcript = fold_title(text_title or "") in TRANSCRIPT_TITLES
            segments = with_voices_from_text(segments, is_transcript)
        elif fold_title(voice_title).startswith("tier"):
            segments = _from_tier_cells(segments, own_rows, voice_title)
        else:
            segments = _from_voice_cells(segments, own_rows, voice_title, text_title)
        recordings[recording] = segments
    return recordings


def _titled(titles: Sequence[str], known: Sequence[str]) -> list[str]:
    """Return the titles that are among the known ones, in the order of those."""
    found = [title for title in titles if fold_title(title) in known]
    return sorted(found, key=lambda title: known.index(fold_title(title)))


def _voice_title(titles: Sequence[str], rows: Sequence[TurnRow]) -> str | None:
    """Find the column that says who speaks, by its title or else by the names in it."""
    titled = _titled(titles, VOICE_TITLES)
    for title in titled:
        if len({row[title] for row in rows}) > 1:
            return title
    for title in titles:
        cells = [row[title] for row in rows if row[title]]
        if any(INTERVIEWER.fullmatch(cell) for cell in cells):
            return title
        speaker_like = re.search("speak|spk|talk", title, re.IGNORECASE)
        if speaker_like and labels_are_roles(cells):
            return title
        if not titled and _are_recurring_names(cells):
            return title
    return next(iter(titled), None)


def _are_recurring_names(cells: Sequence[str]) -> bool:
    distinct = set(cells)
    if len(distinct) == len(cells) or not labels_may_be_names(cells):
        return False
    return distinct != {"True", "False"} and all(name[0].isupper() for name in distinct)


def _timed(
    rows: Sequence[TurnRow],
    times: tuple[TurnTimes, TurnTimes, bool],
    text_title: str | None,
    time_unit: str,
) -> list[Segment]:
    """Return a segment for each row, with no voice yet."""
    start_column, end_column, is_duration = times
    counts_samples = (start_column.unit or time_unit) == "samples"
    segments = []
    previous_end = 0.0
    for row in rows:
        start = start_column.value(row, time_unit)
        end = end_column.value(row, time_unit)
        if start is None or end is None:
            start = end = previous_end if start is None else start
        elif is_duration:
            end = round(start + end, 6)
        previous_end = max(start, end)
        words = " ".join(row[text_title].split())
        in_samples = counts_samples and parse_clock_time(row[start_column.title]) is None
        segments.append(Segment(start, end, None, words, row.where, in_samples=in_samples))
    return segments


def _from_voice_cells(
    segments: Sequence[Segment], rows: Sequence[TurnRow], voice_title: str, text_title: str | None
) -> list[Segment]:
    named = []
    for segment, row in zip(segments, rows, strict=True):
        voice = row[voice_title]
        if voice.casefold() in NO_VALUE or SCRUBBED in segment.text:
            named.append(segment)
            continue
        # In a row that lacks its voice cell, the words slide into that column.
        may_be_speech = text_title is not None and not segment.text and not is_role(voice)
        named.append(replace(segment, voice=voice, voice_may_be_speech=may_be_speech))
    return named


def _from_tier_cells(
    segments: Sequence[Segment], rows: Sequence[TurnRow], tier_title: str
) -> list[Segment]:
    intervals: dict[str, list[Segment]] = {}
    for segment, row in zip(segments, rows, strict=True):
        intervals.setdefault(row[tier_title], []).append(segment)
    unnamed = intervals.pop("", [])
    return segments_of_tiers([Tier(name, own) for name, own in intervals.items()]) + unnamed


def _from_tier_columns(
    segments: Sequence[Segment], rows: Sequence[TurnRow], tier_titles: Sequence[str]
) -> list[Segment]:
    """Read ELAN's export with a separate column for each tier."""
    named = []
    for segment, row in zip(segments, rows, strict=True):
        for title in tier_titles:
            if row[title]:
                named.append(replace(segment, voice=title, text=row[title]))
    return named
