"""Whether a model's predictions follow one person from visit to visit.

A model that hears only a stable trait can score well across people, and be of no use for
monitoring. So predictions and targets are centred on each person's own mean.
"""

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from depool_ray.analysis.scores.bootstrap import Estimate
from depool_ray.analysis.verdict.dataset import Dataset
from depool_ray.analysis.verdict.findings import ChangeFinding
from depool_ray.analysis.verdict.regression import (
    NO_SLOPE,
    SPARE_FREEDOM,
    TINY,
    Fixed,
    Slope,
    reuse_inflation,
)
from depool_ray.analysis.verdict.rivals import VISIT, Rival
from depool_ray.analysis.verdict.terms import plain_columns

# With fewer, the figures would describe individuals.
FEWEST_SPEAKERS = 5


def change_within_people(
    dataset: Dataset, rivals: list[Rival], answers: pd.DataFrame, confounded: set[str], level: float
) -> ChangeFinding | None:
    """Test whether `answers` follow change. None if too few speakers were tested twice."""
    visits = dataset.examples.assign(prediction=_mean_predictions(answers))
    rows = visits["prediction"].notna() & ~dataset.is_leaked
    rows &= rows.groupby(visits["speaker"]).transform("sum") > 1
    visits = visits[rows]
    people = pd.factorize(visits["speaker"])[0]
    changing = int((visits.groupby("speaker")["target"].nunique() > 1).sum())
    if visits["speaker"].nunique() < FEWEST_SPEAKERS:
        return None

    both = visits[["prediction", "target"]].to_numpy(float)
    alone = Fixed([np.empty((len(both), 0))], people)
    # If everyone improves, a model that only hears which visit it is would seem to follow them.
    held = [rival for rival in rivals if rival.name in {VISIT, *confounded}]
    columns = [plain_columns(rival, dataset.units)[rows] for rival in held]
    beside_rivals = Fixed(columns, people) if held else alone
    reuse = reuse_inflation(dataset.roles[dataset.folds])
    slopes = [_within(both, people, fixed, reuse) for fixed in (alone, beside_rivals)]
    passes = [bool(ndtr(-slope.z) <= level) for slope in slopes]

    in_order = visits.sort_values("visit_order", kind="stable")
    later = in_order.duplicated("speaker")
    carried_forward = in_order.groupby("speaker")["target"].transform("first")
    return ChangeFinding(
        dataset.corpus,
        changing,
        within_r=_correlation(slopes[0]),
        goes_with_change=passes[0],
        follows=all(passes),
        rmse=_rmse((in_order["prediction"] - in_order["target"])[later]),
        carried_forward_rmse=_rmse((carried_forward - in_order["target"])[later]),
        icc=_retest_reliability(visits["prediction"].to_numpy(), alone.residuals(both), people),
    )


def _mean_predictions(answers: pd.DataFrame) -> pd.Series:
    """A speaker's visits are tested by the same models, so their predictions are on one scale."""
    examples = np.concatenate(answers["examples"].to_numpy())
    return pd.Series(np.concatenate(answers["predictions"].to_numpy())).groupby(examples).mean()


def _within(both: np.ndarray, people: np.ndarray, fixed: Fixed, reuse: float) -> Slope:
    """The slope of the predictions on the targets, with each person's mean among the `fixed`."""
    predictions, targets = fixed.residuals(both).T
    if min(predictions @ predictions, targets @ targets) < TINY:
        return NO_SLOPE
    weights = targets / (targets @ targets)
    errors = predictions - targets * (weights @ predictions)
    # Only those who change bear witness, and each one's errors may be alike from visit to visit.
    freedom = len(both) - fixed.width
    by_person = np.bincount(people, errors * weights)
    squares = max(errors @ errors, TINY) * (weights @ weights)
    freedom /= max(by_person @ by_person * freedom / squares, 1)
    if freedom <= SPARE_FREEDOM:
        return NO_SLOPE
    return Slope(float(weights @ predictions), float(np.sqrt(squares / freedom)), freedom, reuse)


def _correlation(slope: Slope) -> Estimate:
    """The correlation that a slope stands for, with Fisher's interval."""
    if slope is NO_SLOPE:
        return Estimate(np.nan, np.nan, np.nan)
    middle = np.arcsinh(slope.value / slope.error / np.sqrt(slope.freedom))
    half = ndtri(0.975) * np.sqrt(slope.reuse / (slope.freedom - 2))
    return Estimate(*np.tanh([middle, middle - half, middle + half]).tolist())


def _retest_reliability(predictions: np.ndarray, both: np.ndarray, people: np.ndarray) -> float:
    """ICC(1,1) of the predictions over visits, less what true change in the target accounts for."""
    moved, change = both.T
    errors = moved - change * (moved @ change) / max(change @ change, 1e-12)
    visits = np.bincount(people)
    within = errors @ errors / (len(people) - len(visits))
    means = np.bincount(people, predictions) / visits
    between = visits @ (means - predictions.mean()) ** 2 / (len(visits) - 1)
    typical_visits = (len(people) - visits @ visits / len(people)) / (len(visits) - 1)
    total = between + (typical_visits - 1) * within
    return float((between - within) / total) if total > 1e-12 else np.nan


def _rmse(errors: pd.Series) -> float:
    return float(np.sqrt((errors**2).mean()))
