"""grids/full.yaml on noise of the corpora's size, with random weights. It needs 80 GB of disk."""

import tempfile
import time
from pathlib import Path

import torch
import yaml

from benchmarks import noise_corpora
from benchmarks.architectures import save_random
from benchmarks.command import run_command, times_written

GRID = Path(__file__).parents[1] / "grids/full.yaml"


def write_study(folder: Path, device: str, share: float) -> None:
    """Write the recordings, the checkpoints and a grid.yaml that is full.yaml but for those."""
    grid = yaml.safe_load(GRID.read_text())
    grid["corpora"] = {
        "e-daic": noise_corpora.write_corpus(folder / "e-daic", noise_corpora.like_edaic(share)),
        "modma": noise_corpora.write_corpus(
            folder / "modma", noise_corpora.like_modma(share), noise_corpora.MODMA_RATE
        ),
    }
    backbones = []
    for name in grid["backbones"]:
        save_random(name, folder / name, device)
        backbones.append(str(folder / name))
    torch.cuda.empty_cache()
    (folder / "grid.yaml").write_text(yaml.safe_dump(grid | {"backbones": backbones}))


def measure(device: str, share: float = 1) -> None:
    """Print the time of the whole command, and of its phases. `share` scales the speakers."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_study(folder, device, share)
        started = time.time()
        total = run_command(folder, "grid", "--out", "run")
        features = times_written(folder / "store", "*.npy")
        trials = times_written(folder / "run/trials", "*.json")
    print(
        f"{len(trials)} trials in {total:.0f} s: {features[0] - started:.0f} s to the first "
        f"features, {features[-1] - features[0]:.0f} s more to the last, "
        f"{trials[-1] - features[-1]:.0f} s of trials and {started + total - trials[-1]:.0f} s for "
        "the report."
    )
