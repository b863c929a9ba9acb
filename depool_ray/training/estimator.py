"""What every kind of model offers, and the helpers that they share. Imports no torch."""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from depool_ray.errors import BadInput, Unavailable, describe, is_device_error
from depool_ray.store.node_cache import Mapped
from depool_ray.store.records import Predictions, TrialResult
from depool_ray.tasks import Task
from depool_ray.training.trial import Setup, Trial

# The part of a worker's share of the card that features may fill.
RESIDENT_SHARE = 0.7
Features = Sequence[Sequence[Mapped]]
"""Per encoder and example: the stored array `[layers, clips, dim]`, and the note stored with it."""


class Finished(NamedTuple):
    """A trial that has ended, well or badly."""

    trial: Trial
    result: TrialResult
    model: bytes | None = None
    """The content of its safetensors file. None if it failed or was not to be kept."""


class Estimator(Protocol):
    """A kind of model: the speech networks, the text networks, `linear`, or scikit-learn's."""

    def fit_many(self, features: Features, task: Task, jobs: Sequence[Trial]) -> Iterator[Finished]:
        """Fit trials that share these features, and yield each as it ends, in any order.

        No trial's result depends on which others came with it, beyond rounding.
        """

    def predict(self, state: bytes, features: Features, setup: Setup) -> np.ndarray:
        """Return a prediction for every example of the setup's inputs, from a stored model."""


def failing_alone(trial: Trial, work: Callable[[], Finished]) -> Finished:
    """Return what `work` returns, or the trial's failed result if it raises.

    An error that would strike every later trial as well is raised instead.
    """
    try:
        return work()
    except (BadInput, Unavailable):
        raise
    except Exception as error:
        if is_device_error(error):
            raise
        return Finished(trial, TrialResult.failure(describe(error)))


def scored(trial: Trial, positions: Sequence[int], predictions: np.ndarray) -> Predictions:
    """Return the record of a trial's predictions for the examples at these positions."""
    targets = [trial.split.targets[position] for position in positions]
    return Predictions(
        examples=[trial.inputs.speakers[position] for position in positions],
        targets=targets,
        values=predictions.tolist(),
        scores=trial.task.score(np.array(targets), predictions),
    )


def history_row(task: Task, role: str, scores: dict[str, float]) -> dict[str, float]:
    """Return the scores that a history keeps, under names such as `validation_auc`."""
    return {f"{role}_{name}": scores[name] for name in task.history_scores}


def single_fit_result(
    trial: Trial,
    predictions: np.ndarray,
    started: float,
    history: dict[str, float],
    parameters: int | None = None,
) -> TrialResult:
    """Return the result of a model without epochs, from its prediction for every example."""
    records = {}
    for role, positions in trial.scored_examples.items():
        if not np.isfinite(predictions[positions]).all():
            raise FloatingPointError("the head's predictions are not finite")
        records[role] = scored(trial, positions, predictions[positions])
        history = history | history_row(trial.task, role, records[role].scores)
    return TrialResult(
        epoch=1,
        seconds=time.perf_counter() - started,
        test=records["test"],
        validation=records.get("validation"),
        history={name: [value] for name, value in history.items()},
        parameters=parameters,
        head_parameters=parameters,
    )
