"""A weighted sum of a backbone's layers, read straight from each example's stored array."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

# A dimension that varies less than this, relative to its size, is constant but for rounding.
CONSTANT = 1e-6


class LayerMixer(nn.Module):
    """Sums the layers of every clip with softmax weights, after standardizing them if asked."""

    mean: Tensor
    scale: Tensor

    def __init__(
        self, layers: int, dim: int, choice: Literal["learned", "uniform"] | int, standardize: bool
    ) -> None:
        super().__init__()
        self.choice, self.standardize = choice, standardize
        self.logits = nn.Parameter(
            torch.zeros(layers), requires_grad=choice == "learned" and layers > 1
        )
        if standardize:
            self.register_buffer("mean", torch.zeros(layers, dim))
            self.register_buffer("scale", torch.ones(layers, dim))

    @property
    def used(self) -> slice:
        """The layers that are read at all."""
        if isinstance(self.choice, str):
            return slice(None)
        return slice(self.choice, self.choice + 1 or None)

    def weights(self) -> Tensor:
        """Return each layer's share of the sum, which is zero for a layer that is not read."""
        weights = torch.zeros_like(self.logits)
        weights[self.used] = self.logits[self.used].softmax(0)
        return weights

    def standardize_by(self, mean: Tensor, deviation: Tensor, drop_constant: bool = False) -> None:
        """Set the statistics, each `[layers, dim]`.

        A constant dimension keeps its scale, or with `drop_constant` is multiplied by zero.
        """
        self.mean.copy_(mean)
        varies = deviation > CONSTANT * mean.abs()
        self.scale.copy_(torch.where(varies, 1 / deviation, 0 if drop_constant else 1))

    def forward(self, examples: Sequence[Tensor]) -> Tensor:
        """Turn each example's `[used layers, clips, dim]` into `[all their clips, dim]`."""
        weights = self.logits[self.used].softmax(0)
        if not self.standardize:
            return _Mix.apply(weights, examples)
        mean, scale = self.mean[self.used], self.scale[self.used]
        if weights.device.type != "cpu":
            return _Mix.apply(weights, [(x - mean[:, None]) * scale[:, None] for x in examples])
        # Standardizing is folded into the weights, so no standardized copy is ever made.
        per_dimension = weights[:, None] * scale
        return _MixPerDimension.apply(per_dimension, examples).sub_((per_dimension * mean).sum(0))


def _rows_for(examples: Sequence[Tensor]) -> Tensor:
    return examples[0].new_empty(sum(x.shape[1] for x in examples), examples[0].shape[2])


def _by_example(examples: Sequence[Tensor], rows: Tensor) -> list[tuple[Tensor, Tensor]]:
    return list(zip(examples, rows.split([x.shape[1] for x in examples]), strict=True))


class _Mix(torch.autograd.Function):
    """One matrix-vector product per example in each direction: two reads of the features."""

    @staticmethod
    def forward(ctx: Any, weights: Tensor, examples: Sequence[Tensor]) -> Tensor:
        ctx.examples, rows = examples, _rows_for(examples)
        for x, out in _by_example(examples, rows):
            torch.mv(x.flatten(1).T, weights, out=out.view(-1))
        return rows

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None]:
        parts = [x.flatten(1) @ g.flatten() for x, g in _by_example(ctx.examples, grads[0])]
        return torch.stack(parts).sum(0), None


class _MixPerDimension(torch.autograd.Function):
    """The mix for weights `[layers, dim]`. numpy does it in one pass, and torch cannot."""

    @staticmethod
    def forward(ctx: Any, weights: Tensor, examples: Sequence[Tensor]) -> Tensor:
        ctx.examples, rows = examples, _rows_for(examples)
        for x, out in _by_example(examples, rows):
            np.einsum("ltd,ld->td", x.numpy(), weights.detach().numpy(), out=out.numpy())
        return rows

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None]:
        pairs = _by_example(ctx.examples, grads[0].contiguous())
        parts = [np.einsum("ltd,td->ld", x.numpy(), g.numpy()) for x, g in pairs]
        return torch.from_numpy(np.sum(parts, axis=0)), None
