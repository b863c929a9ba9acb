"""Which results in depression detection survive a change of backbone, seed and speakers?

A research benchmark, never a diagnostic tool.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"
__all__ = ["BadInput", "Grid", "Results", "make_head", "open_run", "read_features", "run_grid"]

if TYPE_CHECKING:
    from depool_ray.api import BadInput, Grid, Results, make_head, open_run, read_features, run_grid


def __getattr__(name: str) -> Any:
    # On first use, so that `depool-ray --help` and workers do not wait for pandas.
    if name in __all__:
        return getattr(import_module("depool_ray.api"), name)
    raise AttributeError(f"module 'depool_ray' has no attribute '{name}'")
