"""Least squares with something held fixed, and how sure one coefficient is."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

# A validation speaker shapes a model about this much, beside a training speaker.
VALIDATION_WEIGHT = 0.25
# Taken off the sample size, as in Fisher's z, since the normal tail overrates very small samples.
SPARE_FREEDOM = 4
# What is smaller than this is rounding.
TINY = 1e-9


class Fixed:
    """What a regression holds fixed: a constant, some columns, and perhaps very many groups."""

    def __init__(self, columns: Sequence[np.ndarray], groups: np.ndarray | None = None) -> None:
        """`groups` numbers each example's group. Taking off their means saves a column for each."""
        stacked = np.column_stack(columns)
        if groups is None:
            groups = np.zeros(len(stacked), int)
        _, self._groups, self._sizes = np.unique(groups, return_inverse=True, return_counts=True)
        self._basis = orthonormal(self._within_groups(stacked))
        self.width = len(self._sizes) + self._basis.shape[1]

    def residuals(self, values: np.ndarray) -> np.ndarray:
        """Return what least squares leaves of one column, or of several."""
        values = self._within_groups(values)
        return values - self._basis @ (self._basis.T @ values)

    def _within_groups(self, values: np.ndarray) -> np.ndarray:
        if len(self._sizes) == 1:
            return values - values.mean(axis=0)
        sums = np.zeros((len(self._sizes), *values.shape[1:]))
        np.add.at(sums, self._groups, values)
        return values - (sums.T / self._sizes).T[self._groups]


@dataclass(frozen=True)
class Slope:
    """One coefficient of a regression."""

    value: float
    error: float
    """Its standard error, if the folds were independent."""
    freedom: float
    """How many independent speakers the evidence is worth, less the columns held fixed."""
    reuse: float
    """The folds' `reuse_inflation`."""

    @classmethod
    def of(
        cls,
        weights: np.ndarray,
        scores: np.ndarray,
        errors: np.ndarray,
        units: np.ndarray,
        width: int,
        reuse: float,
    ) -> "Slope":
        """Return `weights @ scores`, given the regression's errors and how much it held fixed."""
        freedom = len(scores) / design_effect(weights, errors, units) - width
        if freedom <= SPARE_FREEDOM:
            return NO_SLOPE
        variance = (weights @ weights) * max(errors @ errors, TINY) / freedom
        return cls(float(weights @ scores), float(np.sqrt(variance)), freedom, reuse)

    @property
    def z(self) -> float:
        """The z-score of the likelihood ratio against a slope of 0."""
        ratio = np.log1p((self.value / self.error) ** 2 / self.freedom)
        squared = (self.freedom - SPARE_FREEDOM) * ratio / self.reuse
        return float(np.sign(self.value) * np.sqrt(squared))


NO_SLOPE = Slope(0.0, np.inf, SPARE_FREEDOM, 1.0)


def reuse_inflation(roles: np.ndarray) -> float:
    """Return what the reuse of test speakers for training multiplies a z-score's variance by.

    Where A's label helps to predict B's and B's helps to predict A's, one lucky likeness counts
    twice. That gives 1 for one fold or a transfer, about 1.8 for five folds, and nearly 2 for 25.
    """
    tested = (roles == "test").astype(float)
    teaching = (roles == "train") + VALIDATION_WEIGHT * (roles == "validation")
    crossed = teaching @ tested.T
    one_way = ((tested @ tested.T) * (teaching @ teaching.T)).sum()
    return 1 + float((crossed * crossed.T).sum() / one_way) if one_way else 1.0


def design_effect(weights: np.ndarray, errors: np.ndarray, units: np.ndarray) -> float:
    """Return how many examples are worth one independent one. It is the larger of two measures.

    Visits that repeat one target add little. And the sandwich estimate of the variance (Liang and
    Zeger 1986) shows errors that are alike within a speaker, or larger where the target is unsure.
    """
    by_unit = np.bincount(units, weights * errors)
    if_independent = (errors @ errors) * (weights @ weights) / len(errors)
    sandwich = by_unit @ by_unit / if_independent if errors @ errors > TINY else 1.0
    return max(repetition(weights, units), float(sandwich))


def repetition(centred: np.ndarray, units: np.ndarray) -> float:
    """Return 1 without visits, and 3 where everyone has three visits with one value."""
    by_unit = np.bincount(units, centred)
    return max(float(by_unit @ by_unit / (centred @ centred)), 1.0) if centred.any() else 1.0


def correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Return the correlation of two centred columns, or 0 if either is constant."""
    lengths = np.linalg.norm(first) * np.linalg.norm(second)
    return float(first @ second / lengths) if lengths > TINY else 0.0


def orthonormal(columns: np.ndarray) -> np.ndarray:
    """Return an orthonormal basis of the columns' span."""
    if not columns.shape[1]:
        return columns
    directions, lengths, _ = np.linalg.svd(columns, full_matrices=False)
    return directions[:, lengths**2 > TINY]


def indicators(groups: np.ndarray) -> np.ndarray:
    """Return a column of ones and zeros for each group."""
    return (groups[:, None] == np.unique(groups)).astype(float)


def centred_ranks(values: np.ndarray) -> np.ndarray:
    """Return the values' ranks, spread from -0.5 to 0.5. Ties share their mean rank."""
    ordered = np.sort(values)
    doubled = ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")
    return doubled / (2 * len(values)) - 0.5


def standardized(columns: np.ndarray) -> np.ndarray:
    """Return columns with mean 0 and variance 1. A constant one becomes 0."""
    spread = columns.std(axis=0)
    return (columns - columns.mean(axis=0)) / np.where(spread > TINY, spread, np.inf)
