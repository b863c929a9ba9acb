"""The report's one error rate: how its claims share it, and what a study can detect within it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.special import ndtr, ndtri, owens_t

from depool_ray.tasks import Task

# At most this share of reports hold a false claim. It is the sum of the four shares below.
ALPHA = 0.05
SIGNAL_SHARE = 0.025
DIFFERENCE_SHARE = 0.015
COLLAPSE_SHARE = 0.005
SIDE_SHARE = 0.005
# Shuffled clips, pooled ensembles, their steadiness, and change where there is no signal.
SIDE_TABLES = 4
# A confound is a warning, not a claim, so its false alarms are counted apart.
CONFOUND_ALARMS = 0.05

DESCRIPTIVE = (
    "This table describes the run and claims nothing: it is outside the report's error rate."
)
POWER = 0.8
GAPS = (0.05, 0.10)
# The errors of two models are taken to correlate about this much.
LIKENESS = 0.25
# What the reuse of test speakers for training multiplies a variance by, in five of our folds.
SIGNAL_INFLATION = 1.8
# For a gap, the luck of each fold's own choices comes on top.
GAP_INFLATION = 1.9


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


@dataclass(frozen=True)
class Power:
    """What would be found in four studies of five. Scores are AUCs or, for severity, CCCs."""

    task: Task
    speakers: int
    tested: int
    """How many of the speakers are ever in a test set."""
    detectable_score: float | None
    """The lowest score that is told from chance. None if not even a perfect one would be.

    With many classes, it is the AUC between the two smallest."""
    detectable_gap: float | None
    """The smallest gap between two models that is found. None if no possible gap would be."""
    speakers_for: dict[float, int]
    """For each of GAPS, the speakers needed when all are tested, at this balance of classes."""


def power_of(
    task: Task,
    targets: np.ndarray,
    speakers: int,
    tested_share: float = 1.0,
    models: int = 1,
    corpora: int = 1,
) -> Power:
    """Return the power of a study, at the report's own error rate.

    `targets` are those of its examples. `tested_share` is 0.2 for one of our folds and 1 for
    five. `models` counts the cells of one corpus, over all its conditions.
    """
    tested = max(round(speakers * tested_share), 1)
    pairs = max(models - 1, 1)
    reach = ndtri(1 - DIFFERENCE_SHARE / 2 / corpora / pairs) + ndtri(POWER)
    # The variance of a gap falls with the number of speakers: this is that variance for one.
    unit_variance = 2 * (1 - LIKENESS) * task.unit_variance(targets)
    inflation = 1 + (GAP_INFLATION - 1) * tested_share
    gap = float(reach * math.sqrt(unit_variance * inflation / tested))
    needed = {}
    for size in GAPS:
        needed[size] = 10 * math.ceil(reach**2 * unit_variance * GAP_INFLATION / size**2 / 10)
    # With several models, half of the signal's share goes to the test of their average.
    level = SIGNAL_SHARE / corpora / task.questions / min(max(models, 1), 2)
    asked, its_targets = task.hardest_question(targets)
    its_tested = round(tested * len(its_targets) / len(targets))
    correlation = _detectable_correlation(its_tested, tested_share, level)
    best = asked.score_of_correlation(correlation, its_targets)
    score = best if correlation < 1 and best < 1 else None
    return Power(task, speakers, tested, score, gap if gap < 1 - task.chance else None, needed)


def _detectable_correlation(tested: int, tested_share: float, level: float) -> float:
    """Invert the test in verdict/association.py, for the rank correlation that it would find."""
    folds = max(round(5 * tested_share), 1)
    freedom = tested - folds - 4
    if freedom < 1:
        return 1.0
    inflation = 1 + (SIGNAL_INFLATION - 1) * (folds - 1) / 4
    z = (ndtri(1 - level) + ndtri(POWER)) * math.sqrt(inflation)
    return math.sqrt(1 - math.exp(-(z**2) / freedom))
