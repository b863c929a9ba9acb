"""Rows of a feature table that were made from other rows, as oversampling makes them.

A noisy copy lies much closer to one row than to the rest. A row of SMOTE's lies on the line between
two. Both are judged against the rows around them: if K rows lie within a distance R, and rows
differ in D ways, about K (r / R)^D lie within r by chance. Near a line, the power is D - 1.
Some oversamplers blend each column by itself, which leaves a row between two in every column.
"""

from dataclasses import dataclass

import numpy as np

NEIGHBOURS = 20
FEWEST_ROWS = 12
# Columns with fewer values are groups or ratings, which oversamplers copy or round.
FEWEST_VALUES = 10
# One end of a row's line is sought among this many of its nearest rows, the other among all.
NEAR_ENDS = 4
# Higher estimates of D are not trusted, and a row must be this much closer than those around it.
MOST_DIMENSIONS = 8
COPY_RATIO = 0.25
LINE_RATIO = 0.1
P_VALUE = 1e-5
# The share of finds that may be chance. Skewed columns crowd honest rows, but do not line them up.
FALSE_COPIES = 0.01
FALSE_BLENDS = 0.1
# A study has fewer sites than this, so a tight group of that share of the rows is no row's copies.
MOST_SITES = 12
# Beyond these, a sample of the columns and of the rows is judged.
MOST_COLUMNS = 64
MOST_JUDGED = 1000

Ends = tuple[int, int]


@dataclass(frozen=True)
class MadeRow:
    """A row, the one or two that it was made from, and how likely chance is to put it there."""

    row: int
    sources: tuple[int, ...]
    chance: float


def made_rows(table: np.ndarray, owners: np.ndarray) -> list[MadeRow]:
    """The rows of `[rows, columns]` that are copies or blends of other owners' rows."""
    points, rounding, is_measured = _standardized(table)
    others = len(table) - np.unique(owners, return_counts=True)[1].max()
    if others + 1 < FEWEST_ROWS or points.shape[1] < 2 or not is_measured.any():
        return []
    count = min(NEIGHBOURS, others // 4)
    judged = np.random.default_rng(0).permutation(np.flatnonzero(is_measured))[:MOST_JUDGED]
    around = [_Surroundings(points, int(row), owners != owners[row], count) for row in judged]

    distances = np.maximum([one.distances for one in around], rounding)
    growth = np.median(distances[:, -1] / distances[:, count - 1])
    ways = min(np.log(2) / np.log(max(growth, 1.01)), points.shape[1], MOST_DIMENSIONS)
    # Outliers and small sites are far from the rest, so no row's surroundings count as wider than
    # the usual gap: that between rows which were not copied, or else that past a row's copies.
    past_copies = min(count, max(2, others // MOST_SITES))
    widest = max(np.percentile(distances[:, 0], 75), np.median(distances[:, past_copies - 1]))
    correlations = points.T @ points / len(points)
    independent_columns = np.trace(correlations) ** 2 / np.square(correlations).sum()

    copies, blends = [], []
    for one, own in zip(around, distances, strict=True):
        ratio = own[0] / min(own[count - 1], widest)
        if ratio < COPY_RATIO:
            copies.append(MadeRow(one.row, (one.nearest,), count * ratio**ways))
        for ends, off_line, usual in one.lines:
            ratio = max(off_line, rounding) / max(min(usual, widest), rounding)
            if ratio < LINE_RATIO:
                chance = NEAR_ENDS * count * ratio ** max(ways - 1, 1)
                blends.append(MadeRow(one.row, ends, chance))
        for ends, usual in one.boxes:
            blends.append(MadeRow(one.row, ends, NEAR_ENDS * count * usual**independent_columns))
    found = _beyond_chance(copies, len(judged), FALSE_COPIES)
    found |= _beyond_chance(blends, len(judged), FALSE_BLENDS)
    return [found[row] for row in sorted(found)]


class _Surroundings:
    """One row among the rows of other owners, of which `count` make its surroundings."""

    def __init__(self, points: np.ndarray, row: int, is_other: np.ndarray, count: int) -> None:
        others = np.flatnonzero(is_other)
        offsets = points[others] - points[row]
        squares = np.einsum("nd,nd->n", offsets, offsets)
        order = np.argsort(squares)
        self.row = row
        self.nearest = int(others[order[0]])
        self.distances = np.sqrt(squares[order[: 2 * count]])
        self.lines: list[tuple[Ends, float, float]] = []
        """For each near row: the best line's ends, its distance, and the `count`-th best one's."""
        self.boxes: list[tuple[Ends, float]] = []
        """Two rows that it lies between in every column, and the usual share of such columns."""
        for near in order[:NEAR_ENDS]:
            products = offsets @ offsets[near]
            opposite = np.flatnonzero(products < 0)
            if not len(opposite):
                continue
            areas = np.abs(squares[near] * squares[opposite] - products[opposite] ** 2)
            heights = np.sqrt(areas / (squares[near] + squares[opposite] - 2 * products[opposite]))
            ends = int(others[near]), int(others[opposite[heights.argmin()]])
            self.lines.append((ends, heights.min(), np.sort(heights)[:count][-1]))

            best = opposite[np.argsort(heights)[: 2 * count]]
            between = (offsets[best] * offsets[near] <= 0).mean(axis=1)
            if between.max() == 1:
                ends = int(others[near]), int(others[best[between.argmax()]])
                self.boxes.append((ends, float(np.median(between))))


def _standardized(table: np.ndarray) -> tuple[np.ndarray, float, np.ndarray]:
    """The measured columns at unit variance, how far rounding moves a row, and the rows to judge.

    A row is not judged if many of its cells are empty or hold their column's commonest value, as
    zeros and filled gaps do: honest rows of that kind lie close together.
    """
    columns: list[np.ndarray] = []
    steps, is_common = [], []
    for at in np.random.default_rng(0).permutation(table.shape[1]):
        if len(columns) == MOST_COLUMNS:
            break
        column = table[:, at]
        known = column[np.isfinite(column)]
        values, counts = np.unique(known, return_counts=True)
        if len(values) < FEWEST_VALUES:
            continue
        filled = np.where(np.isfinite(column), column, values[counts.argmax()]).astype(np.float64)
        columns.append((filled - filled.mean()) / filled.std())
        is_common.append(filled == values[counts.argmax()])
        step = np.diff(values).min() if counts.max() > 1 else 0  # equal values show rounding
        steps.append(max(step, np.spacing(np.abs(values).max())) / filled.std())
    if not columns:
        return np.empty((len(table), 0)), 0.0, np.zeros(len(table), bool)
    rounding = float(np.linalg.norm(steps)) / 2
    return np.stack(columns, axis=1), rounding, np.mean(is_common, axis=0) <= 1 / 4


def _beyond_chance(candidates: list[MadeRow], judged: int, share: float) -> dict[int, MadeRow]:
    """By row, the most candidates of which chance would give under `share`, and hardly ever all."""
    from scipy.stats import poisson

    best: dict[int, MadeRow] = {}
    for candidate in sorted(candidates, key=lambda one: one.chance):
        best.setdefault(candidate.row, candidate)
    ranked = list(best.items())
    for found in range(len(ranked), 0, -1):
        expected = judged * ranked[found - 1][1].chance
        # One close pair shows in both its rows, so only half of the finds count.
        if expected < share * found and poisson.sf((found - 1) // 2, expected) < P_VALUE:
            return dict(ranked[:found])
    return {}
