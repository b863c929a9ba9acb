"""Intervals and paired tests, from a bootstrap over speakers.

A speaker's visits stay together, and so does a family or a matched set. The bootstrap
holds the trained models fixed, so two things are added to its variance: that one
fold's test speakers train the other folds, and that training again gives another model.
docs/verdict.md has the formula and the simulation that checks it.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from depool_ray.analysis.budget import ALPHA
from depool_ray.analysis.scores.answers import are_sites, rows_by_test_set
from depool_ray.tasks import BINARY, Task

RESAMPLES = 1000
# The share of Nadeau and Bengio's term that is needed where each speaker is tested once. It rises
# towards 1 as the folds test them again.
OVERLAP_WEIGHT = 0.5


class Estimate(NamedTuple):
    """A score with its 95% interval."""

    value: float
    low: float
    high: float


class Difference(NamedTuple):
    """A gap between two scores, with its 95% interval and its two-sided p-value."""

    difference: float
    low: float
    high: float
    p: float


class Moments(NamedTuple):
    """A mean, its variance, and the degrees of freedom of that variance."""

    value: float
    variance: float
    freedom: float


class Luck(NamedTuple):
    """A variance of the mean, and the degrees of freedom that it was estimated with."""

    variance: float
    freedom: int


NO_LUCK = Luck(0.0, 1)
NO_DIFFERENCE = Difference(np.nan, np.nan, np.nan, np.nan)


class Bootstrap:
    """Every row of `answers`, scored on the same resamples. Methods take parts of `self.rows`."""

    def __init__(
        self,
        answers: pd.DataFrame,
        corpus_size: int,
        resamples: int = RESAMPLES,
        task: Task = BINARY,
    ) -> None:
        """`corpus_size` counts the speakers of every role, the training ones included."""
        self.rows = answers.reset_index(drop=True)
        self.task = task
        self.metrics = task.interval_metrics
        self._test_sets = rows_by_test_set(answers)
        self._folds = pd.factorize(answers["fold"])[0]
        self._seeds = pd.factorize(answers["seed"])[0]
        self._scores: dict[str, np.ndarray] = {}

        firsts = [rows[0] for rows in self._test_sets]
        speakers = answers["speakers"].to_numpy()[firsts]
        groups = answers["groups"].to_numpy()[firsts]
        self.tested = len(np.unique(np.concatenate(speakers)))
        self.resamples = resamples
        targets = np.concatenate(answers["targets"].to_numpy()[firsts])
        # Sites are too few to resample. How they differ shows between the folds that test them.
        self._has_sites = are_sites(np.concatenate(groups), np.concatenate(speakers), targets)
        drawn = np.concatenate(speakers if self._has_sites else groups)
        self._units, unit = np.unique(drawn, return_inverse=True)

        strata = task.class_numbers(np.bincount(unit, targets) / np.bincount(unit))
        self._counts = stratified_counts(strata, resamples)
        self._positives = max(int(np.count_nonzero(strata)), 1)
        # A score rests on its smaller class, so that class gives the degrees of freedom.
        self._freedom = max(int(np.unique(strata, return_counts=True)[1].min()) - 1, 1)

        test_size = np.mean([len(set(tested.tolist())) for tested in speakers])
        retests = max((self._folds.max() + 1) * test_size / self.tested, 1)
        weight = 1 - (1 - OVERLAP_WEIGHT) / retests
        self.inflation = 1 + weight * self.tested / max(corpus_size - test_size, 1)

    def _counts_of(self, trial: Any) -> np.ndarray:
        """Return how often each of a row's examples is drawn, `[examples, 1 + resamples]`."""
        units = trial.speakers if self._has_sites else trial.groups
        return self._counts[self._units.searchsorted(units)]

    def scores(self, metric: str) -> np.ndarray:
        """Return every row's scores, `[rows, 1 + resamples]`. Column 0 is the sample itself."""
        if metric not in self._scores:
            targets = self.rows["targets"].to_numpy()
            predictions = self.rows["predictions"].to_numpy()
            scores = np.empty((len(self.rows), self._counts.shape[1]))
            for rows in self._test_sets:
                counts = self._counts_of(self.rows.iloc[rows[0]])
                stacked = np.stack(predictions[rows])
                with np.errstate(invalid="ignore", divide="ignore"):
                    scores[rows] = self.task.weighted_scores(
                        metric, targets[rows[0]], stacked, counts
                    )
            # Rounded, so that equal scores stay equal whatever the order of summation.
            self._scores[metric] = scores.round(12)
        return self._scores[metric]

    def draws(self, metric: str, rows: pd.DataFrame) -> np.ndarray:
        """Return the mean over `rows`: first on the sample, then on each resample."""
        return _mean(self.scores(metric)[rows.index])

    def moments(self, metric: str, rows: pd.DataFrame) -> Moments:
        """Return the mean over `rows`, with its variance."""
        positions = rows.index.to_numpy()
        return self._moments(self.scores(metric)[positions], positions)

    def estimate(self, metric: str, rows: pd.DataFrame) -> Estimate:
        """Return the mean over `rows`, with an interval that stays within the metric's range."""
        value, variance, freedom = self.moments(metric, rows)
        reach = _reach(freedom)
        lowest = self.task.lowest.get(metric)
        if lowest is None:
            factor = float(np.exp(reach * np.sqrt(variance) / value)) if value else 1.0
            return Estimate(value, value / factor, value * factor)
        # A Wilson interval at the sample size that the variance implies.
        width = 1 - lowest
        share = (value - lowest) / width
        spread = share * (1 - share)
        if spread > 1e-12:
            pull = reach**2 * variance / width**2 / spread
        else:  # No resample moves such a score. An F1 of 0 rests on the positive speakers alone.
            pull = reach**2 / (self._positives if share == 0 else self.tested)
        centre = (share + pull / 2) / (1 + pull)
        half = float(np.sqrt(pull * spread + pull**2 / 4)) / (1 + pull)
        low, high = centre - half, centre + half
        return Estimate(value, lowest + width * low, lowest + width * high)

    def difference(
        self, metric: str, first: pd.DataFrame, second: pd.DataFrame, on: Sequence[str]
    ) -> Difference:
        """Return `first` minus `second`, over the pairs of rows that agree in the columns `on`."""
        partners = _positions(second, on)
        left, right = [], []
        for key, rows in _positions(first, on).items():
            for partner in partners.get(key, []):
                left += rows
                right += [partner] * len(rows)
        return self.matched_difference(metric, np.array(left, int), np.array(right, int))

    def matched_difference(self, metric: str, left: np.ndarray, right: np.ndarray) -> Difference:
        """Return the mean gap between the rows at the positions `left` and those at `right`."""
        if not len(left):
            return NO_DIFFERENCE
        gaps = self.scores(metric)[left] - self.scores(metric)[right]
        # A choice on one fold's validation speakers, as of a penalty, is luck that its seeds share.
        moments = self._moments(gaps, left, folds_have_luck=True)
        return difference_of(self.task, metric, moments, self.tested)

    def difference_of_means(
        self, metric: str, first: pd.DataFrame, second: pd.DataFrame
    ) -> Difference:
        """Return the gap between two means on the same speakers, whose folds need not match."""
        variance, freedom = 0.0, self._freedom
        for rows in (first, second):
            positions = rows.index.to_numpy()
            scores = self.scores(metric)[positions]
            luck = self._luck(scores, positions, self._sampling(_mean(scores)))
            if luck.variance:
                variance, freedom = variance + luck.variance, min(freedom, luck.freedom)
        gaps = self.draws(metric, first) - self.draws(metric, second)
        moments = self._combined(gaps[0], self._sampling(gaps), Luck(variance, freedom))
        return difference_of(self.task, metric, moments, self.tested)

    def _moments(
        self, scores: np.ndarray, positions: np.ndarray, folds_have_luck: bool = False
    ) -> Moments:
        means = _mean(scores)
        sampling = self._sampling(means)
        luck = self._luck(scores, positions, sampling, folds_have_luck)
        return self._combined(means[0], sampling, luck)

    def _sampling(self, means: np.ndarray) -> float:
        resampled = means[1:][np.isfinite(means[1:])]
        if len(resampled) < 2:
            return np.nan
        # A bootstrap's variance falls short by one speaker a class, which tells on one small fold.
        return float(resampled.var(ddof=1)) * len(self._units) / max(len(self._units) - 2, 1)

    def _luck(
        self,
        scores: np.ndarray,
        positions: np.ndarray,
        sampling: float,
        folds_have_luck: bool = False,
    ) -> Luck:
        folds, seeds = self._folds[positions], self._seeds[positions]
        luck = training_luck(scores[:, 0], folds, seeds, sampling)
        if not (folds_have_luck or self._has_sites):
            return luck
        by_fold = pd.Series(scores[:, 0]).groupby(folds).mean().dropna().to_numpy()
        return max(luck, _between_folds(by_fold, sampling))

    def _combined(self, value: float, sampling: float, luck: Luck) -> Moments:
        """Add the two variances, with Satterthwaite's degrees of freedom."""
        sampling *= self.inflation
        variance = sampling + luck.variance
        doubt = sampling**2 / self._freedom + luck.variance**2 / luck.freedom
        freedom = min(variance**2 / doubt, self._freedom) if doubt > 0 else self._freedom
        return Moments(float(value), variance, freedom)


def intervals(bootstrap: Bootstrap, rows: pd.DataFrame) -> dict[str, float]:
    """Return the mean of `rows` in each resampled metric, with METRIC_low and METRIC_high."""
    columns: dict[str, float] = {}
    for metric in bootstrap.metrics:
        value, low, high = bootstrap.estimate(metric, rows)
        columns |= {metric: value, f"{metric}_low": low, f"{metric}_high": high}
    return columns


def difference_of(task: Task, metric: str, gap: Moments, speakers: int) -> Difference:
    """Return the t interval and t test of a gap that was measured on this many speakers."""
    if np.isnan(gap.value) or np.isnan(gap.variance):
        return NO_DIFFERENCE
    # Where no resample moves the gap, as with a perfect score on a few speakers, the error is
    # still not zero: one speaker's worth is the least.
    one_speaker = 1 / speakers if metric in task.lowest else abs(gap.value) / speakers
    error = max(float(np.sqrt(gap.variance)), min(abs(gap.value), one_speaker))
    p = float(2 * stdtr(gap.freedom, -abs(gap.value) / error)) if gap.value else 1.0
    half = _reach(gap.freedom) * error
    widest = 1 - task.lowest.get(metric, -np.inf)
    return Difference(gap.value, max(gap.value - half, -widest), min(gap.value + half, widest), p)


def _positions(rows: pd.DataFrame, on: Sequence[str]) -> dict[tuple, list[int]]:
    positions: dict[tuple, list[int]] = {}
    keys = zip(*[rows[name].tolist() for name in on], strict=True)
    for position, key in zip(rows.index, keys, strict=True):
        positions.setdefault(key, []).append(position)
    return positions


def _mean(scores: np.ndarray) -> np.ndarray:
    """The mean over rows, of those whose score is defined."""
    defined = np.isfinite(scores)
    with np.errstate(invalid="ignore"):
        return np.where(defined, scores, 0).sum(axis=0) / defined.sum(axis=0)


def _reach(freedom: float) -> float:
    return float(stdtrit(freedom, 1 - ALPHA / 2))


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
    return _between_folds(values, sampling)  # with one model too, that is where it shows


def _between_folds(values: np.ndarray, sampling: float) -> Luck:
    """How much more the folds' scores differ than their speakers explain."""
    if len(values) < 2:
        return NO_LUCK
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
