"""Running the real command, as a user does."""

import subprocess
import sys
import time
from pathlib import Path


def run_command(folder: Path, name: str, *options: str) -> float:
    """Run a command on the folder's grid.yaml and store, and return its seconds."""
    line = [sys.executable, "-m", "depool_ray", name, "grid.yaml", "--store", "store", *options]
    started = time.perf_counter()
    done = subprocess.run(line, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(done.stdout + done.stderr)
    for printed in done.stderr.splitlines():
        if printed.startswith(("Warning", "Precision")):  # such as a fast path that was dropped
            print(f"  {printed}")
    return time.perf_counter() - started


def times_written(folder: Path, pattern: str) -> list[float]:
    """Return when each of these files under the folder was written, in order."""
    return sorted(path.stat().st_mtime for path in folder.rglob(pattern))
