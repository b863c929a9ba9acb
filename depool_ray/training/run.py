"""Running trials and stored models: features in, results out. Only a network imports torch."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from depool_ray.screen import Notify, warn
from depool_ray.store.records import TrialResult
from depool_ray.tasks import Task
from depool_ray.training.estimator import (
    Estimator,
    Features,
    Finished,
    failing_alone,
    scored,
)
from depool_ray.training.trial import Setup, Trial

# Trials travel to a worker in groups, since handing one over costs more than a small trial.
MOST_NETWORKS_PER_GROUP = 32
MOST_NETWORKS_PER_GPU_GROUP = 64
MOST_SINGLE_FITS_PER_GROUP = 250
# A group of networks reads about this many bytes of features in all: some ten seconds on a CPU.
BYTES_PER_GROUP = 20 * 10**9
# An epoch's fixed costs for one example, as the bytes that could be read in that time.
BYTES_PER_EXAMPLE = 200_000


def _linear(device: str, gpu_share: float, notify: Notify) -> Estimator:
    from depool_ray.training.linear import LinearEstimator

    return LinearEstimator()


def _scikit(device: str, gpu_share: float, notify: Notify) -> Estimator:
    from depool_ray.training.scikit import ScikitEstimator

    return ScikitEstimator()


def _token_network(device: str, gpu_share: float, notify: Notify) -> Estimator:
    from depool_ray.training.text_network import TextEstimator

    return TextEstimator(device, gpu_share)


def _clip_network(device: str, gpu_share: float, notify: Notify) -> Estimator:
    from depool_ray.training.stacks.estimator import StackingEstimator

    return StackingEstimator(device, gpu_share, notify)


ESTIMATORS: dict[str, Callable[[str, float, Notify], Estimator]] = {
    "linear": _linear,
    "scikit": _scikit,
    "token-network": _token_network,
    "clip-network": _clip_network,
}
"""By the name in a head's `method`. Each imports its code only when it is first needed."""


class TrialRunner:
    """Runs one group of trials after another, and keeps its work on features for the next group.

    `load_model` takes a trial's key and returns its stored model, which transfers need. `notify`
    shows a line to the user.
    """

    def __init__(
        self,
        device: str = "cpu",
        gpu_share: float = 1,
        load_model: Callable[[str], bytes] | None = None,
        notify: Notify = warn,
    ) -> None:
        self.device = device
        self.gpu_share = gpu_share
        self.load_model = load_model
        self.notify = notify
        self._features: Features | None = None
        self._estimators: dict[str, Estimator] = {}

    def run(self, trials: Sequence[Trial], features: Features) -> Iterator[Finished]:
        """Run trials that share their inputs, and yield (trial, result, model) as each ends.

        A trial that raises gets a failed result, and the others go on. Only BadInput,
        Unavailable and torch.AcceleratorError are raised.
        """
        if features is not self._features:
            self._features = features
            self._estimators.clear()
        groups: dict[tuple[str, Task], list[Trial]] = defaultdict(list)
        for trial in trials:
            if trial.trained_by:
                assert self.load_model is not None
                transfer = partial(_transfer, trial, self.load_model, features, self.device)
                yield failing_alone(trial, transfer)
            else:
                groups[trial.head.method.estimator, trial.task].append(trial)
        for (name, task), jobs in groups.items():
            if name not in self._estimators:
                self._estimators[name] = ESTIMATORS[name](self.device, self.gpu_share, self.notify)
            yield from self._estimators[name].fit_many(features, task, jobs)


def run_trials(
    trials: Sequence[Trial],
    features: Features,
    device: str = "cpu",
    gpu_share: float = 1,
    load_model: Callable[[str], bytes] | None = None,
    notify: Notify = warn,
) -> Iterator[Finished]:
    """Run one group of trials that share their inputs. TrialRunner explains the arguments."""
    return TrialRunner(device, gpu_share, load_model, notify).run(trials, features)


def predict_with(setup: Setup, model: bytes, features: Features, device: str = "cpu") -> np.ndarray:
    """Return a stored model's prediction for every example of the setup's inputs."""
    estimator = ESTIMATORS[setup.head.method.estimator](device, 1, warn)
    return estimator.predict(model, features, setup)


def trials_per_group(trial: Trial, on_gpu: bool = False) -> int:
    """Return how many trials like this one should go to a worker together."""
    if trial.recipe.finetune:
        return 1
    if not trial.head.is_network:
        return (
            MOST_SINGLE_FITS_PER_GROUP
            if trial.head.builtin == "linear"
            else MOST_NETWORKS_PER_GROUP
        )
    if trial.trained_by:
        return MOST_NETWORKS_PER_GROUP
    if trial.inputs.backbone.gives == "tokens" and trial.head.builtin != "b":
        return 1  # attention over every token costs far more than reading the states
    if on_gpu:
        return MOST_NETWORKS_PER_GPU_GROUP
    epoch_bytes = BYTES_PER_EXAMPLE * len(trial.inputs.speakers)
    if trial.head.builtin != "mean":  # which reads the clips once, and not in every epoch
        epoch_bytes += trial.inputs.size
    fitting = BYTES_PER_GROUP // max(1, epoch_bytes * trial.recipe.epochs)
    return max(1, min(fitting, MOST_NETWORKS_PER_GROUP))


def _transfer(
    trial: Trial, load_model: Callable[[str], bytes], features: Features, device: str
) -> Finished:
    """Score the test examples with another trial's model, whose scaling is stored in it."""
    started = time.perf_counter()
    assert trial.trained_by is not None
    model = load_model(trial.trained_by.key)
    positions = trial.split.having("test")
    predictions = predict_with(trial.setup, model, features, device)[positions]
    if not np.isfinite(predictions).all():
        raise FloatingPointError("the model's predictions for this corpus are not finite")
    test = scored(trial, positions, predictions)
    return Finished(trial, TrialResult(seconds=time.perf_counter() - started, test=test))
