"""nn.GRU over unpadded sequences: cuDNN's on a GPU, and a scan with its own backward on a CPU.

On a CPU, nn.GRU spends its time recording every step for autograd. The scan advances both
directions in one step, records nothing, and takes the weight gradients in one product at the end.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

aten = torch.ops.aten


class Packing(NamedTuple):
    """Time-major order, longest speaker first, so that each step is one slice of rows."""

    sizes: list[int]
    """How many speakers are still running at each step."""
    order: Tensor
    """[2, clips]: the clip that each row holds, going forwards and going backwards."""
    previous: Tensor
    """For each row, the same speaker's row one step earlier; in the first step, itself."""

    @classmethod
    def of(cls, lengths: list[int]) -> "Packing":
        counts = np.array(lengths)
        longest_first = np.argsort(-counts, kind="stable")
        starts, counts = (counts.cumsum() - counts)[longest_first], counts[longest_first]
        step, speaker = np.nonzero(np.arange(counts[0])[:, None] < counts)
        sizes = np.bincount(step)
        order = np.stack([starts[speaker] + step, starts[speaker] + counts[speaker] - 1 - step])
        previous = np.arange(len(step)) - np.where(step > 0, sizes[step - 1], 0)
        return cls(sizes.tolist(), torch.from_numpy(order), torch.from_numpy(previous))


def run_bidirectional(gru: nn.GRU, rows: Tensor, lengths: list[int]) -> Tensor:
    """`[clips, width]`, speakers end to end, to `[clips, 2 x hidden]` in the same order."""
    return (run_scanned if rows.device.type == "cpu" else run_packed)(
        gru, rows, Packing.of(lengths)
    )


def run_packed(gru: nn.GRU, rows: Tensor, packing: Packing) -> Tensor:
    order = packing.order[0].to(rows.device, non_blocking=True)
    states, _ = gru(PackedSequence(rows.index_select(0, order), torch.tensor(packing.sizes)))
    return states.data.index_select(0, order.argsort())


def run_scanned(gru: nn.GRU, rows: Tensor, packing: Packing) -> Tensor:
    row_of_clip = packing.order.argsort(1) + torch.tensor([[0], [len(rows)]])
    for layer in range(gru.num_layers):
        weights = (
            torch.stack([getattr(gru, f"{name}_l{layer}{way}") for way in ("", "_reverse")])
            for name in ("weight_ih", "bias_ih", "weight_hh", "bias_hh")
        )
        inputs = rows.index_select(0, packing.order.flatten()).unflatten(0, (2, -1))
        states = _Scan.apply(packing, inputs, *weights)
        rows = states.flatten(0, 1).index_select(0, row_of_clip.T.flatten()).view(len(rows), -1)
    return rows


class _Scan(torch.autograd.Function):
    """One layer, both directions. Tensors are `[2, rows, width]`; with h the previous state,

    r, z = sigmoid(W_i x + b_i + W_h h + b_h)    n = tanh(W_in x + b_in + r (W_hn h + b_hn))
    h' = n + z (h - n)
    """

    @staticmethod
    def forward(
        ctx: Any,
        packing: Packing,
        inputs: Tensor,
        w_i: Tensor,
        b_i: Tensor,
        w_h: Tensor,
        b_h: Tensor,
    ) -> Tensor:
        hidden = w_h.shape[2]
        gates = torch.bmm(inputs, w_i.mT)
        new = gates[..., 2 * hidden :] + b_i[:, None, 2 * hidden :]
        # The third gate's slot now gathers W_hn h + b_hn, so one addition serves all three.
        gates[..., 2 * hidden :] = b_h[:, None, 2 * hidden :]
        gates[..., : 2 * hidden] += (b_i + b_h)[:, None, : 2 * hidden]
        states = torch.empty_like(new)
        recurrent = w_h.mT.contiguous()
        state = states.new_zeros(2, packing.sizes[0], hidden)
        parts = (gates, gates[..., : 2 * hidden], *gates.chunk(3, 2), new, states)
        with torch.inference_mode():
            for all_gates, rz, r, z, hn, n, out in zip(
                *(part.split(packing.sizes, 1) for part in parts), strict=True
            ):
                if state.shape[1] != out.shape[1]:
                    state = state[:, : out.shape[1]]
                all_gates.add_(torch.bmm(state, recurrent))
                rz.sigmoid_()
                state = torch.lerp(n.addcmul_(r, hn).tanh_(), state, z, out=out)
        ctx.packing = packing
        ctx.save_for_backward(inputs, w_i, w_h, gates, new, states)
        return states

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        inputs, w_i, w_h, gates, n, states = ctx.saved_tensors
        sizes, hidden = ctx.packing.sizes, w_h.shape[2]
        r, z, hn = gates.chunk(3, 2)
        before = states.index_select(1, ctx.packing.previous)
        before[:, : sizes[0]] = 0
        # Each gate's gradient is the state's times a factor that is known before the scan.
        by_gate = torch.empty_like(gates).unflatten(2, (3, hidden))
        to_r, to_z, to_hn = by_gate.unbind(2)
        to_new = aten.tanh_backward(1 - z, n)
        torch.mul(to_new, r, out=to_hn)
        aten.sigmoid_backward(to_new * hn, r, grad_input=to_r)
        aten.sigmoid_backward(before - n, z, grad_input=to_z)
        d_gates, d_state = by_gate.flatten(2), grads[0].clone(memory_format=torch.contiguous_format)
        parts = (by_gate, d_gates, d_state[:, :, None], d_state, z)
        with torch.inference_mode():
            carried = d_state[:, :0]
            for factor, d_step, d_wide, d, keep in reversed(
                list(zip(*(part.split(sizes, 1) for part in parts), strict=True))
            ):
                (d if d.shape == carried.shape else d[:, : carried.shape[1]]).add_(carried)
                factor.mul_(d_wide)
                carried = torch.bmm(d_step, w_h).addcmul_(d, keep)
        d_w_h, d_b_h = d_gates.mT @ before, d_gates.sum(1)
        torch.mul(to_new, d_state, out=to_hn)  # the input's side of the third gate
        return None, d_gates @ w_i, d_gates.mT @ inputs, d_gates.sum(1), d_w_h, d_b_h
