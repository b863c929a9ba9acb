"""Whole commands: where a small cold run waits, and grids/full.yaml, which needs 80 GB of disk."""

import tempfile
import time
from pathlib import Path

import torch
import yaml

from benchmarks.precision import DEFAULT_ENCODER
from benchmarks.stand_ins import MODMA_RATE, like_edaic, like_modma, save_random, write_corpus
from benchmarks.timing import run_command, times_written

SPEAKERS = 49
CLIPS_EACH = 6
GRID = Path(__file__).parents[1] / "grids/full.yaml"


def cold_runs(manifest: str | None, against: str | None, rounds: int) -> None:
    """Print where a run of five trials on an empty store waits, in fp32 and under `auto`.

    With a manifest, the checkpoint has its trained weights, which `auto` needs to choose as it
    really would. Otherwise they are random, and the corpus is 294 clips of noise. `against` is a
    checkout of another version, which takes its turn in fp32.
    """
    sides = {"fp32": ("fp32", None), "auto": ("auto", None)}
    if against:
        sides["other, fp32"] = ("fp32", Path(against).resolve())
    with tempfile.TemporaryDirectory() as scratch:
        if manifest:
            corpus = {"format": "manifest", "path": str(Path(manifest).resolve())}
            backbone = DEFAULT_ENCODER
        else:
            corpus = write_corpus(Path(scratch, "noise"), [[CLIPS_EACH]] * SPEAKERS)
            backbone = str(Path(scratch, "checkpoint"))
            save_random("wav2vec2-base", Path(backbone))
        grid = {"corpora": {"speech": corpus}, "backbones": [backbone], "heads": ["mean"]}
        grid |= {"folds": 5, "controls": [], "training": {"standardize": False}}
        print(
            f"{'seconds':12} {'whole':>6} {'waiting':>8} {'to features':>12} {'to a trial':>11} "
            f"{'after':>6} {'run again':>10}"
        )
        for _ in range(rounds):
            for name, (precision, checkout) in sides.items():
                _cold_run(name, grid | {"precision": precision}, checkout)


def _cold_run(name: str, grid: dict, checkout: Path | None) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "grid.yaml").write_text(yaml.safe_dump(grid))
        started = time.time()
        total = run_command(folder, "grid", "--out", "run", checkout=checkout)
        features = times_written(folder / "store", "*.npy")
        trials = times_written(folder / "run/trials", "*.json")
        again = run_command(folder, "grid", "--out", "run", checkout=checkout)
    before = features[0] - started
    between = trials[0] - features[-1]
    after = started + total - trials[-1]
    print(
        f"{name:12} {total:6.1f} {before + between + after:8.1f} {before:12.1f} {between:11.1f} "
        f"{after:6.1f} {again:10.1f}",
        flush=True,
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
