"""Starting a private Ray that stays on this machine, or joining one that exists."""

import json
import logging
import os
import secrets
import site
import subprocess
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from depool_ray.backbones.encoder import BARE_FAMILIES
from depool_ray.cluster.process import environment, signals_held, usable_cpus, usable_memory
from depool_ray.errors import BadInput, Unavailable, describe
from depool_ray.plan.work import MissingWork
from depool_ray.screen import say

PRIVATE_ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # listen on loopback alone
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
    # Workers started in advance would have the wrong HOME, and so would never be used.
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    # The first workers wait for the fork server's imports, which a network disk makes slow.
    "RAY_worker_register_timeout_seconds": "600",
}
# A busy machine may take minutes to start Ray's own processes.
PATIENT_HEAD = {"RAY_gcs_server_port_wait_time_s": "300"}
ALWAYS = {
    # Under `uv run`, Ray would upload the working folder, which may hold recordings.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    # A thread that outlives an interrupted run would start a new Ray, with Ray's own defaults.
    "RAY_ENABLE_AUTO_CONNECT": "0",
    # Ray would answer SIGTERM with a stack dump.
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",
}
# The user's own values of these are kept.
DRIVER_DEFAULTS = {"RAY_BACKEND_LOG_LEVEL": "fatal"}
# One try of about 20 seconds. Ray's own 20 tries wait 11 minutes for a dead address.
JOINING_DEFAULTS = {"RAY_gcs_server_port_wait_time_s": "1", "RAY_py_gcs_connect_timeout_s": "10"}


def modules_for(work: MissingWork) -> list[str]:
    """The modules that this work's workers will import, and that take long to."""
    modules = ["ray"]
    for extraction in work.extractions:
        modules += ["ray.data", "depool_ray.cluster.extractor"]
        encoder = extraction.encoder
        if encoder.reads == "audio" or encoder.is_neural:
            modules += ["depool_ray.backbones.speech", "scipy.ndimage"]
        if encoder.location and encoder.family not in BARE_FAMILIES:
            modules += ["transformers.modeling_utils", "transformers.models.auto.modeling_auto"]
    for trial in work.trials:
        modules.append("depool_ray.cluster.tune")
        if trial.head.is_network:
            modules.append("depool_ray.training.stacks.estimator")
        else:
            modules.append("depool_ray.training.linear")
    return list(dict.fromkeys(modules))


@contextmanager
def connect(address: str | None = None, modules: Sequence[str] = ()) -> Iterator[None]:
    """Connect to the Ray cluster at `address`, or start a private Ray and end it afterwards.

    A private Ray imports `modules` once for all its workers. A Ray that the caller started is used
    as it is, and left running.
    """
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        yield
        return
    if address is None and os.getenv("RAY_ADDRESS"):
        address = os.environ["RAY_ADDRESS"]
        say(f"RAY_ADDRESS is set, to {address}.")
    with ExitStack() as stack:
        stack.callback(_forget_our_token)
        stack.enter_context(environment(ALWAYS | _unless_set(DRIVER_DEFAULTS)))
        if address and address != "local":
            _join_cluster(address, stack)
            from depool_ray.cluster.launches import showing_failed_launches  # it imports Ray

            stack.enter_context(showing_failed_launches())
        else:
            _start_private(stack, modules)
        try:
            yield
        finally:
            with signals_held():
                stack.close()


def _unless_set(defaults: Mapping[str, str]) -> dict[str, str]:
    return {name: os.getenv(name, value) for name, value in defaults.items()}


def _forget_our_token() -> None:
    """Leave Ray as the caller's own `ray.init()` expects to find it."""
    internals = sys.modules.get("depool_ray.cluster.ray_internals")
    if internals:
        internals.reread_token()


def _start_private(stack: ExitStack, modules: Sequence[str]) -> None:
    stack.enter_context(environment(PRIVATE_ENVIRONMENT))
    # Ray's processes get a private HOME, and must still find what `pip install --user` put there.
    user_packages = {"PYTHONUSERBASE": site.getuserbase()}
    program = Path(__file__).with_name("private_head.py")
    search_path = os.pathsep.join(map(str, sys.path))
    arguments = [str(usable_cpus()), str(usable_memory()), search_path, *modules]
    with signals_held():
        head = subprocess.Popen(
            [sys.executable, "-P", str(program), *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=PATIENT_HEAD | os.environ | user_packages,
            start_new_session=True,
        )
        stack.callback(_end_head, head)
        import_module("depool_ray.cluster.schedule")  # Ray Data and Tune load while Ray starts
    assert head.stdout
    answer = json.loads(head.stdout.readline() or '{"error": "its process died"}')
    if "error" in answer:
        raise Unavailable(
            f"Ray did not start on this machine ({' '.join(answer['error'].split())})"
        )
    for_workers = {"HOME": str(Path.home())}
    _attach(answer["address"], stack, loopback_only=True, runtime_env={"env_vars": for_workers})


def _end_head(head: "subprocess.Popen[bytes]") -> None:
    with signals_held(), suppress(BrokenPipeError):
        head.communicate(b"\n")


def _join_cluster(address: str, stack: ExitStack) -> None:
    if "://" in address:
        raise BadInput(
            f"--address {address}: Ray Data needs a driver on the cluster. Run this command on its "
            "head node, or through `ray job submit`, with --address auto."
        )
    say(f"Joining the Ray cluster at {address}.")
    stack.enter_context(environment(_unless_set(JOINING_DEFAULTS)))
    with signals_held():
        import ray
    try:
        _attach(address, stack, loopback_only=False)
    except ray.exceptions.AuthenticationError as error:
        raise BadInput(
            f"the Ray cluster at {address} needs its token. Set RAY_AUTH_MODE=token, and "
            "RAY_AUTH_TOKEN to the value that `ray start` had."
        ) from error
    except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise BadInput(
            f"no Ray cluster answers at {address} ({describe(error)}). Check the address, and run "
            "this command on one of the cluster's nodes."
        ) from error


def _attach(address: str, stack: ExitStack, loopback_only: bool, **options: Any) -> None:
    """Make this process a driver of the Ray at `address`, until `stack` closes."""
    import ray

    from depool_ray.cluster.ray_internals import driver_settings

    stack.enter_context(driver_settings(loopback_only))
    stack.callback(ray.shutdown)
    options |= {"logging_level": logging.CRITICAL, "log_to_driver": False}
    # In the main thread, `ray.init` would replace our handler of SIGTERM with its own.
    with signals_held(), _muted(), ThreadPoolExecutor(1) as thread:
        thread.submit(ray.init, address, **options).result()


@contextmanager
def _muted() -> Iterator[None]:
    """Silence the terminal. Ray's core writes to it as it starts, past Python's logging."""
    saved = {stream: os.dup(stream) for stream in (1, 2)}
    with open(os.devnull, "wb") as nowhere:
        for stream in saved:
            os.dup2(nowhere.fileno(), stream)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        for stream, copy in saved.items():
            os.dup2(copy, stream)
            os.close(copy)
