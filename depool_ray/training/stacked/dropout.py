"""Dropout in a stack, where a trial's masks must not depend on the trials beside it."""

from collections.abc import Sequence
from typing import Literal, Protocol

import torch
from torch import Tensor

from depool_ray.training.stacked.batch import Batch

Axis = Literal["examples", "clips", "tokens", "whole"]
"""What an axis after the trial's runs over, which says how much of it is padding."""

LOW_32_BITS = 0xFFFFFFFF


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
