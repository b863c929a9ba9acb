"""What can be predicted without hearing or reading a word, on the same folds as the trials."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pandas as pd

from depool_ray.analysis.scores.answers import scored
from depool_ray.analysis.verdict.dataset import Dataset
from depool_ray.analysis.verdict.rivals import JOINT, rivals_of, standardized
from depool_ray.analysis.verdict.term_search import Held, TermSearch, intercept
from depool_ray.analysis.verdict.terms import plain_columns, terms_of

RIDGE_PENALTY = 2.0
# A term joins a baseline when luck would give its evidence less often than this.
JOINING_LEVEL = 0.2
MOST_JOINING = 4
OWN_PARTS = 5


def baseline_of(rivals: tuple[str, ...]) -> str:
    """Return the name of the baseline that shows what these rivals predict."""
    return rivals[0] if len(rivals) == 1 else JOINT


class Baselines:
    """A dataset's rivals, and a baseline for each and for all together.

    A baseline is a ridge regression on the rival's plain columns, and on any other shape that the
    fold's training examples show. Each is fitted when it is first asked for.
    """

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self.rivals = rivals_of(dataset)
        measured = [rival for rival in self.rivals if rival.predictions is None]
        self.terms = terms_of(measured, dataset.units)
        self._plain = {rival.name: plain_columns(rival, dataset.units) for rival in measured}
        if measured:
            self._plain[JOINT] = np.hstack(list(self._plain.values())) / np.sqrt(len(measured))
        self._predictions: dict[str, np.ndarray] = {}
        self.held_controls: list[Held] = []
        """The rivals that are models themselves, which have no terms and need no fitting."""
        for rival in self.rivals:
            if rival.predictions is not None:
                self._predictions[rival.name] = rival.predictions
                self.held_controls.append(Held((rival.name,), rival.variables[0].ranks[:, None]))

    @property
    def names(self) -> list[str]:
        """The trivial baseline, each rival, and the joint baseline if it joins several."""
        names = [self.dataset.task.trivial_baseline, *[rival.name for rival in self.rivals]]
        return [*names, JOINT] if len(self._plain) > 2 else names

    def is_fitted(self, name: str) -> bool:
        """Say whether there is such a baseline, made from terms."""
        return name in self._plain

    def predictions(self, name: str) -> np.ndarray:
        """Return a baseline's answers, `[folds, examples]`, with NaN outside each test set."""
        if name not in self._predictions:
            dataset = self.dataset
            predictions = np.full((len(dataset.folds), len(dataset.targets)), np.nan)
            for folds, search, test in self._splits:
                predictions[np.ix_(np.array(folds), test)] = self._fitted(name, search)[test]
            self._predictions[name] = predictions
        return self._predictions[name]

    def mean_prediction(self, name: str) -> np.ndarray:
        """Return a baseline's answer for each example, over the folds that test it, or else 0."""
        predictions = self.predictions(name)
        return np.nansum(predictions, axis=0) / np.maximum(np.isfinite(predictions).sum(axis=0), 1)

    def answers(self, names: list[str]) -> pd.DataFrame:
        """Return these baselines' scored answers, named in `baseline`. They have no seed."""
        examples = self.dataset.examples
        arrays = {
            "examples": examples.index.to_numpy(str),
            "speakers": examples["speaker"].to_numpy(str),
            "groups": self.dataset.groups,
            "targets": self.dataset.targets,
        }
        rows = []
        for name in names:
            for fold, predictions in zip(self.dataset.folds, self.predictions(name), strict=True):
                test = ~np.isnan(predictions)
                if test.any():
                    row = {"baseline": name, "fold": fold, "seed": np.nan}
                    row |= {column: values[test] for column, values in arrays.items()}
                    rows.append(row | {"predictions": predictions[test]})
        return scored(pd.DataFrame(rows), self.dataset.task) if rows else pd.DataFrame()

    def score(self, name: str, metric: str) -> float:
        """Return a baseline's mean score over the folds."""
        answers = self.answers([name])
        return float(answers[metric].mean()) if len(answers) else np.nan

    def overall_score(self, name: str) -> float:
        """Return a baseline's main metric over all speakers, cross-validated in parts of its own.

        The run's own folds may hide it: where each tests one site, the site predicts nothing.
        """
        return self._cross_validated(name, np.ones(len(self.dataset.targets), bool))

    def joint_score_without_and_with(self, scores: np.ndarray) -> tuple[float, float]:
        """Return the main metric of all rivals together, and of those with a model's scores.

        Both are cross-validated among the examples that have a score.
        """
        if not self.is_fitted(JOINT):
            return np.nan, np.nan
        tested = ~np.isnan(scores)
        column = standardized(np.nan_to_num(scores))[:, None]
        return self._cross_validated(JOINT, tested), self._cross_validated(JOINT, tested, column)

    def _cross_validated(self, name: str, among: np.ndarray, *extra: np.ndarray) -> float:
        dataset, scores = self.dataset, []
        for part in _own_parts(dataset):
            train, test = among & ~part, among & part
            if train.any() and test.any():
                search = TermSearch(self.terms, train, dataset.units)
                predictions = self._fitted(name, search, *extra)[test]
                scores.append(dataset.task.score(dataset.targets[test], predictions))
        return float(
            pd.Series([one[dataset.task.main_metric] for one in scores], dtype=float).mean()
        )

    @cached_property
    def _splits(self) -> list[tuple[list[int], TermSearch, np.ndarray]]:
        """For each fit: the folds that it answers for, its training examples and its test mask."""
        splits = []
        for folds, train, test in _train_and_test(self.dataset):
            if train.any():
                splits.append((folds, TermSearch(self.terms, train, self.dataset.units), test))
        return splits

    def _fitted(self, name: str, search: TermSearch, *extra: np.ndarray) -> np.ndarray:
        """Fit on the search's examples, with any `extra` columns, and predict for all."""
        dataset, train = self.dataset, search.rows
        targets = dataset.targets[train]
        if name == dataset.task.trivial_baseline:
            if len(dataset.other_training):
                targets = dataset.other_training["target"].to_numpy(float)
            return np.full(len(train), dataset.task.trivial_prediction(targets))
        among = np.array([name == JOINT or term.rivals == (name,) for term in self.terms], bool)
        weight = sum(term.weight for term, is_own in zip(self.terms, among, strict=True) if is_own)
        level = JOINING_LEVEL / (weight or 1)
        picks = search.select(targets[:, None], intercept(len(targets)), level, MOST_JOINING, among)
        features = [self._plain[name], *extra]
        for pick in picks:
            features.append(standardized(pick.columns) / np.sqrt(pick.columns.shape[1]))
        weights = dataset.task.example_weights(targets)  # as for the models
        return dataset.task.from_estimates(_ridge(np.hstack(features), train, targets, weights))


def _train_and_test(dataset: Dataset) -> Iterator[tuple[list[int], np.ndarray, np.ndarray]]:
    if (dataset.roles == "train").any():
        for number, fold in enumerate(dataset.folds):
            yield [number], dataset.roles[fold] == "train", dataset.roles[fold] == "test"
        return
    # A transfer tests everyone, so the test corpus's own baselines are cross-validated within it.
    for test in _own_parts(dataset):
        yield list(range(len(dataset.folds))), ~test, test


def _own_parts(dataset: Dataset) -> list[np.ndarray]:
    """Masks that deal the speakers into parts, in order of their targets."""
    means = np.bincount(dataset.units, dataset.targets) / np.bincount(dataset.units)
    parts = (np.argsort(np.argsort(means, kind="stable")) % OWN_PARTS)[dataset.units]
    return [parts == part for part in np.unique(parts)]


def _ridge(
    features: np.ndarray, train: np.ndarray, targets: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    centred = features - weights @ features[train] / weights.sum()
    mean = weights @ targets / weights.sum()
    weighted = centred[train].T * weights
    gram = weighted @ centred[train] + RIDGE_PENALTY * np.eye(features.shape[1])
    # Rounded, so that speakers with the same values tie exactly.
    return (mean + centred @ np.linalg.solve(gram, weighted @ (targets - mean))).round(10)
