"""Speakers' attributes as numbers or groups, and how far they differ between two classes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from depool_ray.study.stored import Balance
from depool_ray.study.table import (
    Column,
    ColumnKind,
    Value,
    group_named_by,
    number_in,
    single_value,
)

# No smaller group is published.
SMALLEST_GROUP = 5
MOST_GROUPS = 12


@dataclass(frozen=True)
class Covariate:
    """One attribute of every speaker. Either it is a quantity, or it names groups."""

    name: str
    numbers: np.ndarray | None = None
    """NaN where it is missing. A date is a number of days."""
    groups: np.ndarray | None = None
    """Empty text where it is missing."""

    @classmethod
    def of(cls, column: Column, speakers: Sequence[Mapping[str, Value]]) -> "Covariate":
        """One column, from each speaker's attributes."""
        values = [attributes.get(column.name) for attributes in speakers]
        if column.kind is ColumnKind.GROUP:
            groups = ["" if value is None else group_named_by(value) for value in values]
            return cls(column.name, groups=np.array(groups))
        numbers = [
            np.nan if value is None else number_in(single_value(value, column.kind))
            for value in values
        ]
        return cls(column.name, numbers=np.array(numbers, float))

    @property
    def is_known(self) -> np.ndarray:
        """For each speaker."""
        if self.numbers is None:
            return np.not_equal(np.asarray(self.groups), "")
        return ~np.isnan(self.numbers)


def pooled_deviation(values: np.ndarray, is_positive: np.ndarray) -> float:
    """The root of the two classes' mean variance. Where neither varies, everyone's deviation."""
    classes = [values[is_positive], values[~is_positive]]
    variance = np.mean([one.var(ddof=1) if len(one) > 1 else 0 for one in classes])
    return float(np.sqrt(variance) or values.std() or 1)


def balance_of(
    covariates: Sequence[Covariate], is_positive: np.ndarray, is_matched: np.ndarray
) -> tuple[Balance, ...]:
    """Each attribute's standardized difference, before matching and after.

    Both are in deviations of the sample before matching (Stuart, 2010), so that only the means
    change. A column of groups gives a row for each group that is large enough to publish.
    """
    rows = []
    for covariate in covariates:
        name, known = covariate.name, covariate.is_known
        positive, matched = is_positive[known], is_matched[known]
        if min((matched & positive).sum(), (matched & ~positive).sum()) < SMALLEST_GROUP:
            continue
        if covariate.groups is None:
            columns = {name: np.asarray(covariate.numbers)[known]}
        else:
            groups = covariate.groups[known]
            columns = {f"{name}: {one}": groups == one for one in _publishable(groups, matched)}
        for title, values in columns.items():
            if (values == values[0]).all():
                continue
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
