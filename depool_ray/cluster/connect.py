"""Starting a private Ray that stays on this machine, or joining one that exists."""

import logging
import os
import secrets
import site
import sys
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from depool_ray.errors import BadInput, describe
from depool_ray.screen import say

# Ray reads its token once per process, so every private Ray of this process has the same one.
PRIVATE_ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # listen on loopback alone
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
}
ALWAYS = {
    # Under `uv run`, Ray would upload the working folder, which may hold recordings.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    # A thread that outlives an interrupted run would start a new Ray, with Ray's own defaults.
    "RAY_ENABLE_AUTO_CONNECT": "0",
}
# Features travel as files, so the object store only ever holds descriptions of work.
OBJECT_STORE_BYTES = 300 * 10**6
QUIET = {"logging_level": logging.CRITICAL, "log_to_driver": False}


@contextmanager
def connect(address: str | None = None) -> Iterator[None]:
    """A Ray that the caller started is used as it is, and left running."""
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        yield
        return
    if address is None and (address := os.getenv("RAY_ADDRESS")):
        say(f"RAY_ADDRESS is set, to {address}.")
    private = address in (None, "", "local")
    if not private:
        say(f"Joining the Ray cluster at {address}.")
    quiet = {"RAY_BACKEND_LOG_LEVEL": os.getenv("RAY_BACKEND_LOG_LEVEL", "fatal")}
    with environment(ALWAYS | quiet | (PRIVATE_ENVIRONMENT if private else {})):
        import ray

        try:
            with warnings.catch_warnings(action="ignore"), _muted():
                _start_private(ray) if private else _join(ray, str(address))
            yield
        finally:
            ray.shutdown()


@contextmanager
def environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def _muted() -> Iterator[None]:
    """Ray's core writes to the terminal as it starts, past Python's logging."""
    saved = {stream: os.dup(stream) for stream in (1, 2)}
    with open(os.devnull, "wb") as nowhere:
        for stream in saved:
            os.dup2(nowhere.fileno(), stream)
    try:
        yield
    finally:
        for stream, copy in saved.items():
            os.dup2(copy, stream)
            os.close(copy)


def _start_private(ray: Any) -> None:
    if ray._private.ray_constants.ENABLE_RAY_CLUSTER:
        raise BadInput(
            "Ray was imported but not started, and would now listen on every network interface. "
            "Call ray.init() yourself first, or leave importing Ray to depool-ray."
        )
    real_home = {"HOME": str(Path.home()), "PYTHONUSERBASE": site.getuserbase()}
    with environment(real_home | {"HOME": _head_home().name}):
        ray.init(
            address="local",
            include_dashboard=False,
            object_store_memory=OBJECT_STORE_BYTES,
            runtime_env={"env_vars": real_home},
            **QUIET,
        )


@cache
def _head_home() -> tempfile.TemporaryDirectory[str]:
    """Ray's head asks cloud metadata addresses where it runs, unless its HOME holds this file.
    It looks only once it is up, so the folder lasts as long as this process."""
    home = tempfile.TemporaryDirectory(prefix="depool-ray-")
    Path(home.name, "ray_bootstrap_config.yaml").write_text("{}")
    return home


def _join(ray: Any, address: str) -> None:
    if "://" in address:
        raise BadInput(
            f"--address {address}: Ray Data needs a driver on the cluster. Run this command on its "
            "head node, or through `ray job submit`, with --address auto."
        )
    try:
        ray.init(address=address, **QUIET)
    except (ConnectionError, ValueError, ray.exceptions.RayError) as error:
        fix = "Check the address and, if the cluster has a token, RAY_AUTH_TOKEN."
        raise BadInput(f"no Ray cluster answers at {address} ({describe(error)}). {fix}") from error
