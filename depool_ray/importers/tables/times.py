"""The titles of columns of times, in manifests and in turn files."""

import re
from dataclasses import dataclass
from typing import Literal

from depool_ray.importers.tables.table import fold_title

Edge = Literal["start", "end", "duration"]

EDGE_OF_WORD: dict[str, Edge] = {
    **dict.fromkeys(("start", "begin", "onset", "from", "xmin", "tmin"), "start"),
    **dict.fromkeys(("end", "stop", "offset", "to", "xmax", "tmax"), "end"),
    **dict.fromkeys(("duration", "dur", "length"), "duration"),
}
PLAIN_WORDS = ("start", "begin", "end", "stop", "duration", "dur")
# ELAN writes `Begin Time - hh:mm:ss.ms` and `Begin Time - ss.msec`.
ELAN_ENDINGS = ("ssmsec", "hhmmssms", "hhmmss")
UNIT_OF_ENDING = {
    **dict.fromkeys(("s", "sec", "secs", "seconds", *ELAN_ENDINGS), "s"),
    **dict.fromkeys(("ms", "msec", "millis", "milliseconds"), "ms"),
    **dict.fromkeys(("sample", "samples"), "samples"),
    **dict.fromkeys(("min", "minutes", "frame", "frames"), "other"),
}
TIME_TITLE = re.compile(
    rf"(?P<prefix>turn|segment|utterance|time|t)?(?P<word>{'|'.join(EDGE_OF_WORD)})(?:time)?"
    rf"(?P<link>in)?(?P<ending>{'|'.join(UNIT_OF_ENDING)})?"
)


@dataclass(frozen=True)
class TimeTitle:
    """What a title says of its column."""

    word: str
    edge: Edge
    unit: str | None
    """s, ms, samples or other, if the title names one."""
    is_plain: bool
    """Whether it is surely a time in a recording. In a study's table, `onset` is an illness's."""
    is_elans: bool


def time_title(title: str) -> TimeTitle | None:
    """Read a title such as `Stop time (s)` or `start_ms`. None if it names no time."""
    match = TIME_TITLE.fullmatch(fold_title(title))
    if match is None:
        return None
    word, unit = match["word"], UNIT_OF_ENDING.get(match["ending"])
    is_plain = word in PLAIN_WORDS and unit != "other" and not (match["prefix"] or match["link"])
    return TimeTitle(word, EDGE_OF_WORD[word], unit, is_plain, match["ending"] in ELAN_ENDINGS)
