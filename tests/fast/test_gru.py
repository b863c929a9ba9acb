"""The compiled scan and the GPU's packed route, against nn.GRU on one speaker at a time."""

import importlib.util
from copy import deepcopy

import numba
import numpy as np
import pytest
import torch
from torch import nn

from depool_ray import make_head
from depool_ray.heads.gru import Packing, run_packed, run_scanned
from depool_ray.heads.gru_kernels import compiled, tanh


@pytest.mark.parametrize("run", [run_scanned, run_packed])
@pytest.mark.parametrize("seed", range(12))
def test_states_and_gradients_are_those_of_a_gru_in_double_precision(processor, run, seed):
    torch.manual_seed(seed)
    generator = np.random.default_rng(seed)
    lengths = generator.integers(1, 30, 1 + seed % 6).tolist()
    gru = nn.GRU(6, [1, 5, 8, 43][seed % 4], 1 + seed % 3, bidirectional=True)
    oracle = deepcopy(gru).double()
    # Some clips are loud enough to saturate the gates.
    rows = (torch.randn(sum(lengths), 6) * 30 ** torch.rand(sum(lengths), 1)).requires_grad_()
    ours = run(gru, rows, Packing.of(lengths))
    theirs = torch.cat([oracle(part)[0] for part in rows.double().split(lengths)])
    torch.testing.assert_close(ours, theirs.float(), rtol=0, atol=1e-5)
    for mine, expected in zip(
        torch.autograd.grad(ours.sin().sum(), [rows, *gru.parameters()]),
        torch.autograd.grad(theirs.sin().sum(), [rows, *oracle.parameters()]),
        strict=True,
    ):
        assert (mine - expected).norm() < 1e-4 * expected.norm() + 1e-6


def test_the_compiled_tanh_is_off_by_rounding_alone_and_keeps_a_nan():
    sizes = np.concatenate([np.geomspace(1e-30, 1e30, 2000), np.linspace(0, 12, 8000), [np.inf]])
    x = np.concatenate([sizes, -sizes, [np.nan]]).astype(np.float32)
    ours = [tanh(value) for value in x]
    np.testing.assert_allclose(ours, np.tanh(x.astype(float)), rtol=4 * np.finfo(np.float32).eps)


def test_the_head_runs_in_other_precisions_too():
    torch.manual_seed(0)
    head, z = make_head("bigru-attention").eval(), torch.randn(2, 7, 256)
    mask = torch.arange(7) < torch.tensor([[7], [3]])
    expected = head(z, mask)
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(head(z, mask).float(), expected, rtol=0, atol=0.02)
    torch.testing.assert_close(head.double()(z.double(), mask).float(), expected)


def test_kernels_compile_where_numba_has_nowhere_to_keep_them(tmp_path, monkeypatch):
    # A file in a folder's place stops writes as a read-only disk does, and stops root too.
    (tmp_path / "__pycache__").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "__pycache__"))
    monkeypatch.setenv("HOME", str(tmp_path / "__pycache__"))
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    (tmp_path / "kernel.py").write_text("def double(x):\n    return 2 * x\n")
    spec = importlib.util.spec_from_file_location("kernel", tmp_path / "kernel.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    with pytest.raises(RuntimeError, match="cannot cache"):
        numba.njit(cache=True)(module.double)
    assert compiled(module.double)(21) == 42
