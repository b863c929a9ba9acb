"""Before a stack trains on a GPU, a small one is trained there and on the CPU, and compared.

That covers the kernels, the CUDA graphs and the optimiser on the card and driver that are there.
"""

from dataclasses import replace

import numpy as np
import torch

from depool_ray.backbones.precision import computing_in
from depool_ray.errors import describe
from depool_ray.training.estimator import Features
from depool_ray.training.speech import SpeechEstimator
from depool_ray.training.stacked.batch import FeatureBank
from depool_ray.training.stacked.dropout import HashedMasks
from depool_ray.training.stacked.trainer import StackTrainer, build_members
from depool_ray.training.trial import Inputs, Split, Trial

CLIPS = (5, 1, 40, 3, 9, 2, 7, 4, 1, 6, 3, 8)
SPLIT = Split((0, 1) * 6, ("train",) * 6 + ("validation",) * 2 + ("test",) * 4)
# Rounding moves the curves by about 1e-6. A step that is skipped or repeated moves them by 1e-2.
TOLERANCE = 2e-3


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
