"""TalkBank's CHAT transcripts (.cha), whose time bullets hold milliseconds."""

import re
from collections.abc import Iterator

from depool_ray.corpora.turn_files.segments import Segment
from depool_ray.errors import BadInput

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


def _joined_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield each line's number and text, with the indented lines that continue it."""
    first = 0
    parts: list[str] = []
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        if parts and (not line[0].isspace() or MAIN_LINE.match(line.lstrip())):
            yield first, " ".join(parts)
            parts = []
        if not parts:
            first = number
        parts.append(line.strip())
    if parts:
        yield first, " ".join(parts)


def _spoken_words(utterance: str) -> str:
    words = MARKUP.sub("", CODE.sub(" ", utterance))
    return " ".join(words.replace("_", " ").split())
