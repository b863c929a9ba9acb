import os
import shutil
import subprocess
import uuid

import pytest
import ray
from pyarrow import fs

from depool_ray.cluster import worker
from depool_ray.cluster.ledger import Ledger
from depool_ray.store.features import FeatureStore
from depool_ray.store.runs import RunFolder
from tests.cluster.harness import Exited, Handle, S3Server, Sabotaged
from tests.tiny import probabilities


@pytest.fixture(scope="session")
def undisturbed(tmp_path_factory):
    return probabilities(Sabotaged(tmp_path_factory.mktemp("undisturbed")).run_serially())


@pytest.fixture
def sabotaged(tmp_path):
    study = Sabotaged(tmp_path)
    yield study
    study.end_processes()


@pytest.fixture
def context(study, monkeypatch):
    def exit_(status):
        raise Exited

    monkeypatch.setattr(ray, "get", lambda answer: answer)
    monkeypatch.setattr(os, "_exit", exit_)
    monkeypatch.setattr(worker, "use_threads", lambda threads: None)
    monkeypatch.setattr(worker, "keep_freed_memory", lambda: None)
    monkeypatch.setattr(worker.location, "on_wait", worker.location.on_wait)
    store, run = FeatureStore.at(study.store), RunFolder.at(study.out)
    return worker.WorkerContext(store, run, "job", Handle(Ledger()), {})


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
