"""What a built-in head sees: a batch of clip embeddings z, with the algebra that makes it fast."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

WIDTH = 256


@dataclass(frozen=True)
class Clips:
    """The embeddings z = projection(rows) of several speakers' clips, end to end and unpadded.

    The projection is the costliest step of training, and is applied as late as possible: a
    linear layer is multiplied into it first, and an average is projected rather than each clip.
    """

    rows: Tensor
    """[clips, dim]"""
    lengths: list[int]
    projection: nn.Linear | None = None

    @cached_property
    def owned(self) -> Tensor:
        """[speakers, clips]: true where the clip is the speaker's."""
        return torch.block_diag(*(self.rows.new_ones(1, length) for length in self.lengths)) > 0

    def values(self) -> Tensor:
        """z, `[clips, 256]`."""
        return self._project(self.rows)

    def padded(self) -> tuple[Tensor, Tensor]:
        """z as `[speakers, longest, 256]`, and the mask that is true on real clips."""
        real = self.rows.new_ones(len(self.rows), dtype=torch.bool)
        z, mask = (
            pad_sequence(list(flat.split(self.lengths)), True) for flat in (self.values(), real)
        )
        return z, mask

    def through(self, layer: nn.Linear) -> Tensor:
        """layer(z), `[clips, out]`, multiplied in whichever order costs less."""
        (clips, dim), out = self.rows.shape, layer.out_features
        if self.projection is None or clips * (dim + out) * WIDTH <= (clips + WIDTH) * dim * out:
            return layer(self.values())
        return F.linear(
            self.rows, layer.weight @ self.projection.weight, layer(self.projection.bias)
        )

    def average(self, scores: Tensor | None = None) -> Tensor:
        """Each speaker's mean of z, weighted by the softmax of `scores[clips]` if given."""
        scores = self.rows.new_zeros(len(self.rows)) if scores is None else scores
        return self._project(torch.where(self.owned, scores, -torch.inf).softmax(1) @ self.rows)

    def _project(self, rows: Tensor) -> Tensor:
        return rows if self.projection is None else self.projection(rows)


class SpeechHead(nn.Module, ABC):
    """A head that pools Clips. Called as `head(z, mask)`, it is a head like any user's."""

    @abstractmethod
    def pool(self, z: Clips) -> Tensor:
        """`[speakers, width]`."""

    def forward(self, z: Tensor, mask: Tensor) -> Tensor:
        return self.pool(Clips(z[mask], mask.sum(1).tolist()))
