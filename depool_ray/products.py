"""Which library multiplies matrices on this processor.

torch's default is MKL, which leaves AVX-512 unused on AMD's processors: half the speed on Zen 5.
Without AVX-512 it is as quick as any.

    matrices                     library            on
    a frozen network's weights   oneDNN, packed     any AVX-512 (backbones/fast/packed.py)
    the heads', and attention    numpy's OpenBLAS   AMD's AVX-512, in one thread

oneDNN compiles a kernel for every new shape, and the shapes of a head's batches seldom repeat. The
choice follows from the processor's features, never a timing, so a rerun gives the same numbers.
"""

from functools import cache
from typing import Any

import numpy as np
import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional as F

# With fewer multiplications than this, the way through numpy costs more than it saves.
FEWEST_MULTIPLICATIONS = 4_000_000


def prefers_onednn() -> bool:
    """Whether oneDNN is the quickest for frozen weights."""
    return bool(torch.cpu.get_capabilities().get("avx512_f"))


def prefers_openblas() -> bool:
    """Whether numpy is quicker than torch. With several threads, their two pools would contend."""
    has = torch.cpu.get_capabilities().get
    is_amd = has("sse4a")  # no other maker has these instructions
    return bool(is_amd and has("avx512_f") and torch.get_num_threads() == 1 and _openblas())


def linear(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear`, with its gradients. `weight` may also be a batch, one for each of `rows`."""
    is_fp32 = rows.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    is_large = rows.numel() * weight.shape[-2] >= FEWEST_MULTIPLICATIONS
    if rows.is_cpu and is_fp32 and is_large and prefers_openblas():
        matrices = rows.reshape(*weight.shape[:-2], -1, rows.shape[-1])
        product = _ThroughNumpy.apply(matrices, weight).view(*rows.shape[:-1], -1)
        return product if bias is None else product.add_(bias)
    return F.linear(rows, weight, bias) if weight.ndim == 2 else rows @ weight.mT


class _ThroughNumpy(torch.autograd.Function):
    """rows @ weight.mT"""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(rows, weight)
        return _multiply(rows, weight.mT)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, Tensor | None]:
        rows, weight = ctx.saved_tensors
        d_rows = _multiply(grads[0], weight) if ctx.needs_input_grad[0] else None
        d_weight = _multiply(grads[0].mT, rows) if ctx.needs_input_grad[1] else None
        return d_rows, d_weight


def _multiply(left: Tensor, right: Tensor) -> Tensor:
    left, right = left.detach(), right.detach()
    product = left.new_empty(*left.shape[:-1], right.shape[-1])
    # A trial that diverges is noticed by its loss, and needs no warning.
    with _openblas().limit(limits=1), np.errstate(all="ignore"):
        np.matmul(left.numpy(), right.numpy(), out=product.numpy())
    return product


@cache
def _openblas() -> ThreadpoolController:
    return ThreadpoolController().select(internal_api="openblas")
