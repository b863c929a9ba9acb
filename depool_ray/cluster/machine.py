"""The CPUs and memory that this process may use. Ray by itself would take the whole machine's."""

import os
from pathlib import Path

import psutil

OWN_CGROUPS = Path("/proc/self/cgroup")
CGROUP_ROOT = Path("/sys/fs/cgroup")
MEBIBYTE = 2**20


def usable_cpus() -> int:
    """Return the fewest CPUs that the machine, `taskset`, a container or Slurm allows."""
    limits = [float(os.cpu_count() or 1)]
    if hasattr(os, "sched_getaffinity"):  # macOS has none
        limits.append(len(os.sched_getaffinity(0)))
    limits += _slurm_setting("SLURM_CPUS_PER_TASK") or _slurm_setting("SLURM_CPUS_ON_NODE")
    for folder in _cgroup_folders("cpu"):
        # cgroup v2 has both numbers in one file, and v1 has a file for each.
        quota = _numbers_in(folder / "cpu.max", folder / "cpu.cfs_quota_us")
        quota += _numbers_in(folder / "cpu.cfs_period_us")
        if len(quota) == 2:
            microseconds, period = quota
            limits.append(microseconds / period)
    return max(1, int(min(limits)))


def usable_memory() -> int:
    """Return the fewest bytes that the machine has free, or that a container or Slurm allows."""
    limits = [psutil.virtual_memory().available]
    for mebibytes in _slurm_setting("SLURM_MEM_PER_NODE"):
        limits.append(mebibytes * MEBIBYTE)
    for mebibytes in _slurm_setting("SLURM_MEM_PER_CPU"):
        limits.append(mebibytes * MEBIBYTE * usable_cpus())
    for folder in _cgroup_folders("memory"):
        limits += _numbers_in(folder / "memory.max", folder / "memory.limit_in_bytes")
    return min(limits)


def _slurm_setting(name: str) -> list[int]:
    """Return the variable's number in a list, which is empty if Slurm sets no such limit."""
    value = os.getenv(name, "")
    if value.isdigit() and int(value) > 0:
        return [int(value)]
    return []


def _cgroup_folders(controller: str) -> list[Path]:
    """Return this process's control group and all above it, since each of them may limit it."""
    if not OWN_CGROUPS.exists():
        return []
    folders = []
    for line in OWN_CGROUPS.read_text().splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers:  # cgroup v2 has one tree for all controllers
            root = CGROUP_ROOT
        elif controller in controllers.split(","):
            root = CGROUP_ROOT / controller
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
