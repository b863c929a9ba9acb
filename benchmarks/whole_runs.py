"""Whole commands from an empty store: one backbone, ten times the speakers, and grids/full.yaml."""

import compileall
import shutil
import tempfile
import time
from collections import defaultdict
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import yaml

from benchmarks.precision import DEFAULT_ENCODER
from benchmarks.stand_ins import (
    MODMA_RATE,
    like_edaic,
    like_modma,
    save_random,
    write_corpus,
    write_more_voices,
)
from benchmarks.timing import run_command

ROOT = Path(__file__).parents[1]
GRID = ROOT / "grids/full.yaml"
SPEAKERS = 49
CLIPS_EACH = 6
STUDY_SIZES = (50, 150, 500)
# Today's defaults, which another version may lack.
STATED = {"folds": 5, "precision": "auto", "controls": ["silence", "other-voice"]}


class Times(NamedTuple):
    """The seconds of a run, of its parts, and of the same command once it is finished."""

    whole: float
    to_features: float
    extracting: float
    after: float
    again: float

    def __str__(self) -> str:
        return "".join(f"{seconds:13.1f}" for seconds in self)


HEADING = f"{'seconds':24}" + "".join(f"{name.replace('_', ' '):>13}" for name in Times._fields)


def cold_runs(manifest: str | None, against: str | None, rounds: int) -> None:
    """Print the times of five folds on wav2vec2-base, by default and without the controls.

    With a manifest, the checkpoint has its trained weights, which `auto` needs to choose as it
    really would. Otherwise they are random, and the corpus is 294 clips of noise. `against` is a
    checkout of another version, which takes its turn with the same settings.
    """
    with tempfile.TemporaryDirectory() as scratch:
        if manifest:
            corpus = {"format": "manifest", "path": str(Path(manifest).resolve())}
            backbone = DEFAULT_ENCODER
        else:
            corpus = write_corpus(Path(scratch, "noise"), [[CLIPS_EACH]] * SPEAKERS)
            backbone = str(Path(scratch, "checkpoint"))
            save_random("wav2vec2-base", Path(backbone))
        grid = {"corpora": {"speech": corpus}, "backbones": [backbone], "heads": ["mean"]}
        sides = {"this": (grid, _as_installed(ROOT, Path(scratch, "this")))}
        if against:
            sides["other"] = (grid | STATED, _as_installed(Path(against), Path(scratch, "other")))
        print(HEADING)
        for setting, keys in (("default", {}), ("controls: []", {"controls": []})):
            wholes = defaultdict(list)
            for _ in range(rounds):
                for side, (own_grid, checkout) in sides.items():
                    with tempfile.TemporaryDirectory() as folder:
                        times = _cold_run(Path(folder), own_grid | keys, checkout)
                    print(f"{f'{setting}, {side}':24}{times}", flush=True)
                    wholes[side].append(times.whole)
            if against:
                print(f"{setting}: {min(wholes['other']) / min(wholes['this']):.2f}x the other")


def more_speakers(manifest: str | None) -> None:
    """Print how a whole run grows, controls and report included, on a backbone that costs little.

    Without a manifest the recordings are noise, in which the screens find no voice to compare.
    """
    print(HEADING)
    wholes = {}
    for speakers in STUDY_SIZES:
        with tempfile.TemporaryDirectory() as scratch:
            if manifest:
                corpus = write_more_voices(Path(scratch, "speech"), Path(manifest), speakers)
            else:
                corpus = write_corpus(Path(scratch, "noise"), [[2, 2]] * speakers)
            grid = {"corpora": {"speech": corpus}, "backbones": ["mfcc"], "heads": ["mean"]}
            times = _cold_run(Path(scratch), grid)
        print(f"{f'{speakers} speakers':24}{times}", flush=True)
        wholes[speakers] = times.whole
    for fewer, more in pairwise(STUDY_SIZES):
        each = (wholes[more] - wholes[fewer]) / (more - fewer)
        print(f"From {fewer} to {more}: {1000 * each:.0f} ms for each further speaker")
    print(f"Ten times the speakers: {wholes[STUDY_SIZES[-1]] / wholes[STUDY_SIZES[0]]:.1f}x")


def _as_installed(checkout: Path, folder: Path) -> Path:
    """Copy a checkout's package with its bytecode, which it may otherwise lack in every process."""
    shutil.copytree(checkout / "depool_ray", folder / "depool_ray")
    compileall.compile_dir(folder, quiet=1)
    return folder


def _cold_run(folder: Path, grid: dict, checkout: Path | None = None) -> Times:
    (folder / "grid.yaml").write_text(yaml.safe_dump(grid))
    started = time.time()
    whole = run_command(folder, "grid", "--out", "run", checkout=checkout)
    written = []
    for path in folder.glob("store/*/features/*/*.npy"):
        if np.load(path, "r").dtype == np.float32:  # a screen stores its findings there too
            written.append(path.stat().st_mtime - started)
    again = run_command(folder, "grid", "--out", "run", checkout=checkout)
    return Times(whole, min(written), max(written) - min(written), whole - max(written), again)


def write_study(folder: Path, device: str, share: float) -> dict:
    """Write the recordings and the checkpoints. Return full.yaml, with those in it."""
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
    return grid | {"backbones": backbones}


def full_grid(device: str, share: float = 1) -> None:
    """Print the times of grids/full.yaml, which needs 80 GB of disk. `share` scales it."""
    with tempfile.TemporaryDirectory() as scratch:
        times = _cold_run(Path(scratch), write_study(Path(scratch), device, share))
    print(f"{HEADING}\n{GRID.name:24}{times}")
