"""What a built-in head sees: a batch of clip embeddings z, with the algebra that makes it fast."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from depool_ray.products import linear

WIDTH = 256


@dataclass(frozen=True)
class Clips:
    """The embeddings z = projection(rows) of several examples' clips, end to end and unpadded.

    The projection is the costliest step of training, and is applied as late as possible: a
    linear layer is multiplied into it first, and an average is projected rather than each clip.
    """

    rows: Tensor
    """[clips, dim]"""
    lengths: list[int]
    """How many of the rows belong to each example."""
    projection: nn.Linear | None = None

    @cached_property
    def owned(self) -> Tensor:
        """A mask `[examples, clips]` that is true where the clip belongs to the example."""
        blocks = [self.rows.new_ones(1, length) for length in self.lengths]
        return torch.block_diag(*blocks) > 0

    def values(self) -> Tensor:
        """Return z, `[clips, 256]`."""
        return self._project(self.rows)

    def padded(self) -> tuple[Tensor, Tensor]:
        """Return z as `[examples, longest, 256]`, and a mask that is true on real clips."""
        real = self.rows.new_ones(len(self.rows), dtype=torch.bool)
        z = pad_sequence(list(self.values().split(self.lengths)), batch_first=True)
        mask = pad_sequence(list(real.split(self.lengths)), batch_first=True)
        return z, mask

    def through(self, layer: nn.Linear) -> Tensor:
        """Return layer(z), `[clips, out]`, multiplied in whichever order costs less."""
        clips, dim = self.rows.shape
        cost_in_turn = clips * (dim + layer.out_features) * WIDTH
        cost_merged = (clips + WIDTH) * dim * layer.out_features
        if self.projection is None or cost_in_turn <= cost_merged:
            return linear(self.values(), layer.weight, layer.bias)
        merged = linear(layer.weight, self.projection.weight.T)
        return linear(self.rows, merged, layer(self.projection.bias))

    def average(self, scores: Tensor | None = None) -> Tensor:
        """Return each example's mean of z, weighted by the softmax of `scores[clips]` if given."""
        if scores is None:
            scores = self.rows.new_zeros(len(self.rows))
        weights = torch.where(self.owned, scores, -torch.inf).softmax(1)  # [examples, clips]
        return self._project(weights @ self.rows)

    def _project(self, rows: Tensor) -> Tensor:
        layer = self.projection
        return rows if layer is None else linear(rows, layer.weight, layer.bias)


class SpeechHead(nn.Module, ABC):
    """A head that pools Clips. Called as `head(z, mask)`, it is a head like any user's."""

    @abstractmethod
    def pool(self, z: Clips) -> Tensor:
        """Return one vector for each example: `[examples, any width]`."""

    def forward(self, z: Tensor, mask: Tensor) -> Tensor:
        """Pool padded embeddings `[examples, clips, 256]`, whose mask is true on real clips."""
        return self.pool(Clips(z[mask], mask.sum(1).tolist()))
