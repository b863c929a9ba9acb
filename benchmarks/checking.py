"""How `check` grows with a corpus of recordings and turn files: python -m benchmarks.checking

Each size gets a label table, a recording and an RTTM file per speaker, and an empty store.
"""

import argparse
import contextlib
import io
import json
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile

from depool_ray.cli import app

RATE = 8000
GRID = {
    "corpora": {
        "clinic": {
            "format": "manifest",
            "path": "labels.csv",
            "audio": "wav/{speaker}*.wav",
            "turns": "rttm/{speaker}*.rttm",
            "voice": "PAR",
        }
    },
    "backbones": ["mfcc"],
    "heads": ["mean"],
    "folds": 5,
}


def write_corpus(folder: Path, speakers: int) -> None:
    """Write a corpus in which the interviewer speaks for 0.5 s, and the participant for 3 s."""
    generator = np.random.default_rng(0)
    (folder / "wav").mkdir()
    (folder / "rttm").mkdir()
    rows = ["speaker,label,age"]
    for number in range(speakers):
        speaker = f"p{number}"
        rows.append(f"{speaker},{number % 2},{20 + number % 50}")
        noise = generator.uniform(-0.3, 0.3, round(3.5 * RATE))
        soundfile.write(folder / f"wav/{speaker}_1.wav", noise, RATE, "PCM_U8")
        (folder / f"rttm/{speaker}_1.rttm").write_text(
            f"SPEAKER {speaker} 1 0 0.5 <NA> <NA> INV <NA> <NA>\n"
            f"SPEAKER {speaker} 1 0.5 3 <NA> <NA> PAR <NA> <NA>\n"
        )
    (folder / "labels.csv").write_text("\n".join(rows))
    (folder / "grid.yaml").write_text(json.dumps(GRID))


def time_check(speakers: int) -> float:
    """The CPU seconds that `check` takes on a new corpus of this size."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_corpus(folder, speakers)
        arguments = ["check", f"{folder}/grid.yaml", "--store", f"{folder}/store", "--json"]
        printed = io.StringIO()
        started = time.process_time()
        with contextlib.redirect_stdout(printed):
            app(arguments, standalone_mode=False)
        seconds = time.process_time() - started
    found = json.loads(printed.getvalue())["corpora"]["clinic"]["speakers"]
    if [speaker["clips"] for speaker in found] != [1] * speakers:
        raise SystemExit("check misread the corpus")
    return seconds


def main() -> None:
    """Print the time for each size."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.checking")
    parser.add_argument("sizes", nargs="*", type=int, default=[1000, 10_000])
    sizes = parser.parse_args().sizes
    time_check(20)  # so that no size pays for the imports
    for size in sizes:
        seconds = time_check(size)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(
            f"{size:,} recordings: {seconds:.1f} s of CPU, {1000 * seconds / size:.2f} ms each, "
            f"peak {peak:.0f} MB",
            flush=True,
        )


if __name__ == "__main__":
    main()
