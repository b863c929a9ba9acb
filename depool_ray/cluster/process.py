"""The command's own process: its share of the machine, its signals and its environment.

Ray by itself would take the whole machine's CPUs and memory. And an exception in the middle of
Ray's code leaves workers running, so Ctrl-C and SIGTERM take effect only once the work has stopped.
"""

import os
import signal
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import Any

import joblib
import psutil

OWN_CGROUPS = Path("/proc/self/cgroup")
CGROUP_ROOT = Path("/sys/fs/cgroup")
MEBIBYTE = 2**20
LONGEST_DELAY_SECONDS = 25


def usable_cpus() -> int:
    """Return the fewest CPUs that the machine, `taskset`, a container or Slurm allows."""
    limits = [joblib.cpu_count()]
    limits += _slurm_setting("SLURM_CPUS_PER_TASK") or _slurm_setting("SLURM_CPUS_ON_NODE")
    return min(limits)


def usable_memory() -> int:
    """Return the fewest bytes that the machine has free, or that a container or Slurm allows."""
    limits = [psutil.virtual_memory().available]
    for mebibytes in _slurm_setting("SLURM_MEM_PER_NODE"):
        limits.append(mebibytes * MEBIBYTE)
    for mebibytes in _slurm_setting("SLURM_MEM_PER_CPU"):
        limits.append(mebibytes * MEBIBYTE * usable_cpus())
    for folder in _memory_cgroups():
        limits += _numbers_in(folder / "memory.max", folder / "memory.limit_in_bytes")
    return min(limits)


def _slurm_setting(name: str) -> list[int]:
    """Return the variable's number in a list, which is empty if Slurm sets no such limit."""
    value = os.getenv(name, "")
    if value.isdigit() and int(value) > 0:
        return [int(value)]
    return []


def _memory_cgroups() -> list[Path]:
    """Return this process's control group and all above it, since each of them may limit it."""
    if not OWN_CGROUPS.exists():
        return []
    folders = []
    for line in OWN_CGROUPS.read_text().splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers:  # cgroup v2 has one tree for all controllers
            root = CGROUP_ROOT
        elif "memory" in controllers.split(","):
            root = CGROUP_ROOT / "memory"
        else:
            continue
        group = Path(name.lstrip("/"))
        folders += [root / path for path in (group, *group.parents)]
    return folders


def _numbers_in(*files: Path) -> list[int]:
    """Return the numbers in those files that exist. "max" and -1, for no limit, are left out."""
    numbers = []
    for file in files:
        if os.access(file, os.R_OK):
            numbers += [int(word) for word in file.read_text().split() if word.isdigit()]
    return numbers


class HeldSignal:
    """The first signal that arrived in a `signals_held` block, if any has."""

    def __init__(self) -> None:
        self.number: int | None = None
        self.handlers: dict[int, Any] = {}
        self._deadline = 0.0
        self._reminder: threading.Timer | None = None

    @property
    def arrived(self) -> bool:
        """Whether the work should stop."""
        return self.number is not None

    def hold(self, number: int, frame: FrameType | None) -> None:
        """Note a signal. If the work does not stop in time, it is interrupted after all."""
        if self.number is None:
            self.number = number
            self._deadline = time.monotonic() + LONGEST_DELAY_SECONDS
            self._reminder = threading.Timer(LONGEST_DELAY_SECONDS, os.kill, (os.getpid(), number))
            self._reminder.start()
        elif time.monotonic() >= self._deadline:
            self.handlers[number](number, frame)

    def release(self) -> None:
        """Put the earlier handlers back, and pass them the signal that was held."""
        if self._reminder:
            self._reminder.cancel()
        for number, handler in self.handlers.items():
            signal.signal(number, handler)
        if self.number is not None:
            signal.raise_signal(self.number)


@contextmanager
def signals_held() -> Iterator[HeldSignal]:
    """Delay the Python handlers of SIGINT and SIGTERM until the block ends."""
    held = HeldSignal()
    if threading.current_thread() is threading.main_thread():  # no other thread gets signals
        for number in (signal.SIGINT, signal.SIGTERM):
            if callable(signal.getsignal(number)):
                held.handlers[number] = signal.signal(number, held.hold)
    try:
        yield held
    finally:
        held.release()


@contextmanager
def environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Set environment variables for the length of the block."""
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
