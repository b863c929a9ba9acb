"""Praat's TextGrid, in the long and the short text form.

Praat defines both as one series of numbers and quoted texts, with all else a comment. Reading
them so takes any spacing and any label, and the stated counts reveal a file that was cut short.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

from depool_ray.corpora.turn_files.segments import Segment, checked_time
from depool_ray.corpora.turn_files.tiers import Tier, segments_of_tiers
from depool_ray.errors import BadInput

TOKEN = re.compile(r'"(?P<text>(?:[^"]++|"")*+)"|![^\n]*|\[[\d ]*+\]|(?P<word>[^\s"=]+)')
NUMBER_START = re.compile(r"[-+.]?\d")
SILENCE = re.compile(
    r"[\W_]*(?:sil|silence|silent|sp|pause|noise|ns|non-?speech|<p:>)?[\W_]*", re.IGNORECASE
)
# What Praat's own silence detector and common voice detectors call speech.
SPEECH_MARKS = ("sounding", "speech")
LONGEST_SILENCE_LABEL = 20


def read_textgrid(text: str, name: str) -> list[Segment]:
    """Return the segments of the TextGrid called `name`. Point tiers have none."""
    values = _Values(text, name)
    if not values.text().casefold().startswith("ootextfile"):
        raise values.damaged()
    if values.text().casefold() != "textgrid":
        raise values.damaged()
    values.skip_time_range()
    tiers: list[Tier] = []
    for _ in range(values.count()):
        is_interval_tier = values.text().casefold() == "intervaltier"
        tier_name = values.text()
        values.skip_time_range()
        if is_interval_tier:
            tiers.append(Tier(tier_name, _intervals(values, f"{name}, tier {len(tiers) + 1}")))
        else:
            _skip_points(values)
            tiers.append(Tier(tier_name, []))
    values.expect_end()

    segments = []
    for segment in segments_of_tiers(tiers):
        if segment.text.casefold() in SPEECH_MARKS:
            segment = replace(segment, text="")
        segments.append(segment)
    return segments


def is_silence(label: str) -> bool:
    """Whether an interval's label is empty, or one of the usual marks of no speech."""
    return len(label) <= LONGEST_SILENCE_LABEL and bool(SILENCE.fullmatch(label))


def _intervals(values: "_Values", where: str) -> list[Segment]:
    intervals = []
    for number in range(1, values.count() + 1):
        start = values.number()
        end = values.number()
        label = values.text()
        if not is_silence(label):
            intervals.append(Segment(start, end, None, label, f"{where}, interval {number}"))
    return intervals


def _skip_points(values: "_Values") -> None:
    for _ in range(values.count()):
        values.number()
        values.text()


class _Values:
    """The file's numbers and texts, in order. One of the wrong kind means that it is damaged."""

    def __init__(self, text: str, name: str) -> None:
        self._name = name
        self._remaining = self._scan(text)

    def _scan(self, text: str) -> Iterator[str | float]:
        for token in TOKEN.finditer(text):
            if token["text"] is not None:
                yield " ".join(token["text"].replace('""', '"').split())
            elif token["word"] and NUMBER_START.match(token["word"]):
                yield checked_time(token["word"], self._name)

    def text(self) -> str:
        value = next(self._remaining, None)
        if not isinstance(value, str):
            raise self.damaged()
        return value

    def number(self) -> float:
        value = next(self._remaining, None)
        if not isinstance(value, float):
            raise self.damaged()
        return value

    def count(self) -> int:
        return int(self.number())

    def skip_time_range(self) -> None:
        self.number()
        self.number()

    def expect_end(self) -> None:
        if next(self._remaining, None) is not None:
            raise self.damaged()

    def damaged(self) -> BadInput:
        return BadInput(
            f"{self._name} is not a whole TextGrid in text form. Open it in Praat, and choose "
            "'Save as text file'."
        )
