"""The time that a small grid spends on anything but extraction and training."""

import tempfile
import time
from pathlib import Path

import yaml

from benchmarks.architectures import save_random
from benchmarks.command import run_command, times_written
from benchmarks.noise_corpora import write_corpus

SPEAKERS = 49
CLIPS_EACH = 6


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
