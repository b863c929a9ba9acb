"""The variance that the luck of training adds to a mean score.

A collapse moves all of a trial's speakers at once, which resampling the speakers cannot show.
"""

from typing import NamedTuple

import numpy as np


class Luck(NamedTuple):
    """A variance of the mean, and the degrees of freedom that it was estimated with."""

    variance: float
    freedom: int


NO_LUCK = Luck(0.0, 1)


def training_luck(
    values: np.ndarray, folds: np.ndarray, seeds: np.ndarray, sampling: float
) -> Luck:
    """Return the larger of two estimates: between reruns on a fold, and between whole seeds.

    Takes each trial's score, fold and seed. A seed of -1 marks a predictor with nothing random in
    it. `sampling` is the variance that the speakers alone explain.
    """
    known = ~np.isnan(values) & (seeds >= 0)
    if not known.any():
        return NO_LUCK
    values, folds, seeds = values[known], _renumbered(folds[known]), _renumbered(seeds[known])
    return max(
        _between_reruns(values, folds, seeds, sampling), _between_seeds(values, folds, seeds)
    )


def _between_reruns(
    values: np.ndarray, folds: np.ndarray, seeds: np.ndarray, sampling: float
) -> Luck:
    _, first, rerun = np.unique(
        folds * (seeds.max() + 1) + seeds, return_index=True, return_inverse=True
    )
    by_seed = (_means(values, rerun), folds[first])
    # With one seed, the models within a fold stand in for reruns. They differ at least as much.
    for reruns, their_folds in (by_seed, (values, folds)):
        freedom = len(reruns) - int(folds.max() + 1)
        if freedom:
            deviations = reruns - _means(reruns, their_folds)[their_folds]
            return Luck(float(deviations @ deviations) / freedom / len(reruns), freedom)
    if len(values) == 1:
        return NO_LUCK
    # With one model too, it shows as folds that differ by more than their speakers explain.
    return Luck(max(float(np.var(values, ddof=1)) / len(values) - sampling, 0), len(values) - 1)


def _between_seeds(values: np.ndarray, folds: np.ndarray, seeds: np.ndarray) -> Luck:
    """A seed's folds start from the same weights, and share the luck of a collapse."""
    if not seeds.any():
        return NO_LUCK
    means = _means(values - _means(values, folds)[folds], seeds)
    return Luck(float(np.var(means, ddof=1)) / len(means), len(means) - 1)


def _renumbered(codes: np.ndarray) -> np.ndarray:
    return np.unique(codes, return_inverse=True)[1]


def _means(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return np.bincount(groups, values) / np.bincount(groups)
