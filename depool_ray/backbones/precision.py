"""The arithmetic that a model runs in, and how far a reduced one may stray from fp32."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn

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
    wanted += [(backends.mkldnn.matmul, "ieee"), (backends.mkldnn.conv, "ieee")]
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


class Stages:
    """A network's stages, of which the sensitive ones stay in fp32 while the rest run in bf16.

    Stage 0 is the front end: all that lies outside the blocks. Stage `n` is block `n`, from 1.
    """

    def __init__(self, network: nn.Module, blocks: nn.ModuleList | None = None) -> None:
        if blocks is None:
            lists = [part for part in network.modules() if isinstance(part, nn.ModuleList)]
            blocks = max(lists, key=_count_weights, default=nn.ModuleList())
        in_blocks = set(blocks.modules())
        front_end: list[nn.Module] = []
        for part in network.modules():
            if isinstance(part, nn.Linear | nn.Conv1d | nn.Conv2d) and part not in in_blocks:
                front_end.append(part)
        self.parts = [front_end, *([block] for block in blocks)]
        self.in_fp32: set[int] = set()

    def __len__(self) -> int:
        return len(self.parts)

    def keep_in_fp32(self, stage: int) -> None:
        """Run this stage in fp32 from now on."""
        self.in_fp32.add(stage)
        for part in self.parts[stage]:
            always_in_fp32(part)

    def running(self, stage: int, device: torch.device) -> AbstractContextManager[None]:
        """The stage's arithmetic, for a pass that reads its weights without calling its modules."""
        return computing_in("fp32", device) if stage in self.in_fp32 else nullcontext()


def always_in_fp32(module: nn.Module) -> None:
    """Make the module compute in fp32, in whatever precision it is called."""
    forward = module.forward

    def widened(value: Any) -> Any:
        is_rounded = isinstance(value, Tensor) and value.dtype == torch.bfloat16
        return value.float() if is_rounded else value

    def in_fp32(*args: Any, **options: Any) -> Any:
        device = next(module.parameters(), torch.empty(0)).device
        with computing_in("fp32", device):
            return forward(*map(widened, args), **{k: widened(v) for k, v in options.items()})

    module.forward = in_fp32


def _count_weights(module: nn.Module) -> int:
    return sum(weight.numel() for weight in module.parameters())


def layer_errors(features: Tensor, exact: Tensor) -> Tensor:
    """Each layer's relative error, from two arrays of `[items, layers, dim]`."""
    return (features - exact).norm(dim=(0, 2)) / exact.norm(dim=(0, 2)).clamp_min(1e-30)
