"""The shapes that a rival's link with the label may take: trends, steps, groups and interactions.

No label is used here. Each shape has a weight, which is how likely it is beforehand: a plain
trend needs less evidence than one of a hundred possible thresholds.
"""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from depool_ray.analysis.verdict.rivals import Rival, Variable, shared_groups, standardized

# The share of all weight that goes to shapes of several rivals together.
TOGETHER_WEIGHT = 0.2
# This many groups get a column each. All groups, however many, count in a term of groups.
MOST_LEVELS = 64
# Numbers may be codes for groups while there are at most this many distinct ones a speaker.
MOST_CODES = 0.6
STEP_QUANTILES = np.linspace(0.1, 0.9, 9)
BAND_QUANTILES = np.linspace(0.125, 0.875, 7)
WIDEST_GAPS = 3
# Interactions are sought among this many variables, in the order of the table's columns.
MOST_IN_PAIRS = 40
MOST_IN_TRIPLES = 12
# A term of more rivals than this is a sum of them all, and points to none.
MOST_NAMED = 3


@dataclass(frozen=True)
class Term:
    """Columns, `[examples, width]`, that are alternatives to each other or else one block."""

    rivals: tuple[str, ...]
    columns: np.ndarray
    weight: float
    is_block: bool = False
    """Whether the columns only make sense together, as principal components do."""
    variable: str = ""
    """The one variable that it is made from, if there is just one."""
    trend: np.ndarray | None = None
    """The plain columns of its variables, which are held fixed along with it."""
    groups: np.ndarray | None = None
    """For a term of groups, which has no columns: each example's `shared_groups` number."""


def terms_of(rivals: list[Rival], units: np.ndarray) -> list[Term]:
    """Return the terms of each rival, then of several together. Their weights add up to 1."""
    shares = np.array([rival.weight for rival in rivals])
    terms = []
    for rival, share in zip(rivals, shares / max(shares.sum(), 1), strict=True):
        terms += _weighted(_rival_terms(rival, units), share * (1 - TOGETHER_WEIGHT))
    return terms + _weighted(_joint_terms(rivals, units), TOGETHER_WEIGHT)


def plain_columns(rival: Rival, units: np.ndarray) -> np.ndarray:
    """Return a rival's variables as centred columns whose variances add up to 1."""
    parts = []
    for variable in rival.variables:
        if variable.names_groups:
            parts.append(level_columns(shared_groups(variable.groups, units)))
        if variable.numbers is not None:
            parts.append(variable.clipped[:, None])
    columns = np.hstack(parts)
    columns = columns - columns.mean(axis=0)
    return columns / (np.sqrt(columns.var(axis=0).sum()) or 1)


def level_columns(groups: np.ndarray) -> np.ndarray:
    """Return a column for each of the largest `shared_groups`."""
    return (groups[:, None] == np.arange(1, min(groups.max(), MOST_LEVELS) + 1)).astype(float)


def _term_of_groups(
    rivals: tuple[str, ...], groups: np.ndarray, weight: float, variable: str = ""
) -> Term:
    return Term(rivals, np.empty((len(groups), 0)), weight, True, variable, groups=groups)


def _weighted(terms: list[Term], total: float) -> list[Term]:
    terms = [term for term in terms if term.columns.shape[1] or term.groups is not None]
    scale = total / sum(term.weight for term in terms) if terms else 0
    return [replace(term, weight=term.weight * scale) for term in terms]


def _rival_terms(rival: Rival, units: np.ndarray) -> list[Term]:
    terms = []
    for variable in rival.variables:
        terms += _weighted(_variable_terms(rival.name, variable, units), 1 / len(rival.variables))
    if len(rival.variables) > 1:
        # A fault of the channel moves many statistics a little, and their components a lot.
        components = _components(plain_columns(rival, units), units)
        terms.append(Term((rival.name,), components[:, :3], 0.2))
        terms.append(Term((rival.name,), components[:, :5], 0.1, is_block=True))
        terms.append(Term((rival.name,), components, 0.1, is_block=True))
    return terms


def _variable_terms(rival: str, variable: Variable, units: np.ndarray) -> list[Term]:
    terms = []
    groups = shared_groups(variable.groups, units)
    levels = variable.groups.max() + 1
    may_be_codes = 2 < levels <= MOST_CODES * (units.max() + 1)
    if groups.any() and (variable.names_groups or may_be_codes):
        weight = 1.0 if variable.names_groups else 0.1
        terms.append(_term_of_groups((rival,), groups, 0.7 * weight, variable.name))
        if groups.max() > 2:  # one group against the rest
            terms.append(Term((rival,), level_columns(groups), 0.3 * weight, False, variable.name))
    if variable.numbers is None:
        return terms

    numbers, trend = variable.numbers, variable.ranks[:, None]
    shapes = [(variable.groups[:, None].astype(float), 1.0)]
    if levels > 2:
        plain = np.column_stack([trend, variable.clipped])
        shapes = [(plain, 0.55), (plain**2, 0.15), (_steps(numbers), 0.15), (_bands(numbers), 0.05)]
        if np.isnan(numbers).any():
            shapes.append((np.isnan(numbers)[:, None].astype(float), 0.1))
    for columns, weight in shapes:
        terms.append(Term((rival,), columns, weight, False, variable.name, trend))
    return terms


def _joint_terms(rivals: list[Rival], units: np.ndarray) -> list[Term]:
    if len(rivals) < 2:
        return []
    lines, grouped = [], []
    for rival in rivals:
        variable = rival.variables[0]
        if len(rival.variables) > 1:
            components = _components(plain_columns(rival, units), units)[:, :2]
            lines += [(rival.name, standardized(column)) for column in components.T]
        elif variable.groups.max() == 1:
            lines.append((rival.name, standardized(variable.groups)))
        else:
            if variable.numbers is not None:
                lines.append((rival.name, variable.ranks))
            if variable.names_groups:
                grouped.append((rival.name, variable.groups))
    lines = lines[:MOST_IN_PAIRS]

    pairs = [_pair_term(*pair) for pair in combinations(lines, 2) if pair[0][0] != pair[1][0]]
    halves = [(name, (line > 0).astype(int)) for name, line in lines]
    for number, (name, groups) in enumerate(grouped[:MOST_IN_TRIPLES]):
        for other, their_groups in [*halves, *grouped[:number]]:
            crossed = np.unique(groups * len(units) + their_groups, return_inverse=True)[1]
            if other != name and crossed.max() < (units.max() + 1) / 3:
                pairs.append(_term_of_groups((name, other), shared_groups(crossed, units), 1))
    triples = []
    for triple in combinations(lines[:MOST_IN_TRIPLES], 3):
        names = tuple(dict.fromkeys(name for name, _ in triple))
        three = np.column_stack([line for _, line in triple])
        products = np.column_stack([three.prod(axis=1), np.sign(three).prod(axis=1)])
        if len(names) == 3:
            triples.append(Term(names, products, 1))
    return [*_weighted(pairs, 0.45), *_weighted(triples, 0.05), *_sum_terms(rivals, units)]


def _pair_term(first: tuple[str, np.ndarray], second: tuple[str, np.ndarray]) -> Term:
    """Two variables' sum and product, an exclusive or, and each corner of their halves."""
    (one, a), (other, b) = first, second
    high_a, high_b = a > 0, b > 0
    columns = [a + b, a - b, a * b, high_a ^ high_b, a * (b**2 - 1), b * (a**2 - 1)]
    columns += [high_a & high_b, high_a & ~high_b, ~high_a & high_b, ~high_a & ~high_b]
    return Term((one, other), np.column_stack(columns), 1, trend=np.column_stack([a, b]))


def _sum_terms(rivals: list[Rival], units: np.ndarray) -> list[Term]:
    """Many rivals may each say a little. The attributes are tried without the recording too."""
    sets = [rivals]
    direct = [rival for rival in rivals if not rival.is_indirect]
    if 1 < len(direct) < len(rivals):
        sets.append(direct)
    terms = []
    for members in sets:
        columns = np.hstack([plain_columns(rival, units) for rival in members])
        names = tuple(rival.name for rival in members)
        terms.append(Term(names, _components(columns, units), 0.5 / len(sets), is_block=True))
    return terms


def _components(columns: np.ndarray, units: np.ndarray) -> np.ndarray:
    """The leading principal components: at most one for every three speakers."""
    left, lengths, _ = np.linalg.svd(columns, full_matrices=False)
    return left[:, lengths > 1e-6][:, : max((units.max() + 1) // 3, 1)]


def _quantiles(numbers: np.ndarray, shares: np.ndarray) -> np.ndarray:
    ordered = np.sort(numbers[~np.isnan(numbers)])
    return np.unique(ordered[(shares * (len(ordered) - 1)).astype(int)])


def _steps(numbers: np.ndarray) -> np.ndarray:
    """Above or below each decile, and each of the widest gaps, where two devices would part."""
    inner = np.sort(numbers[~np.isnan(numbers)])[1:-1]
    below_gaps = inner[np.argsort(np.diff(inner))[-WIDEST_GAPS:]]
    cuts = np.union1d(_quantiles(numbers, STEP_QUANTILES), below_gaps)
    return (numbers[:, None] > cuts).astype(float)


def _bands(numbers: np.ndarray) -> np.ndarray:
    """Between two quantiles, against both ends."""
    cuts = _quantiles(numbers, BAND_QUANTILES)
    low, high = np.triu_indices(len(cuts), 1)
    return ((numbers[:, None] > cuts[low]) & (numbers[:, None] <= cuts[high])).astype(float)
