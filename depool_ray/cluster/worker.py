"""What every worker does before it works: look for the files, and settle on device and threads."""

import ctypes
import math
import os
import platform
from dataclasses import dataclass
from typing import Any

from depool_ray import __version__
from depool_ray.cluster.sizing import Request
from depool_ray.errors import BadInput
from depool_ray.store import location
from depool_ray.store.features import FeatureStore
from depool_ray.store.location import Location
from depool_ray.store.runs import RunFolder

TRIES = 3
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


@dataclass(frozen=True)
class WorkerContext:
    """Where the work of one invocation goes."""

    store: FeatureStore
    run: RunFolder | None
    id: str
    ledger: Any
    landmarks: dict[str, Location]
    """Files that the driver sees, by what they stand for. A worker must see them too."""
    version: str = __version__

    def enter(self, request: Request) -> str:
        """Gives the device to compute on."""
        import torch

        node = platform.node()
        if self.version != __version__:
            raise BadInput(
                f"the worker {node} has depool-ray {__version__}, and this is {self.version}. "
                "Install one version on all."
            )
        for what, landmark in self.landmarks.items():
            if landmark.stamp() is None:
                raise BadInput(
                    f"the worker {node} cannot see {what} ({landmark.parent}). Use an s3:// or "
                    "gs:// URI, or a mount that every node shares."
                )
        location.on_wait = self.ledger.notify.remote
        torch.set_num_threads(math.ceil(request.cpus))
        keep_freed_memory()
        if request.gpus and not torch.cuda.is_available():
            self.ledger.notify.remote(
                f"torch finds no GPU on {node}, and uses its CPU. Check the node's driver against "
                "torch's CUDA version."
            )
            return "cpu"
        return "cuda" if request.gpus else "cpu"


def end_if_device_is_lost(error: Exception) -> None:
    """After a CUDA error this process would fail all its later work. Ray starts a fresh one."""
    import torch

    if isinstance(error, torch.AcceleratorError):
        os._exit(1)


def keep_freed_memory() -> None:
    """glibc returns each large tensor to the kernel, which then zeroes every page of the next."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, 32 << 20)
        mallopt(M_TRIM_THRESHOLD, 512 << 20)
