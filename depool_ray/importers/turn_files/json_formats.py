"""Turns in JSON, as Whisper, its kin and Amazon Transcribe write them."""

from dataclasses import replace
from itertools import groupby
from typing import Any

from depool_ray.errors import BadInput
from depool_ray.importers.tables.json_rows import json_objects, object_rows
from depool_ray.importers.tables.table import table_of
from depool_ray.importers.turn_files.labels import with_words_of
from depool_ray.importers.turn_files.segments import Segment, SegmentsByRecording, checked_time
from depool_ray.importers.turn_files.tables import segments_by_recording
from depool_ray.store.location import Location

# Whisper and WhisperX; whisper.cpp; Hugging Face's pipeline; transcription services.
LIST_KEYS = ("segments", "transcription", "chunks", "utterances", "turns", "diarization")
MAX_KEYS = 1000


def read_json(location: Location, text: str, time_unit: str) -> SegmentsByRecording:
    """Return the segments of JSON Lines, of a list of turns, or of an object with such a list."""
    turns = [turn for _, turn in json_objects(location, text)]
    lists = {key.casefold(): value for key, value in turns[0].items()} if len(turns) == 1 else {}
    if isinstance(lists.get("results"), dict) and "items" in lists["results"]:
        return {"": _amazon_segments(lists["results"], location.name)}
    turns = next((lists[key] for key in LIST_KEYS if isinstance(lists.get(key), list)), turns)
    objects = []
    for number, turn in enumerate(turns, 1):
        if not isinstance(turn, dict):
            raise BadInput(f"{location.name}, row {number} is no object with `start` and `end`.")
        objects += [(number, _plain_values(part)) for part in _split_by_speaker(turn)]
    if not objects:
        return {}
    rows = object_rows(location, objects, MAX_KEYS)
    _, header = next(rows)
    tidy = ((number, [cell.strip() for cell in cells]) for number, cells in rows)
    return segments_by_recording(table_of(location, "", header, tidy, {}), time_unit)


def _amazon_segments(results: dict[str, Any], name: str) -> list[Segment]:
    """Return Amazon Transcribe's segments of speakers with their words, or else its words."""

    def segment(item: dict[str, Any], channel: str | None, text: str) -> Segment:
        start, end = (checked_time(item[key], name) for key in ("start_time", "end_time"))
        voice = item.get("speaker_label", channel)
        return Segment(start, end, voice and voice.strip(), text.strip(), name)

    words: list[Segment] = []
    try:
        for channel in results.get("channel_labels", {}).get("channels") or [results]:
            for item in channel["items"]:
                content = item["alternatives"][0]["content"]
                if "start_time" in item:
                    words.append(segment(item, channel.get("channel_label"), content))
                elif words:  # punctuation
                    words[-1] = replace(words[-1], text=words[-1].text + content)
        labelled = results.get("speaker_labels", {}).get("segments", [])
        return with_words_of([segment(item, None, "") for item in labelled], [words]) or words
    except (LookupError, TypeError, AttributeError):
        raise BadInput(f"{name} is not as Amazon Transcribe writes it. Export it again.") from None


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


def _plain_values(turn: dict[str, Any]) -> dict[str, Any]:
    """Return a turn's values without its lists, and with nested times brought to the top."""
    values = dict(turn)
    offsets, timestamp = turn.get("offsets"), turn.get("timestamp")
    if isinstance(offsets, dict):
        values |= {"start_ms": offsets.get("from"), "end_ms": offsets.get("to")}
    elif isinstance(timestamp, list) and len(timestamp) == 2:
        values |= {"start": timestamp[0], "end": timestamp[1]}
    return {key: value for key, value in values.items() if not isinstance(value, dict | list)}
