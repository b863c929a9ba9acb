"""The arithmetic that a model runs in, and how far a reduced one may stray from fp32."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from depool_ray.errors import BadInput
from depool_ray.grid.schema import Precision

# The relative error, in any layer, past which a reduced precision is refused.
TOLERANCE = {"tf32": 0.01, "bf16": 0.05}


class TooImprecise(BadInput):
    """A model's features in a reduced precision are not finite, or are far from those in fp32."""


@contextmanager
def computing_in(precision: Precision, device: torch.device) -> Iterator[None]:
    """Compute in `precision`, and then put back whatever the calling program had set."""
    # cuDNN uses TF32 unless told not to, so fp32 has to be asked for as well. The older switch,
    # `allow_tf32`, cannot be read once a program has set one of these.
    backends: Any = torch.backends
    operations = (backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn)
    wanted = [(operation, "ieee" if precision == "fp32" else "tf32") for operation in operations]
    # A program that asks for "medium" matrix products also gets bf16 on some CPUs.
    wanted.append((backends.mkldnn.matmul, "ieee"))
    before = [(operation, operation.fp32_precision) for operation, _ in wanted]
    try:
        for operation, setting in wanted:
            operation.fp32_precision = setting
        with torch.autocast(device.type, torch.bfloat16, enabled=precision == "bf16"):
            yield
    finally:
        for operation, setting in before:
            # An unset operation shows its parent's value, and should go on following that.
            operation.fp32_precision = "none"
            if operation.fp32_precision != setting:
                operation.fp32_precision = setting


def has_fast_bf16(device: str) -> bool:
    """Whether the device is a GPU that computes in bf16 itself, as NVIDIA's do since Ampere."""
    return device == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


def layer_errors(features: Tensor, exact: Tensor) -> Tensor:
    """Each layer's relative error, from two arrays of `[items, layers, dim]`."""
    return (features - exact).norm(dim=(0, 2)) / exact.norm(dim=(0, 2)).clamp_min(1e-30)
