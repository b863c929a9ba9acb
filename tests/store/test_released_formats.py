"""format-1 holds a run and a store as version 1 wrote them. It is never written again."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile

import depool_ray
from tests.tiny import Study, invoke

RELEASED = Path(__file__).with_name("format-1")


def released_study(folder):
    """Its audio is integer arithmetic, and so the same bytes everywhere."""
    study = Study(folder, speakers=10)
    for number, row in enumerate(study.rows):
        sawtooth = np.arange(48_000) * (200 + 20 * number + 300 * row["label"]) % 20_000 - 10_000
        soundfile.write(folder / row["audio"], sawtooth.astype(np.int16), 16_000)
    return study.set(heads=["transformer"], training={"epochs": 2, "standardize": True})


def test_a_run_and_a_store_of_format_1_open_whole_and_keep_their_keys(tmp_path):
    study = released_study(tmp_path)
    shutil.copytree(RELEASED, tmp_path, dirs_exist_ok=True)
    assert not study.work()
    assert not study.set(seeds=[1]).work().extractions
    run = depool_ray.open_run(study.out)
    assert (run.trials.status.tolist(), len(run.history)) == (["done"], 2)
    assert depool_ray.read_features(study.path, "clinic", "mfcc", study.store)["0003"].shape == (
        1,
        1,
        40,
    )
    assert invoke("report", study.out).exit_code == 0
    stored = run.predictions.iloc[0]
    scored = invoke("predict", study.out, tmp_path / f"audio/{stored.speaker}.wav").stdout
    assert float(scored.splitlines()[1].split(",")[1]) == pytest.approx(
        stored.probability, abs=1e-3
    )
