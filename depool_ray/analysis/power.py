"""What a corpus of a given size can detect. It needs counts alone, so `check` can print it."""

import math
from dataclasses import dataclass

from scipy.special import ndtri

from depool_ray.analysis.budget import DIFFERENCE_SHARE, SIGNAL_SHARE
from depool_ray.tasks import SEVERITY, Task

POWER = 0.8
GAPS = (0.05, 0.10)
# Two models are taken to score about this, with errors that correlate about this much.
TYPICAL_AUC = 0.75
TYPICAL_CORRELATION = 0.5
LIKENESS = 0.25
# What the reuse of test speakers for training multiplies a variance by, in five of our folds.
SIGNAL_INFLATION = 1.8
GAP_INFLATION = 1.63


@dataclass(frozen=True)
class Power:
    """What would be found in four studies of five. Scores are AUCs or, for severity, CCCs."""

    task: Task
    speakers: int
    tested: int
    """How many of the speakers are ever in a test set."""
    detectable_score: float | None
    """The lowest score that is told from chance. None if not even a perfect one would be."""
    detectable_gap: float | None
    """The smallest gap between two models that is found. None if no possible gap would be."""
    speakers_for: dict[float, int]
    """For each of GAPS, the speakers needed when all are tested, at this balance of classes."""


def power_from_counts(
    task: Task,
    speakers: int,
    positives: int = 0,
    tested_share: float = 1.0,
    models: int = 1,
    corpora: int = 1,
) -> Power:
    """Return the power of a study, at the report's own error rate.

    `positives` is not used for severity. `tested_share` is 0.2 for one of our folds and 1 for
    five. `models` counts the cells of one corpus, over all its conditions.
    """
    tested = max(round(speakers * tested_share), 1)
    prevalence = min(max(positives / max(speakers, 1), 0.01), 0.99)
    pairs = max(models - 1, 1)
    reach = ndtri(1 - DIFFERENCE_SHARE / 2 / corpora / pairs) + ndtri(POWER)
    # The variance of a gap falls with the number of speakers: this is that variance for one.
    unit_variance = 2 * (1 - LIKENESS) * _unit_variance(task, prevalence)
    inflation = 1 + (GAP_INFLATION - 1) * tested_share
    gap = float(reach * math.sqrt(unit_variance * inflation / tested))
    needed = {}
    for size in GAPS:
        needed[size] = 10 * math.ceil(reach**2 * unit_variance * GAP_INFLATION / size**2 / 10)
    # With several models, half of the signal's share goes to the test of their average.
    level = SIGNAL_SHARE / corpora / min(max(models, 1), 2)
    score = _detectable_score(task, tested, prevalence, tested_share, level)
    return Power(task, speakers, tested, score, gap if gap < 1 - task.chance else None, needed)


def _unit_variance(task: Task, prevalence: float) -> float:
    """A score's variance times the number of speakers. For AUC it is Hanley and McNeil's."""
    if task is SEVERITY:
        return (1 - TYPICAL_CORRELATION**2) ** 2
    auc = TYPICAL_AUC
    of_positives = 2 * auc**2 / (1 + auc) - auc**2
    of_negatives = auc / (2 - auc) - auc**2
    return of_positives / prevalence + of_negatives / (1 - prevalence)


def _detectable_score(
    task: Task, tested: int, prevalence: float, tested_share: float, level: float
) -> float | None:
    """Invert the test in verdict/association.py, for the rank correlation that it would find."""
    folds = max(round(5 * tested_share), 1)
    freedom = tested - folds - 4
    if freedom < 1:
        return None
    inflation = 1 + (SIGNAL_INFLATION - 1) * (folds - 1) / 4
    z = (ndtri(1 - level) + ndtri(POWER)) * math.sqrt(inflation)
    correlation = math.sqrt(1 - math.exp(-(z**2) / freedom))
    if task is SEVERITY:
        return correlation
    auc = 0.5 + correlation / math.sqrt(12 * prevalence * (1 - prevalence))
    return auc if auc < 1 else None
