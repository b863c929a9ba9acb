"""A rival's echo: the rival as the features predict it.

A column such as `site` only measures what a model hears, and may do so badly. Its echo is a second
measure of the same cause, with errors of its own, so the two together show how poor the column is.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from depool_ray.analysis.verdict.dataset import Dataset
from depool_ray.analysis.verdict.regression import Fixed, centred_ranks
from depool_ray.analysis.verdict.terms import Term, holding

# Of the ridge regression, on features whose variances add up to 1.
PENALTY = 3.0


class Echo(NamedTuple):
    """Two columns, with a value for every example."""

    expected: np.ndarray
    """The target that the rival alone would lead one to expect."""
    predicted: np.ndarray
    """The ranks of the features' prediction of that. Without features, all are 0."""


class Echoes:
    """Learns echoes within classes, so that they do not learn the illness, and out of fold."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        self.has_features = dataset.features is not None
        self._known: dict[frozenset[Term], Echo] = {}

    def of(self, terms: list[Term]) -> Echo:
        """Return the echo of one rival, given the terms of it that matter."""
        if frozenset(terms) not in self._known:
            targets, sites = self._dataset.target_ranks, self._dataset.site_columns
            everyone = np.ones(len(targets), bool)
            unexplained = holding(terms, everyone, sites).residuals(targets)
            expected = Fixed([sites]).residuals(targets) - unexplained
            predicted = np.zeros(len(targets))
            for part, features, solver in self._regressions:
                predicted[part] = features @ (solver @ expected[~part])
            self._known[frozenset(terms)] = Echo(expected, centred_ranks(predicted))
        return self._known[frozenset(terms)]

    @cached_property
    def _regressions(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """For each part: its mask, its features, and what turns the others' values into weights."""
        dataset, regressions = self._dataset, []
        if dataset.features is None:
            return []
        for part in dataset.own_parts:
            classes = Fixed([dataset.target_ranks[~part], dataset.site_columns[~part]])
            within = classes.residuals(dataset.features[~part])
            gram = within.T @ within + PENALTY * np.eye(within.shape[1])
            regressions.append((part, dataset.features[part], np.linalg.solve(gram, within.T)))
        return regressions
