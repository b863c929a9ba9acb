"""Checks of the Triton kernels that need no card. test_gpu_code.py runs them."""

import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import torch
import transformers
import triton
from triton.backends.compiler import GPUTarget

from benchmarks.reference import stock_features
from depool_ray.backbones.fast.fused import FusedWav2Vec
from depool_ray.backbones.precision import computing_in, layer_errors
from depool_ray.backbones.wav2vec import PooledWav2Vec
from depool_ray.training.stacks.batch import FeatureBank
from depool_ray.training.stacks.kernels import FusedMix, find_extremes
from depool_ray.training.stacks.model import extreme_rows, mix_layers, scan_gru
from depool_ray.training.stacks.scan_kernels import FusedScan
from tests import tiny


def kernels_and_references(layers, dim, hidden):
    """Yields each kernel's result, a function for the reference's, and what has a gradient."""
    torch.manual_seed(0)
    bank = FeatureBank([torch.randn(layers, clips, dim) for clips in (3, 1, 5, 2)], "cpu")
    batch = bank.batch(torch.tensor([[2, 0, 1], [3, 2, -1]]), rows=40)
    weights = torch.randn(2, layers, dim, requires_grad=True)
    mix = (weights, bank.values, batch.clips)
    yield FusedMix.apply(*mix), lambda: mix_layers(*mix), [weights]
    shapes = [(2, 40, 2, 3, hidden), (2, 2, 3 * hidden, hidden), (2, 2, 3 * hidden)]
    scan = [torch.randn(shape, requires_grad=True) for shape in shapes]
    yield FusedScan.apply(*scan, batch.starts, batch.lengths), lambda: scan_gru(*scan, batch), scan

    bank = FeatureBank([torch.randn(1, clips, 1) for clips in (70, 1, 32)], "cpu")
    ragged = bank.batch(torch.tensor([[2, 0, 1], [0, 2, -1]]), rows=128)
    z = torch.randn(2, 128, 64, requires_grad=True)
    found = torch.cat(find_extremes(z, ragged.starts, ragged.lengths), 1).clamp(0, 127)
    yield z.gather(1, found), lambda: z.gather(1, torch.cat(extreme_rows(z, ragged), 1)), [z]


def miniature(name):
    with tempfile.TemporaryDirectory() as folder:
        tiny.save_checkpoint(name, Path(folder))
        return transformers.AutoModel.from_pretrained(folder).eval().requires_grad_(False)


def interpret():
    for name in ("data2vec", "wavlm", "wavlm-stable", "hubert-stable", "wav2vec2"):
        model = miniature(name)
        clips = torch.randn(2, 22_000 if name == "wavlm" else 2000)  # past one tile of queries
        expected = stock_features(model, clips)
        for fp32_stages in ([], [0, 1], [expected.shape[1] - 1]):
            plain = PooledWav2Vec(model)
            for stage in fp32_stages:
                plain.stages.keep_in_fp32(stage)
            ours = FusedWav2Vec(plain, torch.float32)(clips)
            torch.testing.assert_close(ours, expected, atol=1e-4, rtol=1e-4)
    plain = PooledWav2Vec(model)
    for stage in range(len(plain.stages)):
        plain.stages.keep_in_fp32(stage)
        with computing_in("bf16", clips.device):
            errors = layer_errors(FusedWav2Vec(plain, torch.bfloat16)(clips), expected)
        assert (errors < 1e-5).tolist() == [layer <= stage for layer in range(len(errors))]
    for ours, reference, inputs in kernels_and_references(layers=3, dim=150, hidden=16):
        expected = reference()
        torch.testing.assert_close(ours, expected, atol=1e-4, rtol=1e-4)
        direction = torch.randn_like(ours)
        torch.testing.assert_close(
            torch.autograd.grad(ours, inputs, direction),
            torch.autograd.grad(expected, inputs, direction),
            atol=1e-3,
            rtol=1e-3,
        )


def compile_only():
    """Makes the product's own launches, for an A100 and an H100, stopping short of the card."""
    compiled, run = [], triton.JITFunction.run

    def without_launching(kernel, *args, **options):
        compiled.append(run(kernel, *args, **options | {"warmup": True}))

    triton.JITFunction.run = without_launching
    backbone = PooledWav2Vec(miniature("wavlm-stable"))
    for capability in (80, 90):
        driver = SimpleNamespace(
            get_current_target=lambda capability=capability: GPUTarget("cuda", capability, 32),
            get_current_device=lambda capability=capability: capability,
            get_current_stream=lambda device: 0,
        )
        triton.runtime.driver.set_active(driver)
        for ours, _, inputs in kernels_and_references(layers=25, dim=1024, hidden=128):
            torch.autograd.grad(ours.sum(), inputs)
        with torch.autocast("cpu"):
            FusedWav2Vec(backbone, torch.bfloat16)(torch.randn(1, 4000))
    built = {(kernel.name, kernel.metadata.target.arch) for kernel in compiled}
    assert len(built) == 2 * 8  # two cards, five kernels of training and three of extraction
    assert all(kernel.asm["cubin"] for kernel in compiled)


if __name__ == "__main__":
    {"interpret": interpret, "compile": compile_only}[sys.argv[1]]()
