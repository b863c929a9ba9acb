"""Numbers, missing values and times, as people and spreadsheets write them."""

import math
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from itertools import zip_longest

from depool_ray.errors import some
from depool_ray.grid.corpus_options import CorpusSpec
from depool_ray.problems import Problem, ProblemKind

# `none` is not among them: it is a real answer, to "medication" for one.
MISSING = frozenset(
    {"", "-", "--", "---", "\u2013", "\u2014", ".", "?", "??", "???"}
    | {"na", "n/a", "n.a", "n.a.", "<na>", "nan", "nat", "null", "\\n", "--undefined--"}
    | {"#n/a", "#na", "#null!", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#nv"}
    | {"unk", "unknown", "missing", "undefined", "no data", "no answer", "refused", "declined"}
    | {"not available", "not applicable", "not recorded", "not reported", "not assessed"}
)
# Python's own float() would also take 1_0 and infinity.
NUMBER = re.compile(r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?", re.IGNORECASE)
# The usual cell, which means the same in any table. Three decimals may be thousands.
PLAIN_NUMBER = re.compile(r"-?\d{1,20}(?:\.(?:\d\d?|\d{4,}))?|-?0\.\d+")
THOUSANDS_OR_DECIMAL = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")
THOUSANDS_SPACE = re.compile(r"(?<=\d)[\s'\u2019](?=\d{3})")
# Numbers such as 2.5, 1,234.5 and 1,234,567, by the decimal mark that they show.
WRITTEN_WITH = {
    ".": re.compile(r"[-+]?(?:\d+(?:,\d{2,3})*\.\d+(?:[eE][-+]?\d+)?|\d{1,3}(?:,\d{3}){2,})"),
    ",": re.compile(r"[-+]?(?:\d+(?:\.\d{3})*,\d+(?:[eE][-+]?\d+)?|\d{1,3}(?:\.\d{3}){2,})"),
}
HUNDREDS = re.compile(r"[-+]?(?:[1-9]\d{2}|\d{1,2}[.,]\d{3}[.,])[\d.,]*")
WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]0*")

# 99, 888, 9998, -66 and their like. Surveys use 996 to 998 for "refused" and "does not know".
CODE = re.compile(r"-?(?:7{2,}|8{2,}|6{3,}|9+9|9{2,}[5-8]|999\.9+)|-(?:[1789]|66|9[5-8]|1000)")
# Wider than for scores, since an attribute has no known scale: an age of 88 among students is real.
CODE_RATIO = 4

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


class AmbiguousNumber(ValueError):
    """A number such as 1,234, in a table that does not show what the mark means."""

    def __init__(self, text: str) -> None:
        as_decimal = text.replace(",", ".") + "0"
        as_thousands = re.sub("[.,]", "", text)
        super().__init__(f"could be {as_decimal} or {as_thousands}")


def parse_number(text: str, decimal_mark: str = ".,") -> float:
    """The finite number that `text` spells, or a ValueError.

    `decimal_mark` settles 1,234 and 1.234. By default either mark is a decimal one. With "", for a
    column that does not show its mark, they raise AmbiguousNumber.
    """
    text = unicodedata.normalize("NFKC", text)  # full-width digits and marks
    text = THOUSANDS_SPACE.sub("", text).replace("\u2212", "-")
    doubtful = THOUSANDS_OR_DECIMAL.fullmatch(text)
    if doubtful and not decimal_mark:
        raise AmbiguousNumber(text)
    if doubtful and doubtful[1] not in decimal_mark:
        text = text.replace(doubtful[1], "")
    elif WRITTEN_WITH["."].fullmatch(text) and not doubtful:
        text = text.replace(",", "")
    elif WRITTEN_WITH[","].fullmatch(text) and not doubtful:
        text = text.replace(".", "")
    text = text.replace(",", ".")
    if not NUMBER.fullmatch(text) or not math.isfinite(float(text)):
        raise ValueError("is not a number")
    return float(text)


def is_number(text: str) -> bool:
    """Whether a cell spells a number, even one such as 1,578 that could be either of two."""
    try:
        parse_number(text)
    except ValueError:
        return False
    return True


def decimal_marks(rows: Iterable[Sequence[str]], delimiter: str) -> list[str]:
    """The decimal mark of each column of a table, or "" where its 1,578 could be two numbers."""
    columns = [set(column) for column in zip_longest(*rows, fillvalue="")]
    shown = [_marks_shown(column) for column in columns]
    in_table = set().union(*shown)
    return [
        _decimal_mark(column, own, in_table, delimiter)
        for column, own in zip(columns, shown, strict=True)
    ]


def _marks_shown(cells: Collection[str]) -> set[str]:
    clear = [cell for cell in cells if not THOUSANDS_OR_DECIMAL.fullmatch(cell)]
    return {mark for mark, number in WRITTEN_WITH.items() if any(map(number.fullmatch, clear))}


def _decimal_mark(cells: set[str], own: set[str], in_table: set[str], delimiter: str) -> str:
    """What the column's own numbers say, or else the other columns', or else the delimiter."""
    doubtful = {match[0]: match[1] for match in map(THOUSANDS_OR_DECIMAL.fullmatch, cells) if match}
    marks = set(doubtful.values())
    # Beside 980, thousands are likely. Beside only 2.5 and 3, a 1,578 is as likely a slip.
    reaches_hundreds = any(map(HUNDREDS.fullmatch, cells - doubtful.keys()))
    if len(own) == 1:
        return min(own) if marks <= own or reaches_hundreds else ""
    if not marks:  # the rows may be only the first of many
        return "." if in_table == {"."} else ".,"
    if marks == {"."}:
        # Files that are split by commas, and those that are no text, have decimal points.
        if in_table != {","} or delimiter in (",", ""):
            return "."
        return "," if reaches_hundreds else ""
    if len(in_table) == 1:
        return min(in_table)
    if in_table or "." in marks:
        return ""
    if delimiter == ";":  # which spreadsheets write where the comma is the decimal mark
        return "" if reaches_hundreds else ","
    return "." if reaches_hundreds else ""


def without_zero_decimals(cell: str) -> str:
    """A spreadsheet's 8.0 as the 8 that was typed. Any other text stays as it is."""
    whole = WHOLE_NUMBER.fullmatch(cell)
    return whole[1] if whole else cell


def fold_value(cell: str) -> str:
    """One spelling of a category: 1 is 1.0 and 1,00, and `Ward.` is `ward`."""
    cell = unicodedata.normalize("NFKC", cell).strip().replace("\u2212", "-")
    return without_zero_decimals(cell).casefold().removesuffix(".") or cell


class MissingValues:
    """What means "no value" in a corpus's labels, attributes and features."""

    def __init__(self, option: Sequence[str] | None) -> None:
        self.option = option
        self._declared = {fold_value(value).replace(",", ".") for value in option or ()}

    @classmethod
    def of(cls, spec: CorpusSpec) -> "MissingValues":
        """A corpus's. Only a manifest has the option `missing`."""
        return cls(getattr(spec, "missing", None))

    def __contains__(self, cell: str) -> bool:
        if cell.casefold() in MISSING:
            return True
        return bool(self._declared) and fold_value(cell).replace(",", ".") in self._declared

    @property
    def all_numbers_are_real(self) -> bool:
        """Whether the grid says `missing: []`."""
        return self.option is not None and not self.option

    def codes_among(self, values: Iterable[float], ratio: float = CODE_RATIO) -> list[float]:
        """The values that are shaped like a code and lie apart from the others, in order.

        Apart means over `ratio` times the size of any other, or negative where no other is.
        """
        distinct = set(values)
        # Every code is a whole number, or just under 1,000.
        possible = [value for value in distinct if value % 1 == 0 or abs(value) > 999]
        shaped = {value for value in possible if CODE.fullmatch(f"{value:.10g}")}
        others = distinct - shaped
        if not others or self.all_numbers_are_real:
            return []
        largest = max(map(abs, others))
        codes = []
        for value in sorted(shaped):
            is_far = abs(value) > max(ratio * largest, 10)
            # -1 beside only 0 and 1 is a way to number groups.
            is_below_scale = value < 0 <= min(others) and (value != -1 or largest > 2)
            if is_far or is_below_scale:
                codes.append(value)
        return codes

    def blanked(self, where: str, codes: Collection[float]) -> Problem:
        """The problem that lists codes which were taken for "no value"."""
        shown = some(f"{code:.10g}" for code in sorted(codes))
        what = f"{shown} looks like a code. {self.advice(sorted(codes))}"
        return Problem(where, what, "left it blank", ProblemKind.REPAIRED)

    def advice(self, codes: Iterable[float]) -> str:
        """The sentences that tell the user how to settle what `codes` mean."""
        values = [*(self.option or ()), *(f"{code:.10g}" for code in codes)]
        return (
            f'If it means "no value", add `missing: [{", ".join(values)}]` to the corpus in the '
            "grid. If it is real, add `missing: []`."
        )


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
    seconds = round(sum(value * SECONDS_IN[unit] for unit, value in parts.items()), 9)
    # Excel takes a typed 24:10 for hours, and saves 24:10:00. No recording is a day long.
    if clock and seconds >= SECONDS_IN["days"] and seconds % 60 == 0:
        return seconds / 60
    return seconds
