"""A program that keeps a private Ray alive for the command that started it.

It prints one line of JSON with Ray's address, and waits until its standard input closes. That
happens however the command ends, even by `kill -9`. It then ends Ray's processes and removes their
temporary folder. It is run by its path, and imports nothing of depool_ray.
"""

import ctypes
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

# Features travel as files, so the object store only ever holds descriptions of work.
OBJECT_STORE_BYTES = 300 * 10**6
# A socket's path may have 103 bytes, and Ray's own part of it takes up to 68.
LONGEST_FOLDER = 35
SHORT_FOLDERS = ("/tmp", "/var/tmp", "/dev/shm")
EXIT_SECONDS = 10
PRIVATE_RESOURCE = "depool-ray-private"
FORK_SERVER = Path(__file__).with_name("fork_server.py")


def main(cpus: int, memory: int, search_path: str, modules: list[str]) -> None:
    """Start Ray with this many CPUs and bytes of memory, and end it when the command ends.

    Its workers will need these `modules`, which the command finds on its `search_path`.
    """
    # Slurm signals every process of a job. Ray's inherit this mask, and so last until the command
    # has stopped in good order.
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM, signal.SIGHUP})
    to_command = os.dup(sys.stdout.fileno())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    with ExitStack() as cleanup:
        try:
            folder = _make_folder(cleanup)
            cleanup.callback(_end_processes)
            os.environ.update(TMPDIR=str(folder), RAY_TMPDIR=str(folder))
            # Neither macOS's libraries nor CUDA can be trusted after a fork.
            forks = sys.platform == "linux" and not _has_nvidia_driver()
            if forks:
                _start_fork_server(folder, search_path, modules)
            answer = {"address": _start_ray(folder, cpus, memory, forks)}
        except Exception as error:
            answer = {"error": f"{type(error).__name__}: {error}"}
        with suppress(BrokenPipeError):
            os.write(to_command, json.dumps(answer).encode() + b"\n")
        sys.stdin.readline()
    os._exit(0)  # Ray's exit handlers would wait for the processes that are gone


def _make_folder(cleanup: ExitStack) -> Path:
    """Make a temporary folder where the user wants it, and return a short path to it."""

    def make_in(parent: str | None) -> Path:
        folder = tempfile.TemporaryDirectory("", "depool-", parent, ignore_cleanup_errors=True)
        return Path(cleanup.enter_context(folder)).absolute()

    chosen = os.getenv("RAY_TMPDIR") or None
    if chosen:
        os.makedirs(chosen, exist_ok=True)
    folder = make_in(chosen)
    if len(os.fsencode(folder)) <= LONGEST_FOLDER:
        return folder
    for parent in SHORT_FOLDERS:
        if os.access(parent, os.W_OK):
            link = make_in(parent) / "link"
            link.symlink_to(folder)
            return link
    raise OSError(f"{folder.parent} is too long a path for Ray's sockets. Shorten TMPDIR")


def _start_fork_server(folder: Path, search_path: str, modules: list[str]) -> None:
    """Start the workers' imports now, while Ray starts. Requests queue until they are done."""
    os.environ["DEPOOL_RAY_FORK_SERVER"] = address = str(folder / "forks")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address)
        listener.listen(socket.SOMAXCONN)
        subprocess.Popen(
            [sys.executable, "-P", FORK_SERVER, "--serve", str(listener.fileno()), *modules],
            stdin=subprocess.DEVNULL,
            pass_fds=[listener.fileno()],
            # Threads do not survive a fork. Each worker starts its own.
            env=os.environ | {"PYTHONPATH": search_path, "OMP_NUM_THREADS": "1"},
        )


def _start_ray(folder: Path, cpus: int, memory: int, forks: bool) -> str:
    # Ray's head asks cloud metadata addresses where it runs, unless its HOME holds this file.
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    os.environ["HOME"] = str(folder)
    import ray
    from ray._private import node, ray_constants

    # `ray.init` has no options for these. Their processes would only gather usage statistics,
    # forward logs and wait for nodes, and each takes a second to start.
    for unused in ("start_api_server", "start_log_monitor", "start_monitor"):
        setattr(node.Node, unused, lambda *arguments, **options: None)
    if forks:
        ray_constants.SETUP_WORKER_FILENAME = str(FORK_SERVER)
    context = ray.init(
        address="local",
        num_cpus=cpus,
        num_gpus=None if _has_nvidia_driver() else 0,  # None lets Ray count them
        resources={PRIVATE_RESOURCE: 1},
        include_dashboard=False,
        object_store_memory=OBJECT_STORE_BYTES,
        log_to_driver=False,
        _memory=max(memory - OBJECT_STORE_BYTES, OBJECT_STORE_BYTES),
    )
    return context.address_info["gcs_address"]


def _has_nvidia_driver() -> bool:
    """Ray also counts Apple's, AMD's and Intel's accelerators as GPUs, and we need CUDA."""
    try:
        ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        return False
    return True


def _end_processes() -> None:
    """Kill all that this program started, and wait until it is gone."""
    deadline = time.monotonic() + EXIT_SECONDS
    while time.monotonic() < deadline:
        running = _running_in_session()
        if not running:
            return
        for process in running:
            with suppress(psutil.Error):
                process.kill()
        time.sleep(0.02)


def _running_in_session() -> list[psutil.Process]:
    """This program leads a session of its own, which also holds workers whose parent has died."""
    running = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            started_here = os.getsid(process.pid) == os.getpid() and process.pid != os.getpid()
            if started_here and process.status() != psutil.STATUS_ZOMBIE:
                running.append(process)
    return running


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), search_path=sys.argv[3], modules=sys.argv[4:])
