"""What a step of a stack is given: positions in one copy of the features, and dropout masks.

A trial's masks must not depend on the trials beside it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np
import torch
from torch import Tensor

# The position that fills up a short batch, and the clip that stands for a row of padding.
EMPTY = -1
Axis = Literal["examples", "clips", "tokens", "whole"]
"""What an axis after the trial's runs over, which says how much of it is padding."""
LOW_32_BITS = 0xFFFFFFFF


@dataclass(frozen=True)
class Batch:
    """Each trial's examples, whose clips lie end to end in a fixed number of rows."""

    lengths: Tensor
    """[trials, slots]: each example's number of clips, or 0 in an empty slot."""
    starts: Tensor
    """[trials, slots]: each example's first row."""
    clips: Tensor
    """[trials, rows]: the clip of the bank that each row holds, or EMPTY."""
    owned: Tensor
    """[trials, slots, rows]: true where the row is the example's.

    An empty slot owns the last row, which is always padding, so that pooling it gives no NaN.
    """


class FeatureBank:
    """All the examples' clips in one tensor, `values[clips, layers, dim]`."""

    def __init__(self, examples: Sequence[Tensor], device: str) -> None:
        """Copy each example's `[layers, clips, dim]` to the device."""
        # The extra entry at the end is the one that EMPTY indexes.
        self.host_lengths = np.array([example.shape[1] for example in examples] + [0])
        self.host_starts = self.host_lengths.cumsum() - self.host_lengths
        self.lengths = torch.from_numpy(self.host_lengths).to(device)
        self.starts = torch.from_numpy(self.host_starts).to(device)
        layers, _, dim = examples[0].shape
        self.values = torch.empty(int(self.host_lengths.sum()), layers, dim, device=device)
        for example, start in zip(examples, self.host_starts[:-1], strict=True):
            self.values[start : start + example.shape[1]] = example.to(device).transpose(0, 1)

    def rows_needed(self, positions: np.ndarray) -> int:
        """Return the rows that the largest batch of `positions[trials, slots]` needs."""
        # An empty slot counts as a row, so that examples of one row give batches of one shape.
        return int(self.host_lengths[positions].clip(min=1).sum(1).max()) + 1

    def slots(self, batch_size: int) -> int:
        """Return the slots that a batch needs, which are never more than there are examples."""
        return min(batch_size, len(self.host_lengths) - 1)

    def batch(self, positions: Tensor, rows: int, clip_orders: Tensor | None = None) -> Batch:
        """Lay out the examples at `positions[trials, slots]`, without reading the device.

        `clip_orders[trials, clips]`, if given, names the clip to use in place of each clip.
        """
        lengths = self.lengths[positions]
        starts = lengths.cumsum(1) - lengths
        row = torch.arange(rows, device=positions.device)
        offset = row - starts[..., None]  # [trials, slots, rows]
        real = (offset >= 0) & (offset < lengths[..., None])
        clips = torch.where(real, self.starts[positions][..., None] + offset, EMPTY).amax(1)
        if clip_orders is not None:
            clips = torch.where(clips == EMPTY, clips, clip_orders.gather(1, clips.clamp_min(0)))
        owned = real | ((lengths == 0)[..., None] & (row == rows - 1))
        return Batch(lengths, starts, clips, owned)


def into_batches(orders: Sequence[Sequence[int]], slots: int) -> np.ndarray:
    """Cut each trial's list of positions into batches: `[steps, trials, slots]`, EMPTY last."""
    steps = math.ceil(max(len(order) for order in orders) / slots)
    positions = np.full((len(orders), steps * slots), EMPTY)
    for trial, order in enumerate(orders):
        positions[trial, : len(order)] = order
    return np.ascontiguousarray(positions.reshape(len(orders), steps, slots).swapaxes(0, 1))


class Masks(Protocol):
    """A source of dropout masks for every trial of a stack."""

    def begin_step(self, batch: Batch) -> None:
        """Get ready for one training step on this batch."""

    def keep(self, shape: Sequence[int], axes: Sequence[Axis], chance: float) -> Tensor:
        """Return a tensor of `shape` that is 1 with this chance, and otherwise 0."""


class GeneratorMasks:
    """The very masks that torch draws for a trial that trains alone on a CPU."""

    def __init__(self, generator_states: Sequence[Tensor]) -> None:
        self.generators = [torch.Generator().set_state(state) for state in generator_states]
        self.examples: list[int] = []
        self.clips: list[int] = []

    def begin_step(self, batch: Batch) -> None:
        """Note how many examples and clips each trial really has."""
        self.examples = (batch.lengths > 0).sum(1).tolist()
        self.clips = batch.lengths.sum(1).tolist()

    def keep(self, shape: Sequence[int], axes: Sequence[Axis], chance: float) -> Tensor:
        """Draw each trial's mask at its unpadded size, from its own generator."""
        masks = torch.zeros(*shape)
        for trial, generator in enumerate(self.generators):
            clips = self.clips[trial]
            sizes = {"examples": self.examples[trial], "clips": clips, "tokens": clips + 1}
            unpadded = masks[(trial, *[slice(sizes.get(axis)) for axis in axes])]
            unpadded.copy_(torch.empty(unpadded.shape).bernoulli_(chance, generator=generator))
        return masks


class HashedMasks:
    """Masks computed from the seed, the number of the draw and each value's coordinates.

    All the state is on the device, so a replayed CUDA graph still gets new masks.
    """

    def __init__(self, seeds: Sequence[int], device: str) -> None:
        self.seeds = _scramble(torch.tensor([seed & LOW_32_BITS for seed in seeds], device=device))
        self.draws = torch.zeros((), dtype=torch.int64, device=device)

    def begin_step(self, batch: Batch) -> None:
        """Do nothing: a value's coordinates are the same however much padding follows it."""

    def keep(self, shape: Sequence[int], axes: Sequence[Axis], chance: float) -> Tensor:
        """Hash in one coordinate after another, and compare the result with the chance."""
        self.draws.add_(1)
        bits = _scramble(self.seeds + self.draws)
        for size in shape[1:]:
            bits = _scramble(bits[..., None] + torch.arange(size, device=bits.device))
        return (bits < int(chance * 2**32)).float()


def _scramble(bits: Tensor) -> Tensor:
    """Hash each value to 32 bits, by the usual rounds of xor-shift and multiply."""
    bits = bits & LOW_32_BITS
    for _ in range(2):
        bits = ((bits ^ (bits >> 16)) * 0x45D9F3B) & LOW_32_BITS
    return bits ^ (bits >> 16)
