"""Dates, and the order of a speaker's visits: by number or date, or else as the table has them."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from typing import Any

ONE_NUMBER = re.compile(r"(\D*?)((?<![^\s])-?\d+(?:[.,]\d+)?|\d+)(\D*)")
DATES = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%Y %m", "%m %Y")
NAMED_MONTHS = ("%d %b %Y", "%d %b %y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%b %Y", "%B %Y")
CLOCKS = ("", " %H %M", " %H %M %S", " %I %M %p", " %I %M %S %p")
FRACTION_AND_ZONE = re.compile(r"(?<=:\d\d)(?:\.\d+)? ?(?:Z|UTC|[-+]\d\d:?\d\d)?$")
MAX_DATE_LENGTH = 60

Visit = tuple[str, str]
"""A speaker, and the name of one of their visits."""


def visit_orders(listed: Sequence[Visit]) -> dict[Visit, int]:
    """0 for each speaker's first visit, 1 for the next. `listed` is in the table's order.

    Dates such as 01/02/2024 count only if they give one order whichever way they are read.
    """
    names = {visit for _, visit in listed}
    orders = []
    for times in _numbers(names) or _dates(names):
        orders.append(ranks(sorted(listed, key=lambda one: times[one[1]])))
    if orders and all(order == orders[0] for order in orders):
        return orders[0]
    return ranks(listed)


def ranks(in_order: Iterable[Visit]) -> dict[Visit, int]:
    """Number each speaker's visits from 0, as they come."""
    seen: dict[str, int] = defaultdict(int)
    numbered = {}
    for speaker, visit in in_order:
        numbered[speaker, visit] = seen[speaker]
        seen[speaker] += 1
    return numbered


def as_dates(texts: Collection[str]) -> list[dict[str, str]]:
    """Each different way to read all the texts as days, which are given as 2024-01-31."""
    ways = []
    for dates in _dates(texts):
        days = {text: date.date().isoformat() for text, date in dates.items()}
        if days not in ways:
            ways.append(days)
    return ways


def _numbers(names: Collection[str]) -> list[dict[str, Any]]:
    """The number in each name, if they differ in nothing else: `8` and `12`, or `V2` and `V10`."""
    numbers, words = {}, set()
    for name in names:
        match = ONE_NUMBER.fullmatch(name.casefold().replace("\u2212", "-"))
        if match is None:
            return []
        numbers[name] = float(match[2].replace(",", "."))
        words.add((match[1].strip(), match[3].strip().removesuffix("s")))
    return [numbers] if len(words) == 1 else []


def _dates(names: Collection[str]) -> list[dict[str, Any]]:
    """The names as dates, in each form that all of them fit."""
    readings = []
    for form in (*DATES, *NAMED_MONTHS):
        dates = {}
        for name in names:
            plain = FRACTION_AND_ZONE.sub("", name[:MAX_DATE_LENGTH])
            date = _date(re.sub(r"[\W_]+|(?<=\d)T(?=\d)", " ", plain), form)
            if date is None:
                break
            dates[name] = date
        else:
            readings.append(dates)
    return readings


def _date(text: str, form: str) -> datetime | None:
    for clock in CLOCKS if "%d" in form else CLOCKS[:1]:
        try:
            return datetime.strptime(text, form + clock)
        except ValueError:
            continue
    return None
