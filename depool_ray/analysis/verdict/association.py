"""The one regression behind `signal`, `win` and the adjusted AUC.

It regresses a model's out-of-fold ranks on the target, which is known as pre-validation (Hoefling
and Tibshirani 2008). For labels, the target's slope is AUC - 0.5.

    signal   the slope is above 0, with the folds and any held-out sites held fixed
    win      it still is with the rivals held fixed too, less an allowance for their errors

docs/verdict.md derives the allowance, and has the simulation that checks it.
"""

from copy import copy
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import ndtr

from depool_ray.analysis.scores.answers import rows_by_test_set
from depool_ray.analysis.verdict.dataset import Dataset
from depool_ray.analysis.verdict.echo import Echo, Echoes
from depool_ray.analysis.verdict.findings import Allowance
from depool_ray.analysis.verdict.regression import (
    NO_SLOPE,
    TINY,
    Fixed,
    Slope,
    centred_ranks,
    correlation,
    indicators,
    orthonormal,
    repetition,
    reuse_inflation,
)
from depool_ray.analysis.verdict.terms import Screen, Term, holding

# A rival that is unrelated to a model's scores is held fixed this often.
ENTRY_LEVEL = 0.02
# The next are z-scores of a rival's correlations within classes. With its echo:
CLEAR_ECHO = 3.0
# With a model's scores, for the report to say that the model hears it:
PLAINLY_HEARD = 1.645
# A model is taken to be deaf to a rival only below this share of the z-score of the rival's link
# with the target, since a weak link may be that of a poor measure. It is never deaf above the next.
DEAF_SHARE, MOST_FOR_DEAF = 1 / 6, 2.0
# Without a clear echo, what a heard rival takes off the slope is taken off this many times more.
# Features that cannot predict a rival which the model hears are a sign that it is badly measured.
MARGIN_WITHOUT_FEATURES = 1.0
MARGIN_WITH_FAINT_ECHO = 3.0
# Where the rivals nearly equal the target, the slope rests on the few speakers for whom they do
# not, and those may be slips in the table. So the rivals must leave this share of the target's
# variance, spread over this many speakers.
LEAST_LEFT = 0.25
FEWEST_EXCEPTIONS = 5


@dataclass(frozen=True)
class AddedValue:
    """What a model's scores say of the target beyond the rivals."""

    slope: Slope
    """With the rivals held fixed, and the allowance taken off."""
    best_guess: float
    """The same slope without any margin, which is a safeguard and no estimate."""
    without_allowance: float
    spread: float
    """The scores' standard deviation among examples that are alike in rivals and target."""
    alike: float
    """How many speakers, half of them ill, would tell as much if all were alike in the rivals."""
    held: tuple[str, ...]
    """The rivals that were held fixed."""
    heard: frozenset[str] = frozenset()
    """Those that move the scores among examples with the same target."""
    allowance: Allowance = Allowance.NONE

    def auc_at(self, slope: float) -> float:
        """Return the AUC of two bell curves of this `spread`, whose centres lie `slope` apart."""
        return float(ndtr(slope / (np.sqrt(2) * max(self.spread, TINY))))


NOTHING_ADDED = AddedValue(NO_SLOPE, best_guess=0, without_allowance=0, spread=1, alike=0, held=())


class Association:
    """The tests of one dataset's models. Speakers who are part of a leak count in none."""

    def __init__(self, dataset: Dataset, terms: list[Term], confounding: list[Term]) -> None:
        """`terms` are those of all the rivals. The `confounding` ones are always held fixed."""
        self.dataset = dataset
        self._terms, self._confounding = terms, confounding
        self._echoes = Echoes(dataset)
        self._take_folds(dataset.folds)

    def on(self, folds: list[int]) -> "Association":
        """Return the same tests, for the answers of these folds alone."""
        other = copy(self)
        other._take_folds(folds)
        return other

    def signal(self, scores: np.ndarray) -> Slope:
        """Return the slope of one model's `example_scores`, with no rival held fixed."""
        regression = self._regression(scores)
        return regression.slope([]) if regression.rows.any() else NO_SLOPE

    def added_value(self, scores: np.ndarray) -> AddedValue:
        """Return what the scores add to the confounds, and to all other terms that go with them."""
        regression = self._regression(scores)
        rows = regression.rows
        if not rows.any():
            return NOTHING_ADDED
        if rows.tobytes() not in self._screens:
            screen = Screen(self._terms, rows, regression.units, regression.strata)
            self._screens[rows.tobytes()] = screen
        passing = self._screens[rows.tobytes()].passing(regression.scores, ENTRY_LEVEL)
        held = list(dict.fromkeys([*self._confounding, *passing]))
        added = regression.added_value(held, self._echoes)
        if self.dataset.held_out and self.dataset.has_sites:
            return replace(added, held=(self.dataset.held_out, *added.held))
        return added

    def _take_folds(self, folds: list[int]) -> None:
        roles = self.dataset.roles[folds]
        self._reuse = reuse_inflation(roles)
        first_fold = (roles == "test").argmax(axis=0)
        self._strata = np.hstack([indicators(first_fold), self.dataset.site_columns])
        self._screens: dict[bytes, Screen] = {}

    def _regression(self, scores: np.ndarray) -> "_Regression":
        dataset = self.dataset
        rows = ~np.isnan(scores) & ~dataset.is_leaked
        targets = dataset.target_ranks[rows]
        return _Regression(
            rows, scores[rows], targets, self._strata[rows], dataset.units[rows], self._reuse
        )


@dataclass(frozen=True)
class _Regression:
    """One model's scores and their targets, for the examples in the mask `rows`."""

    rows: np.ndarray
    scores: np.ndarray
    targets: np.ndarray
    strata: np.ndarray
    units: np.ndarray
    reuse: float

    def slope(self, held: list[Term]) -> Slope:
        """The target's slope, with these terms held fixed."""
        fixed = holding(held, self.rows, self.strata)
        return self._slope(self._weights(fixed), fixed, self.scores)

    def added_value(self, held: list[Term], echoes: Echoes) -> AddedValue:
        """The same slope, less the allowance for the errors of the rivals that the model hears."""
        fixed = holding(held, self.rows, self.strata)
        names = tuple(dict.fromkeys(name for term in held for name in term.rivals))
        if held and self._leaves_too_little(fixed):
            return replace(NOTHING_ADDED, held=names, heard=frozenset(names))
        weights = self._weights(fixed)
        slope = plain = self._slope(weights, fixed, self.scores)
        within_classes = Fixed([self.strata, self.targets])
        clear, faint, heard = self._heard_rivals(held, echoes, within_classes)

        allowance, less_echoes, with_allowance = Allowance.NONE, self.scores, weights
        if clear:
            less_echoes, correction = self._measured_allowance(clear, weights, within_classes)
            with_allowance, allowance = weights - correction, Allowance.MEASURED
            slope = self._slope(with_allowance, fixed, less_echoes)
        # An allowance may explain all that a model has, but can neither add to it nor undo more.
        best_guess = min(max(slope.value, 0), plain.value)
        if faint:
            others = holding([term for term in held if term not in faint], self.rows, self.strata)
            margin = MARGIN_WITH_FAINT_ECHO if echoes.has_features else MARGIN_WITHOUT_FEATURES
            with_margin = with_allowance - margin * (self._weights(others) - weights)
            slope = min(slope, self._slope(with_margin, fixed, less_echoes), key=lambda one: one.z)
            allowance = Allowance.MEASURED if clear else Allowance.CAUTIOUS

        errors, left = self._errors(self.scores, fixed), fixed.residuals(self.targets)
        return AddedValue(
            slope,
            best_guess,
            without_allowance=plain.value,
            spread=float(np.sqrt(errors @ errors / self._room(fixed))),
            alike=float(4 * left @ left / repetition(left, self.units)),
            held=names,
            heard=frozenset(heard),
            allowance=allowance,
        )

    def _leaves_too_little(self, fixed: Fixed) -> bool:
        """Whether what is held fixed gives the target away, but for a few exceptions."""
        strata = Fixed([self.strata])
        at_first, left = strata.residuals(self.targets), fixed.residuals(self.targets)
        variance = at_first @ at_first / self._room(strata)
        if left @ left / self._room(fixed) <= max(LEAST_LEFT * variance, TINY):
            return True
        by_unit = np.bincount(self.units, left**2)
        exceptions = by_unit.sum() ** 2 / (by_unit @ by_unit)  # Kish's effective number
        return bool(exceptions < FEWEST_EXCEPTIONS)

    def _heard_rivals(
        self, held: list[Term], echoes: Echoes, within_classes: Fixed
    ) -> tuple[list[Echo], list[Term], set[str]]:
        """The clear echoes, the terms of heard rivals that have none, and the heard rivals' names.

        A model hears a rival if, among examples with one target, its scores are higher where the
        rival expects a higher target. It can gain nothing from a cause that it does not hear.
        """
        by_rival: dict[tuple[str, ...], list[Term]] = {}
        for term in held:
            by_rival.setdefault(term.rivals, []).append(term)
        scores = within_classes.residuals(self.scores)
        targets = Fixed([self.strata]).residuals(self.targets)
        clear, faint = [], []
        heard: set[str] = set()
        for names, terms in by_rival.items():
            echo = Echo(*[column[self.rows] for column in echoes.of(terms)])
            expected, predicted = map(within_classes.residuals, echo)
            root = np.sqrt(self._room(within_classes) / repetition(expected, self.units))
            with_scores = root * correlation(expected, scores)
            with_echo = root * correlation(expected, predicted)
            link = correlation(echo.expected, targets)
            with_target = root * link / np.sqrt(max(1 - link**2, TINY))
            hearing = with_scores
            if echoes.has_features:  # in a small study, neither alone may show what both do
                hearing = (with_scores + with_echo) / np.sqrt(2)
            if with_echo > CLEAR_ECHO:
                clear.append(echo)
            elif hearing > min(DEAF_SHARE * with_target, MOST_FOR_DEAF):
                faint += terms
            if with_scores > PLAINLY_HEARD:
                heard.update(names)
        return clear, faint, heard

    def _measured_allowance(
        self, echoes: list[Echo], weights: np.ndarray, within_classes: Fixed
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the scores less their echoes' part, and what that takes off the `weights`.

        The scores are regressed on the echoes within classes, with the rivals as instruments, so
        that the errors of neither shrink the coefficients. Rivals may share one cause, so they are
        first recombined into uncorrelated pairs of rival and echo (canonical correlation).
        """
        expected, predicted = (np.column_stack(columns) for columns in zip(*echoes, strict=True))
        rivals = orthonormal(within_classes.residuals(expected))
        within = within_classes.residuals(predicted)
        basis = orthonormal(within)
        of_rivals, correlations, of_echoes = np.linalg.svd(rivals.T @ basis)
        error = 1 / np.sqrt(self._room(within_classes))
        pairs = max(int(np.sum(correlations > 2 * np.sqrt(len(correlations)) * error)), 1)
        # One standard error comes off, or an echo that luck has flattered would allow too little.
        lowered = correlations[:pairs] - error
        instruments = rivals @ of_rivals[:, :pairs] / lowered
        paired = predicted @ np.linalg.lstsq(within, basis @ of_echoes[:pairs].T)[0]
        scores = self.scores - paired @ (instruments.T @ self.scores)
        return scores, instruments @ (paired.T @ weights)

    def _weights(self, fixed: Fixed) -> np.ndarray:
        """Those whose product with any column is its slope. All 0 if the target never varies."""
        left = fixed.residuals(self.targets)
        return left / (left @ left) if left @ left > TINY else np.zeros_like(left)

    def _errors(self, scores: np.ndarray, fixed: Fixed) -> np.ndarray:
        slope = self._weights(fixed) @ scores
        return fixed.residuals(scores - slope * self.targets)

    def _slope(self, weights: np.ndarray, fixed: Fixed, less_echoes: np.ndarray) -> Slope:
        if not weights.any():
            return NO_SLOPE
        errors = self._errors(less_echoes, fixed)
        return Slope.of(weights, self.scores, errors, self.units, fixed.width, self.reuse)

    def _room(self, fixed: Fixed) -> int:
        return max(len(self.scores) - fixed.width, 1)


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
        np.add.at(sums, cells, np.stack([centred_ranks(one) for one in predictions[rows]]))
        np.add.at(counts, cells, 1)
    return (sums / np.where(counts > 0, counts, np.nan)).T
