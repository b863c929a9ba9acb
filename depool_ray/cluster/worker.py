"""What every worker does before it works: look for the files, and settle on device and threads."""

import ctypes
import gc
import math
import os
import platform
import sys
from dataclasses import dataclass
from typing import Any

import ray
from threadpoolctl import threadpool_limits

from depool_ray import __version__
from depool_ray.cluster.cards import CPU_INSTEAD, why_card_is_unusable
from depool_ray.cluster.sizing import Request
from depool_ray.errors import BadInput, describe, is_device_error
from depool_ray.store import location
from depool_ray.store.features import FeatureStore
from depool_ray.store.location import Location
from depool_ray.store.runs import RunFolder

# Work that kills its worker this many times is given up.
TRIES = 3
# glibc's numbers for two settings of `mallopt`.
M_TRIM_THRESHOLD = -1
M_MMAP_THRESHOLD = -3


@dataclass(frozen=True)
class WorkerContext:
    """What the workers of one job share: where its results go, and its `Ledger`."""

    store: FeatureStore
    run: RunFolder | None
    id: str
    ledger: Any
    landmarks: dict[str, Location]
    """Files that the driver sees, by what they stand for. A worker must see them too."""
    version: str = __version__

    def enter(self, request: Request) -> str:
        """Prepare this process for work, and return its device: "cuda" or "cpu".

        Raises BadInput if it has another version of depool-ray, cannot see the job's files, or has
        a card that is too old for torch.
        """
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
        threadpool_limits(math.ceil(request.cpus))  # numpy's, which a forked worker has at 1
        use_threads(math.ceil(request.cpus))
        keep_freed_memory()
        if not request.gpus:
            return "cpu"

        import torch

        cause = why_card_is_unusable()
        if cause is None:
            return "cuda"
        if torch.cuda.is_available():
            raise BadInput(f"on the worker {node}, {cause}. {CPU_INSTEAD}")
        self.ledger.notify.remote(f"{node} uses few of its CPUs, since {cause}. {CPU_INSTEAD}")
        return "cpu"

    def end_if_device_is_lost(self, error: Exception, model: str, piece: str) -> None:
        """Exit after a CUDA error, which would fail all later work here. Ray starts a new worker.

        The ledger first hears the cause, and which piece of which model's work met it.
        """
        if is_device_error(error):
            ray.get(self.ledger.note_cuda_error.remote(model, piece, describe(error)))
            os._exit(1)

    def why_hopeless(self, model: str) -> str | None:
        """Return the CUDA error that this model would meet whatever its input, if there is one."""
        return ray.get(self.ledger.why_hopeless.remote(model))


def use_threads(threads: int) -> None:
    """Set torch's number of threads, without importing torch for work that may not need it."""
    if "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(threads)
    else:
        os.environ.update(OMP_NUM_THREADS=str(threads), MKL_NUM_THREADS=str(threads))


def card_name(device: str) -> str:
    """Return the name of this worker's GPU, or "cpu"."""
    if device == "cpu":
        return "cpu"
    import torch

    return torch.cuda.get_device_name()


def free_memory() -> None:
    """Give back what a model that is no longer needed still holds, on the card too."""
    gc.collect()
    if "torch" in sys.modules:
        sys.modules["torch"].cuda.empty_cache()


def keep_freed_memory() -> None:
    """Stop glibc from handing back each large tensor, since the kernel zeroes the next afresh."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, 32 << 20)
        mallopt(M_TRIM_THRESHOLD, 512 << 20)
