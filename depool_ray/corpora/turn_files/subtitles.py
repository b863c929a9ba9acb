"""SRT and WebVTT, as Whisper, Zoom, Teams and subtitle editors write them."""

import html
import re
from dataclasses import replace

import pysubs2

from depool_ray.corpora.turn_files import names
from depool_ray.corpora.turn_files.segments import Segment
from depool_ray.errors import BadInput

CLOCK = r"(\d{1,2}:)?(\d{1,2}:\d{1,2})(?:[.,](\d{1,9}))?"
TIMING = re.compile(rf"{CLOCK}\s*+-->\s*+{CLOCK}(?!\S)")
BROKEN_TIMING = re.compile(r"[\d:.,]++\s*+-+>|[^>]{0,30}-->\s*+\d++:")
# A cue's number, or the identifier that Teams gives it.
IDENTIFIER = re.compile(r"\d+|[0-9a-f]{8}-[0-9a-f/-]+", re.IGNORECASE)
COMMENT = re.compile(r"(?:NOTE|STYLE|REGION)(?:\s|$)")
VOICE_TAG = re.compile(r"<v(?:\.[^\s<>]*+)?\s++([^<>]++)>", re.IGNORECASE)
OTHER_MARKUP = re.compile(r"<[^<>]*+>|\{\\[^{}]*+\}")


def read_subtitles(text: str, name: str) -> list[Segment]:
    """Return a segment for each cue, or for each voice in a cue that holds several."""
    timings, bodies = _cues(text, name)
    # pysubs2 is given the timing lines alone. It would take the next cue's identifier for words,
    # and words that hold two clock times for a new cue.
    events = pysubs2.SSAFile.from_string("\n".join(timings.values()), format_="srt")
    has_voice_tags = bool(VOICE_TAG.search(text))
    segments = []
    for line_number, event, lines in zip(timings, events, bodies, strict=True):
        cue = Segment(event.start / 1000, event.end / 1000, None, "", f"{name}, line {line_number}")
        if has_voice_tags:
            segments += _by_voice_tag(cue, " ".join(lines))
        else:
            segments += _by_line(cue, lines)
    if has_voice_tags:
        return segments
    return names.with_prefixes_as_voices(segments)


def _cues(text: str, name: str) -> tuple[dict[int, str], list[list[str]]]:
    """Return the timing lines in SRT's spelling, by line number, and each cue's lines of text."""
    timings: dict[int, str] = {}
    bodies: list[list[str]] = []
    in_comment = False
    after_blank = True
    opened_a_block = False
    for number, raw_line in enumerate(text.split("\n"), 1):
        line = raw_line.strip()
        timing = TIMING.match(line)
        if timing:
            if bodies and bodies[-1] and _is_identifier(bodies[-1], opened_a_block, after_blank):
                bodies[-1].pop()
            start, end = timing.groups()[:3], timing.groups()[3:]
            timings[number] = f"{_srt_clock(*start)} --> {_srt_clock(*end)}"
            bodies.append([])
            in_comment = opened_a_block = False
        elif BROKEN_TIMING.match(line):
            raise BadInput(
                f"{name}, line {number}: the times are not `00:01:02,500 --> 00:01:04,000`. "
                "Correct them."
            )
        elif after_blank and COMMENT.match(line):
            in_comment = True
            opened_a_block = False
        elif line and bodies and not in_comment:
            bodies[-1].append(line)
            opened_a_block = after_blank
        elif line and bodies:
            bodies[-1].append("")  # stands for the comment, so that no word is taken for an id
        after_blank = not line
    if not timings and text.strip() and not text.lstrip().upper().startswith("WEBVTT"):
        raise BadInput(f"{name} has no cue with times, so it is not SRT or VTT. Export it again.")
    return timings, bodies


def _is_identifier(body: list[str], opened_a_block: bool, blank_follows: bool) -> bool:
    """Whether the last line before a timing line belongs to the new cue, not to the old one."""
    if opened_a_block and not blank_follows:
        return True
    return bool(IDENTIFIER.fullmatch(body[-1])) and (opened_a_block or not blank_follows)


def _srt_clock(hours: str | None, minutes_and_seconds: str, fraction: str | None) -> str:
    return f"{hours or '0:'}{minutes_and_seconds},{(fraction or '').ljust(3, '0')[:3]}"


def _plain(text: str) -> str:
    return " ".join(html.unescape(OTHER_MARKUP.sub("", text)).split())


def _by_voice_tag(cue: Segment, body: str) -> list[Segment]:
    """The voices in one cue all get its whole time, so it counts as overlap."""
    before, *tagged = VOICE_TAG.split(body)
    segments = []
    if _plain(before) and not tagged:
        segments.append(replace(cue, text=_plain(before)))
    for voice, words in zip(tagged[::2], tagged[1::2], strict=True):
        segments.append(replace(cue, voice=_plain(voice) or None, text=_plain(words)))
    return segments


def _by_line(cue: Segment, lines: list[str]) -> list[Segment]:
    """Split a cue where a line may start another voice. A cue such as `[Music]` is no speech."""
    parts: list[list[str]] = []
    for line in map(_plain, lines):
        if not line or (line[0] in "[(" and names.SOUND.fullmatch(line.strip("[]() "))):
            continue
        if not parts or names.opens_with_name(line):
            parts.append([])
        parts[-1].append(line)
    return [replace(cue, text=" ".join(part)) for part in parts]
