"""The real command on grids of tiny trials: overhead, reruns and memory."""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import psutil
import yaml

from benchmarks.extraction import CORES
from benchmarks.reference import HEADS

WIDE_BACKBONE = """
import torch

class Wide(torch.nn.Module):
    def forward(self, clips):
        return clips[:, : 25 * 1024].unflatten(1, (25, 1024))
"""


class Measured(NamedTuple):
    """What one command took."""

    seconds: float
    driver_bytes: int
    trial_bytes: int
    """The largest trial worker's private memory: resident, less what files and others share."""


def run_grid(folder: Path, **keys: object) -> Measured:
    """Run the real command on a grid with these keys, in `folder`, and measure it."""
    (folder / "grid.yaml").write_text(yaml.safe_dump(keys))
    command = ["grid", "grid.yaml", "--out", "run", "--store", "store", "--no-report"]
    started, driver, trial = time.perf_counter(), 0, 0
    with (folder / "log").open("w") as log:
        process = psutil.Popen(
            [sys.executable, "-m", "depool_ray", *command],
            cwd=folder,
            stdout=log,
            stderr=subprocess.STDOUT,
        )
        while process.poll() is None:
            with suppress(psutil.Error):
                driver = max(driver, process.memory_info().rss)
                for child in process.children(recursive=True):
                    # Ray titles an actor's process by the method that it is running.
                    if "".join(child.cmdline()[:1]).endswith(".train"):
                        memory = child.memory_info()
                        trial = max(trial, memory.rss - getattr(memory, "shared", 0))
            time.sleep(0.5)
    if process.returncode:
        raise SystemExit((folder / "log").read_text())
    return Measured(time.perf_counter() - started, driver, trial)


def overhead(trials: int) -> None:
    """Print the cost of tiny trials. Overhead is all workers' time outside training and scoring."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        grid = {
            "corpora": {"tiny": {"format": "synthetic", "speakers": 10, "seconds": 4}},
            "backbones": ["mfcc"],
            "heads": ["mean"],
            "controls": [],
            "training": {"epochs": 1},
        }
        run_grid(folder, **grid, seeds=[trials])  # extracts
        seeds = list(range(trials // 5))
        first = run_grid(folder, **grid, seeds=seeds)
        training = pd.read_csv(folder / "run/trials.csv").seconds.sum()
        finished = sorted(path.stat().st_mtime for path in (folder / "run/trials").iterdir())[5:]
        quarters = [
            finished[(k + 1) * trials // 4 - 1] - finished[k * trials // 4] for k in range(4)
        ]
        print(
            f"{trials} trials in {first.seconds:.0f} s on {CORES} workers, start-up included. "
            "Overhead a trial: "
            f"{(first.seconds - training / CORES) / trials:.3f} s of wall clock, "
            f"{(first.seconds * CORES - training) / trials:.3f} s of a worker.\n"
            f"Seconds for each quarter of them: {', '.join(f'{q:.0f}' for q in quarters)}. "
            f"Driver: {first.driver_bytes / 1e9:.2f} GB. Rerun: "
            f"{run_grid(folder, **grid, seeds=seeds).seconds:.1f} s."
        )


def memory() -> None:
    """Print a trial worker's own memory, beside the size of the features that it maps."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "wide.py").write_text(WIDE_BACKBONE)
        corpus = {"format": "synthetic", "speakers": 20, "seconds": 950}
        measured = run_grid(
            folder,
            corpora={"long": corpus},
            backbones=["./wide.py:Wide"],
            heads=list(HEADS),
            training={"epochs": 3},
            folds=1,
            controls=[],
        )
        if not measured.trial_bytes:
            raise SystemExit("No trial worker was seen, so its memory is not measured.")
        features = sum(path.stat().st_size for path in folder.rglob("*.npy"))
        print(
            f"Private memory of a trial's worker: {measured.trial_bytes / 1e9:.2f} GB at most, "
            f"beside {features / 1e9:.2f} GB of shared features."
        )
