"""Speakers' attributes as numbers or groups, and how far they differ between two classes."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date

import numpy as np

from depool_ray.importers.outcomes import names_a_group, names_an_outcome
from depool_ray.importers.tables.values import MOST_NUMERIC_CODES, MOSTLY
from depool_ray.plan.stored import Balance

# No smaller group is published.
SMALLEST_GROUP = 5
MOST_GROUPS = 12

Attributes = Mapping[str, str | float]


@dataclass(frozen=True)
class Covariate:
    """One attribute of every speaker. Either it is a quantity, or it names groups."""

    name: str
    numbers: np.ndarray | None = None
    """NaN where it is missing. A date is a number of days."""
    groups: np.ndarray | None = None
    """Empty text where it is missing."""

    @classmethod
    def of(cls, name: str, speakers: Sequence[Attributes], categorical: bool) -> "Covariate":
        """Text, a few codes and whole numbers under a title such as `site` all name groups."""
        cells = [attributes.get(name, "") for attributes in speakers]
        numbers = np.array([_as_number(cell) for cell in cells])
        known = numbers[~np.isnan(numbers)]
        is_text = len(known) < MOSTLY * sum(cell != "" for cell in cells)
        is_numbering = names_a_group(name) and all(
            isinstance(cell, float) for cell in cells if cell
        )
        is_numbering = is_numbering and bool((known == known.round()).all())
        if categorical or is_text or is_numbering or len(set(known)) <= MOST_NUMERIC_CODES:
            return cls(name, groups=np.array([group_named_by(cell) for cell in cells]))
        return cls(name, numbers=numbers)

    @property
    def is_known(self) -> np.ndarray:
        """For each speaker."""
        if self.numbers is None:
            return np.not_equal(np.asarray(self.groups), "")
        return ~np.isnan(self.numbers)


def group_named_by(cell: str | float) -> str:
    """A cell as the name of a group: site 3, and not 3.0."""
    return cell if isinstance(cell, str) else f"{cell:.15g}"


def _as_number(cell: str | float) -> float:
    with suppress(ValueError):
        return float(cell) if np.isfinite(float(cell)) else np.nan
    with suppress(ValueError):
        return date.fromisoformat(str(cell)).toordinal()
    return np.nan


def pooled_deviation(values: np.ndarray, is_positive: np.ndarray) -> float:
    """The root of the two classes' mean variance. Where neither varies, everyone's deviation."""
    classes = [values[is_positive], values[~is_positive]]
    variance = np.mean([one.var(ddof=1) if len(one) > 1 else 0 for one in classes])
    return float(np.sqrt(variance) or values.std() or 1)


def balance_of(
    speakers: Sequence[Attributes],
    is_positive: np.ndarray,
    is_matched: np.ndarray,
    first: Sequence[str],
    categorical: Collection[str],
) -> tuple[Balance, ...]:
    """Each attribute's standardized difference, before matching and after, from those in `first`.

    Both are in deviations of the sample before matching (Stuart, 2010), so that only the means
    change. A column of groups gives a row for each group that is large enough to publish.
    """
    others = {name for attributes in speakers for name in attributes if not names_an_outcome(name)}
    rows = []
    for name in dict.fromkeys([*first, *sorted(others)]):
        covariate = Covariate.of(name, speakers, name in categorical)
        known = covariate.is_known
        positive, matched = is_positive[known], is_matched[known]
        if min((matched & positive).sum(), (matched & ~positive).sum()) < SMALLEST_GROUP:
            continue
        if covariate.groups is None:
            columns = {name: np.asarray(covariate.numbers)[known]}
        else:
            groups = covariate.groups[known]
            columns = {f"{name}: {one}": groups == one for one in _publishable(groups, matched)}
        for title, values in columns.items():
            deviation = pooled_deviation(values, positive)
            before = _difference(values, positive) / deviation
            after = _difference(values[matched], positive[matched]) / deviation
            rows.append(Balance(attribute=title, before=before, after=after))
    return tuple(rows)


def _difference(values: np.ndarray, is_positive: np.ndarray) -> float:
    return float(values[is_positive].mean() - values[~is_positive].mean())


def _publishable(groups: np.ndarray, is_matched: np.ndarray) -> list[str]:
    """The largest groups that are not small, and leave no small rest, before matching or after."""
    sizes = Counter(sorted(groups.tolist()))
    names = []
    for name, size in sizes.most_common(MOST_GROUPS):
        after = (groups[is_matched] == name).sum()
        counts = [size, len(groups) - size, after, is_matched.sum() - after]
        if len(sizes) > 1 and not any(0 < count < SMALLEST_GROUP for count in counts):
            names.append(name)
    # Of two groups, the second only mirrors the first.
    return sorted(names)[: 1 if len(sizes) == 2 else None]
