"""Training the six heads, against the reference. Needs neither Ray nor a download."""

import os
import time
from collections.abc import Sequence
from functools import partial
from unittest.mock import patch

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from benchmarks import reference
from benchmarks.stand_ins import interview_lengths
from benchmarks.timing import alternately, product_rates, reading_rate, seconds
from depool_ray.backbones.encoder import Backbone, Encoder
from depool_ray.cluster.worker import keep_freed_memory
from depool_ray.heads.registry import Head
from depool_ray.training.run import run_trials
from depool_ray.training.stacks.estimator import MOST_ON_CPU, SWITCH
from depool_ray.training.trial import Inputs, Recipe, Split, Trial

LAYERS, DIM = 25, 1024
ROLES = ("train", "train", "train", "validation", "test")
# Multiply-adds per clip in the forward pass, once the projection is folded where it can be.
PRODUCTS = {
    "statistical": DIM * 256,
    "self-attention": DIM * 128,
    "transformer": DIM * 64 + 2 * 64 * 64,
    "bigru-attention": DIM * 256 + 4 * 384 * 384 + 256 * 128,
    "netvlad": DIM * 64,
}


class Interviews:
    """Random features for speakers with these numbers of clips, and trials on them."""

    def __init__(self, lengths: list[int], layers: int = LAYERS, dim: int = DIM) -> None:
        torch.manual_seed(0)
        pool = torch.randn(layers, max(lengths), dim)
        self.features = [(pool[:, :length] + torch.randn(dim)).numpy() for length in lengths]
        self.labels = np.arange(len(lengths)) // 5 % 2
        names = tuple(map(str, range(len(lengths))))
        self.inputs = Inputs(Backbone("random", (Encoder("random", "user"),)), names)

    def split(self, fold: int = 0) -> Split:
        """Return one of the five rotations of a 60/20/20 split."""
        roles = [ROLES[(number + fold) % 5] for number in range(len(self.labels))]
        return Split(tuple(self.labels.tolist()), tuple(roles))

    def trials(self, head: str, count: int, recipe: Recipe) -> list[Trial]:
        """Return trials that run through the five folds, with one seed after another."""
        return [
            Trial(self.inputs, self.split(number % 5), Head(head, head), recipe, number // 5)
            for number in range(count)
        ]

    def run(self, trials: Sequence[Trial], device: str) -> None:
        """Train the trials as a worker does."""
        stored = [[(array, {}) for array in self.features]]
        for _, result, _ in run_trials(trials, stored, device):
            if result.cause:
                raise SystemExit(f"a trial failed: {result.cause}")

    def clips_first(self, device: str = "cpu") -> list[torch.Tensor]:
        """Return the features as the reference reads them: `[clips, layers, dim]`."""
        return [torch.from_numpy(x).to(device).transpose(0, 1).contiguous() for x in self.features]

    def run_reference(self, head: str, device: str, features: list[torch.Tensor]) -> float:
        """Train one epoch in plain PyTorch, and return its seconds. Set-up is not counted."""
        model = reference.Model(head, *features[0].shape[1:]).to(device)
        parts = [self.split().having(role) for role in ("train", "validation", "test")]
        return seconds(partial(reference.train, model, features, self.labels, *parts, 1))

    def floor(self, head: str, flops: float, bytes_per_second: float) -> float:
        """Return an epoch's seconds if it only read features and multiplied matrices."""
        trained = sum(self.features[i].shape[1] for i in self.split().having("train"))
        scored = sum(array.shape[1] for array in self.features) - trained
        reading = (2 * trained + scored) * LAYERS * DIM * 4 / bytes_per_second
        return reading + (3 * trained + scored) * 2 * PRODUCTS[head] / flops


def compare(device: str, epochs: int, rounds: int) -> None:
    """Print each head's seconds an epoch, ours and the reference's.

    Ours runs a trial of `epochs` epochs, set-up included. The reference is slow, and runs one.
    """
    torch.set_num_threads(1)
    keep_freed_memory()
    threadpool_limits(1)
    rates, reading = product_rates(device), reading_rate(device)
    by_library = ", ".join(f"{name} {rate / 1e9:.0f}" for name, rate in rates.items())
    print(f"One thread: {reading / 1e9:.1f} GB/s; GFLOP/s through {by_library}")
    limits = max(rates.values()), reading
    lengths = interview_lengths(40)
    data = Interviews(lengths)
    print(f"Seconds an epoch, 40 speakers, {sum(lengths)} clips")
    print(
        f"{'head':16} {'reference':>9} {'ours':>7} {'ratio':>7} {'of limit':>8} "
        f"{'standardized':>12}"
    )
    data.run(data.trials("bigru-attention", 1, Recipe(epochs=1)), device)  # warms up
    totals = np.zeros(3)
    for head in reference.HEADS:
        raw = data.trials(head, 1, Recipe(epochs=epochs))
        standardized = data.trials(head, 1, Recipe(epochs=epochs, standardize=True))
        times = np.full(3, np.inf)
        for _ in range(rounds):  # taking turns, and keeping the best of each
            this_round = [
                data.run_reference(head, device, data.clips_first()),
                seconds(partial(data.run, raw, device)) / epochs,
                seconds(partial(data.run, standardized, device)) / epochs,
            ]
            times = np.minimum(times, this_round)
        totals += times
        share = f"{data.floor(head, *limits) / times[1]:.0%}" if head in PRODUCTS else ""
        _print_row(head, times, share)
    _print_row("all six", totals, "")


def _print_row(name: str, times: np.ndarray, share: str) -> None:
    plain, ours, standardized = times
    print(
        f"{name:16} {plain:9.2f} {ours:7.3f} {plain / ours:6.1f}x {share:>8} "
        f"{standardized / ours:11.2f}x",
        flush=True,
    )


def stacks(epochs: int) -> None:
    """Print the CPU time of a small trial of the mean head, alone and in a full stack."""
    torch.set_num_threads(1)
    keep_freed_memory()
    print(f"Milliseconds of CPU a trial: 50 speakers of 8 clips, {epochs} epochs")
    print(f"{'features':10} {'alone':>7} {'stacked':>8} {'ratio':>6}")
    for layers, dim in ((1, 40), (13, 768)):
        data = Interviews([8] * 50, layers, dim)
        data.run(data.trials("mean", 1, Recipe(epochs=1)), "cpu")  # warms up
        times = []
        for switch in ("0", "1"):
            with patch.dict(os.environ, {SWITCH: switch}):
                started = time.process_time()
                data.run(data.trials("mean", MOST_ON_CPU, Recipe(epochs=epochs)), "cpu")
                times.append(1000 * (time.process_time() - started) / MOST_ON_CPU)
        alone, stacked = times
        shape = f"{layers} x {dim}"
        print(f"{shape:10} {alone:7.0f} {stacked:8.0f} {alone / stacked:5.1f}x", flush=True)


def scaling(device: str, rounds: int) -> None:
    """Print how each head's time grows with ten times the speakers, and ten times the clips."""
    torch.set_num_threads(1)
    keep_freed_memory()
    corpora = [Interviews([60] * 40), Interviews([60] * 400), Interviews([600] * 40)]
    corpora[0].run(corpora[0].trials("mean", 1, Recipe(epochs=1)), device)  # warms up
    print("Time against 40 speakers of 60 clips")
    print(f"{'head':16} {'10x speakers':>12} {'10x clips':>10}")
    for head in reference.HEADS:
        runs = []
        for data in corpora:
            runs.append(partial(data.run, data.trials(head, 1, Recipe(epochs=2)), device))
        base, speakers, clips = alternately(*runs, rounds=rounds)
        print(f"{head:16} {speakers / base:11.1f}x {clips / base:9.1f}x", flush=True)
