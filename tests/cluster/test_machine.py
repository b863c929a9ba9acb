import os
import subprocess
import sys

import joblib
import pytest

from depool_ray.cluster import process

GIB = 2**30


@pytest.fixture
def big_machine(tmp_path, monkeypatch):
    """64 CPUs. Returns a function that puts this process into control groups with these files."""
    monkeypatch.setattr(joblib, "cpu_count", lambda: 64)
    monkeypatch.setattr(process, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(process, "CGROUP_ROOT", tmp_path)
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
            "job/memory.max": str(GIB // 4),
            "job/step/memory.max": "max",
        }
    )
    assert process.usable_memory() == GIB // 4


def test_a_cgroup_v1_limit_counts(big_machine):
    big_machine(
        {
            "own": "4:cpu,cpuacct:/docker/abc\n3:memory:/docker/abc\n2:cpuset:/",
            "memory/memory.limit_in_bytes": str(GIB // 8),
        }
    )
    assert process.usable_memory() == GIB // 8


def test_slurms_allocation_counts_where_nothing_enforces_it(big_machine, monkeypatch):
    assert process.usable_cpus() == 64
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "12")
    assert process.usable_cpus() == 12
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "4")
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "0")  # Slurm's word for all of it
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "64")
    assert (process.usable_cpus(), process.usable_memory()) == (4, GIB // 4)


def test_windows_is_told_in_one_line_what_is_supported():
    program = "import sys; sys.platform = 'win32'; import depool_ray"
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    (line,) = ended.stderr.splitlines()
    assert ended.returncode != 0
    assert "Linux and macOS" in line
