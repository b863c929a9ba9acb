"""The option `missing`, and numbers such as 999 that look like a code for "no value"."""

import re
from collections.abc import Iterable, Sequence

from depool_ray.corpora.numbers import MISSING, fold_value

# 99, 888, 9998, -66 and their like. Surveys use 996 to 998 for "refused" and "does not know".
CODE = re.compile(r"-?(?:7{2,}|8{2,}|6{3,}|9+9|9{2,}[5-8]|999\.9+)|-(?:[1789]|66|9[5-8]|1000)")


class MissingValues:
    """What means "no value" in a corpus's labels, attributes and features."""

    def __init__(self, option: Sequence[str] | None) -> None:
        self.option = option
        self._declared = {fold_value(value).replace(",", ".") for value in option or ()}

    def __contains__(self, cell: str) -> bool:
        if cell.casefold() in MISSING:
            return True
        return bool(self._declared) and fold_value(cell).replace(",", ".") in self._declared

    @property
    def all_numbers_are_real(self) -> bool:
        """Whether the grid says `missing: []`."""
        return self.option is not None and not self.option

    def advice(self, codes: Iterable[float]) -> str:
        """The sentences that tell the user how to settle what `codes` mean."""
        values = [*(self.option or ()), *(f"{code:.10g}" for code in codes)]
        return (
            f'If it means "no value", add `missing: [{", ".join(values)}]` to the corpus in the '
            "grid. If it is real, add `missing: []`."
        )


def likely_codes(values: Iterable[float], ratio: float) -> list[float]:
    """The values that are shaped like a code and lie apart from the others, in order.

    Apart means over `ratio` times the size of any other, or negative where no other is.
    """
    distinct = set(values)
    shaped = {value for value in distinct if CODE.fullmatch(f"{value:.10g}")}
    others = distinct - shaped
    if not others:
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
