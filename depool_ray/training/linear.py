"""Trials of the linear head: pool each example, standardize, and let validation pick a penalty."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import safetensors.numpy

from depool_ray.corpora.features.cells import mean_of_known
from depool_ray.heads.linear import REGRESSIONS, fit_penalties
from depool_ray.store.records import TrialResult
from depool_ray.tasks import Task
from depool_ray.training.estimator import Features, Finished, failing_alone, history_row, scored
from depool_ray.training.trial import Setup, Trial

# A column that varies less than this, relative to its size, is constant but for rounding.
CONSTANT = 1e-6


class PooledFeatures:
    """Each example's mean over its clips. A layer is read once, when it is first needed."""

    def __init__(self, features: Features) -> None:
        self.arrays = [array for array, _ in features[0]]
        self.layers = len(self.arrays[0])
        self.by_layer: dict[int, np.ndarray] = {}
        self.by_choice: dict[str | int, np.ndarray] = {}

    def layer(self, number: int) -> np.ndarray:
        """Return `[examples, dim]`. A value is NaN where all the example's clips lack it."""
        if number not in self.by_layer:
            means = [mean_of_known(array[number]) for array in self.arrays]
            self.by_layer[number] = np.stack(means)
        return self.by_layer[number]

    def columns(self, layers: str | int) -> np.ndarray:
        """Return `[examples, columns]`: one layer, the mean of all, or all side by side."""
        if isinstance(layers, int):
            return self.layer(layers)
        if layers not in self.by_choice:
            every = [self.layer(number) for number in range(self.layers)]
            joined = np.mean(every, axis=0) if layers == "uniform" else np.hstack(every)
            self.by_choice[layers] = joined
        return self.by_choice[layers]


@dataclass(frozen=True)
class LinearModel:
    """output = (columns - mean) . weights + intercept, with a missing value taken as the mean."""

    mean: np.ndarray
    weights: np.ndarray
    """Already divided by each column's deviation."""
    intercept: np.ndarray

    def outputs(self, columns: np.ndarray) -> np.ndarray:
        """Return the weighted sum for each row of `columns`."""
        return _centred(columns, self.mean) @ self.weights + self.intercept


class LinearEstimator:
    """Fits the linear head on the CPU, without torch."""

    def fit_many(self, features: Features, task: Task, jobs: Sequence[Trial]) -> Iterator[Finished]:
        """Fit the trials one by one, on features that are pooled once for all of them."""
        pooled = PooledFeatures(features)
        for trial in jobs:
            yield failing_alone(trial, partial(_fit_trial, trial, task, pooled))

    def predict(self, state: bytes, features: Features, setup: Setup) -> np.ndarray:
        """Return the stored model's prediction for every example."""
        model = LinearModel(**safetensors.numpy.load(state))
        columns = PooledFeatures(features).columns(setup.recipe.layers)
        return REGRESSIONS[setup.task.regression].predictions(model.outputs(columns))


def _fit_trial(trial: Trial, task: Task, pooled: PooledFeatures) -> Finished:
    started = time.perf_counter()
    columns = pooled.columns(trial.recipe.layers)
    targets = np.array(trial.split.targets)
    train = trial.train_examples
    penalty, model = _choose_and_fit(trial, columns, targets)
    regression = REGRESSIONS[task.regression](targets[train])
    outputs = model.outputs(columns)
    row = {"loss": regression.loss(outputs[train], targets[train]), "penalty": penalty}
    records = {}
    for role, positions in trial.scored_examples.items():
        if not np.isfinite(outputs[positions]).all():
            raise FloatingPointError("the linear head's predictions are not finite")
        records[role] = scored(trial, positions, regression.predictions(outputs[positions]))
        row |= history_row(task, role, records[role].scores)
        row[f"{role}_loss"] = regression.loss(outputs[positions], targets[positions])
    result = TrialResult(
        epoch=1,
        seconds=time.perf_counter() - started,
        test=records["test"],
        validation=records.get("validation"),
        history={name: [value] for name, value in row.items()},
        parameters=len(model.weights) + 1,
        head_parameters=len(model.weights) + 1,
    )
    stored = safetensors.numpy.save(vars(model)) if trial.keep_model else None
    return Finished(trial, result, stored)


def _choose_and_fit(
    trial: Trial, columns: np.ndarray, targets: np.ndarray
) -> tuple[float, LinearModel]:
    """Return the penalty with the lowest validation loss, and its model. The strongest wins a tie.

    Under `paper` that penalty is then fitted again, on the training and validation examples.
    """
    train = trial.split.having("train")
    validation = trial.split.having("validation")
    penalties = trial.head.build().penalties
    if not validation:
        penalties = [penalties[len(penalties) // 2]]
    models = _fit_models(trial, columns[train], targets[train], penalties)
    if not validation:
        return penalties[0], models[0]
    regression = REGRESSIONS[trial.task.regression](targets[train])
    centred = _centred(columns[validation], models[0].mean)
    losses = []
    for model in models:
        outputs = centred @ model.weights + model.intercept
        losses.append(regression.loss(outputs, targets[validation]))
    best = int(np.argmin(losses))
    if trial.recipe.protocol == "validation":
        return penalties[best], models[best]
    both = trial.train_examples
    (refitted,) = _fit_models(trial, columns[both], targets[both], [penalties[best]])
    return penalties[best], refitted


def _fit_models(
    trial: Trial, columns: np.ndarray, targets: np.ndarray, penalties: Sequence[float]
) -> list[LinearModel]:
    """Standardize the training examples' columns, and return a model for each penalty."""
    # Models are stored in fp32. Rounding now makes a stored model give the trial's predictions.
    mean = np.nan_to_num(mean_of_known(columns)).astype(np.float32)
    standardized = _centred(columns, mean)
    deviation = np.sqrt(np.einsum("ec,ec->c", standardized, standardized) / len(columns))
    varies = deviation > CONSTANT * np.abs(mean)
    scale = np.divide(1, deviation, out=np.zeros_like(deviation), where=varies)
    standardized *= scale
    regression = REGRESSIONS[trial.task.regression](targets)
    weights, intercepts = fit_penalties(regression, standardized, penalties)
    weights = (weights * scale).astype(np.float32)
    return [
        LinearModel(mean, weights[row], intercepts[row : row + 1]) for row in range(len(penalties))
    ]


def _centred(columns: np.ndarray, mean: np.ndarray) -> np.ndarray:
    centred = columns - mean
    centred[np.isnan(centred)] = 0
    return centred
