import shutil
import subprocess
import uuid

import pytest
from pyarrow import fs

from tests.cluster.harness import S3Server, Sabotaged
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
