"""Intervals and paired tests, from a class-stratified bootstrap over speakers.

The bootstrap holds the trained models fixed, so two things are added to its variance: that one
fold's test speakers train the other folds, and that training again gives another model.
docs/report.md has the formula and the simulation that checks it.
"""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr, stdtr, stdtrit

from depool_ray.training.metrics import THRESHOLD

RESAMPLES = 1000
ALPHA = 0.05
RESAMPLED_METRICS = ("auc", "f1")
# The share of Nadeau and Bengio's term that simulations through the real rotations call for.
OVERLAP_WEIGHT = 0.5


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


class Difference(NamedTuple):
    difference: float
    low: float
    high: float
    p: float


class Bootstrap:
    """Every row of `answers`, scored on the same resamples. Methods take parts of `self.rows`."""

    def __init__(self, answers: pd.DataFrame, corpus_size: int, resamples: int = RESAMPLES) -> None:
        self.rows = answers.reset_index(drop=True)
        speakers, labels, probabilities = (
            answers[name].to_numpy() for name in ("speakers", "labels", "probabilities")
        )
        tested, first = np.unique(np.concatenate(speakers), return_index=True)
        classes = np.concatenate(labels)[first]
        counts = stratified_counts(classes, resamples)
        scores = [
            weighted_scores(truth, answer, counts[tested.searchsorted(who)])
            for who, truth, answer in zip(speakers, labels, probabilities, strict=True)
        ]
        # [rows, 1 + resamples]; column 0 is the sample itself.
        self.scores = {name: np.array([one[name] for one in scores]) for name in RESAMPLED_METRICS}
        self.tested, self.positives = len(tested), max(int(classes.sum()), 1)
        others = max(corpus_size - np.mean([len(who) for who in speakers]), 1)
        self.inflation = 1 + OVERLAP_WEIGHT * self.tested / others

    def draws(self, metric: str, rows: pd.DataFrame) -> np.ndarray:
        """The mean over `rows`: first on the sample, then on each resample."""
        return _mean(self.scores[metric][rows.index])

    def estimate(self, metric: str, rows: pd.DataFrame) -> Estimate:
        """A Wilson interval at the sample size that the variance implies: it stays within 0 to 1,
        and reaches further down than up when the score is high."""
        value, variance, freedom = self._moments(self.scores[metric][rows.index], rows)
        spread = value * (1 - value)
        # At 0 or 1 no resample moves the score. An F1 of 0 rests on the positive speakers alone.
        witnesses = self.positives if value == 0 else self.tested
        pull = _reach(freedom) ** 2 * (variance / spread if spread > 1e-12 else 1 / witnesses)
        centre = (value + pull / 2) / (1 + pull)
        half = np.sqrt(pull * spread + pull**2 / 4) / (1 + pull)
        return Estimate(value, float(centre - half), float(centre + half))

    def difference(
        self, metric: str, first: pd.DataFrame, second: pd.DataFrame, on: Sequence[str]
    ) -> Difference:
        """`first` minus `second`, over the pairs of rows that agree in the columns `on`."""
        partners = _positions(second, on)
        pairs = [
            (row, partner)
            for key, rows in _positions(first, on).items()
            for row in rows
            for partner in partners.get(key, [])
        ]
        if not pairs:
            return Difference(np.nan, np.nan, np.nan, np.nan)
        left, right = map(list, zip(*pairs, strict=True))
        gaps = self.scores[metric][left] - self.scores[metric][right]
        value, variance, freedom = self._moments(gaps, self.rows[["fold", "seed"]].iloc[left])
        # Where no resample moves the gap, as with a perfect score on a few speakers, the error is
        # still not zero: one speaker's worth is the least.
        error = float(np.maximum(np.sqrt(variance), min(abs(value), 1 / self.tested)))
        p = 1.0 if value == 0 else float(2 * stdtr(freedom, -abs(value) / error))
        half = _reach(freedom) * error
        return Difference(value, max(value - half, -1.0), min(value + half, 1.0), p)

    def chance_p(self, rows: pd.DataFrame) -> float:
        """Two-sided p of the mean AUC under random ranking, from Mann and Whitney's variance.

        A lucky AUC on few speakers barely moves under resampling, so `difference` overrates it.
        """
        folds = [(y.sum(), len(y)) for y in rows.drop_duplicates("fold")["labels"]]
        variances = [(n + 1) / (12 * ill * (n - ill)) for ill, n in folds if 0 < ill < n]
        if not variances:
            return np.nan
        retests = max(sum(n for _, n in folds) / self.tested, 1)
        error = np.sqrt(self.inflation * retests * np.mean(variances) / len(variances))
        return float(2 * ndtr(-abs(_mean(self.scores["auc"][rows.index, :1])[0] - 0.5) / error))

    def _moments(self, scores: np.ndarray, rows: pd.DataFrame) -> tuple[float, float, float]:
        """The mean, its variance, and Satterthwaite's degrees of freedom for that variance."""
        means = _mean(scores)
        if np.isnan(means[0]):
            return np.nan, np.nan, np.nan
        speakers = max(self.tested - 2, 1)
        # A bootstrap's variance falls short by one speaker a class, which tells on one small fold.
        sampling = float(np.nanvar(means[1:], ddof=1)) * self.tested / speakers
        retraining, reruns = max(
            _retraining_variance(scores[:, 0], rows, sampling), _seed_variance(scores[:, 0], rows)
        )
        sampling *= self.inflation
        variance = sampling + retraining
        doubt = sampling**2 / speakers + retraining**2 / reruns
        return float(means[0]), variance, min(variance**2 / doubt, speakers) if doubt else speakers


def stratified_counts(labels: np.ndarray, resamples: int) -> np.ndarray:
    """[speakers, 1 + resamples]: how often each speaker is drawn. Column 0 takes each once."""
    generator = np.random.default_rng(0)
    counts = np.ones((len(labels), 1 + resamples))
    for label in np.unique(labels):
        size = int((labels == label).sum())
        counts[labels == label, 1:] = generator.multinomial(size, [1 / size] * size, resamples).T
    return counts


def weighted_scores(
    labels: np.ndarray, probabilities: np.ndarray, counts: np.ndarray
) -> dict[str, np.ndarray]:
    """One trial's AUC and F1 per column of `counts`, at the trial's own class sizes.

    NaN where a resample holds nobody from one of the trial's classes.
    """
    positive = labels == 1
    with np.errstate(invalid="ignore", divide="ignore"):
        ill, well = (counts[side] / counts[side].sum(0) for side in (positive, ~positive))
        high, low = probabilities[positive], probabilities[~positive]
        wins = (np.sign(high[:, None] - low) + 1) / 2
        auc = (ill * (wins @ well)).sum(0) if wins.size else np.full(counts.shape[1], np.nan)
        tp, fp = len(high) * ((high > THRESHOLD) @ ill), len(low) * ((low > THRESHOLD) @ well)
        f1 = 2 * tp / (tp + fp + len(high)) if len(high) else np.zeros(counts.shape[1])
    # Rounded, so that equal scores stay equal whatever the order of summation.
    return {"auc": auc.round(12), "f1": f1.round(12)}


def holm(p_values: Sequence[float]) -> np.ndarray:
    """Holm's step-down adjustment. NaN stays NaN, and is not counted as a test."""
    raw = np.asarray(p_values, float)
    order = np.argsort(raw)[: np.count_nonzero(~np.isnan(raw))]
    adjusted = raw.copy()
    adjusted[order] = np.maximum.accumulate(raw[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted


def _positions(rows: pd.DataFrame, on: Sequence[str]) -> dict[tuple, list[int]]:
    positions: dict[tuple, list[int]] = {}
    for position, *key in zip(rows.index, *(rows[name].tolist() for name in on), strict=True):
        positions.setdefault(tuple(key), []).append(position)
    return positions


def _mean(scores: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return np.nansum(scores, axis=0) / np.isfinite(scores).sum(axis=0)


def _reach(freedom: float) -> float:
    return float(stdtrit(freedom, 1 - ALPHA / 2))


def _retraining_variance(
    values: np.ndarray, rows: pd.DataFrame, sampling: float
) -> tuple[float, int]:
    """The variance that the luck of training adds to the mean, and its degrees of freedom.

    A collapse moves all of a trial's speakers at once, which resampling them cannot show.
    """
    if rows["seed"].isna().all():
        return 0.0, 1
    cells: dict[int, dict[int, list[float]]] = {}
    for fold, seed, value in zip(rows["fold"], rows["seed"], values, strict=True):
        if not np.isnan(value):
            cells.setdefault(fold, {}).setdefault(seed, []).append(value)
    by_seed = [[sum(runs) / len(runs) for runs in seeds.values()] for seeds in cells.values()]
    by_model = [list(chain(*seeds.values())) for seeds in cells.values()]
    # With one seed, the models within a fold stand in for reruns. They differ at least as much.
    for folds in (by_seed, by_model):
        reruns = sum(map(len, folds))
        if freedom := reruns - len(folds):
            return sum(
                float(np.var(fold)) * len(fold) for fold in folds
            ) / freedom / reruns, freedom
    if len(by_seed) == 1:
        return 0.0, 1
    # With one model too, it shows as folds that differ by more than their speakers explain.
    return max(float(np.var(by_seed, ddof=1)) / len(by_seed) - sampling, 0), len(by_seed) - 1


def _seed_variance(values: np.ndarray, rows: pd.DataFrame) -> tuple[float, int]:
    """The same, with a seed's folds taken as one rerun: they start from the same weights, and
    where those decide a collapse they share its luck."""
    known = ~np.isnan(values) & rows["seed"].notna().to_numpy()
    values = values[known]
    folds, seeds = (
        np.unique(rows[axis].to_numpy()[known], return_inverse=True)[1] for axis in ("fold", "seed")
    )
    if not seeds.any():
        return 0.0, 1
    within_fold = values - (np.bincount(folds, values) / np.bincount(folds))[folds]
    means = np.bincount(seeds, within_fold) / np.bincount(seeds)
    return float(np.var(means, ddof=1)) / len(means), len(means) - 1
