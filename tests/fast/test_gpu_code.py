"""What can be shown of the GPU's code without a card."""

import os
import subprocess
import sys
from contextlib import contextmanager, nullcontext
from unittest.mock import Mock

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from benchmarks import card
from depool_ray.training.stacks import trainer
from depool_ray.training.stacks.estimator import stack_difference
from depool_ray.training.stacks.model import POOLINGS
from depool_ray.training.stacks.trainer import GraphLauncher, graph_rows, run_directly
from tests.training.small_trials import trial_of

READS_THE_DEVICE = {"_local_scalar_dense", "nonzero", "masked_select", "is_nonzero", "lift_fresh"}


class RecordedGraph(TorchDispatchMode):
    """As a CUDA graph: recording changes nothing, and a replay runs no Python of the step's."""

    replays = 0

    def __init__(self):
        super().__init__()
        self.calls, self.overwritten = [], []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        assert function.__name__.split(".")[0] not in READS_THE_DEVICE
        for argument, given in zip(function._schema.arguments, args, strict=False):
            if argument.alias_info and argument.alias_info.is_write:
                self.overwritten += [(tensor, tensor.clone()) for tensor in tree_leaves(given)]
        result = function(*args, **(kwargs or {}))
        self.calls.append((function, args, kwargs or {}, result))
        return result

    @contextmanager
    def recording(self, pool, stream):
        with self:
            yield
        for tensor, before in reversed(self.overwritten):
            tensor.data.copy_(before)

    @torch.no_grad()
    def replay(self):
        RecordedGraph.replays += 1
        for function, args, kwargs, recorded in self.calls:
            result = function(*args, **kwargs)
            for old, new in zip(tree_leaves(recorded), tree_leaves(result), strict=True):
                if old is not None and old.data_ptr() != new.data_ptr():
                    old.data.copy_(new)


# The GRU is left out because its CPU scan runs outside torch, where nothing can record it.
@pytest.mark.parametrize("head", sorted(set(POOLINGS) - {"bigru-attention"}))
def test_replaying_recorded_steps_equals_running_them(head, monkeypatch):
    for name in ("Stream", "current_stream", "graph_pool_handle"):
        monkeypatch.setattr(torch.cuda, name, Mock())
    monkeypatch.setattr(torch.cuda, "stream", nullcontext)
    monkeypatch.setattr(torch.cuda, "CUDAGraph", RecordedGraph)
    monkeypatch.setattr(torch.cuda, "graph", RecordedGraph.recording)
    monkeypatch.setattr(RecordedGraph, "replays", 0)
    monkeypatch.setattr(trainer, "launcher_for", Mock(side_effect=[run_directly, GraphLauncher()]))
    trial = trial_of(head, standardize=True, shuffle_clips=True)
    assert stack_difference(trial, 3, 12, "cpu") < 1e-4
    assert RecordedGraph.replays == 6  # of four training and four scoring steps


def test_graph_sizes_are_few_and_waste_at_most_a_third():
    sizes = {needed: graph_rows(needed) for needed in range(128, 8193)}
    assert all(needed <= rows < 1.5 * needed for needed, rows in sizes.items())
    assert len(set(sizes.values())) == 13


@pytest.mark.parametrize("check", ["interpret", "compile"])
def test_the_triton_kernels(check):
    """In a process of its own, since Triton settles at import whether it interprets."""
    pytest.importorskip("triton")
    settings = {"TRITON_INTERPRET": str(int(check == "interpret"))}
    command = [sys.executable, "-m", "tests.fast.kernel_checks", check]
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_gpu_benchmark_runs_on_a_cpu_at_a_small_size(capsys):
    card.table("cpu", rounds=1)
    rows = capsys.readouterr().out.splitlines()[2:]
    assert {row.split()[0] for row in rows} == set(POOLINGS)
    assert all(row.endswith("agrees with the CPU") for row in rows)
