"""Turn files with a row per turn: tables, ELAN's and Audacity's exports, and Whisper's JSON."""

import json
import re
from bisect import bisect_right
from itertools import chain, groupby, islice
from typing import Any

from depool_ray.errors import BadInput
from depool_ray.importers.tables.cells import Lines, read_sheets
from depool_ray.importers.tables.table import HEADER_WITHIN_ROWS, fold_title
from depool_ray.importers.turn_files.rows import (
    TEXT_TITLES,
    TurnRow,
    segments_of_rows,
    time_columns,
)
from depool_ray.importers.turn_files.segments import (
    SegmentsByRecording,
    checked_time,
    labels_are_roles,
    labels_may_be_names,
)
from depool_ray.problems import Problem
from depool_ray.store.location import Location

CLOCK = re.compile(r"\d++:[\d:]++(?:[.,]\d++)?")
DECIMAL = re.compile(r"\d++[.,]\d++")
WHOLE = re.compile(r"\d++")
# Audacity writes a label's frequency range on a line of its own, after a backslash.
FREQUENCY_LINE = "\\"
# `Doctor: words`, `[00:01:02] P1: words`, or a name and its time on a line of their own.
TYPED_TURN = re.compile(r"[\d:.\[\]() ]{0,20}[^\W\d][\w. ]{0,30}(?::\s|\uff1a| [(\[]?\d+:\d\d)")

# Whisper and WhisperX; whisper.cpp; Hugging Face's pipeline; transcription services.
LIST_KEYS = ("segments", "transcription", "chunks", "utterances", "turns", "diarization")
MAX_KEYS = 1000


def read_turn_table(
    location: Location, encoding: str | None, time_unit: str, problems: list[Problem]
) -> SegmentsByRecording:
    """Return the segments of a CSV, TSV or xlsx file, for each recording that it names."""
    untitled: list[tuple[str, list[str], Lines]] = []
    is_empty = True
    is_typed = False
    for delimiter, lines in read_sheets(location, prose=True, encoding=encoding, problems=problems):
        top = list(islice(lines, HEADER_WITHIN_ROWS))
        is_empty = is_empty and not top
        is_typed = is_typed or sum(bool(TYPED_TURN.match(cells[0])) for _, cells in top) > 1
        for position, (_, cells) in enumerate(top):
            if time_columns(cells):
                below = chain(top[position + 1 :], lines)
                rows = _rows(cells, below, delimiter, location.name)
                return segments_of_rows(cells, rows, location.name, time_unit)
        # ELAN may open its export with a line for each media file.
        top = [line for line in top if not line[1][0].startswith("#file:")]
        titles = _implied_titles([cells for _, cells in top if cells[0] != FREQUENCY_LINE])
        if titles:
            untitled.append((delimiter, titles, chain(top, lines)))
    if is_empty:
        return {}
    if not untitled and is_typed:
        raise BadInput(
            f"{location.name} is a typed transcript, which gives no start and end for each turn. "
            "Time the turns with a diariser or an aligner. For text models alone, put the "
            "participant's words in the table's `text` column."
        )
    if not untitled:
        raise BadInput(
            f"{location.name} has no header row with `start`, and `end` or `duration`. Add one, "
            "with `speaker` and `text` where the file has them."
        )
    # Decimal commas can make a tab-separated file look comma-separated, but not the reverse.
    delimiter, titles, lines = untitled[-1]
    rows = _rows(titles, lines, delimiter, location.name)
    return segments_of_rows(titles, rows, location.name, time_unit)


def _rows(titles: list[str], lines: Lines, delimiter: str, name: str) -> list[TurnRow]:
    rows = []
    for number, cells in lines:
        if cells == titles or cells[0] == FREQUENCY_LINE:
            continue
        where = f"{name}, row {number}"
        if delimiter and any(cells[len(titles) :]):
            cells = _with_words_rejoined(titles, cells, delimiter, where)
        rows.append(TurnRow(where, dict(zip(titles, cells, strict=False))))
    return rows


def _with_words_rejoined(
    titles: list[str], cells: list[str], delimiter: str, where: str
) -> list[str]:
    """Mend a row whose last cell holds the delimiter without quotes, as typed transcripts do."""
    if fold_title(titles[-1]) not in TEXT_TITLES:
        raise BadInput(
            f"{where}: {len(cells)} cells under {len(titles)} columns. "
            f"Put double quotes around a cell that holds {delimiter!r}."
        )
    last = len(titles) - 1
    return [*cells[:last], f"{delimiter} ".join(cells[last:])]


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
    if "tier" not in titles and len(labels) > 1 and _holds_names(rows, labels[0]):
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


def _holds_names(rows: list[list[str]], column: int) -> bool:
    cells = [row[column] for row in rows if column < len(row)]
    return labels_are_roles(cells) or labels_may_be_names(cells)


def read_json(text: str, name: str, time_unit: str) -> SegmentsByRecording:
    """Return the segments of a JSON list of turns, or of an object that holds such a list."""
    document = _parsed(text, name)
    if isinstance(document, dict):
        lists = {key.casefold(): value for key, value in document.items()}
        results = lists.get("results")
        document = next((lists[key] for key in LIST_KEYS if key in lists), None)
        if document is None and isinstance(results, dict) and "items" in results:
            document, time_unit = _amazon_turns(results, name), "s"
    if not isinstance(document, list):
        raise BadInput(
            f"{name} has no list of `segments`, each with `start` and `end`. Give the JSON that "
            "Whisper, WhisperX or Amazon Transcribe wrote, or convert it to a table of turns."
        )
    turns = {f"{name}, segment {number}": turn for number, turn in enumerate(document, 1)}
    return _json_segments(turns, name, time_unit)


def _amazon_turns(results: dict[str, Any], name: str) -> list[dict[str, Any]]:
    """Return Amazon Transcribe's segments of speakers with their words, or else its words."""
    try:
        channels = results.get("channel_labels", {}).get("channels") or [results]
        words: list[dict[str, Any]] = []
        for channel in channels:
            for item in channel["items"]:
                content = item["alternatives"][0]["content"]
                if "start_time" in item:
                    voice = item.get("speaker_label", channel.get("channel_label"))
                    words.append(_amazon_turn(item, voice, content, name))
                elif words:
                    words[-1]["text"] += content  # punctuation
        segments = results.get("speaker_labels", {}).get("segments", [])
        turns = [_amazon_turn(one, one["speaker_label"], "", name) for one in segments]
        turns.sort(key=lambda turn: turn["start"])
        for word in words if turns else ():
            at = bisect_right(turns, word["start"], key=lambda turn: turn["start"]) - 1
            turns[max(at, 0)]["text"] += " " + word["text"]
    except (LookupError, TypeError, AttributeError):
        raise BadInput(f"{name} is not as Amazon Transcribe writes it. Export it again.") from None
    return turns or words


def _amazon_turn(item: dict[str, Any], voice: str | None, text: str, name: str) -> dict[str, Any]:
    start, end = (checked_time(item[key], name) for key in ("start_time", "end_time"))
    return {"start": start, "end": end, "speaker": voice, "text": text}


def read_json_lines(text: str, name: str, time_unit: str) -> SegmentsByRecording:
    """Return the segments of a file that has one turn, as a JSON object, on each line."""
    turns = {}
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            where = f"{name}, line {number}"
            turns[where] = _parsed(line, where)
    return _json_segments(turns, name, time_unit)


def _parsed(text: str, where: str) -> Any:
    try:
        return json.loads(text, strict=False)
    except (ValueError, RecursionError):
        raise BadInput(f"{where} is not whole JSON. Export it again.") from None


def _json_segments(turns: dict[str, Any], name: str, time_unit: str) -> SegmentsByRecording:
    rows = []
    titles: dict[str, None] = {}
    for where, turn in turns.items():
        if not isinstance(turn, dict):
            raise BadInput(f"{where} is not an object with `start` and `end`. Correct it.")
        for part in _split_by_speaker(turn):
            rows.append(TurnRow(where, _json_cells(part)))
            titles.update(dict.fromkeys(rows[-1].cells))
    if len(titles) > MAX_KEYS:
        raise BadInput(f"{name} is over the limit of {MAX_KEYS:,} different keys in its turns.")
    if not rows:
        return {}
    return segments_of_rows(list(titles), rows, name, time_unit)


def _split_by_speaker(turn: dict[str, Any]) -> list[dict[str, Any]]:
    """Split a WhisperX segment where the speaker of its words changes.

    The segment's own `speaker` is only the one who spoke for longest in it.
    """
    words = turn.get("words")
    if not isinstance(words, list) or not all(isinstance(word, dict) for word in words):
        return [turn]
    # Words that could not be aligned, such as numerals, have no times and no speaker.
    speaker = next((word["speaker"] for word in words if "speaker" in word), None)
    spoken = []
    for word in words:
        speaker = word.get("speaker", speaker)
        spoken.append((speaker, word))

    parts = []
    for speaker, run in groupby(spoken, key=lambda pair: pair[0]):
        run_words = [word for _, word in run]
        timed = [word for word in run_words if "start" in word and "end" in word]
        text = " ".join(str(word.get("word", word.get("text", ""))) for word in run_words)
        start = timed[0]["start"] if timed else None
        end = timed[-1]["end"] if timed else None
        parts.append({"start": start, "end": end, "speaker": speaker, "text": text})
    return parts if len(parts) > 1 else [turn]


def _json_cells(turn: dict[str, Any]) -> dict[str, str]:
    """Return a turn's plain values as text, with nested times brought to the top."""
    values = dict(turn)
    offsets, timestamp = turn.get("offsets"), turn.get("timestamp")
    if isinstance(offsets, dict):
        values |= {"start_ms": offsets.get("from"), "end_ms": offsets.get("to")}
    elif isinstance(timestamp, list) and len(timestamp) == 2:
        values |= {"start": timestamp[0], "end": timestamp[1]}
    cells = {}
    for key, value in values.items():
        if not isinstance(value, dict | list):
            cells[key] = "" if value is None else str(value).strip()
    return cells
