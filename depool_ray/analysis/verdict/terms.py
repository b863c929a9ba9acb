"""The shapes that a rival's link with the label may take: trends, steps, groups and interactions.

No label is used here. Each shape has a weight, which is how likely it is beforehand: a plain
trend needs less evidence than one of a hundred possible thresholds.
"""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from depool_ray.analysis.verdict.rivals import (
    RECORDING,
    Rival,
    Variable,
    level_columns,
    standardized,
)

# The share of all weight that goes to shapes of several rivals together.
TOGETHER_WEIGHT = 0.2
RECORDING_WEIGHT = 2
STEP_QUANTILES = np.linspace(0.1, 0.9, 9)
BAND_QUANTILES = np.linspace(0.125, 0.875, 7)
WIDEST_GAPS = 3
# Interactions are sought among this many variables, in the order of the table's columns.
MOST_IN_PAIRS = 40
MOST_IN_TRIPLES = 12


@dataclass(frozen=True)
class Term:
    """Columns, `[examples, width]`, that are alternatives to each other or else one block."""

    rivals: tuple[str, ...]
    columns: np.ndarray
    weight: float
    is_block: bool = False
    """Whether the columns only make sense together, as those of a site's levels do."""
    variable: str = ""
    """The one variable that it is made from, if there is just one."""
    trend: np.ndarray | None = None
    """The plain columns of its variables, which are held fixed along with it."""


def terms_of(rivals: list[Rival], people: np.ndarray) -> list[Term]:
    """Return the terms of each rival, then of several together. Their weights add up to 1."""
    shares = np.array([RECORDING_WEIGHT if one.name == RECORDING else 1 for one in rivals])
    terms = []
    for rival, share in zip(rivals, shares / max(shares.sum(), 1), strict=True):
        terms += _weighted(_rival_terms(rival, people), share * (1 - TOGETHER_WEIGHT))
    return terms + _weighted(_joint_terms(rivals, people), TOGETHER_WEIGHT)


def plain_columns(rival: Rival, people: np.ndarray) -> np.ndarray:
    """Return a rival's variables as centred columns whose variances add up to 1."""
    parts = []
    for variable in rival.variables:
        if variable.numbers is None:
            parts.append(level_columns(variable.groups, people))
        else:
            parts.append(variable.clipped[:, None])
    columns = np.hstack(parts)
    columns = columns - columns.mean(axis=0)
    return columns / (np.sqrt(columns.var(axis=0).sum()) or 1)


def _weighted(terms: list[Term], total: float) -> list[Term]:
    terms = [term for term in terms if term.columns.shape[1]]
    scale = total / sum(term.weight for term in terms) if terms else 0
    return [replace(term, weight=term.weight * scale) for term in terms]


def _rival_terms(rival: Rival, people: np.ndarray) -> list[Term]:
    terms = []
    for variable in rival.variables:
        terms += _weighted(_variable_terms(rival.name, variable, people), 1 / len(rival.variables))
    if len(rival.variables) > 1:
        # A fault of the channel moves many statistics a little, and their components a lot.
        components = _components(plain_columns(rival, people), people)
        terms.append(Term((rival.name,), components[:, :3], 0.2))
        terms.append(Term((rival.name,), components[:, :5], 0.1, is_block=True))
        terms.append(Term((rival.name,), components, 0.1, is_block=True))
    return terms


def _variable_terms(rival: str, variable: Variable, people: np.ndarray) -> list[Term]:
    shapes = []
    trend = None
    levels = variable.groups.max() + 1
    if variable.numbers is None or 2 < levels <= (people.max() + 1) / 4:
        # Numbers with few values may be codes, such as those of sites.
        weight = 1.0 if variable.numbers is None else 0.1
        columns = level_columns(variable.groups, people)
        shapes.append((columns, 0.7 * weight, True))
        if columns.shape[1] > 2:
            shapes.append((columns, 0.3 * weight, False))
    if variable.numbers is not None:
        numbers = variable.numbers
        trend = variable.ranks[:, None]
        if levels <= 2:
            shapes.append((variable.groups[:, None].astype(float), 1.0, False))
        else:
            plain = np.column_stack([trend, variable.clipped])
            shapes += [(plain, 0.55, False), (plain**2, 0.15, False)]
            shapes += [(_steps(numbers), 0.15, False), (_bands(numbers), 0.05, False)]
            if np.isnan(numbers).any():
                shapes.append((np.isnan(numbers)[:, None].astype(float), 0.1, False))
    return [Term((rival,), *shape, variable.name, trend) for shape in shapes]


def _joint_terms(rivals: list[Rival], people: np.ndarray) -> list[Term]:
    if len(rivals) < 2:
        return []
    lines, grouped = [], []
    for rival in rivals:
        variable = rival.variables[0]
        if len(rival.variables) > 1:
            components = _components(plain_columns(rival, people), people)[:, :2]
            lines += [(rival.name, standardized(column)) for column in components.T]
        elif variable.groups.max() == 1:
            lines.append((rival.name, standardized(variable.groups)))
        elif variable.numbers is not None:
            lines.append((rival.name, variable.ranks))
        else:
            grouped.append((rival.name, variable.groups))
    lines = lines[:MOST_IN_PAIRS]

    pairs = [_pair_term(*pair) for pair in combinations(lines, 2) if pair[0][0] != pair[1][0]]
    halves = [(name, (line > 0).astype(int)) for name, line in lines]
    for number, (name, groups) in enumerate(grouped[:MOST_IN_TRIPLES]):
        for other, their_groups in [*halves, *grouped[:number]]:
            crossed = np.unique(groups * len(people) + their_groups, return_inverse=True)[1]
            if crossed.max() < (people.max() + 1) / 3:
                pairs.append(Term((name, other), level_columns(crossed, people), 1, True))
    triples = []
    for triple in combinations(lines[:MOST_IN_TRIPLES], 3):
        names = tuple(dict.fromkeys(name for name, _ in triple))
        three = np.column_stack([line for _, line in triple])
        products = np.column_stack([three.prod(axis=1), np.sign(three).prod(axis=1)])
        if len(names) == 3:
            triples.append(Term(names, products, 1))
    return [*_weighted(pairs, 0.45), *_weighted(triples, 0.05), *_sum_terms(rivals, people)]


def _pair_term(first: tuple[str, np.ndarray], second: tuple[str, np.ndarray]) -> Term:
    """Two variables' sum and product, an exclusive or, and each corner of their halves."""
    (one, a), (other, b) = first, second
    high_a, high_b = a > 0, b > 0
    columns = [a + b, a - b, a * b, high_a ^ high_b, a * (b**2 - 1), b * (a**2 - 1)]
    columns += [high_a & high_b, high_a & ~high_b, ~high_a & high_b, ~high_a & ~high_b]
    return Term((one, other), np.column_stack(columns), 1, trend=np.column_stack([a, b]))


def _sum_terms(rivals: list[Rival], people: np.ndarray) -> list[Term]:
    """Many rivals may each say a little. The attributes are tried without the recording too."""
    sets = [rivals]
    if rivals[0].name == RECORDING and len(rivals) > 2:
        sets.append(rivals[1:])
    terms = []
    for members in sets:
        columns = np.hstack([plain_columns(rival, people) for rival in members])
        names = tuple(rival.name for rival in members)
        terms.append(Term(names, _components(columns, people), 0.5 / len(sets), is_block=True))
    return terms


def _components(columns: np.ndarray, people: np.ndarray) -> np.ndarray:
    """The leading principal components: at most one for every three speakers."""
    left, lengths, _ = np.linalg.svd(columns, full_matrices=False)
    return left[:, lengths > 1e-6][:, : max((people.max() + 1) // 3, 1)]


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
