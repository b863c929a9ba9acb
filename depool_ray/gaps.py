"""Means of features that have gaps, and how the gaps are filled."""

from collections.abc import Sequence

import numpy as np


def mean_of_known(rows: np.ndarray) -> np.ndarray:
    """Return each column's mean over the rows that have a value, or NaN where none has."""
    mean = rows.mean(axis=0, dtype=np.float64)
    has_gaps = np.isnan(mean)
    if has_gaps.any():
        gappy = rows[:, has_gaps]
        known = np.count_nonzero(~np.isnan(gappy), axis=0)
        with np.errstate(invalid="ignore"):
            mean[has_gaps] = np.nansum(gappy, axis=0, dtype=np.float64) / known
    return mean


def fill_values(train: Sequence[np.ndarray]) -> np.ndarray:
    """Return `[layers, dim]`: the mean over the training examples' clips, or 0 if there is none."""
    clips = np.concatenate(train, axis=1)  # [layers, clips, dim]
    return np.nan_to_num([mean_of_known(layer) for layer in clips]).astype(np.float32)


def filled(arrays: Sequence[np.ndarray], values: np.ndarray) -> list[np.ndarray]:
    """Return copies of the arrays `[layers, clips, dim]`, with `values` in place of each NaN."""
    return [np.where(np.isnan(array), values[:, None], array) for array in arrays]
