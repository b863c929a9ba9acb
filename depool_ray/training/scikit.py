"""Trials of scikit-learn's estimators.

Such a model can be saved only by pickling, and loading a pickle runs its code. So a model's file
holds the training examples' columns and targets, and is fitted again from the same seed.
"""

import time
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import safetensors.numpy

from depool_ray.heads import scikit
from depool_ray.heads.linear import dense
from depool_ray.tasks import Task
from depool_ray.training.estimator import Features, Finished, failing_alone, single_fit_result
from depool_ray.training.pooled import EncoderFeatures, Matrix, Preparation, State, pool
from depool_ray.training.trial import Setup, Trial

# Not every estimator takes sparse columns, so only this many of the commonest terms are kept.
MOST_TERMS = 4000


class ScikitEstimator:
    """Fits scikit-learn's estimators on the CPU, without torch."""

    def fit_many(self, features: Features, task: Task, jobs: Sequence[Trial]) -> Iterator[Finished]:
        """Fit the trials one by one, on features that are pooled once for all of them."""
        pooled = pool(features)
        for trial in jobs:
            yield failing_alone(trial, partial(_fit_trial, trial, pooled))

    def predict(self, state: bytes, features: Features, setup: Setup) -> np.ndarray:
        """Return the stored model's prediction for every example."""
        model = safetensors.numpy.load(state)
        columns = Preparation.load(model, setup).columns(pool(features), setup)
        return _fit_and_predict(model, _scaled(columns, model["scale"]), setup)


def _fit_trial(trial: Trial, pooled: Sequence[EncoderFeatures]) -> Finished:
    started = time.perf_counter()
    setup, train = trial.setup, trial.train_examples
    preparation = Preparation.learn(pooled, setup, train, MOST_TERMS)
    columns, scale, _ = preparation.scaled(pooled, setup, train)
    scaled = _scaled(columns, scale)
    targets = np.array(trial.split.targets)
    model = {"scale": scale, "columns": scaled[train], "targets": targets[train]}
    result = single_fit_result(trial, _fit_and_predict(model, scaled, setup), started, {})
    stored = safetensors.numpy.save(preparation.state() | model) if trial.keep_model else None
    return Finished(trial, result, stored)


def _scaled(columns: Matrix, scale: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(dense(columns) * scale, np.float32)


def _fit_and_predict(model: State, columns: np.ndarray, setup: Setup) -> np.ndarray:
    estimator = setup.head.build_estimator(setup.task)
    scikit.seed_where_unset(estimator, setup.seed)
    estimator.fit(model["columns"].astype(float), model["targets"])
    return scikit.predictions(estimator, columns.astype(float))
