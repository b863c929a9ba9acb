"""Which speech trials train as a stack, how large the stacks are, and what is done if one fails.

Before a stack trains on a GPU, a small one is trained there and on the CPU, and compared. That
covers the kernels, the CUDA graphs and the optimiser on the card and driver that are there.
"""

import math
import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from depool_ray.backbones.embedder import is_out_of_memory
from depool_ray.backbones.precision import computing_in
from depool_ray.errors import describe
from depool_ray.heads.clips import WIDTH
from depool_ray.screen import warn
from depool_ray.tasks import Task
from depool_ray.training.estimator import Features, Finished
from depool_ray.training.speech_network import SpeechEstimator
from depool_ray.training.stacks.batch import FeatureBank, GeneratorMasks, HashedMasks, Masks
from depool_ray.training.stacks.model import POOLINGS
from depool_ray.training.stacks.trainer import StackTrainer, build_members, graph_rows
from depool_ray.training.trial import Inputs, Split, Trial

# Set this variable to 0 to train every trial alone.
SWITCH = "DEPOOL_RAY_STACK"
# On a CPU the other heads spend their time on arithmetic, which a stack does not save.
CPU_HEADS = ("mean",)
MOST_ON_CPU = 16
MOST_ON_GPU = 64
# The sizes of GRU whose weights fit the scan kernel's registers.
GRU_SIZES = (16, 32, 64, 128)
# Whether stacks passed their check in this process, by device, head and shape.
_checked: dict[Hashable, bool] = {}
CLIPS = (5, 1, 40, 3, 9, 2, 7, 4, 1, 6, 3, 8)
SPLIT = Split((0, 1) * 6, ("train",) * 6 + ("validation",) * 2 + ("test",) * 4)
# Rounding moves the curves by about 1e-6. A step that is skipped or repeated moves them by 1e-2.
TOLERANCE = 2e-3


class _Resident(NamedTuple):
    """The bank that is on the device, and what it was made from."""

    features: Features
    part: Hashable
    bank: FeatureBank


class StackingEstimator(SpeechEstimator):
    """Trains speech trials in stacks where that is faster, and otherwise one at a time."""

    def __init__(
        self, device: str = "cpu", gpu_share: float = 1, notify: Callable[[str], None] = warn
    ) -> None:
        super().__init__(device, gpu_share)
        self.notify = notify
        self.on_gpu = device != "cpu"
        self.builder = SpeechEstimator("cpu")
        self._resident: _Resident | None = None

    def fit_many(self, features: Features, task: Task, jobs: Sequence[Trial]) -> Iterator[Finished]:
        """Yield the trials of each stack as it ends, and then those that train alone."""
        alone = []
        groups: dict[Hashable, list[Trial]] = defaultdict(list)
        # Gaps and bounds come from a trial's own training examples, so it cannot share features.
        has_gaps = _has_gaps(jobs[0], features)
        for trial in jobs:
            if not has_gaps and not trial.recipe.bound and self._can_stack(trial):
                groups[_stack_key(trial)].append(trial)
            else:
                alone.append(trial)
        for waiting in groups.values():
            self._free_other_bank(waiting[0], features)
            if not self.on_gpu or self._gpu_is_ready(waiting[0], features):
                yield from self._fit_stacks(waiting, features)
            alone += waiting
        if alone:
            self._resident = None  # they bring their own copy of the features
        yield from super().fit_many(features, task, alone)

    def _can_stack(self, trial: Trial) -> bool:
        head = trial.head
        if os.environ.get(SWITCH) == "0":
            return False
        if not self.on_gpu:
            return head.builtin in CPU_HEADS
        if head.builtin == "bigru-attention":
            return head.args.get("hidden", 128) in GRU_SIZES
        return head.builtin in POOLINGS

    def _free_other_bank(self, trial: Trial, features: Features) -> None:
        """Keep the last stack's bank only if it holds just what this trial reads."""
        kept = self._resident
        if kept and (kept.features is not features or kept.part != _part_read(trial)):
            self._resident = None

    def _bank(self, trial: Trial, features: Features) -> FeatureBank:
        if self._resident is None:
            (member,) = build_members([trial], features, self.builder)
            bank = FeatureBank(member.learner.inputs, self.device)
            self._resident = _Resident(features, _part_read(trial), bank)
        return self._resident.bank

    def _gpu_is_ready(self, trial: Trial, features: Features) -> bool:
        """Say whether the features fit the card, and stacks like this one pass their check."""
        torch.cuda.empty_cache()
        needs_room = self._resident is None and trial.head.builtin != "mean"
        if needs_room and not self.features_fit(features):
            name = trial.inputs.backbone.name
            self._say_why_alone(trial, f"{name}'s features do not fit on it, and are streamed")
            return False
        layers, _, dim = features[0][0][0].shape
        recipe = trial.recipe
        mixing = "one layer" if isinstance(recipe.layers, int) else recipe.layers
        options = (recipe.task, recipe.standardize, recipe.shuffle_clips, mixing)
        key = (self.device, trial.head.key, layers, dim, options)
        if key not in _checked:
            cause = why_stacks_fail(trial, layers, dim, self.device)
            _checked[key] = cause is None
            if cause:
                self._say_why_alone(trial, f"a check of the faster way failed ({cause})")
        return _checked[key]

    def _fit_stacks(self, waiting: list[Trial], features: Features) -> Iterator[Finished]:
        """Train trials from `waiting`, removing each. Those that stay there must train alone."""
        bank = None
        size = MOST_ON_GPU
        while waiting:
            try:
                if bank is None:
                    bank = self._bank(waiting[0], features)
                    size = self._stack_size(bank, waiting[0])
                stacks_left = math.ceil(len(waiting) / size)
                size = math.ceil(len(waiting) / stacks_left)  # no small stack at the end
                finished = self._fit_stack(waiting[:size], features, bank)
            except Exception as error:
                is_full = isinstance(error, RuntimeError) and is_out_of_memory(error)
                if is_full and bank is not None and size > 1:
                    size //= 2
                    continue
                # Training alone shows whose fault it was, and streams features that do not fit.
                if self.on_gpu:
                    self._say_why_alone(waiting[0], describe(error))
                return
            del waiting[:size]
            yield from finished

    def _fit_stack(
        self, trials: Sequence[Trial], features: Features, bank: FeatureBank
    ) -> list[Finished]:
        members = build_members(trials, features, self.builder)
        if len(members) == 1 and not self.on_gpu:
            # Train it twice over: torch's routines for a stack of one round differently, and a
            # trial's result must not depend on how many others were trained with it.
            members *= 2
        masks: Masks
        if self.on_gpu:
            masks = HashedMasks([member.trial.seed for member in members], self.device)
        else:
            masks = GeneratorMasks([member.generator_state for member in members])
        with computing_in("fp32", torch.device(self.device)):
            return StackTrainer(members, bank, masks).run()[: len(trials)]

    def _stack_size(self, bank: FeatureBank, trial: Trial) -> int:
        """Return how many trials fill half of the card's free memory, by a generous estimate."""
        if not self.on_gpu:
            return MOST_ON_CPU
        slots = bank.slots(trial.recipe.batch_size)
        dim = bank.values.shape[2]
        rows = graph_rows(int(np.sort(bank.host_lengths)[-slots:].sum()) + 1)
        # Kept for the backward pass: a few copies of the mixed row, the GRU's gates, and the
        # statistical head's copy of the row for each slot.
        values_per_row = 6 * dim + 60 * WIDTH + 4 * WIDTH * slots
        weights = dim * WIDTH + 10**6
        bytes_per_trial = 4 * (rows * values_per_row + 6 * weights)
        return max(1, min(MOST_ON_GPU, int(self.free_bytes() / 2 / bytes_per_trial)))

    def _say_why_alone(self, trial: Trial, cause: str) -> None:
        self.notify(f"trials of '{trial.head.name}' train one at a time on this GPU: {cause}.")


def _stack_key(trial: Trial) -> Hashable:
    """Return what the trials of one stack must have in common. Each picks its own epoch."""
    batches = math.ceil(len(trial.train_examples) / trial.recipe.batch_size)
    return trial.head.key, replace(trial.recipe, select="loss"), batches


def _part_read(trial: Trial) -> Hashable:
    """Return whether the trial reads only the examples' means, and its one layer if it has one."""
    layers = trial.recipe.layers
    return trial.head.builtin == "mean", layers if isinstance(layers, int) else None


def _has_gaps(trial: Trial, features: Features) -> bool:
    if not trial.inputs.backbone.encoders[0].needs_standardizing:
        return False
    return any(np.isnan(array).any() for array, _ in features[0])


def why_stacks_fail(trial: Trial, layers: int, dim: int, device: str) -> str | None:
    """Try a stack with this trial's head and options. Return what went wrong, or None.

    Kernels are compiled for a shape, so the random features have the real `layers` and `dim`.
    """
    try:
        difference = stack_difference(trial, layers, dim, device)
    except Exception as error:  # a missing compiler, an old card or a refused graph, say
        return describe(error)
    if not difference <= TOLERANCE:
        return f"its results differ from the CPU's by {difference:.2g}"
    return None


def stack_difference(trial: Trial, layers: int, dim: int, device: str) -> float:
    """Return the largest relative difference between the device's training curves and the CPU's."""
    generator = np.random.default_rng(0)
    arrays = [generator.standard_normal((layers, clips, dim), np.float32) for clips in CLIPS]
    features: Features = [[(array, {}) for array in arrays]]
    inputs = Inputs(trial.inputs.backbone, tuple(map(str, range(len(CLIPS)))))
    recipe = replace(
        trial.recipe,
        protocol="validation",
        epochs=2,
        batch_size=4,
        learning_rate=1e-4,
        weight_decay=1e-4,
    )
    trials = [Trial(inputs, SPLIT, trial.head, recipe, seed, keep_model=False) for seed in (0, 1)]
    expected = _curves(trials, features, "cpu")
    found = _curves(trials, features, device)
    return float(np.max(np.abs(found - expected) / np.abs(expected).clip(min=1e-2)))


def _curves(trials: list[Trial], features: Features, device: str) -> np.ndarray:
    """Train a stack, with dropout masks that are the same on any device."""
    members = build_members(trials, features, SpeechEstimator())
    bank = FeatureBank(members[0].learner.inputs, device)
    masks = HashedMasks([trial.seed for trial in trials], device)
    with computing_in("fp32", torch.device(device)):
        finished = StackTrainer(members, bank, masks).run()
    curves = []
    for _, result, _ in finished:
        if result.cause:
            raise FloatingPointError(result.cause)
        for name in ("loss", "gradient_norm", "validation_loss", "test_loss"):
            curves.append(result.history[name])
    return np.array(curves)
