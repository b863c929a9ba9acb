"""Which results in depression detection survive a change of backbone, seed and speakers?

A research benchmark, never a diagnostic tool.

    check           what a grid would do, and the problems of its corpora
    run_grid        run what a grid still lacks, and return its Results
    open_run        open a run, finished or not
    compare         two runs side by side
    predict         score new recordings or texts
    export          write what may be published of a run
    read_features   each speaker's stored features
    make_head       a head as an ordinary torch module
"""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

if sys.platform == "win32":
    # SystemExit, so that the command prints one line rather than a traceback.
    raise SystemExit("depool-ray runs on Linux and macOS. On Windows, install it inside WSL 2.")

__version__ = "0.4.0"
__all__ = [
    "BadInput",
    "Checked",
    "Grid",
    "Results",
    "check",
    "compare",
    "export",
    "make_head",
    "open_run",
    "predict",
    "read_features",
    "run_grid",
]

if TYPE_CHECKING:
    from depool_ray.api import (
        BadInput,
        Checked,
        Grid,
        Results,
        check,
        compare,
        export,
        make_head,
        open_run,
        predict,
        read_features,
        run_grid,
    )


def __getattr__(name: str) -> Any:
    # On first use, so that `depool-ray --help` and workers do not wait for pandas.
    if name in __all__:
        return getattr(import_module("depool_ray.api"), name)
    raise AttributeError(f"module 'depool_ray' has no attribute '{name}'")


def __dir__() -> list[str]:
    # So that dir(), help() and tab completion show the names before their first use.
    return sorted([*__all__, "__version__"])
