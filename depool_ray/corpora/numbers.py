"""Numbers and missing values, as people and spreadsheets write them."""

import math
import re
import unicodedata
from collections.abc import Iterable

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
THOUSANDS_OR_DECIMAL = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
THOUSANDS_SPACE = re.compile(r"(?<=\d)[\s'\u2019](?=\d{3})")
DECIMAL_POINT = re.compile(r"-?\d+\.\d+")
DECIMAL_COMMA = re.compile(r"-?\d+,\d+")
WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]0*")


class AmbiguousNumber(ValueError):
    """A number such as 1,234, in a table that does not show what the mark means."""

    def __init__(self, text: str) -> None:
        as_decimal = text.replace(",", ".") + "0"
        as_thousands = re.sub("[.,]", "", text)
        super().__init__(f"could be {as_decimal} or {as_thousands}")


def parse_number(text: str, decimal_commas: bool | None = None) -> float:
    """The finite number that `text` spells, or a ValueError.

    `decimal_commas` is the table's habit. Against it, 1,234 or 1.234 raises AmbiguousNumber.
    With None, a lone comma or point is the decimal mark.
    """
    text = unicodedata.normalize("NFKC", text)  # full-width digits and marks
    text = THOUSANDS_SPACE.sub("", text).replace("\u2212", "-")
    if "," in text and "." in text:
        thousands_mark = "," if text.rfind(",") < text.rfind(".") else "."
        text = text.replace(thousands_mark, "")
    elif THOUSANDS_OR_DECIMAL.fullmatch(text) and decimal_commas not in (None, "," in text):
        raise AmbiguousNumber(text)
    text = text.replace(",", ".")
    if not NUMBER.fullmatch(text) or not math.isfinite(float(text)):
        raise ValueError("is not a number")
    return float(text)


def uses_decimal_commas(cells: Iterable[str], delimiter: str) -> bool:
    """Whether a table with these cells and this delimiter writes one half as 0,5."""
    any_point = clear_point = clear_comma = False
    for cell in cells:
        if DECIMAL_POINT.fullmatch(cell):
            any_point = True
            clear_point = clear_point or not THOUSANDS_OR_DECIMAL.fullmatch(cell)
        elif DECIMAL_COMMA.fullmatch(cell):
            clear_comma = clear_comma or not THOUSANDS_OR_DECIMAL.fullmatch(cell)
    if delimiter == "," and clear_point:
        return False
    return clear_comma or (delimiter == ";" and not any_point)


def without_zero_decimals(cell: str) -> str:
    """A spreadsheet's 8.0 as the 8 that was typed. Any other text stays as it is."""
    whole = WHOLE_NUMBER.fullmatch(cell)
    return whole[1] if whole else cell


def fold_value(cell: str) -> str:
    """One spelling of a category. Spreadsheets save 1 as 1.0 or 1,00, and change letter case."""
    cell = unicodedata.normalize("NFKC", cell).strip().replace("\u2212", "-")
    return without_zero_decimals(cell).casefold()
