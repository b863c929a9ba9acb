"""What the speech and the text estimator share: seeding, the card's memory, and stored models."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from depool_ray.backbones.embedder import is_out_of_memory
from depool_ray.backbones.precision import computing_in
from depool_ray.store.records import TrialResult
from depool_ray.tasks import Task
from depool_ray.training.estimator import RESIDENT_SHARE, Features, Finished, failing_alone, scored
from depool_ray.training.loop import Learner, Progress, evaluate, fit
from depool_ray.training.trial import Setup, Trial
from depool_ray.usercode import seeded

# A stored model keeps its objective's state, such as the scale of the scores, under this prefix.
TARGET_PREFIX = "target."


class NetworkEstimator(ABC):
    """Trains torch models epoch by epoch. A subclass says how a trial's model is built."""

    def __init__(self, device: str = "cpu", gpu_share: float = 1) -> None:
        self.device = device
        self.gpu_share = gpu_share

    @abstractmethod
    def make_learner(self, trial: Trial, features: Features, resident: bool = True) -> Learner:
        """Return the trial's model with its inputs, ready to train.

        `resident` moves the features to the device at once, rather than batch by batch.
        """

    @abstractmethod
    def load_learner(
        self, setup: Setup, features: Features, state: Mapping[str, Tensor]
    ) -> Learner:
        """Return a stored model with its inputs."""

    def fit_many(self, features: Features, task: Task, jobs: Sequence[Trial]) -> Iterator[Finished]:
        """Train the trials one after another."""
        for trial in jobs:
            yield failing_alone(trial, partial(self.fit_one, trial, features))

    def fit_one(self, trial: Trial, features: Features) -> Finished:
        """Train one trial, with its features on the card if they fit.

        If the card fills all the same, the trial starts again and streams them, with equal results.
        """
        try:
            if self.features_fit(features):
                try:
                    return self._train(trial, features, resident=True)
                except RuntimeError as error:  # leaving the handler frees the attempt's tensors
                    if not is_out_of_memory(error):
                        raise
            return self._train(trial, features, resident=False)
        finally:
            torch.cuda.empty_cache()

    def predict(self, state: bytes, features: Features, setup: Setup) -> np.ndarray:
        """Return the stored model's prediction for every example."""
        weights, target_state = {}, {}
        for name, value in safetensors.torch.load(state).items():
            if name.startswith(TARGET_PREFIX):
                target_state[name.removeprefix(TARGET_PREFIX)] = value.item()
            else:
                weights[name] = value
        # Seeded as in training, since a user's head may hold random values outside its state.
        with seeded(setup.seed), computing_in("fp32", torch.device(self.device)):
            learner = self.load_learner(setup, features, weights)
            outputs, _ = evaluate(
                learner, range(len(setup.inputs.speakers)), setup.recipe.batch_size
            )
        return setup.task.predictions(outputs, target_state)

    def features_fit(self, features: Features) -> bool:
        """Say whether the features may stay on the device."""
        if self.device == "cpu":
            return True
        size = 0
        for of_encoder in features:
            size += sum(array.nbytes for array, _ in of_encoder)
        return size <= RESIDENT_SHARE * self.free_bytes()

    def free_bytes(self) -> float:
        """Return how much of the card's memory this worker may still take."""
        free, total = torch.cuda.mem_get_info()
        return min(free, total * self.gpu_share)

    def _train(self, trial: Trial, features: Features, resident: bool) -> Finished:
        with seeded(trial.seed), computing_in("fp32", torch.device(self.device)):
            learner = self.make_learner(trial, features, resident)
            started = time.perf_counter()
            progress = fit(learner, trial)
        return conclude(trial, learner, progress, time.perf_counter() - started)


def conclude(trial: Trial, learner: Learner, progress: Progress, seconds: float) -> Finished:
    """Return a trial's result and model, from a learner that is at its chosen epoch."""
    records = {}
    for role, positions in trial.scored_examples.items():
        records[role] = scored(trial, positions, progress.best_predictions[role])
    trained = [weight for weight in learner.model.parameters() if weight.requires_grad]
    result = TrialResult(
        epoch=progress.best_epoch,
        seconds=seconds,
        test=records["test"],
        validation=records.get("validation"),
        history=dict(progress.history),
        parameters=sum(weight.numel() for weight in trained),
        **learner.describe(trial.train_examples),
    )
    if not trial.keep_model:
        return Finished(trial, result)
    # Copies, since safetensors refuses tensors that share memory, as cuDNN's GRU weights do.
    state = {
        name: value.cpu().clone(memory_format=torch.contiguous_format)
        for name, value in learner.state().items()
    }
    for name, number in progress.objective.state().items():
        state[TARGET_PREFIX + name] = torch.tensor(number, dtype=torch.float64)
    return Finished(trial, result, safetensors.torch.save(state))
