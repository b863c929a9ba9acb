"""The GPU table of docs/performance.md: agreement with the CPU, trials a second, and extraction."""

from functools import partial
from typing import NamedTuple

import torch

from benchmarks import reference
from benchmarks.machine import seconds
from benchmarks.training import Interviews, interview_lengths
from depool_ray.training.recipe import Recipe
from depool_ray.training.stacked.selfcheck import why_stacks_fail


class Size(NamedTuple):
    """The shape of the features, and how much is trained on them."""

    lengths: list[int]
    layers: int
    dim: int
    trials: int
    epochs: int


# E-DAIC through a large backbone, and the 25 trials of one cell of grids/full.yaml.
FULL = Size(interview_lengths(275), layers=25, dim=1024, trials=25, epochs=40)
SMALL = Size([1, 2, 3, 4, 5] * 2, layers=2, dim=16, trials=2, epochs=1)


def trial_rates(device: str, size: Size) -> None:
    """Print, for each head, whether a stack agrees with the CPU, and its trials a second.

    Ours includes building the models, copying the features to the device and recording graphs.
    The reference is timed for one epoch after a first one, and multiplied by the epochs.
    """
    data = Interviews(size.lengths, size.layers, size.dim)
    print(
        f"Trials a second: {len(size.lengths)} speakers, {sum(size.lengths)} clips of "
        f"{size.layers} x {size.dim}, {size.epochs} epochs, {size.trials} trials at a time"
    )
    print(f"{'head':16} {'reference':>9} {'ours':>8} {'ratio':>8}  check of a stack")
    for head in reference.HEADS:
        trials = data.trials(head, size.trials, Recipe(epochs=size.epochs))
        cause = why_stacks_fail(trials[0], size.layers, size.dim, device)
        check = f"FAILED: {cause}" if cause else "agrees with the CPU"
        ours = size.trials / seconds(partial(data.run, trials, device))
        epoch = min(data.run_reference(head, device, epochs=1) for _ in range(2))
        plain = 1 / (epoch * size.epochs)
        print(f"{head:16} {plain:9.3f} {ours:8.3f} {ours / plain:7.1f}x  {check}", flush=True)


def table(device: str, rounds: int) -> None:
    """Print all that can be measured without the corpora. On a CPU, only a small run of heads."""
    if device == "cpu":
        trial_rates(device, SMALL)
        return
    from benchmarks import extraction

    trial_rates(device, FULL)
    torch.cuda.empty_cache()
    precision = "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp32"
    print(f"\nExtraction in {precision}, the model alone")
    extraction.model_alone(device, precision, rounds)
    torch.cuda.empty_cache()
    print(f"\nExtraction in {precision}, from audio files to the store")
    extraction.through_ray(device, precision)
    print("\nThe full grid needs the corpora. Time it with: depool-ray grid grids/full.yaml")
