"""A frozen network's weights, laid out once in the order that a CPU's kernels read them."""

from functools import cache

import torch
from torch import Tensor, nn
from torch.nn import functional as F

# The rows that the packing is chosen for: a batch's frames. Any other number works too.
USUAL_ROWS = 1200


def pack_for_cpu(network: nn.Module) -> None:
    """Lay out the convolutions, and the linear layers for whenever they run in bf16."""
    mkldnn = torch.ops.mkldnn
    has_bf16 = torch.backends.mkldnn.is_available() and mkldnn._is_mkldnn_bf16_supported()
    for layer in network.modules():
        if isinstance(layer, nn.Conv1d):
            layer.weight.data = layer.weight.data.mT.contiguous().mT  # channels last
        elif type(layer) is nn.Linear and has_bf16:
            _pack_linear(layer)


def _pack_linear(layer: nn.Linear) -> None:
    """Keep a copy in bf16, where autocast would round and pack the weights for every batch."""

    @cache
    def packed() -> tuple[Tensor, Tensor | None]:
        weight = torch.ops.mkldnn._reorder_linear_weight(layer.weight.bfloat16(), USUAL_ROWS)
        return weight, None if layer.bias is None else layer.bias.bfloat16()

    def forward(rows: Tensor) -> Tensor:
        if not torch.is_autocast_enabled("cpu"):
            return F.linear(rows, layer.weight, layer.bias)
        return torch.ops.mkldnn._linear_pointwise(rows.bfloat16(), *packed(), "none", [], "")

    layer.forward = forward  # type: ignore[method-assign, assignment]
