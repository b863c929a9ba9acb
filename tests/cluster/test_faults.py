"""Each fault, met by the real command, ends with the predictions of an undisturbed run."""

import os
import re
import shutil
import signal
import subprocess
from contextlib import suppress

import numpy as np
import pandas as pd
import psutil
import pytest
import soundfile

from tests.cluster.harness import (
    SPEAKERS,
    TRIALS,
    Sabotaged,
    family,
    is_running,
    marked,
    wait_for,
)
from tests.tiny import voice

TWO_WORKERS = "--set=resources={extract: {max_workers: 2}, trial: {max_workers: 2}}"
ONE_WORKER = "--set=resources={extract: {cpus: 1, max_workers: 1}, trial: {max_workers: 1}}"


def ctrl_c(driver):
    os.killpg(driver.pid, signal.SIGINT)


def sigterm_as_slurm_sends_it(driver):
    for process in family(driver.pid):
        with suppress(psutil.NoSuchProcess):
            process.terminate()


@pytest.mark.slow
def test_signals_end_in_one_line_and_leave_only_finished_work(sabotaged, undisturbed):
    temporary = sabotaged.folder / "tmp"
    temporary.mkdir()
    env = os.environ | {"TMPDIR": str(temporary)}

    def stop(stage, send, status):
        """Signal the command in mid-stage, and return the last line that it printed."""
        sabotaged.hold(stage)
        driver = sabotaged.start(ONE_WORKER, env=env)
        with sabotaged.held(stage):
            processes = family(driver.pid)
            send(driver)
            log = sabotaged.finish(driver, status)
            if status == -signal.SIGKILL:
                wait_for(lambda: not any(map(is_running, processes)), 20)
            assert not any(map(is_running, processes))
        assert not os.listdir(temporary)
        assert not re.search(r"Traceback|Error|\.cc:|\*\*\*", log), log
        return log.splitlines()[-1]

    resume = f"depool-ray grid {sabotaged.path}"
    assert resume in stop("extract", ctrl_c, 130)
    stored = len(list(sabotaged.store.rglob("features/*/*.npy")))
    assert 0 < stored < SPEAKERS

    last_line = stop("train", sigterm_as_slurm_sends_it, 143)
    assert "SIGTERM" in last_line
    assert resume in last_line
    assert f"To do: {SPEAKERS - stored} feature files" in sabotaged.log.read_text()

    stop("train", subprocess.Popen.kill, -signal.SIGKILL)
    assert "Computed 0 feature files" in sabotaged.finish(sabotaged.start(ONE_WORKER))
    assert sabotaged.probabilities() == undisturbed
    assert len(sabotaged.visits("train")) == TRIALS + 2


def test_a_signal_while_ray_starts_leaves_nothing(sabotaged):
    temporary = sabotaged.folder / "tmp"
    temporary.mkdir()
    env = os.environ | {"TMPDIR": str(temporary), "TEST_MARK": str(temporary)}
    driver = sabotaged.set(backbones=["mfcc"], heads=["linear"]).start(env=env)
    wait_for(lambda: any(temporary.glob("*/ray/session_*")))
    driver.terminate()
    assert sabotaged.finish(driver, 143).splitlines()[-1].startswith("Stopped by SIGTERM.")
    assert not marked(temporary)
    assert not os.listdir(temporary)


@pytest.mark.slow
def test_killed_actors_are_replaced_and_what_always_kills_is_given_up_and_named(
    sabotaged, undisturbed
):
    ends_in_silence = np.concatenate([voice(99, 3), np.zeros(48_000)])
    soundfile.write(sabotaged.folder / "audio/deadly.wav", ends_in_silence, 16_000)
    sabotaged.rows.append(sabotaged.rows[3] | {"audio": "audio/deadly.wav"})
    sabotaged.save_manifest()
    (head,) = sabotaged.keys["heads"]
    sabotaged.set(heads=[head | {"args": head["args"] | {"deadly_seed": 9}}])
    sabotaged.hold("extract", "train")
    driver = sabotaged.start(TWO_WORKERS)
    for stage in ("extract", "train"):
        with sabotaged.held(stage) as worker:
            worker.kill()
    assert "deadly.wav was given up" in sabotaged.finish(driver, status=1)
    assert sabotaged.probabilities() == undisturbed
    assert len(sabotaged.visits("train")) == TRIALS + 1
    assert "3 times" in pd.read_csv(sabotaged.out / "problems.csv").what.item()

    del sabotaged.rows[-1]
    sabotaged.save_manifest()
    # One worker gets seeds 2 and 9 as one group, and only 9 may take the blame for the crash.
    sabotaged.set(seeds=[0, 2, 9], folds=1)
    log = sabotaged.finish(sabotaged.start(ONE_WORKER), status=1)
    assert re.search("seed 9, fold 0: .* 3 times", log)
    assert pd.read_csv(sabotaged.out / "trials.csv").status.tolist() == ["done", "done", "failed"]


def test_damaged_features_and_results_are_detected_and_recomputed(sabotaged, undisturbed):
    first, second, third, fourth, *_ = sabotaged.run_serially().trials.key
    features = sorted(sabotaged.store.rglob("features/*/*.npy"))
    for path in (
        features[0],
        sabotaged.out / f"trials/{first}.json",
        sabotaged.out / f"models/{second}.safetensors",
    ):
        os.truncate(path, path.stat().st_size // 2)
    for path in (
        features[1],
        sabotaged.out / f"trials/{third}.json",
        sabotaged.out / f"models/{fourth}.safetensors",
    ):
        content = bytearray(path.read_bytes())
        content[len(content) // 2] ^= 0xFF
        path.write_bytes(content)
    log = sabotaged.finish(sabotaged.start(ONE_WORKER))
    assert re.search("Computed 2 feature.* 4 trials", log)
    assert sabotaged.probabilities() == undisturbed


@pytest.mark.slow
def test_trials_run_beside_extraction_and_two_grids_share_a_store(sabotaged, undisturbed):
    encoder = sabotaged.keys["backbones"]
    other = Sabotaged(sabotaged.folder / "other").set(backbones=encoder)
    other.store = sabotaged.store
    sabotaged.set(backbones=["mfcc", *encoder]).hold("extract")
    driver = sabotaged.start(ONE_WORKER)
    with sabotaged.held("extract"):
        visits = len(sabotaged.visits("extract"))
        second = other.start(ONE_WORKER)
        wait_for(lambda: len(list(sabotaged.out.glob("trials/*.json"))) == TRIALS)
        wait_for(lambda: len(sabotaged.visits("extract")) > visits)
    assert f"and {2 * TRIALS} trials" in sabotaged.finish(driver)
    other.finish(second)
    assert other.probabilities() == undisturbed
    assert sabotaged.probabilities().items() >= undisturbed.items()
    assert len(list(sabotaged.store.rglob("features/*/*.npy"))) == 2 * SPEAKERS


@pytest.mark.slow
def test_a_disk_that_fills_is_waited_for(small_disk, sabotaged, undisturbed):
    sabotaged.store, sabotaged.out = small_disk / "store", small_disk / "run"
    sabotaged.hold("extract", "train")
    driver = sabotaged.start(ONE_WORKER)
    for stage, folder in (("extract", sabotaged.store), ("train", sabotaged.out)):
        with (
            sabotaged.held(stage),
            open("/dev/zero", "rb") as zeros,
            (small_disk / "filler").open("wb", 0) as filler,
            pytest.raises(OSError, match="No space"),
        ):
            shutil.copyfileobj(zeros, filler)
        wait_for(lambda folder=folder: f"Warning: {folder}" in sabotaged.log.read_text())
        (small_disk / "filler").unlink()
    sabotaged.finish(driver)
    assert sabotaged.probabilities() == undisturbed
    assert len(sabotaged.visits("train")) == TRIALS
