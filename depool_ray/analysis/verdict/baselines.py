"""What each rival predicts by itself, on the same folds as the trials. No test rests on these."""

import numpy as np
import pandas as pd

from depool_ray.analysis.scores.answers import scored
from depool_ray.analysis.verdict.dataset import Dataset
from depool_ray.analysis.verdict.regression import standardized
from depool_ray.analysis.verdict.rivals import JOINT, Rival
from depool_ray.analysis.verdict.terms import Screen, Term, plain_columns

RIDGE_PENALTY = 2.0
# A term of a rival that is unrelated to the target joins its baseline this often.
JOINING_LEVEL = 0.2


class Baselines:
    """A baseline for each rival, and one for all together.

    It is a ridge regression on the rival's plain columns, and on the terms that the fold's training
    examples support. Each is fitted when it is first asked for.
    """

    def __init__(self, dataset: Dataset, rivals: list[Rival], terms: list[Term]) -> None:
        self._dataset, self._terms = dataset, terms
        self._predictions: dict[str, np.ndarray] = {}
        self._members: dict[str, list[Rival]] = {}
        for rival in rivals:
            if rival.predictions is None:
                self._members[rival.name] = [rival]
            else:
                self._predictions[rival.name] = rival.predictions
        self.names = [dataset.task.trivial_baseline, *[rival.name for rival in rivals]]
        """The trivial baseline, each rival, and the joint baseline if it joins several."""
        if len(self._members) > 1:
            self._members[JOINT] = [rival for rival in rivals if rival.predictions is None]
            self.names.append(JOINT)

    def predictions(self, name: str) -> np.ndarray:
        """Return a baseline's answers, `[folds, examples]`, with NaN outside each test set."""
        dataset = self._dataset
        if name not in self._predictions:
            predictions = np.full((len(dataset.folds), len(dataset.targets)), np.nan)
            if (dataset.roles == "train").any():
                for row, roles in zip(predictions, dataset.roles[dataset.folds], strict=True):
                    if (roles == "train").any():
                        row[roles == "test"] = self._fitted(name, roles == "train")[roles == "test"]
            else:  # a transfer tests everyone, so its baselines are cross-validated within it
                for part in dataset.own_parts:
                    predictions[:, part] = self._fitted(name, ~part)[part]
            self._predictions[name] = predictions
        return self._predictions[name]

    def answers(self, names: list[str]) -> pd.DataFrame:
        """Return these baselines' scored answers, named in `baseline`. They have no seed."""
        dataset = self._dataset
        arrays = {
            "examples": dataset.examples.index.to_numpy(str),
            "speakers": dataset.examples["speaker"].to_numpy(str),
            "groups": dataset.groups,
            "targets": dataset.targets,
        }
        rows = []
        for name in names:
            for fold, predictions in zip(dataset.folds, self.predictions(name), strict=True):
                test = ~np.isnan(predictions).reshape(len(predictions), -1).any(axis=1)
                if test.any():
                    row = {"baseline": name, "fold": fold, "seed": np.nan}
                    row |= {column: values[test] for column, values in arrays.items()}
                    rows.append(row | {"predictions": predictions[test]})
        return scored(pd.DataFrame(rows), dataset.task) if rows else pd.DataFrame()

    def score(self, name: str, metric: str) -> float:
        """Return a baseline's mean score over the folds."""
        tests = [(~np.isnan(predictions), predictions) for predictions in self.predictions(name)]
        return self._mean_score(tests, metric)

    def overall_score(self, name: str) -> float:
        """Return a baseline's main metric over all speakers. NaN for a control.

        The run's own folds may hide it: where each tests one site, the site predicts nothing.
        """
        if name not in self._members:
            return np.nan
        tests = [(part, self._fitted(name, ~part)) for part in self._dataset.own_parts]
        return self._mean_score(tests, self._dataset.task.main_metric)

    def _mean_score(self, tests: list[tuple[np.ndarray, np.ndarray]], metric: str) -> float:
        """Takes each test set's mask, with predictions for all examples."""
        task, targets, scores = self._dataset.task, self._dataset.targets, []
        for test, predictions in tests:
            if test.any():
                scores.append(task.score(targets[test], predictions[test])[metric])
        return float(pd.Series(scores, dtype=float).mean())

    def _fitted(self, name: str, train: np.ndarray) -> np.ndarray:
        """Fit on the examples in the mask `train`, and predict for all."""
        dataset, task = self._dataset, self._dataset.task
        targets = dataset.targets[train]
        if name == task.trivial_baseline:
            if len(dataset.other_training):
                targets = dataset.other_training["target"].to_numpy(float)
            return np.full(len(train), task.trivial_prediction(targets))
        members = self._members[name]
        columns = [plain_columns(rival, dataset.units) / np.sqrt(len(members)) for rival in members]
        names = {rival.name for rival in members}
        own = [term for term in self._terms if names >= set(term.rivals)]
        screen = Screen(own, train, dataset.units[train], np.ones(len(targets)))
        for term in screen.passing(targets, JOINING_LEVEL / screen.families):
            columns.append(standardized(term.columns) / np.sqrt(term.columns.shape[1] or 1))
        weights = task.example_weights(targets)  # as for the models
        return task.from_estimates(_ridge(np.hstack(columns), train, targets, weights))


def _ridge(
    features: np.ndarray, train: np.ndarray, targets: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    centred = features - weights @ features[train] / weights.sum()
    mean = weights @ targets / weights.sum()
    weighted = centred[train].T * weights
    gram = weighted @ centred[train] + RIDGE_PENALTY * np.eye(features.shape[1])
    # Rounded, so that speakers with the same values tie exactly.
    return (mean + centred @ np.linalg.solve(gram, weighted @ (targets - mean))).round(10)
