"""The report's one error rate, and how it is shared among the claims that a report can make."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.special import ndtr, owens_t

# At most this share of reports hold a false claim. It is the sum of the four shares below.
ALPHA = 0.05
SIGNAL_SHARE = 0.025
DIFFERENCE_SHARE = 0.015
COLLAPSE_SHARE = 0.005
SIDE_SHARE = 0.005
SIDE_TABLES = 4
# A confound is a warning, not a claim, so its false alarms are counted apart.
CONFOUND_ALARMS = 0.05

DESCRIPTIVE = (
    "This table describes the run and claims nothing: it is outside the report's error rate."
)


def holm(p_values: Sequence[float] | np.ndarray) -> np.ndarray:
    """Return Holm's step-down adjustment. NaN stays NaN, and is not counted as a test."""
    raw = np.asarray(p_values, float)
    order = np.argsort(raw)[: np.count_nonzero(~np.isnan(raw))]
    tests_left = np.arange(len(order), 0, -1)
    corrected = raw.copy()
    corrected[order] = np.maximum.accumulate(raw[order] * tests_left).clip(max=1)
    return corrected


def adjusted(family: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return the rows with `p_holm` beside their `p`."""
    corrected = holm([row["p"] for row in family]).tolist()
    return [row | {"p_holm": p} for row, p in zip(family, corrected, strict=True)]


def side_claims(p_values: Sequence[float] | np.ndarray) -> np.ndarray:
    """Say which of one side table's tests may be claimed. Takes all of that table's p-values."""
    return holm(p_values) <= SIDE_SHARE / SIDE_TABLES


class BestOfMany:
    """How often luck gives the best of several models a z-score this high.

    This is Hunter's (1976) bound. It equals Bonferroni's for unrelated models, and costs much less
    where they are alike, as a backbone's neighbouring layers are.
    """

    def __init__(self, scores: np.ndarray, families: int = 1) -> None:
        """Take the models' centred scores, `[examples, models]`, as one of so many `families`."""
        self._families = families
        lengths = np.linalg.norm(scores, axis=0)
        unit = scores / np.where(lengths > 0, lengths, 1)
        # The tree joins each model to one that is most like it. Its distances must be positive.
        tree = minimum_spanning_tree(2 - unit.T @ unit)
        correlations = np.clip(2 - tree.data, 0, 1)
        self._slopes = np.sqrt((1 - correlations) / (1 + correlations))

    def p(self, z: float) -> float:
        """Return the one-sided p-value of `z`, corrected for all the models."""
        if not z > 0:
            return 1.0
        return min(self._families * float(ndtr(-z) + 2 * owens_t(z, self._slopes).sum()), 1.0)
