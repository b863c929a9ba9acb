"""Comparisons as a grid writes them, in `keep` and `threshold`: `>= 50`, `< 24` or `50..70`."""

import math
import re
import unicodedata

NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
BOUND = re.compile(rf"([<>]=?)\s*({NUMBER})")
BETWEEN = re.compile(rf"({NUMBER})\s*\.\.\s*({NUMBER})")
PLAIN_SIGNS = str.maketrans({"\u2212": "-", "\u2264": "<=", "\u2265": ">="})
OPPOSITE = {">=": "<", ">": "<=", "<=": ">", "<": ">="}

Range = tuple[float, float]
"""The least and the greatest number that are in it."""


def parse_range(written: str) -> Range | None:
    """The range that a comparison means. None for any other text."""
    written = _plain(written)
    if between := BETWEEN.fullmatch(written):
        return float(between[1]), float(between[2])
    bound = BOUND.fullmatch(written)
    if bound is None:
        return None
    sign, limit = bound[1], float(bound[2])
    if sign in ("<", ">"):
        limit = math.nextafter(limit, -math.inf if sign == "<" else math.inf)
    return (-math.inf, limit) if sign[0] == "<" else (limit, math.inf)


def comparison(threshold: float | str) -> str:
    """A `threshold` as a comparison. A bare number means that much or more."""
    return _plain(threshold) if isinstance(threshold, str) else f">= {threshold:.15g}"


def is_positive(score: float, threshold: float | str) -> bool:
    """Whether `threshold` makes this score ill."""
    low, high = _range_of(threshold)
    return low <= score <= high


def cut_of(threshold: float | str) -> float:
    """The score at which `threshold` parts the classes. Of two such scores, the lower."""
    low, high = _range_of(threshold)
    return round(low if math.isfinite(low) else high, 9)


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


def _plain(written: str) -> str:
    return unicodedata.normalize("NFKC", written).translate(PLAIN_SIGNS).strip()
