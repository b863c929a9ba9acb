"""Clusters without an autoscaler: the manual's Slurm recipe, and addresses that do not answer."""

import os
import re
import secrets
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
import pytest

from depool_ray.cluster.connect import PRIVATE_ENVIRONMENT
from tests.cluster.harness import free_ports, home_for_a_head, kill, marked

pytestmark = pytest.mark.slow
MANUAL = Path(__file__).parents[2] / "docs/clusters.md"
# A Ray that stays on loopback takes no second node, so the workers' command is only parsed.
STAND_INS = {
    "hostname": "echo 127.0.0.1",
    "srun": 'while [[ $1 == --* ]]; do shift; done; "$@" --help > /dev/null && touch parsed',
}


def test_the_slurm_recipe_runs_as_written(study):
    (script,) = re.findall(r"```sh\n(#!/bin/bash\n#SBATCH.*?)```", MANUAL.read_text(), re.DOTALL)
    tools = study.folder / "bin"
    tools.mkdir()
    for name, line in STAND_INS.items():
        (tools / name).write_text(f"#!/bin/bash\n{line}\n")
        (tools / name).chmod(0o755)
    study.set(heads=["linear"])
    env = os.environ | {
        "PATH": f"{tools}:{Path(sys.executable).parent}:{os.environ['PATH']}",
        "HOME": home_for_a_head(study.folder),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "TEST_MARK": str(study.folder),
        "SLURM_JOB_ID": str(secrets.randbelow(10**6)),
        "SLURM_JOB_NUM_NODES": "2",
        "SLURM_CPUS_PER_TASK": "1",
    }
    log = study.folder / "log"
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch, log.open("w") as output:
        try:
            ended = subprocess.run(
                ["bash", "-c", script.replace("/tmp/", f"{scratch}/")],
                cwd=study.folder, env=env, stdout=output, stderr=output, timeout=300,
            )  # fmt: skip
        finally:
            kill(marked(study.folder))  # as Slurm does when a job ends
    assert ended.returncode == 0, log.read_text()
    assert (study.folder / "parsed").exists()
    assert pd.read_csv(study.folder / "run/trials.csv").status.tolist() == ["done"]


def test_a_dead_or_mute_address_ends_in_a_message_within_a_minute(study):
    env = os.environ | PRIVATE_ENVIRONMENT
    with socket.create_server(("127.0.0.1", 0)) as mute:
        drivers = []
        for port in (*free_ports(1), mute.getsockname()[1]):
            driver = study.start("--address", f"127.0.0.1:{port}", command="extract", env=env)
            drivers.append((driver, port, study.log))
        for driver, port, log in drivers:
            try:
                assert driver.wait(60) == 2
            finally:
                driver.kill()
            assert f"answers at 127.0.0.1:{port}" in log.read_text()
            assert "Traceback" not in log.read_text()
