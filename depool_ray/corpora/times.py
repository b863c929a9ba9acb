"""Times in a recording, as people and their tools write them."""

import re
import unicodedata
from typing import Literal

from depool_ray.corpora.numbers import parse_number

MAX_TIME_LENGTH = 40
DECIMAL = r"\d+(?:[.,]\d+)?"
# 1:02, 00:01:02.5, SubRip's 00:01:02,500, pandas' 0 days 00:01:02 and Python's 1 day, 0:01:02.
CLOCK = re.compile(
    r"(?:(?P<days>\d+) ?days?,? ?)?"
    r"(?:(?P<hours>\d+):)?(?P<minutes>\d+):(?P<seconds>\d\d?(?:[.,]\d+)?)"
)
# 62.5 s, 1m02s, 1 min 2 sec, 500 ms, 1'02", ISO 8601's PT1M2.5S and pandas' bare 0 days.
WITH_UNITS = re.compile(
    r"p?(?:(?P<days>\d+) ?(?:d|days?))? ?t?"
    rf"(?:(?P<hours>{DECIMAL}) ?(?:h|hrs?|hours?))? ?"
    rf"(?:(?P<minutes>{DECIMAL}) ?(?:m|mins?|minutes?|'))? ?"
    rf"(?:(?P<seconds>{DECIMAL}) ?(?:s|secs?|seconds?|\"|''))? ?"
    rf"(?:(?P<milliseconds>{DECIMAL}) ?(?:ms|msecs?|milliseconds?))?"
)
SECONDS_IN = {"days": 86_400, "hours": 3600, "minutes": 60, "seconds": 1, "milliseconds": 0.001}

Edge = Literal["start", "end", "duration"]
EDGE_OF_WORD: dict[str, Edge] = {
    "start": "start",
    "begin": "start",
    "end": "end",
    "stop": "end",
    "duration": "duration",
    "dur": "duration",
}
# By the end of a folded title. The last four are ELAN's: `Begin Time - hh:mm:ss.ms` and so on.
UNIT_OF_ENDING = {
    **dict.fromkeys(("", "s", "sec", "secs", "seconds"), "s"),
    **dict.fromkeys(("ms", "millis", "milliseconds"), "ms"),
    **dict.fromkeys(("sample", "samples"), "samples"),
    **{"msec": "ms", "ssmsec": "s", "hhmmssms": "s", "hhmmss": "s"},
}
TIME_TITLE = re.compile(rf"({'|'.join(EDGE_OF_WORD)})(?:time)?({'|'.join(UNIT_OF_ENDING)})")


def parse_time(text: str) -> float | None:
    """The seconds that a clock time gives, or the value of a plain number. None if it is neither.

    A plain number is in whatever unit its file uses: `parse_clock_time` tells the two apart.
    """
    if len(text) > MAX_TIME_LENGTH:
        return None
    try:
        return parse_number(text.strip())
    except ValueError:
        return parse_clock_time(text)


def parse_clock_time(text: str) -> float | None:
    """The seconds in a time that shows its own unit, such as 1:02 or 62 s. None for other text."""
    if len(text) > MAX_TIME_LENGTH:
        return None
    text = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    clock = CLOCK.fullmatch(text)
    match = clock or WITH_UNITS.fullmatch(text)
    if match is None:
        return None
    parts = {}
    for unit, written in match.groupdict().items():
        if written is not None:
            parts[unit] = float(written.replace(",", "."))
    if not parts:
        return None
    # 75:30 is a long interview, but 1:75 and 1:75:00 are slips. Rounding can give 00:60.0.
    if clock and (parts["seconds"] > 60 or ("hours" in parts and parts["minutes"] >= 60)):
        return None
    # Rounded, so that 1:02.1 is the very number that 62.1 is.
    return round(sum(value * SECONDS_IN[unit] for unit, value in parts.items()), 9)


def time_title(folded_title: str) -> tuple[Edge, str] | None:
    """What a column with this folded title holds, and in which unit. None if it is no time."""
    match = TIME_TITLE.fullmatch(folded_title)
    if match is None:
        return None
    return EDGE_OF_WORD[match[1]], UNIT_OF_ENDING[match[2]]
