"""Comparisons as a grid writes them, in `keep` and `threshold`: `>= 50`, `< 24` or `50..70`."""

import math
import re
import unicodedata
from dataclasses import dataclass

NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
BOUND = re.compile(rf"([<>]=?)\s*({NUMBER})")
BETWEEN = re.compile(rf"({NUMBER})\s*\.\.\s*({NUMBER})")
PLAIN_SIGNS = str.maketrans({"\u2212": "-", "\u2264": "<=", "\u2265": ">="})
FLOAT32_STEP = 2**-23
OPPOSITE = {">=": "<", ">": "<=", "<=": ">", "<": ">="}


@dataclass(frozen=True)
class Range:
    """The numbers between two ends."""

    low: float = -math.inf
    high: float = math.inf
    includes_ends: bool = True

    def __contains__(self, number: float) -> bool:
        if _is_stored_as(number, self.low) or _is_stored_as(number, self.high):
            return self.includes_ends
        return self.low < number < self.high


def parse_range(written: str) -> Range | None:
    """The range that a comparison means. None for any other text."""
    written = _plain(written)
    if between := BETWEEN.fullmatch(written):
        low, high = float(between[1]), float(between[2])
        return Range(low, high) if low <= high else None
    bound = BOUND.fullmatch(written)
    if bound is None:
        return None
    sign, limit = bound[1], float(bound[2])
    low, high = (-math.inf, limit) if sign[0] == "<" else (limit, math.inf)
    return Range(low, high, includes_ends="=" in sign)


def comparison(threshold: float | str) -> str:
    """A `threshold` as a comparison. A bare number means that much or more."""
    return _plain(threshold) if isinstance(threshold, str) else f">= {threshold:.15g}"


def is_positive(score: float, threshold: float | str) -> bool:
    """Whether `threshold` makes this score ill."""
    return score in _range_of(threshold)


def cut_of(threshold: float | str) -> float:
    """The score at which `threshold` parts the classes. Of two such scores, the lower."""
    ill = _range_of(threshold)
    return ill.low if math.isfinite(ill.low) else ill.high


def class_names(title: str, threshold: float | str) -> tuple[str, str]:
    """The two classes that `threshold` makes of a score: `mmse >= 24` and `mmse < 24`."""
    written = comparison(threshold)
    if bound := BOUND.fullmatch(written):
        return f"{title} {OPPOSITE[bound[1]]} {bound[2]}", f"{title} {bound[1]} {bound[2]}"
    return f"{title} outside {written}", f"{title} in {written}"


def _range_of(threshold: float | str) -> Range:
    found = parse_range(comparison(threshold))
    assert found, "the grid's schema has checked it"
    return found


def _is_stored_as(number: float, end: float) -> bool:
    """Whether a number is this end, perhaps after a time as float32: 0.699999988 is 0.7."""
    if number == end or math.isinf(end) or end.is_integer():
        return number == end
    return math.isclose(number, end, rel_tol=FLOAT32_STEP)


def _plain(written: str) -> str:
    return unicodedata.normalize("NFKC", written).translate(PLAIN_SIGNS).strip()
