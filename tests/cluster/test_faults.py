"""Each fault, met by the real command, ends with the predictions of an undisturbed run."""

import os
import shutil
import signal
import subprocess

import numpy as np
import pandas as pd
import pytest
import soundfile

from tests.cluster.harness import (
    SPEAKERS,
    TRIALS,
    Sabotaged,
    autoscaling_cluster,
    family,
    is_running,
    kill,
    wait_for,
)

pytestmark = pytest.mark.slow
TWO_WORKERS = "--set=resources={extract: {max_workers: 2}, trial: {max_workers: 2}}"


def interrupt(study, stage):
    study.hold(stage)
    driver = study.start(TWO_WORKERS)
    with study.held(stage):
        processes = family(driver.pid)
        os.killpg(driver.pid, signal.SIGINT)
        log = study.finish(driver, status=130)
        wait_for(lambda: not any(map(is_running, processes)), 20)
    assert f"To resume: depool-ray grid {study.path}" in log
    assert "Traceback" not in log


def test_ctrl_c_and_kill_9_of_the_driver_lose_only_work_in_flight(sabotaged, undisturbed):
    interrupt(sabotaged, "extract")
    stored = len(list(sabotaged.store.rglob("*.npy")))

    sabotaged.hold("train")
    driver = sabotaged.start(TWO_WORKERS)
    with sabotaged.held("train"):
        processes = family(driver.pid)
        workers = [process for process in processes if "Agent" not in process.name()]
        driver.kill()
        wait_for(lambda: not any(map(is_running, workers)), 60)
        kill(processes)  # two idle agents of Ray's are slow to notice
    assert 0 < stored < SPEAKERS
    assert f"To do: {SPEAKERS - stored} feature files" in sabotaged.log.read_text()

    # The other worker may have finished the rest meanwhile.
    next(sabotaged.out.glob("trials/*.json")).unlink()
    interrupt(sabotaged, "train")
    assert "Computed 0 feature files" in sabotaged.finish(sabotaged.start(TWO_WORKERS))
    assert sabotaged.probabilities() == undisturbed
    assert len(sabotaged.visits("train")) <= TRIALS + 5


def test_killed_actors_are_replaced_and_what_always_kills_is_given_up_and_named(
    sabotaged, undisturbed
):
    soundfile.write(sabotaged.folder / "audio/deadly.wav", np.zeros(48_000), 16_000)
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
    assert "killed its worker 3 times" in pd.read_csv(sabotaged.out / "problems.csv").what.item()

    del sabotaged.rows[-1]
    sabotaged.save_manifest()
    log = sabotaged.finish(sabotaged.set(seeds=[0, 9], folds=1).start(), status=1)
    assert "seed 9, fold 0: it killed its worker 3 times" in log
    assert pd.read_csv(sabotaged.out / "trials.csv").status.tolist() == ["done", "failed"]


def test_damaged_features_and_results_are_detected_and_recomputed(sabotaged, undisturbed):
    first, second, third, fourth, *_ = sabotaged.run_serially().trials.key
    features = sorted(sabotaged.store.rglob("*.npy"))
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
    assert "Computed 2 feature files and 4 trials" in sabotaged.finish(sabotaged.start())
    assert sabotaged.probabilities() == undisturbed


def test_two_grids_write_to_one_store_at_once(sabotaged, undisturbed):
    other = Sabotaged(sabotaged.folder / "other").set(backbones=sabotaged.keys["backbones"])
    other.store = sabotaged.store
    sabotaged.hold("extract")
    driver = sabotaged.start(TWO_WORKERS, "--set=resources.extract.max_workers=1")
    with sabotaged.held("extract"):
        second, before = other.start(TWO_WORKERS), len(sabotaged.visits("extract"))
        wait_for(lambda: len(sabotaged.visits("extract")) > before)
    sabotaged.finish(driver)
    other.finish(second)
    assert sabotaged.probabilities() == other.probabilities() == undisturbed
    assert len(list(sabotaged.store.rglob("*.npy"))) == SPEAKERS


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", disk], capture_output=True
    ).returncode:
        pytest.skip("filling a real disk needs permission to mount a tmpfs")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_disk_that_fills_is_waited_for(small_disk, sabotaged, undisturbed):
    sabotaged.store, sabotaged.out = small_disk / "store", small_disk / "run"
    sabotaged.hold("extract", "train")
    driver = sabotaged.start(TWO_WORKERS)
    for stage, folder in (("extract", sabotaged.store), ("train", sabotaged.out)):
        with (
            sabotaged.held(stage),
            open("/dev/zero", "rb") as zeros,
            (small_disk / "filler").open("wb", 0) as filler,
            pytest.raises(OSError, match="No space"),
        ):
            shutil.copyfileobj(zeros, filler)
        wait_for(lambda folder=folder: f"Warning: {folder}" in sabotaged.log.read_text(), 60)
        (small_disk / "filler").unlink()
    sabotaged.finish(driver)
    assert sabotaged.probabilities() == undisturbed
    assert len(sabotaged.visits("train")) == TRIALS


def test_a_path_that_workers_cannot_see_is_caught_before_work_starts(small_disk, sabotaged):
    with autoscaling_cluster(sabotaged.folder) as (address, env, _):
        # The driver gets a mount of its own at this path, as the head of a real cluster would.
        private = [
            "unshare",
            "--mount",
            "sh",
            "-c",
            'mount -t tmpfs tmpfs "$0" && exec "$@"',
            small_disk,
        ]
        sabotaged.store = small_disk / "store"
        log = sabotaged.finish(
            sabotaged.start("--address", address, command="extract", prefix=private, env=env),
            status=2,
        )
    assert f"cannot see the store ({sabotaged.store})" in log
    assert not (sabotaged.control / "extract.log").exists()


def test_trials_on_finished_features_run_while_the_next_backbone_extracts(sabotaged):
    sabotaged.set(backbones=["mfcc", *sabotaged.keys["backbones"]], folds=1)
    sabotaged.hold("extract")
    driver = sabotaged.start(
        "--set=resources={extract: {cpus: 1, max_workers: 1}, trial: {max_workers: 1}}"
    )
    with sabotaged.held("extract"):
        wait_for(lambda: len(list(sabotaged.out.glob("trials/*.json"))) == 2, 90)
    assert "and 4 trials" in sabotaged.finish(driver)
