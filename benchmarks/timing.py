"""Timing a function or the real command, and this machine's own limits."""

import math
import os
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from depool_ray.backbones.fast.packed import PackedLinear, onednn_works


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


def product_rates(device: str, dtype: torch.dtype = torch.float32) -> dict[str, float]:
    """The FLOP/s of a large matrix product through each library, at torch's number of threads."""
    size = 2048 if device == "cpu" else 8192
    matrix = torch.randn(size, size, device=device, dtype=dtype)
    ways: dict[str, Callable[[], object]] = {"torch": lambda: matrix @ matrix}
    if device == "cpu" and onednn_works(dtype):
        ways["oneDNN"] = partial(PackedLinear(matrix, None).through_onednn, matrix, "none")
    if device == "cpu" and dtype == torch.float32:
        ways["numpy"] = partial(np.matmul, matrix.numpy(), matrix.numpy())
    with threadpool_limits(torch.get_num_threads()):
        # Not in turns: one library's idle threads would spin on the next one's cores.
        return {name: 2 * size**3 / alternately(way, rounds=6)[0] for name, way in ways.items()}


def reading_rate(device: str) -> float:
    """The bytes a second of one pass over 1 GB."""
    memory = torch.ones(25, 10_000_000, device=device)
    return memory.nbytes / alternately(lambda: memory @ memory[0], rounds=5)[0]


def run_command(folder: Path, name: str, *options: str, checkout: Path | None = None) -> float:
    """Run a command on the folder's grid.yaml and store, and return its seconds.

    `checkout` holds another version of the package, to run in place of this one.
    """
    search_path = os.pathsep.join(filter(None, [str(checkout or ""), os.getenv("PYTHONPATH")]))
    env = os.environ | {"PYTHONPATH": search_path}
    line = [sys.executable, "-m", "depool_ray", name, "grid.yaml", "--store", "store", *options]
    started = time.perf_counter()
    done = subprocess.run(line, cwd=folder, env=env, capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(done.stdout + done.stderr)
    for printed in done.stderr.splitlines():
        if printed.startswith(("Warning", "Precision")):  # such as a fast path that was dropped
            print(f"  {printed}")
    return time.perf_counter() - started
