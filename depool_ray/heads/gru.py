"""nn.GRU over unpadded sequences: cuDNN's on a GPU, and a compiled scan on a CPU.

On a CPU, nn.GRU spends its time dispatching every step and recording it for autograd. The scan
does neither, and leaves all that needs no order to a few large matrix products.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn.utils.rnn import PackedSequence

from depool_ray.products import linear


class Packing(NamedTuple):
    """Time-major order, longest example first, so that each step is one slice of rows."""

    sizes: np.ndarray
    """How many examples are still running at each step."""
    order: np.ndarray
    """[2, clips]: the clip that each row holds, going forwards and going backwards."""

    @classmethod
    def of(cls, lengths: list[int]) -> "Packing":
        """Return the packing of sequences of these lengths, which lie end to end."""
        counts = np.array(lengths)
        longest_first = np.argsort(-counts, kind="stable")
        starts = (counts.cumsum() - counts)[longest_first]
        counts = counts[longest_first]
        step, example = np.nonzero(np.arange(counts[0])[:, None] < counts)
        order = np.stack([starts[example] + step, starts[example] + counts[example] - 1 - step])
        return cls(np.bincount(step), order)


def run_bidirectional(gru: nn.GRU, rows: Tensor, lengths: list[int]) -> Tensor:
    """Run the GRU over `[clips, width]`, examples end to end. Return `[clips, 2 x hidden]`."""
    packing = Packing.of(lengths)
    if rows.is_cpu and rows.dtype == torch.float32 and not torch.is_autocast_enabled("cpu"):
        return run_scanned(gru, rows, packing)
    return run_packed(gru, rows, packing)


def run_packed(gru: nn.GRU, rows: Tensor, packing: Packing) -> Tensor:
    """Run torch's own GRU, on any device and in any precision."""
    order = torch.from_numpy(packing.order[0]).to(rows.device, non_blocking=True)
    states, _ = gru(PackedSequence(rows.index_select(0, order), torch.from_numpy(packing.sizes)))
    return states.data.index_select(0, order.argsort())


def run_scanned(gru: nn.GRU, rows: Tensor, packing: Packing) -> Tensor:
    """Run the compiled scan, which needs fp32 on a CPU."""
    for layer in range(gru.num_layers):
        w_i = _both_directions(gru, f"weight_ih_l{layer}")
        b_i = _both_directions(gru, f"bias_ih_l{layer}")
        w_h = _both_directions(gru, f"weight_hh_l{layer}")
        b_h = _both_directions(gru, f"bias_hh_l{layer}")
        from_input = linear(rows, w_i.flatten(0, 1), b_i.flatten()).unflatten(1, (2, 3, -1))
        rows = Recurrence.apply(packing, from_input, w_h, b_h).flatten(1)
    return rows


def _both_directions(gru: nn.GRU, name: str) -> Tensor:
    return torch.stack([getattr(gru, name), getattr(gru, f"{name}_reverse")])


class Recurrence(torch.autograd.Function):
    """One layer's recurrence in both directions, given W_i x + b_i for every clip."""

    @staticmethod
    def forward(ctx: Any, packing: Packing, from_input: Tensor, w_h: Tensor, b_h: Tensor) -> Tensor:
        """Return the states `[clips, direction, hidden]`."""
        from depool_ray.heads import gru_kernels  # only this head pays for importing numba

        clips, hidden = len(from_input), w_h.shape[2]
        gates = w_h.new_empty(clips, 2, 4, hidden)
        before = w_h.new_empty(clips, 2, hidden)
        states = w_h.new_empty(clips, 2, hidden)
        gru_kernels.forward(*packing, *_arrays(from_input, w_h.mT, b_h, gates, before, states))
        ctx.packing = packing
        ctx.save_for_backward(w_h, gates, before)
        return states

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        """Return the gradients of `forward`'s arguments."""
        from depool_ray.heads import gru_kernels

        w_h, gates, before = ctx.saved_tensors
        clips, _, hidden = before.shape
        d_from_input = w_h.new_empty(clips, 2, 3, hidden)
        d_from_state = w_h.new_empty(2, clips, 3 * hidden)
        gru_kernels.backward(
            *ctx.packing, *_arrays(grads[0], w_h, gates, before, d_from_input, d_from_state)
        )
        d_w_h = linear(d_from_state.mT, before.permute(1, 2, 0))
        return None, d_from_input, d_w_h, d_from_state.sum(1)


def _arrays(*tensors: Tensor) -> list[np.ndarray]:
    return [tensor.detach().contiguous().numpy() for tensor in tensors]
