"""The intervals of an answer, which lie above chance just where its tests say so."""

import numpy as np
from scipy.special import ndtri, stdtrit

from depool_ray.analysis.budget import ALPHA
from depool_ray.analysis.scores.bootstrap import Estimate
from depool_ray.analysis.verdict.association import AddedValue
from depool_ray.analysis.verdict.findings import Withheld

# With fewer speakers' worth of comparisons, an adjusted AUC is too unsteady to give.
FEWEST_ALIKE = 20
# A p-value is taken to be no smaller, so that its z-score is finite.
LEAST_P = 1e-300


def lowest_score(score: float, p: float, level: float, chance: float) -> float:
    """Return the lowest true score that a passed test allows. It is `chance` where p is `level`.

    The test's z-score stands in for the standard error, as in Miettinen's test-based limits.
    """
    return float(chance + (score - chance) * (1 - ndtri(level) / ndtri(max(p, LEAST_P))))


def in_agreement(estimate: Estimate, lowest_scores: list[float], chance: float) -> Estimate:
    """Move an interval's lower end to the side of chance that the tests found.

    Takes the `lowest_score` of each test that passed. The best model is no worse than any one
    model, or than their average, so each of those bounds it too. Where none passed, the interval
    holds chance: it then pays for the other models and corpora, as the tests did.
    """
    value, low, high = estimate
    if not lowest_scores:
        return Estimate(value, min(low, chance), high)
    if low > chance:
        return estimate
    low = max(lowest_scores)
    return Estimate(max(value, low), low, max(high, low))


def adjusted_auc(added: AddedValue, unadjusted: Estimate) -> Estimate | Withheld:
    """Return the AUC among speakers who are alike in the rivals, from the win's own regression.

    It is never put above the `unadjusted` one.
    """
    slope = added.slope
    if added.alike < FEWEST_ALIKE or np.isinf(slope.error):
        return Withheld.TOO_FEW_ALIKE
    reach = stdtrit(slope.freedom, 1 - ALPHA / 2) * slope.error * np.sqrt(slope.reuse)
    low = min(max(slope.value, 0), added.best_guess) - reach
    # The allowance is less sure where there is a true effect, so the upper end does without half.
    high = (added.best_guess + added.without_allowance) / 2 + reach
    value, low, high = map(added.auc_at, (added.best_guess, low, high))
    return Estimate(min(value, unadjusted.value), min(low, unadjusted.low), high)
