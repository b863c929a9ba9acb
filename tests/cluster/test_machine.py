import os
import subprocess
import sys

import pytest

from depool_ray.cluster import machine

GIB = 2**30


@pytest.fixture
def big_machine(tmp_path, monkeypatch):
    """64 CPUs. Returns a function that puts this process into control groups with these files."""
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(64)), raising=False)
    monkeypatch.setattr(machine, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(machine, "CGROUP_ROOT", tmp_path)
    for name in list(os.environ):
        if name.startswith("SLURM_"):
            monkeypatch.delenv(name)

    def write(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(content + "\n")

    return write


def test_a_limit_on_any_enclosing_cgroup_v2_counts(big_machine):
    big_machine(
        {
            "own": "0::/job/step",
            "job/cpu.max": "450000 100000",
            "job/memory.max": str(GIB // 4),
            "job/step/cpu.max": "max 100000",
            "job/step/memory.max": "max",
        }
    )
    assert (machine.usable_cpus(), machine.usable_memory()) == (4, GIB // 4)


def test_cgroup_v1_limits_count_and_half_a_cpu_is_one(big_machine):
    big_machine(
        {
            "own": "4:cpu,cpuacct:/docker/abc\n3:memory:/docker/abc\n2:cpuset:/",
            "cpu/docker/abc/cpu.cfs_quota_us": "-1",
            "cpu/docker/abc/cpu.cfs_period_us": "100000",
            "cpu/cpu.cfs_quota_us": "50000",
            "cpu/cpu.cfs_period_us": "100000",
            "memory/memory.limit_in_bytes": str(GIB // 8),
        }
    )
    assert (machine.usable_cpus(), machine.usable_memory()) == (1, GIB // 8)


def test_slurms_allocation_counts_where_nothing_enforces_it(big_machine, monkeypatch):
    assert machine.usable_cpus() == 64
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "12")
    assert machine.usable_cpus() == 12
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "4")
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "0")  # Slurm's word for all of it
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "64")
    assert (machine.usable_cpus(), machine.usable_memory()) == (4, GIB // 4)


def test_windows_is_told_in_one_line_what_is_supported():
    program = "import sys; sys.platform = 'win32'; import depool_ray"
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    (line,) = ended.stderr.splitlines()
    assert ended.returncode != 0
    assert "Linux and macOS" in line
