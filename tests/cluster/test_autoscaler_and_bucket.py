"""The real command, on Ray's real autoscaler and a real S3 server, all on loopback."""

import os
import re
import shutil
import time
import uuid
from pathlib import Path

import pytest
from pyarrow import fs

from depool_ray import open_run
from depool_ray.store.features import FeatureStore
from depool_ray.store.location import Location
from depool_ray.store.node_cache import NodeCache
from tests.cluster.harness import (
    SPEAKERS,
    TRIALS,
    S3Server,
    autoscaling_cluster,
    kill_node_of,
    wait_for,
)


@pytest.fixture
def s3(tmp_path, monkeypatch):
    if not shutil.which("weed"):
        pytest.skip("needs SeaweedFS (`weed`) on PATH: install the conda-forge package seaweedfs")
    server = S3Server(tmp_path / "s3")
    for name, value in server.env.items():
        monkeypatch.setenv(name, value)
    server.start()
    server.bucket = f"s3://{uuid.uuid4().hex}"
    client = fs.S3FileSystem(
        endpoint_override=server.env["AWS_ENDPOINT_URL"],
        region="us-east-1",
        allow_bucket_creation=True,
    )
    client.create_dir(server.bucket.removeprefix("s3://"))
    yield server
    server.stop()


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
def test_the_reason_for_a_failed_launch_reaches_the_terminal_once(sabotaged):
    too_small = {"like_ray_up": True, "workers_store_bytes": 1234}
    with autoscaling_cluster(sabotaged.folder, **too_small) as (address, env, workers):
        driver = sabotaged.start("--address", address, command="extract", env=env)
        log = sabotaged.log.read_text
        wait_for(lambda: "1234" in log() or driver.poll() is not None, seconds=240)
        driver.terminate()
        sabotaged.finish(driver, status=143)
        assert workers() == 0
    assert re.search(r"Extraction:.* 2 workers", log())
    assert len(re.findall(r"'gpu'.*1234", log())) == 1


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
