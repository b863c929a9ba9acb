"""Training the six heads, against the reference. Needs neither Ray nor a download."""

from functools import partial

import numpy as np
import torch

from benchmarks import reference
from benchmarks.machine import alternately, measure_limits, seconds
from depool_ray.backbones.encoder import Backbone, Encoder
from depool_ray.cluster.worker import keep_freed_memory
from depool_ray.heads.registry import Head
from depool_ray.training.recipe import Recipe
from depool_ray.training.run import run_trial
from depool_ray.training.trial import Inputs, Split, Trial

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
    def __init__(self, lengths: list[int], layers: int = LAYERS) -> None:
        torch.manual_seed(0)
        pool = torch.randn(layers, max(lengths), DIM)
        self.features = [(pool[:, :length] + torch.randn(DIM)).numpy() for length in lengths]
        self.labels = np.arange(len(lengths)) // 5 % 2
        self.split = Split(
            tuple(self.labels.tolist()), tuple(ROLES[i % 5] for i in range(len(lengths)))
        )

    def run(self, head: str, device: str, epochs: int, standardize: bool = False) -> None:
        names = tuple(map(str, range(len(self.features))))
        inputs = Inputs(Backbone("random", (Encoder("random", "user"),)), names)
        trial = Trial(
            inputs, self.split, Head(head, head), Recipe(epochs=epochs, standardize=standardize), 0
        )
        run_trial(trial, [[(array, {}) for array in self.features]], device)

    def floor(self, head: str, flops: float, bytes_per_second: float) -> float:
        """An epoch's seconds if it were only reading features and multiplying matrices."""
        trained = sum(self.features[i].shape[1] for i in self.split.having("train"))
        scored = sum(array.shape[1] for array in self.features) - trained
        reading = (2 * trained + scored) * LAYERS * DIM * 4 / bytes_per_second
        return reading + (3 * trained + scored) * 2 * PRODUCTS[head] / flops


def interview_lengths(speakers: int) -> list[int]:
    """From 30 to 900 clips, with a median of 200."""
    quantiles = (np.arange(speakers) + 0.5) / speakers
    spread = torch.special.ndtri(torch.from_numpy(quantiles)).numpy()
    lengths = np.exp(np.interp(spread, [spread[0], 0, spread[-1]], np.log([30, 200, 900])))
    return np.random.default_rng(0).permutation(lengths.round().astype(int)).tolist()


def compare(device: str, epochs: int, rounds: int) -> None:
    """Ours runs trials of `epochs` epochs, set-up included. The reference has no set-up to spread,
    and is slow, so it runs one epoch at a time."""
    torch.set_num_threads(1)
    keep_freed_memory()
    limits = measure_limits(device)
    print(f"One thread: {limits.flops / 1e9:.0f} GFLOP/s, {limits.bytes_per_second / 1e9:.1f} GB/s")
    data = Interviews(interview_lengths(40))
    clip_major = [torch.from_numpy(array).transpose(0, 1).contiguous() for array in data.features]
    parts = [data.split.having(role) for role in ("train", "validation", "test")]
    print(f"Seconds an epoch, 40 speakers, {sum(map(len, clip_major))} clips")
    print(
        f"{'head':16} {'reference':>9} {'ours':>7} {'ratio':>7} {'of limit':>8} "
        f"{'standardized':>12}"
    )
    data.run("bigru-attention", device, 1)  # warms up
    totals = np.zeros(3)
    for head in reference.HEADS:
        model = reference.Model(head, LAYERS, DIM).to(device)
        times = alternately(
            partial(reference.train, model, clip_major, data.labels, *parts, 1),
            partial(data.run, head, device, epochs),
            partial(data.run, head, device, epochs, standardize=True),
            rounds=rounds,
        )
        times[1:] = [time / epochs for time in times[1:]]
        totals += times
        share = f"{data.floor(head, *limits) / times[1]:.0%}" if head in PRODUCTS else ""
        _row(head, times, share)
    _row("all six", totals.tolist(), "")


def _row(name: str, times: list[float], share: str) -> None:
    plain, ours, standardized = times
    print(
        f"{name:16} {plain:9.2f} {ours:7.3f} {plain / ours:6.1f}x {share:>8} "
        f"{standardized / ours:11.2f}x",
        flush=True,
    )


def scaling(device: str, rounds: int) -> None:
    torch.set_num_threads(1)
    keep_freed_memory()
    sizes = {"base": [60] * 40, "speakers": [60] * 400, "clips": [600] * 40}
    data = {name: Interviews(lengths) for name, lengths in sizes.items()}
    seconds(partial(data["base"].run, "mean", device, 1))
    print(
        f"Time against 40 speakers of 60 clips\n{'head':16} {'10x speakers':>12} {'10x clips':>10}"
    )
    for head in reference.HEADS:
        base, speakers, clips = alternately(
            *(partial(each.run, head, device, 2) for each in data.values()), rounds=rounds
        )
        print(f"{head:16} {speakers / base:11.1f}x {clips / base:9.1f}x", flush=True)
