"""Timing, and this machine's own limits."""

import time
from collections.abc import Callable
from typing import NamedTuple

import torch


class Limits(NamedTuple):
    flops: float
    bytes_per_second: float


def seconds(action: Callable[[], object]) -> float:
    def now() -> float:
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        return time.perf_counter()

    started = now()
    action()
    return now() - started


def alternately(*actions: Callable[[], object], rounds: int) -> list[float]:
    """Each action's best time. Taking turns spreads the machine's moods evenly over them."""
    times = [[seconds(action) for action in actions] for _ in range(rounds)]
    return [min(column) for column in zip(*times, strict=True)]


def measure_limits(device: str, dtype: torch.dtype = torch.float32) -> Limits:
    """Of a large matrix product and of one pass over 1 GB, at the present number of threads."""
    size = 2048 if device == "cpu" else 8192
    matrix = torch.randn(size, size, device=device, dtype=dtype)
    memory = torch.ones(25, 10_000_000, device=device)
    product, read = alternately(lambda: matrix @ matrix, lambda: memory @ memory[0], rounds=5)
    return Limits(2 * size**3 / product, memory.nbytes / read)
