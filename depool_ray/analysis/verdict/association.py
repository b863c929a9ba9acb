"""The tests behind `signal` and `win`: do a model's scores go with the target?

Both test a partial rank correlation between the target and predictions that were made without it,
which is known as pre-validation (Hoefling and Tibshirani 2008).

    signal   the correlation, with nothing but the folds and any held-out sites held fixed
    win      the same with the rivals held fixed too, in the form of their baselines' predictions
             and of the terms that matter. Rivals are measured with error, so a further allowance
             is taken off for those that the model hears (Spearman 1904)

outcomes.py turns the z-scores into claims, and docs/verdict.md has the simulation that checks them.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri
from scipy.stats import rankdata

from depool_ray.analysis.scores.answers import rows_by_test_set
from depool_ray.analysis.verdict.baselines import Baselines, baseline_of
from depool_ray.analysis.verdict.dataset import Dataset
from depool_ray.analysis.verdict.rivals import JOINT, standardized
from depool_ray.analysis.verdict.term_search import (
    Held,
    TermSearch,
    indicators,
    orthonormal,
    repetition,
    residuals,
)

# A validation speaker shapes a model about this much, beside a training speaker.
VALIDATION_WEIGHT = 0.25
# A term is held fixed when luck would give its evidence less often than this.
ENTRY_LEVEL = 0.3
MOST_TERMS = 8
# A model that is deaf to a rival is taken to hear it this often.
HEARING_LEVEL = 0.05
# Taken off the sample size, as in Fisher's z, since the normal tail overrates very small samples.
SPARE_FREEDOM = 4


@dataclass(frozen=True)
class Correlation:
    """How two columns go together, once something is held fixed."""

    covariance: float
    """Per degree of freedom, so that holding noise fixed leaves it as it was."""
    spread: float
    """The product of their standard deviations."""
    sample_size: float
    """How many independent speakers the evidence is worth."""

    def z(self, allowance: float = 0.0) -> float:
        """Return the z-score of the likelihood ratio, with `allowance` taken off the covariance."""
        if not self.spread or self.sample_size <= SPARE_FREEDOM:
            return 0.0
        r = np.clip((self.covariance - allowance) / self.spread, -1 + 1e-9, 1 - 1e-9)
        return float(np.sign(r) * np.sqrt(-(self.sample_size - SPARE_FREEDOM) * np.log1p(-(r**2))))


@dataclass(frozen=True)
class AddedValue:
    """What a model's scores say of the target beyond the rivals."""

    remaining: Correlation
    """Of scores and target, with every rival held fixed."""
    explained: float
    """The covariance that the rivals took away."""
    explained_by_heard: float
    """The same, for those alone that the model hears."""
    heard: frozenset[str]
    """The rivals that move the scores among examples with the same target."""
    reuse: float
    """The folds' `reuse_inflation`."""

    def z(self, reliability: float, hears_all: bool = False) -> float:
        """Return the z-score, if the rivals are measured with this reliability.

        A rival that catches only half of its true cause takes away only half of what that cause
        explains, so as much again must be allowed for. A model cannot gain from a cause that it
        does not hear, so only the heard rivals count, unless `hears_all`.
        """
        explained = self.explained_by_heard
        if hears_all:
            explained = max(explained, self.explained)
        return self.remaining.z(explained * (1 / reliability - 1)) / np.sqrt(self.reuse)


class Association:
    """The tests of one dataset. Speakers who are part of a leak count in neither."""

    def __init__(self, baselines: Baselines, confounds: Sequence[tuple[str, ...]] = ()) -> None:
        """`confounds` gives the rivals of each confound that was found."""
        self.baselines = baselines
        self.dataset = baselines.dataset
        names = dict.fromkeys([JOINT, *map(baseline_of, confounds)])
        self._held_baselines = list(filter(baselines.is_fitted, names))
        # If all patients share a room, its traces say nothing more once the label is known, and a
        # model that hears only the room would pass for deaf. So such a confound counts as heard.
        indirect = {rival.name for rival in baselines.rivals if rival.is_indirect}
        self._always_heard = indirect & {name for rivals in confounds for name in rivals}
        roles = self.dataset.roles[self.dataset.folds]
        self._reuse = reuse_inflation(roles)
        self._first_fold = (roles == "test").argmax(axis=0)
        self._searches: dict[bytes, TermSearch] = {}

    def signal(self, scores: np.ndarray) -> float:
        """Return the z-score of one model's `example_scores` against chance."""
        rows = self._usable(scores)
        if not rows.any():
            return 0.0
        targets = _centred_ranks(self.dataset.targets[rows])
        return self._correlation(scores[rows], targets, rows, []).z() / np.sqrt(self._reuse)

    def added_value(self, scores: np.ndarray) -> AddedValue:
        """Return what one model's `example_scores` add to the rivals."""
        rows = self._usable(scores)
        scores, targets = scores[rows], _centred_ranks(self.dataset.targets[rows])
        held = self._held_fixed(scores, targets, rows)
        heard = [one for one in held if self._hears(scores, targets, rows, one)]

        at_first = self._correlation(scores, targets, rows, [])
        remaining = self._correlation(scores, targets, rows, held)
        beyond_heard = self._correlation(scores, targets, rows, heard)
        return AddedValue(
            remaining,
            explained=max(at_first.covariance - remaining.covariance, 0),
            explained_by_heard=max(at_first.covariance - beyond_heard.covariance, 0),
            heard=frozenset(name for one in heard if one.names_its_cause for name in one.rivals),
            reuse=self._reuse,
        )

    def _usable(self, scores: np.ndarray) -> np.ndarray:
        return ~np.isnan(scores) & ~self.dataset.is_leaked

    def _held_fixed(self, scores: np.ndarray, targets: np.ndarray, rows: np.ndarray) -> list[Held]:
        """The controls' and baselines' predictions, and each term that goes with scores or target.

        The baselines alone are too noisy: a model that heard the confound better than they
        predict it would seem to add something.
        """
        held = [one._replace(columns=one.columns[rows]) for one in self.baselines.held_controls]
        for name in self._held_baselines:
            predictions = standardized(self.baselines.mean_prediction(name)[rows, None])
            held.append(Held(() if name == JOINT else (name,), predictions))
        if rows.tobytes() not in self._searches:
            search = TermSearch(self.baselines.terms, rows, self.dataset.units)
            self._searches[rows.tobytes()] = search
        both, folds = np.column_stack([scores, targets]), self._basis(rows, [])
        for pick in self._searches[rows.tobytes()].select(both, folds, ENTRY_LEVEL, MOST_TERMS):
            held.append(pick._replace(columns=pick.columns[rows]))
        return held

    def _hears(
        self, scores: np.ndarray, targets: np.ndarray, rows: np.ndarray, rival: Held
    ) -> bool:
        """Whether, among examples with one target, scores are higher where a rival expects it.

        This is Spisak's (2022) partial confounder test, in a linear form.
        """
        if self._always_heard & set(rival.rivals):
            return True
        expected = targets - residuals(targets, self._basis(rows, [rival]))
        given_target = [Held((), targets[:, None])]
        return self._correlation(scores, expected, rows, given_target).z() > -ndtri(HEARING_LEVEL)

    def _basis(self, rows: np.ndarray, held: list[Held]) -> np.ndarray:
        """The span of `held`, of any held-out sites, and of the folds, within which ranks are."""
        strata = [indicators(self._first_fold[rows]), indicators(self.dataset.sites[rows])]
        return orthonormal(np.hstack([*strata, *[one.columns for one in held]]))

    def _correlation(
        self, scores: np.ndarray, targets: np.ndarray, rows: np.ndarray, held: list[Held]
    ) -> Correlation:
        """The partial correlation of scores and targets, given `held`."""
        basis = self._basis(rows, held)
        freedom = len(scores) - basis.shape[1] - sum(one.hidden_width for one in held)
        scores, targets = residuals(scores, basis), residuals(targets, basis)
        if freedom < 1 or min(scores @ scores, targets @ targets) < 1e-9:
            return Correlation(0.0, 0.0, 0.0)
        units = self.dataset.units[rows]
        # What is held fixed may be the same at all of a speaker's visits, and then costs a speaker.
        sample_size = len(scores) / _design_effect(scores, targets, units) - len(scores) + freedom
        spread = np.sqrt((scores @ scores) * (targets @ targets))
        return Correlation(scores @ targets / freedom, spread / freedom, sample_size)


def example_scores(dataset: Dataset, answers: pd.DataFrame, models: np.ndarray) -> np.ndarray:
    """Return `[examples, models]`: each example's mean rank, from -0.5 to 0.5, or NaN if untested.

    `models` numbers the model of each row of `answers`. Ranks are taken within each trial, since
    different folds' predictions are not on one scale.
    """
    sums = np.zeros((models.max() + 1, len(dataset.targets)))
    counts = np.zeros_like(sums)
    examples, predictions = answers["examples"].to_numpy(), answers["predictions"].to_numpy()
    for rows in rows_by_test_set(answers):
        tested = dataset.examples.index.get_indexer(examples[rows[0]])
        cells = np.ix_(models[rows], tested)
        np.add.at(sums, cells, _centred_ranks(np.stack(predictions[rows])))
        np.add.at(counts, cells, 1)
    return (sums / np.where(counts > 0, counts, np.nan)).T


def reuse_inflation(roles: np.ndarray) -> float:
    """Return what the reuse of test speakers for training multiplies a z-score's variance by.

    Where A's label helps to predict B's and B's helps to predict A's, one lucky likeness counts
    twice. That gives 1 for one fold or a transfer, about 1.8 for five folds, and nearly 2 for 25.
    """
    tested = (roles == "test").astype(float)
    teaching = (roles == "train") + VALIDATION_WEIGHT * (roles == "validation")
    crossed = teaching @ tested.T
    one_way = ((tested @ tested.T) * (teaching @ teaching.T)).sum()
    return 1 + float((crossed * crossed.T).sum() / one_way) if one_way else 1.0


def _design_effect(scores: np.ndarray, targets: np.ndarray, units: np.ndarray) -> float:
    """How many of these examples are worth one independent one. It is the larger of two measures.

    Visits that repeat one target add little. And the sandwich estimate of the variance (Liang and
    Zeger 1986) shows errors that are alike within a speaker, or larger where the target is unsure.
    It uses what the target leaves of the scores, or a good model would count against itself.
    """
    errors = scores - targets * (scores @ targets) / (targets @ targets)
    by_unit = np.bincount(units, errors * targets)
    if_independent = (errors @ errors) * (targets @ targets) / len(targets)
    sandwich = by_unit @ by_unit / max(if_independent, 1e-12)
    return max(float(repetition(targets[:, None], units)[0]), float(sandwich))


def _centred_ranks(values: np.ndarray) -> np.ndarray:
    size = values.shape[-1]
    return (rankdata(values, axis=-1) - (size + 1) / 2) / size
