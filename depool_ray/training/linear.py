"""Trials of the linear head: prepare each example's columns, pick a penalty, and fit."""

import time
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import safetensors.numpy

from depool_ray.heads.linear import REGRESSIONS, dense, fit_penalties, in_span, outputs_of
from depool_ray.tasks import Task
from depool_ray.training.estimator import Features, Finished, failing_alone, single_fit_result
from depool_ray.training.pooled import EncoderFeatures, Matrix, Preparation, pool
from depool_ray.training.trial import Setup, Trial

INNER_FOLDS = 5
# With this many validation examples, their loss alone is steady enough to pick a penalty.
ENOUGH_TO_PICK = 100


class LinearEstimator:
    """Fits the linear head on the CPU, without torch."""

    def fit_many(self, features: Features, task: Task, jobs: Sequence[Trial]) -> Iterator[Finished]:
        """Fit the trials one by one, on features that are pooled once for all of them."""
        pooled = pool(features)
        for trial in jobs:
            yield failing_alone(trial, partial(_fit_trial, trial, pooled))

    def predict(self, state: bytes, features: Features, setup: Setup) -> np.ndarray:
        """Return the stored model's prediction for every example."""
        model = safetensors.numpy.load(state)
        columns = Preparation.load(model, setup).columns(pool(features), setup)
        outputs = columns @ model["weights"].T + model["intercept"]
        return REGRESSIONS[setup.task.regression].predictions(outputs)


class Fits:
    """A model for each penalty, fitted to the examples at the positions `train`."""

    def __init__(
        self,
        trial: Trial,
        pooled: Sequence[EncoderFeatures],
        train: list[int],
        penalties: Sequence[float],
    ) -> None:
        self.trial, self.train = trial, train
        self.targets = np.array(trial.split.targets)
        self.regression = REGRESSIONS[trial.task.regression](self.targets[train])
        self.preparation = Preparation.learn(pooled, trial.setup, train)
        columns, scale, variance = self.preparation.scaled(pooled, trial.setup, train)
        self.strengths = [penalty * variance for penalty in penalties]
        self.scaled: Matrix = columns[train] * scale[None]
        weights, self.intercepts = fit_penalties(self.regression, self.scaled, self.strengths)
        self.weights = (weights * scale).astype(np.float32, order="C")  # as safetensors needs
        self.outputs = outputs_of(columns, self.weights, self.intercepts)
        """`[penalties, examples]`, and with many classes an axis of those."""

    def losses(self, positions: list[int]) -> np.ndarray:
        """Return each penalty's mean loss on these examples."""
        targets = self.targets[positions]
        return np.array([self.regression.loss(one[positions], targets) for one in self.outputs])

    def inner_losses(self) -> np.ndarray:
        """Return each penalty's mean loss in a cross-validation over the training speakers."""
        targets = self.targets[self.train]
        speakers = self.trial.inputs.speakers_at(self.train)
        # Speakers are dealt to the folds in order of their target, which balances the folds.
        in_order = dict.fromkeys(speakers[at] for at in np.argsort(targets, kind="stable"))
        fold_of = {speaker: place % INNER_FOLDS for place, speaker in enumerate(in_order)}
        folds = np.array([fold_of[speaker] for speaker in speakers])
        is_wide = self.scaled.shape[1] > len(targets)
        columns = in_span(self.scaled)[0] if is_wide else dense(self.scaled)
        outputs = np.empty((len(self.strengths), len(targets), *self.regression.shape))
        for fold in np.unique(folds):
            rest = folds != fold
            if len(np.unique(targets[rest])) < max(len(self.trial.task.classes), 2):
                return np.zeros(len(self.strengths))
            regression = type(self.regression)(targets[rest])
            weights, intercepts = fit_penalties(regression, columns[rest], self.strengths)
            outputs[:, ~rest] = outputs_of(columns[~rest], weights, intercepts)
        return np.array([self.regression.loss(one, targets) for one in outputs])


def _fit_trial(trial: Trial, pooled: Sequence[EncoderFeatures]) -> Finished:
    started = time.perf_counter()
    penalty, fits, best = _choose_and_fit(trial, pooled)
    history = {"loss": fits.losses(trial.train_examples)[best], "penalty": penalty}
    for role, positions in trial.scored_examples.items():
        history[f"{role}_loss"] = fits.losses(positions)[best]
    predictions = fits.regression.predictions(fits.outputs[best])
    parameters = fits.weights[best].size + fits.intercepts[best].size
    result = single_fit_result(trial, predictions, started, history, parameters)
    model = {"weights": fits.weights[best], "intercept": np.array(fits.intercepts[best], ndmin=1)}
    stored = safetensors.numpy.save(fits.preparation.state() | model) if trial.keep_model else None
    return Finished(trial, result, stored)


def _choose_and_fit(trial: Trial, pooled: Sequence[EncoderFeatures]) -> tuple[float, Fits, int]:
    """Return the penalty with the lowest held-out loss, some fits, and its place among them.

    The strongest wins a tie. Under `paper` it is then fitted again, with the validation examples.
    """
    train = trial.split.having("train")
    validation = trial.split.having("validation")
    penalties = trial.head.build().penalties
    if not validation or len(penalties) == 1:
        middle = penalties[len(penalties) // 2]
        return middle, Fits(trial, pooled, trial.train_examples, [middle]), 0
    fits = Fits(trial, pooled, train, penalties)
    losses = fits.losses(validation)
    if not trial.inputs.backbone.is_made_of_clips and len(validation) < ENOUGH_TO_PICK:
        losses = len(validation) * losses + len(train) * fits.inner_losses()
    best = int(np.argmin(losses))
    if trial.recipe.protocol == "validation":
        return penalties[best], fits, best
    return penalties[best], Fits(trial, pooled, trial.train_examples, [penalties[best]]), 0
