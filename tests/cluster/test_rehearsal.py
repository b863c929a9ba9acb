"""The shipped grid in miniature, on a cluster like cluster.yaml's that is slow to come up."""

import json
import re
import time
from collections import Counter
from pathlib import Path

import pytest

from depool_ray import open_run
from depool_ray.store.location import Location
from depool_ray.store.records import Status
from tests import miniatures
from tests.cluster.cloud import QUOTA, logged_stacks
from tests.cluster.harness import autoscaling_cluster, wait_for

FULL_GRID = Path(__file__).parents[2] / "grids/full.yaml"
PATIENCE = 20
HEADS = ["mean", "statistical"]
FEATURE_SETS, TRIALS_OF_A_HEAD = 4, 25


def upload_corpus(build, folder, destination):
    """Return the number of speakers."""
    speakers = build(folder)
    for path in folder.rglob("*"):
        if path.is_file():
            (destination / str(path.relative_to(folder))).write(path.read_bytes())
    return len(speakers)


@pytest.mark.slow
def test_the_full_grid_outlasts_a_failed_launch_and_slow_nodes_and_trains_whole_stacks(
    s3, sabotaged, checkpoints, monkeypatch
):
    study, control, bucket = sabotaged, sabotaged.control, Location.parse(s3.bucket)
    study.path, study.store, study.out = FULL_GRID, f"{bucket}/store", f"{bucket}/run"
    backbones = [checkpoints("wavlm"), checkpoints("hubert-stable")]
    options = [f"--set=backbones={','.join(backbones)}", f"--set=heads={','.join(HEADS)}"]
    options.append("--set=training.epochs=1")
    speakers = 0
    for name, build in (("e-daic", miniatures.build_edaic), ("modma", miniatures.build_modma)):
        speakers += upload_corpus(build, study.folder / name, bucket / name)
        options.append(f"--set=corpora.{name}.path={bucket / name}")
    cache = study.folder / "cache"
    monkeypatch.setenv("DEPOOL_RAY_CACHE", str(cache))
    for obstacle in ("no-quota", "slow-1", "slow-2"):
        (control / obstacle).touch()

    with autoscaling_cluster(study.folder, idle_minutes=60) as (address, env, workers):
        hook = {"worker_process_setup_hook": "tests.cluster.cloud.stack_as_on_a_gpu"}
        env["RAY_JOB_CONFIG_JSON_ENV_VAR"] = json.dumps({"runtime_env": hook})
        env["DEPOOL_RAY_PATIENCE"] = str(PATIENCE)
        driver = study.start("--address", address, *options, env=env)

        def while_running(condition):
            wait_for(lambda: condition() or driver.poll() is not None, seconds=1800)
            assert driver.poll() is None, study.log.read_text()

        while_running(lambda: QUOTA in study.log.read_text())
        (control / "no-quota").unlink()
        time.sleep(PATIENCE + 5)
        assert (driver.poll(), workers()) == (None, 0), study.log.read_text()
        said_without_a_node = study.log.read_text()
        (control / "slow-1").unlink()
        while_running(lambda: logged_stacks(control))
        assert workers() == 1
        (control / "slow-2").unlink()
        wait_for(lambda: driver.poll() is not None, seconds=1800)
        log = study.finish(driver)

    assert log.count(QUOTA) == 1
    assert re.search(r"Trials:.* 2 workers.* 1 GPU", log)
    results = open_run(study.out).trial_results.values()
    trials = FEATURE_SETS * len(HEADS) * TRIALS_OF_A_HEAD
    assert Counter(result.status for result in results) == {Status.DONE: trials}
    assert len({result.worker.node for result in results}) == 2
    sizes = [size for _, size in logged_stacks(control)]
    assert sizes == [TRIALS_OF_A_HEAD] * (FEATURE_SETS * len(HEADS))
    fetched = Counter(path.name for path in cache.glob("*/features/*.npy"))
    assert list(fetched.values()) == [1] * (speakers * len(backbones))
    assert "fp32" not in said_without_a_node
