"""Resamples of the speakers, and a trial's scores on all of them at once."""

import numpy as np

from depool_ray.tasks import SEVERITY, Task
from depool_ray.tasks.binary import THRESHOLD


def resampled_metrics(task: Task) -> tuple[str, ...]:
    """Return the metrics that get intervals. The main one is first."""
    return ("ccc", "rmse", "mae") if task is SEVERITY else ("auc", "f1")


def stratified_counts(strata: np.ndarray, resamples: int) -> np.ndarray:
    """Return how often each speaker is drawn, `[speakers, 1 + resamples]`.

    Column 0 takes each speaker once. Every resample keeps each stratum at its size.
    """
    generator = np.random.default_rng(0)
    counts = np.ones((len(strata), 1 + resamples))
    for stratum in np.unique(strata):
        members = strata == stratum
        size = int(members.sum())
        counts[members, 1:] = generator.multinomial(size, [1 / size] * size, resamples).T
    return counts


def weighted_scores(
    metric: str, targets: np.ndarray, predictions: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """Return a metric of trials that share their test examples, `[trials, resamples]`.

    `predictions` is `[trials, examples]` and `counts` is `[examples, resamples]`. The score is
    NaN where a resample holds nobody that the metric needs.
    """
    with np.errstate(invalid="ignore", divide="ignore"):
        scores = _METRICS[metric](targets, predictions, counts)
    # Rounded, so that equal scores stay equal whatever the order of summation.
    return scores.round(12)


def _shares(counts: np.ndarray) -> np.ndarray:
    return counts / counts.sum(axis=0)


def _auc(labels: np.ndarray, probabilities: np.ndarray, counts: np.ndarray) -> np.ndarray:
    positive = labels == 1
    scores = np.full((len(probabilities), counts.shape[1]), np.nan)
    if positive.all() or not positive.any():
        return scores
    ill, well = _shares(counts[positive]), _shares(counts[~positive])
    for number, trial in enumerate(probabilities):
        order = np.argsort(trial[~positive])
        negatives = trial[~positive][order]
        # Row k: the share of the negatives, in each resample, that the k lowest make up.
        lowest = np.vstack([np.zeros(counts.shape[1]), np.cumsum(well[order], axis=0)])
        below = lowest[negatives.searchsorted(trial[positive], "left")]
        below_or_tied = lowest[negatives.searchsorted(trial[positive], "right")]
        scores[number] = np.einsum("ij,ij->j", ill, below + below_or_tied) / 2
    return scores


def _f1(labels: np.ndarray, probabilities: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """F1 at the trial's own class sizes."""
    positive = labels == 1
    if not positive.any():
        return np.zeros((len(probabilities), counts.shape[1]))
    called = probabilities > THRESHOLD
    tp = positive.sum() * (called[:, positive] @ _shares(counts[positive]))
    fp = (~positive).sum() * (called[:, ~positive] @ _shares(counts[~positive]))
    return 2 * tp / (tp + fp + positive.sum())


def _rmse(scores: np.ndarray, estimates: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return np.sqrt((estimates - scores) ** 2 @ _shares(counts))


def _mae(scores: np.ndarray, estimates: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return np.abs(estimates - scores) @ _shares(counts)


def _ccc(scores: np.ndarray, estimates: np.ndarray, counts: np.ndarray) -> np.ndarray:
    shares = _shares(counts)
    covariance = (estimates * scores) @ shares - (estimates @ shares) * (scores @ shares)
    squared_error = (estimates - scores) ** 2 @ shares
    return 2 * covariance / (squared_error + 2 * covariance)


_METRICS = {"auc": _auc, "f1": _f1, "rmse": _rmse, "mae": _mae, "ccc": _ccc}
