"""The studies whose runs and stores, as releases wrote them, are kept beside this file.

Their audio is integer arithmetic, and so the same bytes everywhere.
"""

import numpy as np
import pandas as pd
import soundfile

from tests.tiny import Study

# The tables of earlier releases that CHANGELOG.md lists as merged or dropped.
MERGED_TABLES = {
    f"{name}.csv"
    for name in (
        *("winner-metrics", "cells", "intervals", "ranking", "corpora", "power", "unfinished"),
        *("against-baselines", "models-against-baselines", "parameters", "diagnosis-question"),
        *("pairs-of-heads", "pairs-of-backbones", "pairs-of-conditions", "pairs-of-cells"),
        *("collapse-by-condition", "collapse-causes", "averaging", "rank-agreement"),
    )
}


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


def visits_study(folder):
    """Kept in format-2-visits: repeated visits, a table of features, `linear` and `ignore`."""
    study = Study(folder, speakers=16)
    rows, features = [], []
    for number, row in enumerate(study.rows):
        for visit in ("pre", "post")[: 1 + (number % 4 < 3)]:
            step = 200 + 23 * number + 203 * row["label"] + 7 * len(visit)
            audio = f"audio/{row['speaker']}-{visit}.wav"
            soundfile.write(folder / audio, sawtooth(step, 24_000 * (1 + number % 3)), 16_000)
            example = {"speaker": row["speaker"], "visit": visit}
            attributes = {"age": 20 + number * 7 % 40, "ward": "AB"[row["label"]]}
            rows.append(example | {"label": row["label"], "audio": audio} | attributes)
            features.append(example | {"f0": step * 0.8, "jitter": step % 11})
    study.rows = rows
    study.save_manifest()
    pd.DataFrame(features).to_csv(folder / "features.csv", index=False)
    study.set_corpus(columns={"visit": "visit"}, ignore=["ward"])
    backbones = ["mfcc", {"name": "praat", "table": "features.csv"}]
    return study.set(
        backbones=backbones, heads=["linear"], training={}, clips={"short": "keep"}, folds=5
    )


def severity_study(folder):
    """Kept in format-2-severity: scores, a search, and a transfer."""
    study = Study(folder, speakers=24)
    for number, row in enumerate(study.rows):
        row["label"] = number * 7 % 24
        soundfile.write(folder / row["audio"], sawtooth(200 + 29 * row["label"]), 16_000)
    study.save_manifest()
    speakers = [row["speaker"] for row in study.rows]
    corpus = {"format": "manifest", "path": "manifest.csv"}
    return study.set(
        task="severity",
        corpora={
            "clinic": corpus | {"speakers": speakers[:14]},
            "other": corpus | {"speakers": speakers[14:]},
        },
        training={"epochs": 2, "standardize": [False, True]},
        transfer=[{"train": "clinic", "test": "other"}],
    )


def defaults_study(folder):
    """Kept in format-3-defaults: a grid that states no default, with `linear` and a network, a
    table of features, and columns that were read by their titles."""
    study = Study(folder, speakers=20)
    features = []
    for number, row in enumerate(study.rows):
        step = 200 + 23 * number + 190 * row["label"]
        soundfile.write(folder / row["audio"], sawtooth(step, 48_000 + 9 * number), 16_000)
        row |= {"age": 20 + number * 7 % 40, "site": 1 + number // 2 % 2}
        row["phq_total"] = 10 * row["label"] + number % 7
        features.append({"speaker": row["speaker"], "f0": step * 0.8, "jitter": step % 11})
    study.save_manifest()
    pd.DataFrame(features).to_csv(folder / "features.csv", index=False)
    study.keys = {
        "corpora": study.keys["corpora"],
        "backbones": ["mfcc", {"name": "praat", "table": "features.csv"}],
        "heads": ["linear", "mean"],
    }
    return study.set(training={"epochs": 2})


def controlled_study(folder):
    """Kept in format-3-controls: matched pairs, turn files, and a control on the other voice."""
    study = Study(folder, speakers=24)
    for number, row in enumerate(study.rows):
        question = sawtooth(150 + 11 * number, 32_000)
        answer = sawtooth(200 + 23 * number + 190 * row["label"], 56_000)
        soundfile.write(folder / row["audio"], np.concatenate([question, answer]), 16_000)
        line = "SPEAKER interview 1 {} {} <NA> <NA> {} <NA> <NA>\n"
        turns = line.format(0, 2, "INV") + line.format(2, 3.5, "PAR")
        (folder / f"audio/{row['speaker']}.rttm").write_text(turns)
        row["age"] = 20 + number // 2 * 3 + [1, -1][number // 4 % 2] * row["label"]
        row["sex"] = "FM"[number // 2 % 2]
    study.save_manifest()
    study.set_corpus(turns="audio/{speaker}.rttm", voice="PAR", match=["age", "sex"])
    return study.set(heads=["linear"], training={}, folds=5, controls=["other-voice"])
