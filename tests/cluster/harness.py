"""Real servers on loopback, and a study whose workers can be held at a known point."""

import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import psutil
import yaml
from ray.autoscaler._private.fake_multi_node.node_provider import FAKE_HEAD_NODE_ID

from depool_ray import open_run
from depool_ray.cluster.connect import ALWAYS, PRIVATE_ENVIRONMENT
from tests.cluster.cloud import CONTROL
from tests.tiny import Study, probabilities

SABOTEUR = Path(__file__).with_name("saboteur.py")
SPEAKERS, TRIALS = 20, 10


class Exited(BaseException):
    """A worker that runs in this process would have ended."""


class Handle:
    def __init__(self, actor):
        self.actor = actor

    def __getattr__(self, name):
        return SimpleNamespace(remote=getattr(self.actor, name))


def wait_for(condition, seconds=600):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.2)
    return result


def free_ports(count):
    with ExitStack() as stack:
        return [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            for _ in range(count)
        ]


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def marked(mark):
    """The running processes whose environment, or whose ancestor's, has this TEST_MARK."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("TEST_MARK") == str(mark):
                found += family(process.pid)
    return [process for process in set(found) if is_running(process)]


def kill(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def family(pid):
    process = psutil.Process(pid)
    return [process, *process.children(recursive=True)]


class Sabotaged(Study):
    def __init__(self, folder):
        super().__init__(folder, SPEAKERS)
        self.control, self.started = folder / "control", []
        self.control.mkdir()
        args = {"control": str(self.control)}
        self.set(
            backbones=[{"name": "encoder", "class": f"{SABOTEUR}:Encoder", "args": args}],
            heads=[{"name": "pool", "class": f"{SABOTEUR}:Pool", "args": args}],
            seeds=[0, 1],
            folds=5,
        )

    def start(self, *options, command="grid", **keywords):
        if command == "grid":
            options = ("--no-report", *options)
        self.started.append(super().start(*options, command=command, **keywords))
        return self.started[-1]

    def end_processes(self):
        for process in self.started:
            process.kill()  # a private Ray then ends by itself

    def hold(self, *stages):
        for stage in stages:
            (self.control / f"{stage}.hold").touch()

    @contextmanager
    def held(self, stage):
        """Yields the worker that stands still in mid-stage, and lets it go on afterwards."""
        marker = self.control / f"{stage}.held"
        wait_for(lambda: marker.exists() or self.started[-1].poll() is not None)
        assert marker.exists(), self.log.read_text()
        yield psutil.Process(int(marker.read_text()))
        marker.unlink()

    def visits(self, stage):
        """The node and GPU share of each batch extracted, or each trial begun."""
        return [
            tuple(line.split()) for line in (self.control / f"{stage}.log").read_text().splitlines()
        ]

    def probabilities(self):
        return probabilities(open_run(self.out))


def home_for_a_head(folder):
    """A HOME whose ray_bootstrap_config.yaml keeps Ray's head from asking for cloud metadata."""
    home = folder / "head-home"
    home.mkdir()
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    return str(home)


@contextmanager
def autoscaling_cluster(folder, autoscaler="v2", idle_minutes=0.15):
    """Ray's real autoscaler: a head with no CPU, and up to two workers of one logical GPU.

    Files in `folder`/control steer its cloud. Yields the address, a driver's environment, and a
    function that counts the workers.
    """
    worker = {"CPU": 1, "GPU": 1, "object_store_memory": 100_000_000}
    empty_lists = ["initialization_commands", "setup_commands", "cluster_synced_files"]
    empty_lists += [
        f"{node}_{step}_commands" for node in ("head", "worker") for step in ("setup", "start_ray")
    ]
    (port,), token = free_ports(1), secrets.token_hex(32)
    config = {
        "cluster_name": "loopback",
        "max_workers": 2,
        "idle_timeout_minutes": idle_minutes,
        "upscaling_speed": 1.0,
        "provider": {
            "type": "external",
            "module": "tests.cluster.cloud.Cloud",
            "gcs_address": f"127.0.0.1:{port}",
        }
        | dict.fromkeys(
            ("use_node_id_as_ip", "disable_node_updaters", "disable_launch_config_check"), True
        ),
        "head_node_type": "ray.head.default",
        "available_node_types": {
            "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
            "gpu": {"resources": worker, "node_config": {}, "min_workers": 0, "max_workers": 2},
        },
        **{key: [] for key in empty_lists},
        **{key: {} for key in ("file_mounts", "auth", "docker")},
    }
    (folder / "autoscaler.yaml").write_text(yaml.safe_dump(config))
    env = os.environ | PRIVATE_ENVIRONMENT | ALWAYS | {"RAY_AUTH_TOKEN": token}
    env["PYTHONPATH"] = str(Path(__file__).parents[2])  # where Ray finds tests.cluster.cloud
    command = [
        Path(sys.executable).with_name("ray"),
        "start",
        "--head",
        "--block",
        "--num-cpus=0",
        f"--port={port}",
    ]
    command += [
        "--include-dashboard=false",
        "--object-store-memory=100000000",
        f"--autoscaling-config={folder}/autoscaler.yaml",
    ]
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
        (folder / "head.log").open("w") as log,
    ):
        head_env = env | {
            "HOME": home_for_a_head(folder),
            "RAY_TMPDIR": scratch,
            "RAY_FAKE_CLUSTER": "1",
            "AUTOSCALER_UPDATE_INTERVAL_S": "1",
            "PYTHONUNBUFFERED": "1",
            CONTROL: str(folder / "control"),
            "RAY_enable_autoscaler_v2": "1" if autoscaler == "v2" else "0",
            "RAY_CLOUD_INSTANCE_ID": FAKE_HEAD_NODE_ID,
            "RAY_OVERRIDE_NODE_ID_FOR_TESTING": FAKE_HEAD_NODE_ID,
            # On a busy machine, Ray's own limits would end processes that are only slow to start.
            "RAY_worker_register_timeout_seconds": "600",
            "RAY_agent_register_timeout_ms": "600000",
        }
        head = subprocess.Popen(
            command, env=head_env, stdout=log, stderr=log, start_new_session=True
        )
        try:
            output = (folder / "head.log").read_text
            wait_for(lambda: "Ray runtime started" in output() or head.poll() is not None)
            assert head.poll() is None, output()
            yield f"127.0.0.1:{port}", env, lambda: sum(map(_is_raylet, family(head.pid))) - 1
        finally:
            if head.poll() is None:
                members = family(head.pid)
                os.killpg(head.pid, signal.SIGKILL)
                kill(members)
            head.wait()


def _is_raylet(process):
    with suppress(psutil.NoSuchProcess):
        return process.name() == "raylet" and is_running(process)
    return False


def kill_node_of(worker):
    kill(family(next(filter(_is_raylet, worker.parents())).pid))


class S3Server:
    """SeaweedFS, which can be stopped and started again over the same data."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        services = [
            f"{name}.port{grpc}"
            for name in ("s3", "master", "volume", "filer")
            for grpc in ("", ".grpc")
        ]
        self.ports = dict(zip(services, free_ports(len(services)), strict=True))
        self.env = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.ports['s3.port']}",
            "AWS_ACCESS_KEY_ID": "tests",
            "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16),
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def start(self):
        command = [
            "weed",
            "server",
            "-s3",
            f"-dir={self.folder}",
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
        ]
        command += [
            "-master.telemetry=false",
            "-s3.port.iceberg=0",
            "-master.volumeSizeLimitMB=64",
            "-volume.max=50",
            "-volume.minFreeSpace=0",
        ]
        command += [f"-{name}={port}" for name, port in self.ports.items()]
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                command, env=os.environ | self.env, cwd=self.folder, stdout=log, stderr=log
            )
        wait_for(self._answers)

    def stop(self):
        self.process.kill()
        self.process.wait()

    def _answers(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.ports["s3.port"])) == 0
