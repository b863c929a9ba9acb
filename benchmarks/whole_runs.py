"""Whole commands: where a small cold run waits, and grids/full.yaml, which needs 80 GB of disk."""

import tempfile
import time
from pathlib import Path

import torch
import yaml

from benchmarks.stand_ins import MODMA_RATE, like_edaic, like_modma, save_random, write_corpus
from benchmarks.timing import run_command, times_written

SPEAKERS = 49
CLIPS_EACH = 6
GRID = Path(__file__).parents[1] / "grids/full.yaml"


def cold_run() -> None:
    """Print the waits of 294 clips and five trials on an empty store, and then of a rerun."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        save_random("wav2vec2-base", folder / "checkpoint")
        grid = {
            "corpora": {"noise": write_corpus(folder / "noise", [[CLIPS_EACH]] * SPEAKERS)},
            "backbones": [str(folder / "checkpoint")],
            "heads": ["mean"],
            "folds": 5,
        }
        (folder / "grid.yaml").write_text(yaml.safe_dump(grid))
        started = time.time()
        total = run_command(folder, "grid", "--out", "run")
        features = times_written(folder / "store", "*.npy")
        trials = times_written(folder / "run/trials", "*.json")
        again = min(run_command(folder, "grid", "--out", "run") for _ in range(2))
    before = features[0] - started
    between = trials[0] - features[-1]
    after = started + total - trials[-1]
    print(
        f"A cold run took {total:.0f} s, of which {before + between + after:.1f} s was waiting: "
        f"{before:.1f} s for the first features, {between:.1f} s for the first trial and "
        f"{after:.1f} s after the last.\nRun again, it took {again:.1f} s."
    )


def write_study(folder: Path, device: str, share: float) -> None:
    """Write the recordings, the checkpoints and a grid.yaml that is full.yaml but for those."""
    grid = yaml.safe_load(GRID.read_text())
    grid["corpora"] = {
        "e-daic": write_corpus(folder / "e-daic", like_edaic(share)),
        "modma": write_corpus(folder / "modma", like_modma(share), MODMA_RATE),
    }
    backbones = []
    for name in grid["backbones"]:
        save_random(name, folder / name, device)
        backbones.append(str(folder / name))
    torch.cuda.empty_cache()
    (folder / "grid.yaml").write_text(yaml.safe_dump(grid | {"backbones": backbones}))


def full_grid(device: str, share: float = 1) -> None:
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
