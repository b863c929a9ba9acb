"""The driver's uses of Ray's private names. Ray has no public call for these. They, and those in
private_head.py, are the reason why pyproject.toml caps its version."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ray._private import auto_init_hook, ray_constants
from ray._raylet import AuthenticationTokenLoader, Config  # type: ignore[attr-defined]


@contextmanager
def driver_settings(loopback_only: bool) -> Iterator[None]:
    """Apply what Ray reads from the environment just once, when it is imported.

    A program that passes Tune callbacks has imported Ray before we could set any variable.
    """
    was_cluster = ray_constants.ENABLE_RAY_CLUSTER
    was_automatic = auto_init_hook.enable_auto_connect
    ray_constants.ENABLE_RAY_CLUSTER = was_cluster and not loopback_only
    auto_init_hook.enable_auto_connect = False
    ray_constants.RAY_DISABLE_FAILURE_SIGNAL_HANDLER = True
    ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = False
    reread_token()
    try:
        yield
    finally:
        ray_constants.ENABLE_RAY_CLUSTER = was_cluster
        auto_init_hook.enable_auto_connect = was_automatic


def reread_token() -> None:
    """Make Ray read its token, and its other RAY_ variables, from the environment again."""
    Config.initialize("")
    AuthenticationTokenLoader.instance().reset_cache()


def stop_dataset(dataset: Any) -> None:
    """End a dataset's execution, from another thread than the one that iterates over it."""
    # The dataset itself learns of its executor only once the first block is done.
    threads: list[Any] = threading.enumerate()
    for executor in threads:
        if getattr(executor, "_dataset_id", None) == dataset.get_dataset_id():
            executor.shutdown(force=True)
