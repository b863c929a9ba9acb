import subprocess

import pytest

from tests.cluster.harness import Sabotaged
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
