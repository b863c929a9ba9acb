"""JSON from Whisper, WhisperX and their kin, and JSON Lines with an object per turn."""

import json
from itertools import groupby
from typing import Any

from depool_ray.corpora.turn_files.rows import TurnRow, segments_of_rows
from depool_ray.corpora.turn_files.segments import SegmentsByRecording
from depool_ray.errors import BadInput

# Whisper and WhisperX; whisper.cpp; Hugging Face's pipeline; transcription services.
LIST_KEYS = ("segments", "transcription", "chunks", "utterances", "turns", "diarization")
MAX_KEYS = 1000


def read_json(text: str, name: str, time_unit: str) -> SegmentsByRecording:
    """Return the segments of a JSON list of turns, or of an object that holds such a list."""
    document = _parsed(text, name)
    if isinstance(document, dict):
        lists = {key.casefold(): value for key, value in document.items()}
        document = next((lists[key] for key in LIST_KEYS if key in lists), None)
    if not isinstance(document, list):
        raise BadInput(
            f"{name} has no list of `segments`, each with `start` and `end`. Give the JSON that "
            "Whisper or WhisperX wrote."
        )
    turns = {f"{name}, segment {number}": turn for number, turn in enumerate(document, 1)}
    return _segments(turns, name, time_unit)


def read_json_lines(text: str, name: str, time_unit: str) -> SegmentsByRecording:
    """Return the segments of a file that has one turn, as a JSON object, on each line."""
    turns = {}
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            where = f"{name}, line {number}"
            turns[where] = _parsed(line, where)
    return _segments(turns, name, time_unit)


def _parsed(text: str, where: str) -> Any:
    try:
        return json.loads(text, strict=False)
    except (ValueError, RecursionError):
        raise BadInput(f"{where} is not whole JSON. Export it again.") from None


def _segments(turns: dict[str, Any], name: str, time_unit: str) -> SegmentsByRecording:
    rows = []
    titles: dict[str, None] = {}
    for where, turn in turns.items():
        if not isinstance(turn, dict):
            raise BadInput(f"{where} is not an object with `start` and `end`. Correct it.")
        for part in _split_by_speaker(turn):
            rows.append(TurnRow(where, _cells(part)))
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


def _cells(turn: dict[str, Any]) -> dict[str, str]:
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
