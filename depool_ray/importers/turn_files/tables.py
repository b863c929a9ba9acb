"""Turns as the rows of a table: typed by hand, or exported by ELAN or Audacity."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice

from depool_ray.errors import BadInput
from depool_ray.importers.tables.cells import HEADER_WITHIN_ROWS, Lines, read_sheets
from depool_ray.importers.tables.table import Row, Table, fold_title, rows_under, table_of
from depool_ray.importers.tables.times import time_title
from depool_ray.importers.tables.values import is_number, parse_clock_time, parse_number
from depool_ray.importers.turn_files.labels import may_be_people, with_voices_in_labels
from depool_ray.importers.turn_files.segments import (
    Segment,
    SegmentsByRecording,
    checked_time,
    is_role,
)
from depool_ray.problems import Problem
from depool_ray.store.location import Location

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
NO_VOICE = ("", "na", "n/a", "nan", "none", "null", "<na>", "-")
# DAIC-WOZ marks so the stretches whose audio was zeroed.
SCRUBBED = re.compile(r"scrubbed[_ ]entry", re.IGNORECASE)

CLOCK = re.compile(r"\d++:[\d:]++(?:[.,]\d++)?")
WHOLE = re.compile(r"\d++")
DECIMAL = re.compile(r"\d++(?:[.,]\d++)?")
# Audacity's line for a label's frequencies, and ELAN's for a media file.
NO_TURN = re.compile(r"\\$|#file:")


def read_turn_table(location: Location, encoding: str | None, problems: list[Problem]) -> Table:
    """Return the table of turns in a CSV, TSV or xlsx file. Raises BadInput if it has none."""
    is_empty = True
    for delimiter, every_line in read_sheets(
        location, prose=True, encoding=encoding, problems=problems, is_header=_time_columns
    ):
        lines = (line for line in every_line if not NO_TURN.match(line[1][0]))
        top = list(islice(lines, HEADER_WITHIN_ROWS))
        is_empty = is_empty and not top
        at = next((at for at, (_, cells) in enumerate(top) if _time_columns(cells)), -1)
        header = top[at][1] if at >= 0 else _implied_titles([cells for _, cells in top])
        if header:
            below = _rejoined(delimiter, header, chain(top[at + 1 :], lines))
            rows = rows_under(location, delimiter, header, below)
            return table_of(location, delimiter, header, rows, {})
    if is_empty:
        return Table(location.name, "", {"start": "start", "end": "end"})
    raise BadInput(
        f"{location.name} has no header row with `start`, and `end` or `duration`. Add one. If it "
        "is a typed transcript, time its turns with a diariser or an aligner, or for text models "
        "alone put the participant's words in the table's `text` column."
    )


def segments_by_recording(table: Table, time_unit: str) -> SegmentsByRecording:
    """Return a table's segments for each recording that it names, with all voices that it names."""
    recording, text, voice, tiers = _columns(table)
    recordings: SegmentsByRecording = {}
    for row, segment in zip(table, segments_of_rows(table, time_unit), strict=True):
        segments = recordings.setdefault(row[recording], [])
        if "" in recordings and len(recordings) > 1:
            raise BadInput(f"{row.where}: only some rows name their recording. Fill it in.")
        if not tiers:
            segments.append(segment)
        for tier in tiers:
            if row[tier]:
                segments.append(replace(segment, voice=table.titles[tier], text=row[tier]))
    if not voice and not tiers:
        roles_only = fold_title(text) in TRANSCRIPT_TITLES
        for name, segments in recordings.items():
            recordings[name] = with_voices_in_labels(segments, roles_only)
    return recordings


def segments_of_rows(table: Table, time_unit: str) -> list[Segment]:
    """Return a segment for each row, as it is written. One that lacks a time keeps its place."""
    times = _time_columns(table.titles)
    if times is None:
        raise BadInput(f"{table.name} has no `start` with an `end` or a `duration`. Add them.")
    opening, closing = filter(None, map(time_title, times))
    start_unit, end_unit = opening.unit or time_unit, closing.unit or time_unit
    _, text, voice_column, _ = _columns(table)
    has_tiers = fold_title(voice_column).startswith("tier")
    segments = []
    previous_end = 0.0
    for row in table:
        start, end = _time(row, times[0], start_unit), _time(row, times[1], end_unit)
        if start is None or end is None:
            start = end = previous_end if start is None else start
        elif closing.edge == "duration":
            end = round(start + end, 6)
        previous_end = max(start, end)
        words, voice = " ".join(row[text].split()), row[voice_column]
        in_samples = start_unit == "samples" and parse_clock_time(row[times[0]]) is None
        segment = Segment(start, end, None, words, row.where, in_samples=in_samples)
        if voice.casefold() not in NO_VOICE and not SCRUBBED.search(words):
            # In a row that lacks its voice cell, the words slide into that column.
            has_slid = bool(text) and not (words or has_tiers or is_role(voice))
            segment = replace(segment, voice=voice, voice_may_be_speech=has_slid, is_tier=has_tiers)
        segments.append(segment)
    return segments


def _columns(table: Table) -> tuple[str, str, str, list[str]]:
    """Return the columns of the recording, the words and the voice, or "", and those of tiers."""
    columns = [column for column in table.titles if not time_title(column)]
    recording = next(iter(_titled(columns, RECORDING_TITLES)), "")
    text = next(iter(_titled(columns, TEXT_TITLES)), "")
    cells = {column: table.cells(column) for column in columns if column not in (recording, text)}
    titled = _titled(cells, VOICE_TITLES)
    worded = [column for column in cells if not all(map(is_number, filter(None, cells[column])))]
    # ELAN can export a column for each tier: several, with words and with gaps.
    if not text and not titled and sum("" in cells[column] for column in worded) > 1:
        return recording, text, "", worded
    voices = [column for column in titled if len(set(cells[column])) > 1]
    # Speakers under another title must not pass for one voice.
    voices += [column for column in cells if _are_speakers(column, [*filter(None, cells[column])])]
    return recording, text, next(iter(voices + titled), ""), []


def _titled(columns: Iterable[str], known: Sequence[str]) -> list[str]:
    """Return the columns whose titles are among the known ones, in the order of those."""
    found = [column for column in columns if fold_title(column) in known]
    return sorted(found, key=lambda column: known.index(fold_title(column)))


def _are_speakers(title: str, cells: list[str]) -> bool:
    """Whether a column holds only roles, or else a few capitalised names that recur."""
    names = set(cells)
    # Other columns hold numbers too, and ids such as `u1`.
    are_meant = bool(re.search("speak|spk|talk", title)) or all(map(str.isalpha, names))
    if names and are_meant and all(map(is_role, names)):
        return True
    recur = len(names) < len(cells) and names != {"True", "False"}
    return recur and all(name[0].isupper() for name in names) and may_be_people(cells)


def _time_columns(titles: Iterable[str]) -> tuple[str, str] | None:
    """Return the titles of the start, and of the end or else the duration. None without both."""
    first: dict[str, str] = {}
    for title in titles:
        named = time_title(title)
        if named and named.unit != "other":
            first.setdefault(named.edge, title)
    # Speech toolkits call the start `offset` where they give a duration.
    if "start" not in first and fold_title(first.get("end", "")).startswith("offset"):
        first["start"] = first.pop("end")
    closing = first.get("end") or first.get("duration")
    return (first["start"], closing) if closing and "start" in first else None


def _implied_titles(rows: list[list[str]]) -> list[str]:
    """Give titles to Audacity's or ELAN's export, from its first rows. Any other table gets none.

    Audacity writes start, end and label. ELAN writes tier, participant, begin, end, duration and
    annotation, and may give each time in several forms.
    """
    forms: list[re.Pattern[str] | None] = []
    for column in range(max(map(len, rows), default=0)):
        cells = [row[column] if column < len(row) else "" for row in rows]
        fitting = (form for form in (CLOCK, WHOLE, DECIMAL) if all(map(form.fullmatch, cells)))
        forms.append(next(fitting, None))
    if len(forms) in (2, 3) and forms[0] and forms[1]:
        return ["start", "end", "" if forms[2:] in ([CLOCK], [DECIMAL]) else "label"]
    form = next((form for form in (CLOCK, DECIMAL, WHOLE) if forms.count(form) > 1), None)
    # Without a tier before the times, two columns of words could be a voice and a text either way.
    if form is None or (forms[0] and forms.count(None) > 1):
        return []
    start = forms.index(form)
    end = forms.index(form, start + 1)
    titles = {0: "" if forms[0] else "tier"} | {start: "start", end: "end"}
    if None in forms[end:]:
        titles[forms.index(None, end)] = "label"
    return [titles.get(column, "") for column in range(len(forms))]


def _rejoined(delimiter: str, header: list[str], lines: Lines) -> Lines:
    """Mend the rows whose words, in the last column, hold the delimiter without quotes."""
    last = len(header) - 1
    for number, cells in lines:
        if delimiter and any(cells[len(header) :]) and fold_title(header[last]) in TEXT_TITLES:
            cells = [*cells[:last], f"{delimiter} ".join(cells[last:])]
        yield number, cells


def _time(row: Row, column: str, unit: str) -> float | None:
    """Return a cell's time in seconds, or in samples for that unit. None if it is empty."""
    if row.is_missing(column):
        return None
    seconds = parse_clock_time(row[column])
    if seconds is not None:
        return seconds
    number: str | float = row[column]
    with suppress(ValueError):  # `checked_time` refuses it, without quoting the cell
        # Seconds often have three decimals, and milliseconds often thousands.
        number = parse_number(row[column], ".," if unit == "s" else ".")
    time = checked_time(number, row.where)
    return time / 1000 if unit == "ms" else time
