"""The GPU table of docs/performance.md: agreement with the CPU, trials a second, and extraction."""

from functools import partial
from typing import NamedTuple

import torch

from benchmarks import reference
from benchmarks.stand_ins import like_edaic
from benchmarks.timing import seconds
from benchmarks.training import Interviews
from depool_ray.training.stacks.estimator import why_stacks_fail
from depool_ray.training.trial import Recipe


class Size(NamedTuple):
    """The shape of the features, and how much is trained on them."""

    lengths: list[int]
    layers: int
    dim: int
    trials: int
    epochs: int


# E-DAIC through a large backbone, and the 25 trials of one cell of grids/full.yaml.
FULL = Size([clips for (clips,) in like_edaic()], layers=25, dim=1024, trials=25, epochs=40)
SMALL = Size([1, 2, 3, 4, 5] * 2, layers=2, dim=16, trials=2, epochs=1)


def trial_rates(device: str, size: Size) -> None:
    """Print, for each head, whether a stack agrees with the CPU, and its trials a second.

    Ours includes building the models, copying the features to the device and recording graphs.
    The reference is timed for one epoch, and multiplied by the epochs. It runs with its features
    in the host's memory, as a plain script has them, and again with all of them on the device.
    """
    data = Interviews(size.lengths, size.layers, size.dim)
    print(
        f"Trials a second: {len(size.lengths)} speakers, {sum(size.lengths)} clips of "
        f"{size.layers} x {size.dim}, {size.epochs} epochs, {size.trials} trials at a time"
    )
    on_host, resident = data.clips_first(), data.clips_first(device)
    print(f"{'head':16} {'ours':>6} {'reference':>17} {'resident':>17}  check of a stack")
    for head in reference.HEADS:
        trials = data.trials(head, size.trials, Recipe(epochs=size.epochs))
        cause = why_stacks_fail(trials[0], size.layers, size.dim, device)
        check = f"FAILED: {cause}" if cause else "agrees with the CPU"
        ours = size.trials / seconds(partial(data.run, trials, device))
        resident_epoch = min(data.run_reference(head, device, resident) for _ in range(2))
        row = f"{head:16} {ours:6.2f}"
        for epoch in (data.run_reference(head, device, on_host), resident_epoch):
            plain = 1 / (epoch * size.epochs)
            row += f" {plain:8.4f} {ours / plain:7.1f}x"
        print(f"{row}  {check}", flush=True)


def table(device: str, rounds: int) -> None:
    """Print the rates of training and extraction. On a CPU, only a small run of the heads."""
    if device == "cpu":
        trial_rates(device, SMALL)
        return
    from benchmarks import extraction

    trial_rates(device, FULL)
    torch.cuda.empty_cache()
    print("\nExtraction, the model alone")
    extraction.model_alone(device, None, rounds)
    print("\nExtraction, from audio files to the store")
    extraction.through_ray(device, None)
