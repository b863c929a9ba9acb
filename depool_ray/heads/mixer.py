"""h_t = sum over layers of softmax(w)_l h_t^l, read straight from each speaker's stored array."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

# A dimension that varies less than this, relative to its size, is constant but for rounding.
CONSTANT = 1e-6


class LayerMixer(nn.Module):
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
        weights = torch.zeros_like(self.logits)
        weights[self.used] = self.logits[self.used].softmax(0)
        return weights

    def fit(self, speakers: Sequence[Tensor], means: Tensor) -> None:
        """Standardize by all the clips of these speakers, whose own `means` are known."""
        clips = torch.tensor([speaker.shape[1] for speaker in speakers], dtype=torch.float64)
        mean = torch.tensordot(clips / clips.sum(), means.double(), 1).float()
        squares = torch.zeros_like(mean, dtype=torch.float64)
        for speaker in speakers:
            for layer, centre, total in zip(speaker, mean, squares, strict=True):
                total += (layer - centre).square_().sum(0)
        deviation = (squares / clips.sum()).sqrt().float()
        self.mean.copy_(mean)
        self.scale.copy_(torch.where(deviation > CONSTANT * mean.abs(), 1 / deviation, 1))

    def forward(self, speakers: Sequence[Tensor]) -> Tensor:
        """Each speaker's `[used layers, clips, dim]` to `[all their clips, dim]`."""
        weights = self.logits[self.used].softmax(0)
        if not self.standardize:
            return _Mix.apply(weights, speakers)
        mean, scale = self.mean[self.used], self.scale[self.used]
        if weights.device.type != "cpu":
            return _Mix.apply(weights, [(x - mean[:, None]) * scale[:, None] for x in speakers])
        # Standardizing is folded into the weights, so no standardized copy is ever made.
        per_dimension = weights[:, None] * scale
        return _MixPerDimension.apply(per_dimension, speakers).sub_((per_dimension * mean).sum(0))


def _rows_for(speakers: Sequence[Tensor]) -> Tensor:
    return speakers[0].new_empty(sum(x.shape[1] for x in speakers), speakers[0].shape[2])


def _by_speaker(speakers: Sequence[Tensor], rows: Tensor) -> list[tuple[Tensor, Tensor]]:
    return list(zip(speakers, rows.split([x.shape[1] for x in speakers]), strict=True))


class _Mix(torch.autograd.Function):
    """One matrix-vector product per speaker in each direction: two reads of the features."""

    @staticmethod
    def forward(ctx: Any, weights: Tensor, speakers: Sequence[Tensor]) -> Tensor:
        ctx.speakers, rows = speakers, _rows_for(speakers)
        for x, out in _by_speaker(speakers, rows):
            torch.mv(x.flatten(1).T, weights, out=out.view(-1))
        return rows

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None]:
        parts = [x.flatten(1) @ g.flatten() for x, g in _by_speaker(ctx.speakers, grads[0])]
        return torch.stack(parts).sum(0), None


class _MixPerDimension(torch.autograd.Function):
    """With weights `[layers, dim]`. numpy does this in one pass; torch has no such kernel."""

    @staticmethod
    def forward(ctx: Any, weights: Tensor, speakers: Sequence[Tensor]) -> Tensor:
        ctx.speakers, rows = speakers, _rows_for(speakers)
        for x, out in _by_speaker(speakers, rows):
            np.einsum("ltd,ld->td", x.numpy(), weights.detach().numpy(), out=out.numpy())
        return rows

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None]:
        pairs = _by_speaker(ctx.speakers, grads[0].contiguous())
        parts = [np.einsum("ltd,td->ld", x.numpy(), g.numpy()) for x, g in pairs]
        return torch.from_numpy(np.sum(parts, axis=0)), None
