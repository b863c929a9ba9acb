"""Whether a model's scores go with the target, by themselves and with the rivals held fixed.

Both are tests of a partial rank correlation over the tested examples. docs/verdict.md gives the
reasons for each step.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from depool_ray.analysis.answers import rows_by_test_set
from depool_ray.analysis.verdict.baselines import Baselines
from depool_ray.analysis.verdict.dataset import Dataset
from depool_ray.analysis.verdict.rivals import JOINT, standardized
from depool_ray.analysis.verdict.term_search import TermSearch, orthonormal, residuals

# A validation speaker shapes a model about this much, beside a training speaker.
VALIDATION_WEIGHT = 0.25
# A rival is an imperfect measure of what a model may hear. It is taken to catch only this share.
RELIABILITY = 0.75
# The same, where a confound alone scores about as well as the best model.
STRICT_RELIABILITY = 0.5
# A term is held fixed when luck would give its evidence less often than this.
ENTRY_LEVEL = 0.3
MOST_TERMS = 8
# Without these, the normal tail would overrate a perfect ranking of ten speakers.
SPARE_FREEDOM = 4


class AddedValue(NamedTuple):
    """The z-score of a model with the rivals held fixed, and the rivals that mattered."""

    z: float
    rivals: tuple[str, ...]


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


class Association:
    """The tests of one dataset. Speakers who are part of a leak count in neither."""

    def __init__(self, baselines: Baselines, confounded: list[str], reliability: float) -> None:
        """`confounded` names the baselines that are known to predict the label."""
        self.reliability = reliability
        self.baselines = baselines
        self.dataset = baselines.dataset
        self._held_baselines = list(dict.fromkeys([JOINT, *confounded])) if baselines.rivals else []
        roles = self.dataset.roles[self.dataset.folds]
        self._inflation = reuse_inflation(roles)
        self._first_fold = (roles == "test").argmax(axis=0)
        self._subsets: dict[bytes, tuple[np.ndarray, np.ndarray]] = {}
        self._searches: dict[bytes, tuple[TermSearch, np.ndarray]] = {}

    def signal(self, scores: np.ndarray) -> float:
        """Return the z-score of one model's `example_scores` against chance."""
        rows = self._usable(scores)
        if not rows.any():
            return 0.0
        targets, folds = self._subset(rows)
        return self._z(np.column_stack([scores[rows], targets]), rows, folds, folds)

    def added_value(self, scores: np.ndarray) -> AddedValue:
        """Return the z-score of what one model's scores add to the rivals.

        Held fixed are the baselines' own predictions, and each term that goes with the model's
        scores or with the target. A baseline alone is too noisy: a model that heard the confound
        better than it would seem to add something.
        """
        rows = self._usable(scores)
        targets, folds = self._subset(rows)
        search, baseline_scores = self._search(rows)
        both = np.column_stack([scores[rows], targets])
        picks = search.select(both, folds, ENTRY_LEVEL, MOST_TERMS)
        held = [folds, baseline_scores, *[columns[rows] for _, columns in picks]]
        z = self._z(both, rows, folds, orthonormal(np.hstack(held)))
        rivals: dict[str, None] = {}
        for term, _ in picks:
            if len(term.rivals) <= 3:  # a sum of them all names none
                rivals |= dict.fromkeys(term.rivals)
        return AddedValue(z, tuple(rivals))

    def _usable(self, scores: np.ndarray) -> np.ndarray:
        return ~np.isnan(scores) & ~self.dataset.is_leaked

    def _subset(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The targets' ranks, and a basis of the folds, within which scores were ranked."""
        if rows.tobytes() not in self._subsets:
            first_fold = self._first_fold[rows]
            folds = (first_fold[:, None] == np.unique(first_fold)).astype(float)
            targets = _centred_ranks(self.dataset.targets[rows])
            self._subsets[rows.tobytes()] = targets, folds / np.sqrt(folds.sum(axis=0))
        return self._subsets[rows.tobytes()]

    def _search(self, rows: np.ndarray) -> tuple[TermSearch, np.ndarray]:
        """The terms, and the held baselines' mean predictions, for these examples."""
        if rows.tobytes() not in self._searches:
            columns = np.zeros((rows.sum(), len(self._held_baselines)))
            for number, name in enumerate(self._held_baselines):
                predictions = self.baselines.predictions(name)[:, rows]
                folds = np.maximum(np.isfinite(predictions).sum(axis=0), 1)
                columns[:, number] = np.nansum(predictions, axis=0) / folds
            search = TermSearch(self.baselines.terms, rows, self.dataset.effective_share)
            self._searches[rows.tobytes()] = search, standardized(columns)
        return self._searches[rows.tobytes()]

    def _z(self, both: np.ndarray, rows: np.ndarray, folds: np.ndarray, held: np.ndarray) -> float:
        """The partial correlation of the two columns of `both` given `held`, as a z-score."""
        people = self.dataset.people[rows]
        freedom = len(both) - held.shape[1]
        scores, targets = residuals(both, held).T
        if freedom <= SPARE_FREEDOM or min(scores @ scores, targets @ targets) < 1e-9:
            return 0.0
        products = scores * targets
        at_first = residuals(both, folds).prod(axis=1).sum() / (len(both) - folds.shape[1])
        explained = max(at_first * freedom - products.sum(), 0)
        added = products.sum() - explained * (1 / self.reliability - 1)

        # The second variance keeps a speaker's visits together, and allows for uneven errors.
        by_person = np.bincount(people, products)
        variance = max(
            (scores @ scores) * (targets @ targets) / freedom,
            (by_person @ by_person) * len(both) / freedom,
        )
        witnesses = freedom * len(np.unique(people)) / len(both)
        share = min(added**2 / variance / max(witnesses, 1), 1 - 1e-9)
        deviance = -max(witnesses - SPARE_FREEDOM, 0) * np.log1p(-share)
        return float(np.sign(added) * np.sqrt(deviance / self._inflation))


def _centred_ranks(values: np.ndarray) -> np.ndarray:
    size = values.shape[-1]
    return (rankdata(values, axis=-1) - (size + 1) / 2) / size
