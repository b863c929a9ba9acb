"""The real command, on Ray's real autoscaler and a real S3 server, all on loopback."""

import os
import re
import shutil
import time
from pathlib import Path

import pytest

from depool_ray import open_run
from depool_ray.cluster.launches import POLL_SECONDS
from depool_ray.store.features import FeatureStore
from depool_ray.store.location import Location
from depool_ray.store.node_cache import NodeCache
from tests.cluster.cloud import QUOTA
from tests.cluster.harness import (
    SPEAKERS,
    TRIALS,
    autoscaling_cluster,
    kill_node_of,
    wait_for,
)


def test_a_cluster_with_no_gpu_up_starts_a_node_and_extracts_there(sabotaged):
    one_worker = "--set=resources.extract.max_workers=1"
    with autoscaling_cluster(sabotaged.folder) as (address, env, workers):
        assert workers() == 0
        sabotaged.finish(
            sabotaged.start("--address", address, one_worker, command="extract", env=env)
        )
    assert {float(gpus) for _, gpus in sabotaged.visits("extract")} == {1}
    assert len(list(sabotaged.store.rglob("features/*/*.npy"))) == SPEAKERS


@pytest.mark.slow
def test_the_older_autoscalers_reason_for_a_failed_launch_is_told_once(sabotaged):
    (sabotaged.control / "no-quota").touch()
    with autoscaling_cluster(sabotaged.folder, autoscaler="v1") as (address, env, workers):
        driver = sabotaged.start("--address", address, command="extract", env=env)
        log = sabotaged.log.read_text
        wait_for(lambda: QUOTA in log() or driver.poll() is not None)
        time.sleep(3 * POLL_SECONDS)  # more launches fail meanwhile
        driver.terminate()
        sabotaged.finish(driver, status=143)
        assert workers() == 0
    assert re.search(r"Extraction:.* 2 workers", log())
    assert len(re.findall(f"'gpu'.*{QUOTA}", log())) == 1
    assert "Traceback" not in log()


@pytest.mark.slow
@pytest.mark.parametrize("stage", ["extract", "train"])
def test_a_card_that_always_fails_is_named_and_soon_given_up(sabotaged, stage):
    (sabotaged.control / f"{stage}.broken-card").touch()
    one_worker = [f"--set=resources.{each}.max_workers=1" for each in ("extract", "trial")]
    with autoscaling_cluster(sabotaged.folder) as (address, env, _):
        driver = sabotaged.start("--address", address, *one_worker, env=env)
        log = sabotaged.finish(driver, status=1)
    assert "no kernel image" in log
    causes = [result.cause for result in open_run(sabotaged.out).trial_results.values()]
    assert ["no kernel image" in cause for cause in causes] == [True] * TRIALS
    assert len(sabotaged.visits(stage)) <= 5


@pytest.mark.slow
def test_the_cluster_grows_as_printed_survives_lost_nodes_and_shrinks_back(sabotaged, undisturbed):
    sabotaged.hold("extract", "train")
    (sabotaged.control / "two-nodes").touch()
    with autoscaling_cluster(sabotaged.folder) as (address, env, workers):
        impossible = sabotaged.start("--address", address, "--set=resources.trial.cpus=3", env=env)
        log = sabotaged.finish(impossible, status=2)
        assert re.search(r"resources\.trial .* 3 CPU, 1 GPU", log)
        assert workers() == 0

        driver = sabotaged.start("--address", address, env=env)
        for stage in ("extract", "train"):
            with sabotaged.held(stage) as worker:
                assert len({node for node, _ in sabotaged.visits(stage)}) == workers() == 2
                kill_node_of(worker)
        log = sabotaged.finish(driver)
        wait_for(lambda: workers() == 0)
    assert re.search(r"Extraction:.* 2 workers.* 1 CPU, 1 GPU", log)
    assert re.search(r"Waiting .* 1 CPU, 1 GPU", log)
    for stage in ("extract", "train"):
        assert {float(gpus) for _, gpus in sabotaged.visits(stage)} == {1}
    assert sabotaged.probabilities() == undisturbed
    assert len(sabotaged.visits("train")) == TRIALS + 1


@pytest.mark.slow
def test_max_workers_caps_the_nodes_and_an_unseen_path_stops_the_job(small_disk, sabotaged):
    one_worker = "--set=resources.extract.max_workers=1"
    sabotaged.hold("extract")
    with autoscaling_cluster(sabotaged.folder) as (address, env, workers):
        driver = sabotaged.start("--address", address, one_worker, command="extract", env=env)
        with sabotaged.held("extract"):
            time.sleep(15)  # Ray Data asks for more nodes once its workers have been busy a while
            assert workers() == 1
        sabotaged.finish(driver)

        # The driver gets a mount of its own at this path, as the head of a real cluster would.
        own_mount = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs tmpfs "$0" && exec "$@"']
        sabotaged.store = small_disk / "store"
        visits = sabotaged.visits("extract")
        driver = sabotaged.start(
            "--address", address, one_worker,
            command="extract", prefix=[*own_mount, small_disk], env=env,
        )  # fmt: skip
        assert f"store ({sabotaged.store})" in sabotaged.finish(driver, status=2)
    assert sabotaged.visits("extract") == visits


@pytest.mark.slow
def test_corpus_store_and_run_live_in_a_bucket_that_goes_down_for_a_while(
    s3, sabotaged, undisturbed, monkeypatch
):
    bucket, cache = Location.parse(s3.bucket), sabotaged.folder / "cache"
    for path in (sabotaged.folder / "manifest.csv", *sabotaged.folder.glob("audio/*")):
        (bucket / f"corpus/{path.relative_to(sabotaged.folder)}").write(path.read_bytes())
    shutil.rmtree(sabotaged.folder / "audio")
    sabotaged.set_corpus(path=f"{bucket}/corpus/manifest.csv")
    sabotaged.store, sabotaged.out = f"{bucket}/store", f"{bucket}/run"
    sabotaged.hold("train")
    (sabotaged.control / "two-nodes").touch()
    monkeypatch.setenv("DEPOOL_RAY_CACHE", str(cache))
    with autoscaling_cluster(sabotaged.folder) as (address, env, _):
        driver = sabotaged.start("--address", address, "--report", env=env)
        with sabotaged.held("train"):
            s3.stop()
        wait_for(lambda: "is unavailable" in sabotaged.log.read_text())
        s3.start()
        sabotaged.finish(driver)
    assert sabotaged.probabilities() == undisturbed
    assert len(sabotaged.visits("train")) == TRIALS
    assert (bucket / "run/report.html").stamp()
    nodes = {result.worker.node for result in open_run(sabotaged.out).trial_results.values()}
    assert [len(os.listdir(cache / node / "features")) for node in nodes] == [SPEAKERS] * 2
    assert "Nothing to compute" in sabotaged.finish(sabotaged.start())

    store = FeatureStore.at(sabotaged.store)
    refs = sorted(store.stored(store.contents()[0].key))
    monkeypatch.setenv("DEPOOL_RAY_CACHE_GB", "5e-6")
    bounded = NodeCache(store, "run").open(refs)
    assert sum(len(array[0]) for array, _ in bounded) == sum(1 + n % 3 for n in range(SPEAKERS))
    assert 0 < sum(path.stat().st_size for path in Path(cache).rglob("*.npy")) <= 5000
