"""Terms: the shapes that a rival's link with a target or a model's scores may take.

Names are tried as groups. A number is tried as a trend, as a curve, as missing or not and, since
it may be a name too, as groups. No target is used to make a term.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.special import fdtrc

from depool_ray.analysis.verdict.regression import (
    TINY,
    Fixed,
    centred_ranks,
    orthonormal,
    repetition,
    standardized,
)
from depool_ray.analysis.verdict.rivals import (
    AMOUNT,
    FEATURE_GROUPS,
    MOST_LEVELS,
    Rival,
    Variable,
    shared_groups,
)

# A curve is this many cosines of a number's quantile.
WAVES = 6
# A fault of the channel moves many statistics a little, and their leading components a lot.
COMPONENTS = 3
# Products are tried among this many rivals, in the order of the study's columns.
MOST_PAIRED = 20


@dataclass(frozen=True, eq=False)
class Term:
    """Columns, `[examples, width]`, that are tested together and held fixed together."""

    rivals: tuple[str, ...]
    columns: np.ndarray
    variable: str = ""
    """The one variable that it is made from, if there is just one."""
    trends: np.ndarray | None = None
    """The plain columns that it adds to. They are held fixed in its test, and along with it."""
    groups: np.ndarray | None = None
    """In place of columns, where there are over MOST_LEVELS groups: each example's."""

    @property
    def is_last_resort(self) -> bool:
        """Whether it would only repeat a plainer term that passes, and so is tried after those."""
        return len(self.rivals) > 1 or self.rivals == (FEATURE_GROUPS,)


def terms_of(rivals: list[Rival], units: np.ndarray) -> list[Term]:
    """Return the terms of each rival, then those of pairs, then that of all columns together."""
    terms, lines = [], {}
    for rival in rivals:
        for variable in rival.variables:
            terms += _terms_of_variable((rival.name,), variable, units)
        plain = plain_columns(rival, units)
        if rival.is_trace and len(rival.variables) > 1:
            terms += [
                Term((rival.name,), one[:, None]) for one in orthonormal(plain).T[:COMPONENTS]
            ]
        elif (rival.is_column or rival.name == AMOUNT) and orthonormal(plain).shape[1] == 1:
            lines[rival.name] = plain[:, 0]
    for (one, a), (other, b) in combinations(list(lines.items())[:MOST_PAIRED], 2):
        terms.append(Term((one, other), (a * b)[:, None], trends=np.column_stack([a, b])))
    columns = {rival.name: plain_columns(rival, units) for rival in rivals if rival.is_column}
    if len(columns) > 1:
        terms.append(Term(tuple(columns), np.hstack(list(columns.values()))))
    return terms


def plain_columns(rival: Rival, units: np.ndarray) -> np.ndarray:
    """Return a rival's trends or groups, as centred columns whose variances add up to 1."""
    parts = []
    for variable in rival.variables:
        if variable.numbers is not None:
            parts.append(standardized(_quantiles(variable.numbers)))
        elif variable.shares is not None:
            parts.append(variable.shares)
        else:
            parts.append(_level_columns(shared_groups(variable.groups, units)))
    columns = np.column_stack(parts)
    columns = columns - columns.mean(axis=0)
    return columns / (np.sqrt(columns.var(axis=0).sum()) or 1)


def holding(terms: Sequence[Term], rows: np.ndarray, *beside: np.ndarray) -> Fixed:
    """Hold these terms fixed among the examples in the mask `rows`, with columns of just those."""
    columns = [np.empty((rows.sum(), 0)), *beside]
    groupings = []
    for term in terms:
        columns += [part[rows] for part in (term.columns, term.trends) if part is not None]
        if term.groups is not None:
            groupings.append(term.groups[rows])
    if not groupings:
        return Fixed(columns)
    return Fixed(columns, np.unique(groupings, axis=1, return_inverse=True)[1])


class Screen:
    """Finds the terms that go with a column of values, by an F test of each."""

    def __init__(
        self, terms: list[Term], rows: np.ndarray, units: np.ndarray, strata: np.ndarray
    ) -> None:
        """Take a mask of the examples, and for those their units and what is always held fixed."""
        self._rows, self._units, self._strata = rows, units, strata
        self._fixed = holding([], rows, strata)
        self._first = {
            term: self._basis(term, self._fixed) for term in terms if not term.is_last_resort
        }
        self._last = [term for term in terms if term.is_last_resort]
        self._sizes = Counter(map(_family, terms))
        self.families = len(self._sizes)
        """Each rival's terms are a family, and so are the pairs."""

    def passing(self, values: np.ndarray, level: float) -> list[Term]:
        """Return the terms that pass, the strongest first. Each family shares `level` equally."""
        found = self._passing(values, self._first, self._fixed, level)
        fixed = holding(found, self._rows, self._strata)
        last = {term: self._basis(term, fixed) for term in self._last}
        return found + self._passing(values, last, fixed, level)

    def _basis(self, term: Term, fixed: Fixed) -> tuple[np.ndarray, np.ndarray]:
        """Orthonormal columns for the term's trends, and for what it adds to those."""
        trends = np.empty((len(self._units), 0))
        if term.trends is not None:
            trends = orthonormal(fixed.residuals(term.trends[self._rows]))
        columns = fixed.residuals(term.columns[self._rows])
        return trends, orthonormal(columns - trends @ (trends.T @ columns))

    def _passing(
        self,
        values: np.ndarray,
        bases: dict[Term, tuple[np.ndarray, np.ndarray]],
        fixed: Fixed,
        level: float,
    ) -> list[Term]:
        values = fixed.residuals(values)
        size = len(values) / repetition(values, self._units) - fixed.width
        p_values = {}
        for term, (trends, columns) in bases.items():
            left = values - trends @ (trends.T @ values)
            explained, width = np.sum((columns.T @ left) ** 2), columns.shape[1]
            if term.groups is not None:
                by_group = holding([term], self._rows)
                explained = left @ left - np.sum(by_group.residuals(left) ** 2)
                width = by_group.width - 1
            freedom = size - trends.shape[1] - width
            if width and freedom >= 1 and explained > TINY:
                ratio = explained / width / (max(left @ left - explained, TINY) / freedom)
                p_values[term] = fdtrc(width, freedom, ratio) * self._sizes[_family(term)]
        return sorted(
            [term for term, p in p_values.items() if p <= level], key=p_values.__getitem__
        )


def _family(term: Term) -> tuple[str, ...]:
    return () if len(term.rivals) > 1 and term.trends is not None else term.rivals


def _terms_of_variable(rival: tuple[str], variable: Variable, units: np.ndarray) -> list[Term]:
    name, numbers = variable.name, variable.numbers
    terms, trend = [], None
    if numbers is not None:
        trend = _quantiles(numbers)[:, None]
        terms.append(Term(rival, trend, name))
        if len(np.unique(trend)) > 2:
            waves = np.cos(np.pi * (trend + 0.5) * np.arange(2, WAVES + 1))
            terms.append(Term(rival, waves, name, trend))
        if np.isnan(numbers).any():
            terms.append(Term(rival, np.isnan(numbers)[:, None].astype(float), name, trend))
    groups = shared_groups(variable.groups, units)
    if groups.max() > MOST_LEVELS:
        terms.append(Term(rival, np.empty((len(groups), 0)), name, trend, groups))
    if variable.shares is not None:
        terms.append(Term(rival, variable.shares, name, trend))
    elif groups.max() <= MOST_LEVELS and (numbers is None or groups.max() > 2):
        terms.append(Term(rival, _level_columns(groups), name, trend))
    return terms


def _level_columns(groups: np.ndarray) -> np.ndarray:
    """A column for each of the largest `shared_groups`."""
    return (groups[:, None] == np.arange(1, min(groups.max(), MOST_LEVELS) + 1)).astype(float)


def _quantiles(numbers: np.ndarray) -> np.ndarray:
    """From -0.5 to 0.5, so that one wild value cannot flatten the rest. A missing one is 0."""
    known = ~np.isnan(numbers)
    quantiles = np.zeros(len(numbers))
    quantiles[known] = centred_ranks(numbers[known])
    return quantiles
