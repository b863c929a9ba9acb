"""Turn files that are read line by line: diarisers' RTTM, TalkBank's CHAT, and subtitles."""

import html
import re
from dataclasses import replace
from itertools import pairwise

import pysubs2

from depool_ray.errors import BadInput
from depool_ray.importers.turn_files.labels import SOUND, opens_with_name, with_prefixes_as_voices
from depool_ray.importers.turn_files.segments import Segment, SegmentsByRecording, checked_time

NOT_GIVEN = "<NA>"
OTHER_LINE_TYPES = frozenset(
    {"SPKR-INFO", "SEGMENT", "LEXEME", "NON-LEX", "NON-SPEECH", "NOSCORE", "NO_RT_METADATA"}
    | {"FILLER", "EDIT", "IP", "SU", "CB", "A/P"}
)

MAIN_LINE = re.compile(r"\*([^\s:]{1,20}):(.*)")
# CLAN shows the control character as a dot, which copied text keeps. Old files name the media.
BULLET = re.compile(
    r'[\x15\u2022\u00b7](?:%\w{1,9}:"[^"]{0,255}"_)?(\d{1,12})_(\d{1,12})-?[\x15\u2022\u00b7]'
)
CODE = re.compile(
    r"\[[^\[\]]*+\]"  # [/], [: target], [+ exc]
    r"|\([\d.:]++\)"  # pauses
    r"|(?<!\S)(?:&[=+*{}]|\+|0)\S*+"  # events, fragments, linkers, omitted words
    r"|\b(?:xxx|yyy|www)\b"
    r"|@\S*+"  # the form marker in `word@o`
)
MARKUP = re.compile(r"&-?|[<>():^\u2308-\u230b\u2021\u201e]")

CLOCK = re.compile(r"(\d{1,2}:)?(\d{1,2}:\d{1,2})(?:[.,](\d{1,9}))?")
TIMING = re.compile(rf"{CLOCK.pattern}\s*+-->\s*+{CLOCK.pattern}(?!\S)")
LIKE_TIMING = re.compile(r"[\d:.,]++\s*+-+>|[^>]{0,30}-->\s*+\d++:")
# pysubs2 would take WebVTT's comments, and the identifiers of its cues, for the cue before.
COMMENT = re.compile(r"(?<=\n\n)(?:NOTE|STYLE|REGION)(?:\s[^\n]*+)(?:\n[^\n]++)*+")
IDENTIFIER = re.compile(
    r"(?:(?<=\n\n)(?![^\n]*-->)[^\n]++\n|^[0-9a-f]{8}-[0-9a-f/-]++\n++)(?=[\d:.,]++ *-->)",
    re.MULTILINE,
)
VOICE_TAG = re.compile(r"<v(?:\.[^\s<>]*+)?\s++([^<>]++)>", re.IGNORECASE)
HIGHLIGHT = re.compile(r"<(?:u|b|c|font)[ .>]|\{\\[ubc]", re.IGNORECASE)
LONGEST_CUE_GAP = 1.0
OTHER_MARKUP = re.compile(r"<[^<>]*+>|\{\\[^{}]*+\}")


def read_rttm(text: str, name: str) -> SegmentsByRecording:
    """Return the segments of the RTTM file called `name`, for each recording in it."""
    recordings: SegmentsByRecording = {}
    for number, line in enumerate(text.split("\n"), 1):
        fields = line.split()
        if not fields or fields[0].startswith((";", "#")) or fields[0].upper() in OTHER_LINE_TYPES:
            continue
        where = f"{name}, line {number}"
        recording, segment = _speaker_line(fields, where)
        recordings.setdefault(recording, []).append(segment)
    return recordings


def _speaker_line(fields: list[str], where: str) -> tuple[str, Segment]:
    # Names of recordings and voices may hold spaces, so the fields are found from the first <NA>.
    marks = [position for position, field in enumerate(fields) if field.upper() == NOT_GIVEN]
    after_times = next((position for position in marks if position >= 5), 5)
    if fields[0].upper() != "SPEAKER" or len(fields) < after_times + 3:
        raise BadInput(
            f"{where} is not RTTM, whose lines read "
            "`SPEAKER recording 1 start duration <NA> <NA> voice <NA> <NA>`. Correct it."
        )
    start = checked_time(fields[after_times - 2].replace(",", "."), where)
    duration = checked_time(fields[after_times - 1].replace(",", "."), where)
    # After the voice come a confidence and, in newer files, one more field.
    trailing = fields[after_times + 2 :]
    voice = " ".join(trailing[: max(1, len(trailing) - 2)])
    recording = " ".join(fields[1 : after_times - 3])
    known_voice = None if voice.upper() == NOT_GIVEN else voice
    return recording, Segment(start, round(start + duration, 6), known_voice, "", where)


def read_chat(text: str, name: str) -> list[Segment]:
    """Return a segment for each time bullet, and an untimed one for words that have none."""
    segments = []
    end = 0.0
    for number, line in _joined_lines(text):
        where = f"{name}, line {number}"
        if line.startswith(("@", "%")):
            continue
        utterance = MAIN_LINE.match(line)
        if utterance is None:
            raise BadInput(
                f"{where} is not CHAT, whose lines start with @, *NAME: or %. Correct it."
            )
        voice, rest = utterance.groups()
        position = 0
        for bullet in BULLET.finditer(rest):
            start, end = int(bullet[1]) / 1000, int(bullet[2]) / 1000
            words = _spoken_words(rest[position : bullet.start()])
            segments.append(Segment(start, end, voice, words, where))
            position = bullet.end()
        words = _spoken_words(rest[position:])
        if position == 0 or any(character.isalnum() for character in words):
            segments.append(Segment(end, end, voice, words, where))
    return segments


def _joined_lines(text: str) -> list[tuple[int, str]]:
    """Return each line's number and text, with the indented lines that continue it."""
    lines: list[tuple[int, list[str]]] = []
    for number, line in enumerate(text.split("\n"), 1):
        if lines and line[:1].isspace() and not MAIN_LINE.match(line.lstrip()):
            lines[-1][1].append(line.strip())
        elif line.strip():
            lines.append((number, [line.strip()]))
    return [(number, " ".join(parts)) for number, parts in lines]


def _spoken_words(utterance: str) -> str:
    words = MARKUP.sub("", CODE.sub(" ", utterance))
    return " ".join(words.replace("_", " ").split())


def read_subtitles(text: str, name: str) -> list[Segment]:
    """Return a segment for each cue, or for each voice in a cue that holds several."""
    cues = []
    for number, event in enumerate(_events(text, name), 1):
        cue = Segment(event.start / 1000, event.end / 1000, None, "", f"{name}, cue {number}")
        cues.append((cue, [line.strip() for line in event.text.split(r"\N") if line.strip()]))
    if HIGHLIGHT.search(text):
        cues = _without_repeats(cues)
    if VOICE_TAG.search(text):
        return [part for cue, lines in cues for part in _by_voice_tag(cue, " ".join(lines))]
    return with_prefixes_as_voices([part for cue, lines in cues for part in _by_line(cue, lines)])


def _without_repeats(cues: list[tuple[Segment, list[str]]]) -> list[tuple[Segment, list[str]]]:
    """Give each word once, in a file that highlights the word being spoken.

    Whisper then repeats the whole cue for each word, and YouTube's captions roll up by a line.
    """
    once = cues[:1]
    for (before, lines_before), (cue, lines) in pairwise(cues):
        shown_before = [*filter(None, map(_plain, lines_before))]
        shown = [*filter(None, map(_plain, lines))]
        follows = before.start <= cue.start <= before.end + LONGEST_CUE_GAP
        if not follows or lines == lines_before or _voice_tags(lines) != _voice_tags(lines_before):
            once.append((cue, lines))
        elif shown in (shown_before, shown_before[-1:]):
            once[-1] = replace(once[-1][0], end=cue.end), once[-1][1]
        elif len(shown) > 1 and shown[:1] == shown_before[-1:]:
            once.append((cue, [line for line in lines if _plain(line)][1:]))
        else:
            once.append((cue, lines))
    return once


def _voice_tags(lines: list[str]) -> list[str]:
    return VOICE_TAG.findall(" ".join(lines))


def _events(text: str, name: str) -> pysubs2.SSAFile:
    """Read the cues as SRT, in which pysubs2 takes more forms of times than in WebVTT."""
    lines = [line.strip() for line in text.split("\n")]
    timings = 0
    for at, line in enumerate(lines):
        if TIMING.match(line):
            lines[at] = CLOCK.sub(_srt_clock, line, count=2)
            timings += 1
        elif LIKE_TIMING.match(line):  # or its words would go to the voice before it
            raise BadInput(
                f"{name}, line {at + 1}: the times are not `00:01:02,500 --> 00:01:04,000`. "
                "Correct them."
            )
    if not timings and text.strip() and not text.lstrip().upper().startswith("WEBVTT"):
        raise BadInput(f"{name} has no cue with times, so it is not SRT or VTT. Export it again.")
    srt = IDENTIFIER.sub("0\n", COMMENT.sub("", "\n".join(lines)))
    srt = re.sub(r"\n{3,}", "\n\n", srt)  # pysubs2 slows with the square of a run of them
    events = pysubs2.SSAFile.from_string(srt, format_="srt", keep_html_tags=True)
    if len(events) != timings:
        raise BadInput(f"{name} has words that read as a cue's two times. Write those otherwise.")
    return events


def _srt_clock(clock: re.Match[str]) -> str:
    hours, minutes_and_seconds, fraction = clock.groups()
    return f"{hours or '0:'}{minutes_and_seconds},{(fraction or '').ljust(3, '0')[:3]}"


def _plain(text: str) -> str:
    return " ".join(html.unescape(OTHER_MARKUP.sub("", text)).split())


def _by_voice_tag(cue: Segment, body: str) -> list[Segment]:
    """The voices in one cue all get its whole time, so it counts as overlap."""
    before, *tagged = VOICE_TAG.split(body)
    if _plain(before) and not tagged:
        return [replace(cue, text=_plain(before))]
    said = zip(tagged[::2], tagged[1::2], strict=True)
    return [replace(cue, voice=_plain(voice) or None, text=_plain(words)) for voice, words in said]


def _by_line(cue: Segment, lines: list[str]) -> list[Segment]:
    """Split a cue where a line may start another voice. A cue such as `[Music]` is no speech."""
    parts: list[list[str]] = []
    for line in map(_plain, lines):
        if not line or (line[0] in "[(" and SOUND.fullmatch(line.strip("[]() "))):
            continue
        if not parts or opens_with_name(line):
            parts.append([])
        parts[-1].append(line)
    return [replace(cue, text=" ".join(part)) for part in parts]
