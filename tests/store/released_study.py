"""The studies whose runs and stores, as the first release wrote them, are kept beside this file.

Their audio is integer arithmetic, and so the same bytes everywhere.
"""

import numpy as np
import soundfile

from tests.tiny import Study


def sawtooth(step, samples=48_000):
    return (np.arange(samples) * step % 20_000 - 10_000).astype(np.int16)


def one_trial_study(folder):
    """Kept in format-1."""
    study = Study(folder, speakers=10)
    for number, row in enumerate(study.rows):
        step = 200 + 20 * number + 300 * row["label"]
        soundfile.write(folder / row["audio"], sawtooth(step), 16_000)
    return study.set(heads=["transformer"], training={"epochs": 2, "standardize": True})


def reported_study(folder):
    """Kept in format-1-reported, with its tables and what `predict` printed. One speaker has no
    label, one is too short, and two share a recording."""
    study = Study(folder, speakers=24)
    for number, row in enumerate(study.rows):
        step = 200 + 23 * number + 200 * row["label"]
        samples = 20_000 if number == 0 else 48_000 + 24_000 * (number % 3)
        soundfile.write(folder / row["audio"], sawtooth(step, samples), 16_000)
        row |= {"age": 20 + number * 7 % 40, "gender": "FM"[number // 2 % 2]}
    study.rows[1]["label"] = ""
    study.rows[23]["audio"] = study.rows[21]["audio"]
    study.save_manifest()
    return study.set(folds=5, permutations=1, training={"epochs": 4, "standardize": True})
