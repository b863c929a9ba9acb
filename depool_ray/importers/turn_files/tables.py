"""Turns as the rows of a table: typed by hand, or exported by ELAN or Audacity."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice

from depool_ray.errors import BadInput
from depool_ray.importers.tables.cells import HEADER_WITHIN_ROWS, Lines, read_sheets
from depool_ray.importers.tables.table import Row, Table, fold_title, rows_under, table_of
from depool_ray.importers.tables.times import time_title
from depool_ray.importers.tables.values import is_number, parse_clock_time, parse_number
from depool_ray.importers.turn_files.segments import (
    Segment,
    SegmentsByRecording,
    checked_time,
    is_role,
    labels_are_roles,
    labels_may_be_names,
    with_voices_from_text,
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
SCRUBBED = "scrubbed_entry"

CLOCK = re.compile(r"\d++:[\d:]++(?:[.,]\d++)?")
DECIMAL = re.compile(r"\d++[.,]\d++")
WHOLE = re.compile(r"\d++")
# Audacity's line for a label's frequencies, and ELAN's for a media file.
NO_TURN = re.compile(r"\\$|#file:")
# `Doctor: words`, `[00:01:02] P1: words`, or a name and its time on a line of their own.
TYPED_TURN = re.compile(r"[\d:.\[\]() ]{0,20}[^\W\d][\w. ]{0,30}(?::\s|\uff1a| [(\[]?\d+:\d\d)")


def read_turn_table(
    location: Location, encoding: str | None, time_unit: str, problems: list[Problem]
) -> SegmentsByRecording:
    """Return the segments of a CSV, TSV or xlsx file, for each recording that it names."""
    untitled: list[list[str]] = []
    found = None
    sheets = read_sheets(location, True, encoding, problems, is_header=time_columns)
    for delimiter, every_line in sheets:
        lines = (line for line in every_line if not NO_TURN.match(line[1][0]))
        top = list(islice(lines, HEADER_WITHIN_ROWS))
        at = next((at for at, (_, cells) in enumerate(top) if time_columns(cells)), None)
        if at is not None:
            found = delimiter, top[at][1], chain(top[at + 1 :], lines)
            break
        untitled += [cells for _, cells in top]
        if titles := _implied_titles([cells for _, cells in top]):
            found = delimiter, titles, chain(top, lines)
    if found:
        delimiter, header, below = found
        rows = rows_under(location, delimiter, header, _rejoined(delimiter, header, below))
        return segments_of_table(table_of(location, delimiter, header, rows, {}), time_unit)
    if sum(bool(TYPED_TURN.match(cells[0])) for cells in untitled) > 1:
        raise BadInput(
            f"{location.name} is a typed transcript, which gives no start and end for each turn. "
            "Time the turns with a diariser or an aligner. For text models alone, put the "
            "participant's words in the table's `text` column."
        )
    if untitled:
        raise BadInput(
            f"{location.name} has no header row with `start`, and `end` or `duration`. Add one, "
            "with `speaker` and `text` where the file has them."
        )
    return {}


def _rejoined(delimiter: str, header: list[str], lines: Lines) -> Lines:
    """Mend the rows whose words, in the last column, hold the delimiter without quotes."""
    last = len(header) - 1
    for number, cells in lines:
        if delimiter and any(cells[len(header) :]) and fold_title(header[last]) in TEXT_TITLES:
            cells = [*cells[:last], f"{delimiter} ".join(cells[last:])]
        yield number, cells


def _implied_titles(rows: list[list[str]]) -> list[str]:
    """Give titles to a table that has none, from its first rows. Returns [] if it has no times.

    Audacity writes start, end and label. ELAN writes tier, participant, begin, end, duration and
    annotation, and may give each time in several forms.
    """
    if not rows:
        return []
    width = max(len(cells) for cells in rows)
    forms = [_form_of_times(rows, column) for column in range(width)]
    if width > 1 and forms[0] and forms[1] and (forms[0] is CLOCK) == (forms[1] is CLOCK):
        start, end = 0, 1
    else:
        form = next((form for form in (CLOCK, DECIMAL, WHOLE) if forms.count(form) > 1), None)
        if form is None:
            return []
        start = forms.index(form)
        end = forms.index(form, start + 1)

    titles = [f"column {column + 1}" for column in range(width)]
    titles[start], titles[end] = "start", "end"
    if start > 0 and not forms[0]:
        titles[0] = "tier"
    labels = [column for column in range(end + 1, width) if not forms[column]]
    if "tier" not in titles and width == 3 and forms[2] is WHOLE:
        labels = [2]  # voices that are numbered
    if "tier" not in titles and len(labels) > 1:
        cells = [row[labels[0]] for row in rows if labels[0] < len(row)]
        if labels_are_roles(cells) or labels_may_be_names(cells):
            titles[labels.pop(0)] = "speaker"
    if labels:
        titles[labels[0]] = "label"
    return titles


def _form_of_times(rows: list[list[str]], column: int) -> re.Pattern[str] | None:
    cells = [row[column] if column < len(row) else "" for row in rows]
    if all(CLOCK.fullmatch(cell) for cell in cells):
        return CLOCK
    if all(WHOLE.fullmatch(cell) for cell in cells):
        return WHOLE
    if all(DECIMAL.fullmatch(cell) or WHOLE.fullmatch(cell) for cell in cells):
        return DECIMAL
    return None


def time_columns(titles: Iterable[str]) -> tuple[str, str] | None:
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


def segments_of_table(table: Table, time_unit: str) -> SegmentsByRecording:
    """Return the segments of a table's rows, for each recording that they name."""
    times = time_columns(table.titles)
    if times is None:
        raise BadInput(f"{table.name} has no `start` with an `end` or a `duration`. Add them.")
    columns = [column for column in table.titles if not time_title(column)]
    recording = next(iter(_titled(columns, RECORDING_TITLES)), "")
    text = next(iter(_titled(columns, TEXT_TITLES)), "")
    others = [column for column in columns if column not in (recording, text)]
    tiers = [] if text or _titled(others, VOICE_TITLES) else _tier_columns(table, others)
    voice = None if tiers else _voice_column(table, others)

    by_recording: dict[str, list[Row]] = defaultdict(list)
    for row in table:
        by_recording[row[recording]].append(row)
    if "" in by_recording and len(by_recording) > 1:
        raise BadInput(f"{by_recording[''][0].where}: the recording is not named. Fill it in.")
    recordings = {}
    for name, rows in by_recording.items():
        segments = _timed(rows, times, text, time_unit)
        pairs = list(zip(segments, rows, strict=True))
        if tiers:
            recordings[name] = [
                replace(segment, voice=table.titles[tier], text=row[tier])
                for segment, row in pairs
                for tier in tiers
                if row[tier]
            ]
        elif voice:
            recordings[name] = [_voiced(segment, row, voice, text) for segment, row in pairs]
        else:
            is_transcript = fold_title(text) in TRANSCRIPT_TITLES
            recordings[name] = with_voices_from_text(segments, is_transcript)
    return recordings


def _titled(columns: Sequence[str], known: Sequence[str]) -> list[str]:
    """Return the columns whose titles are among the known ones, in the order of those."""
    found = [column for column in columns if fold_title(column) in known]
    return sorted(found, key=lambda column: known.index(fold_title(column)))


def _tier_columns(table: Table, columns: Sequence[str]) -> list[str]:
    """Find the tiers of ELAN's export with a column for each: several, with words and with gaps."""
    tiers = [one for one in columns if not all(map(is_number, filter(None, table.cells(one))))]
    return tiers if sum("" in table.cells(tier) for tier in tiers) > 1 else []


def _voice_column(table: Table, columns: Sequence[str]) -> str | None:
    """Find the column that tells speakers apart, by its title or else by the names in it."""
    titled = _titled(columns, VOICE_TITLES)
    for column in titled:
        if len(set(table.cells(column))) > 1:
            return column
    for column in columns:
        cells = list(filter(None, table.cells(column)))
        names = set(cells)
        is_speakers = re.search("speak|spk|talk", column)
        if labels_are_roles(cells) and (is_speakers or all(map(str.isalpha, names))):
            return column
        recur = len(names) < len(cells) and labels_may_be_names(cells)
        if recur and all(name[0].isupper() for name in names) and names != {"True", "False"}:
            return column
    return next(iter(titled), None)


def _voiced(segment: Segment, row: Row, voice: str, text: str) -> Segment:
    name = row[voice]
    if name.casefold() in NO_VOICE or SCRUBBED in segment.text:
        return segment
    if fold_title(voice).startswith("tier"):
        return replace(segment, voice=name, is_tier=True)
    # In a row that lacks its voice cell, the words slide into that column.
    may_be_speech = bool(text) and not segment.text and not is_role(name)
    return replace(segment, voice=name, voice_may_be_speech=may_be_speech)


def _timed(rows: Sequence[Row], times: tuple[str, str], text: str, unit: str) -> list[Segment]:
    """Return a segment for each row, with no voice yet."""
    start_title, end_title = map(time_title, times)
    assert start_title is not None
    assert end_title is not None
    start_unit, end_unit = start_title.unit or unit, end_title.unit or unit
    segments = []
    previous_end = 0.0
    for row in rows:
        start, end = _time(row, times[0], start_unit), _time(row, times[1], end_unit)
        if start is None or end is None:
            start = end = previous_end if start is None else start
        elif end_title.edge == "duration":
            end = round(start + end, 6)
        previous_end = max(start, end)
        words = " ".join(row[text].split())
        in_samples = start_unit == "samples" and parse_clock_time(row[times[0]]) is None
        segments.append(Segment(start, end, None, words, row.where, in_samples=in_samples))
    return segments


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
