"""Whether a model's predictions follow one person from visit to visit.

A model that hears only a stable trait can score well across people, and be of no use for
monitoring. So predictions and targets are centred on each person's own mean.
"""

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from depool_ray.analysis.scores.bootstrap import Estimate
from depool_ray.analysis.verdict.association import Correlation, reuse_inflation
from depool_ray.analysis.verdict.baselines import Baselines
from depool_ray.analysis.verdict.findings import ChangeFinding
from depool_ray.analysis.verdict.rivals import VISIT
from depool_ray.analysis.verdict.term_search import orthonormal, residuals
from depool_ray.analysis.verdict.terms import plain_columns

# With fewer, the figures would describe individuals.
FEWEST_SPEAKERS = 5


def change_within_people(
    baselines: Baselines, answers: pd.DataFrame, confounded: set[str], level: float
) -> ChangeFinding | None:
    """Test whether `answers` follow change. None if too few speakers were tested twice."""
    dataset = baselines.dataset
    visits = dataset.examples.assign(prediction=_mean_predictions(answers))
    rows = visits["prediction"].notna() & ~dataset.is_leaked
    rows &= rows.groupby(visits["speaker"]).transform("sum") > 1
    visits = visits[rows]
    people = pd.factorize(visits["speaker"])[0]
    changing = int((visits.groupby("speaker")["target"].nunique() > 1).sum())
    if visits["speaker"].nunique() < FEWEST_SPEAKERS:
        return None

    both = _centred(visits[["prediction", "target"]].to_numpy(float), people)
    # If everyone improves, a model that only hears which visit it is would seem to follow them.
    rivals = [one for one in baselines.rivals if one.name in {VISIT, *confounded}]
    columns = [plain_columns(rival, dataset.units)[rows] for rival in rivals]
    fixed = orthonormal(_centred(np.hstack([np.empty((len(both), 0)), *columns]), people))
    plain, beyond_rivals = _within(both, people, fixed[:, :0]), _within(both, people, fixed)
    reuse = reuse_inflation(dataset.roles[dataset.folds])
    passes = [ndtr(-one.z() / np.sqrt(reuse)) <= level for one in (plain, beyond_rivals)]

    in_order = visits.sort_values("visit_order", kind="stable")
    later = in_order.duplicated("speaker")
    carried_forward = in_order.groupby("speaker")["target"].transform("first")
    return ChangeFinding(
        dataset.corpus,
        changing,
        within_r=_with_interval(plain, reuse),
        goes_with_change=passes[0],
        follows=all(passes),
        rmse=_rmse((in_order["prediction"] - in_order["target"])[later]),
        carried_forward_rmse=_rmse((carried_forward - in_order["target"])[later]),
        icc=_retest_reliability(visits["prediction"].to_numpy(), both, people),
    )


def _mean_predictions(answers: pd.DataFrame) -> pd.Series:
    """A speaker's visits are tested by the same models, so their predictions are on one scale."""
    examples = np.concatenate(answers["examples"].to_numpy())
    return pd.Series(np.concatenate(answers["predictions"].to_numpy())).groupby(examples).mean()


def _centred(values: np.ndarray, people: np.ndarray) -> np.ndarray:
    return values - pd.DataFrame(values).groupby(people).transform("mean").to_numpy(float)


def _within(both: np.ndarray, people: np.ndarray, fixed: np.ndarray) -> Correlation:
    """The correlation of two centred columns, which shuffling each person's visits would undo."""
    predictions, targets = residuals(both, fixed).T
    freedom = len(both) - (people.max() + 1) - fixed.shape[1]
    if freedom < 1 or min(predictions @ predictions, targets @ targets) < 1e-12:
        return Correlation(0.0, 0.0, 0.0)
    # Only those who change bear witness, and each one's errors may be alike from visit to visit.
    errors = predictions - targets * (predictions @ targets) / (targets @ targets)
    by_person = np.bincount(people, errors * targets)
    if_independent = max((errors @ errors) * (targets @ targets) / freedom, 1e-24)
    sample_size = freedom / max(by_person @ by_person / if_independent, 1)
    spread = np.sqrt((predictions @ predictions) * (targets @ targets))
    return Correlation(predictions @ targets, spread, sample_size)


def _with_interval(correlation: Correlation, reuse: float) -> Estimate:
    """Fisher's interval, widened for the reuse of test speakers."""
    if not correlation.spread:
        return Estimate(np.nan, np.nan, np.nan)
    r = correlation.covariance / correlation.spread
    half = ndtri(0.975) * np.sqrt(reuse / max(correlation.sample_size - 2, 1e-3))
    middle = np.arctanh(np.clip(r, -1 + 1e-9, 1 - 1e-9))
    return Estimate(float(r), float(np.tanh(middle - half)), float(np.tanh(middle + half)))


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
