"""Timing a function or the real command, and this machine's own limits."""

import math
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import torch


class Limits(NamedTuple):
    """The most that this machine can do in a second."""

    flops: float
    bytes_per_second: float


def seconds(action: Callable[[], object]) -> float:
    """Return how long an action takes, including the work that it leaves on the GPU."""

    def now() -> float:
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        return time.perf_counter()

    started = now()
    action()
    return now() - started


def alternately(*actions: Callable[[], object], rounds: int) -> list[float]:
    """Return each action's best time. They take turns, so a busy spell slows them all alike."""
    best = [math.inf] * len(actions)
    for _ in range(rounds):
        for number, action in enumerate(actions):
            best[number] = min(best[number], seconds(action))
    return best


def measure_limits(device: str, dtype: torch.dtype = torch.float32) -> Limits:
    """Time a large matrix product and one pass over 1 GB, at the present number of threads."""
    size = 2048 if device == "cpu" else 8192
    matrix = torch.randn(size, size, device=device, dtype=dtype)
    memory = torch.ones(25, 10_000_000, device=device)
    product, read = alternately(lambda: matrix @ matrix, lambda: memory @ memory[0], rounds=5)
    return Limits(2 * size**3 / product, memory.nbytes / read)


def run_command(folder: Path, name: str, *options: str, checkout: Path | None = None) -> float:
    """Run a command on the folder's grid.yaml and store, and return its seconds.

    `checkout` holds another version of the package, to run in place of this one.
    """
    env = os.environ | {"PYTHONPATH": str(checkout)} if checkout else None
    line = [sys.executable, "-m", "depool_ray", name, "grid.yaml", "--store", "store", *options]
    started = time.perf_counter()
    done = subprocess.run(line, cwd=folder, env=env, capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(done.stdout + done.stderr)
    for printed in done.stderr.splitlines():
        if printed.startswith(("Warning", "Precision")):  # such as a fast path that was dropped
            print(f"  {printed}")
    return time.perf_counter() - started


def times_written(folder: Path, pattern: str) -> list[float]:
    """Return when each of these files under the folder was written, in order."""
    return sorted(path.stat().st_mtime for path in folder.rglob(pattern))
