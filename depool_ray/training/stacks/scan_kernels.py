"""A GRU layer's recurrence in Triton. heads/gru_kernels.py gives the equations.

One program runs one example of one trial in one direction, from its first clip to its last, with
the recurrent weights loaded once. model.scan_gru is the reference.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

# Three 128 x 128 matrices fill most of the registers of eight warps.
WARPS = 8
# Stored in strips of this many inputs, a matrix is dealt out so that two neighbouring threads hold
# all of one output's weights. No sum then has to cross between warps, which would be far slower.
STRIP = tl.constexpr(8)


@triton.jit
def _tanh(x: tl.tensor) -> tl.tensor:
    return 2 * tl.sigmoid(2 * x) - 1


@triton.jit
def _load_matrix(matrix: tl.tensor, HIDDEN: tl.constexpr) -> tl.tensor:
    """Load what `_in_strips` stored: `[inputs / STRIP, outputs, STRIP]`."""
    strip = tl.arange(0, HIDDEN // STRIP)[:, None]
    values = tl.load(matrix + strip * HIDDEN * STRIP + tl.arange(0, HIDDEN * STRIP)[None, :])
    return tl.reshape(values, (HIDDEN // STRIP, HIDDEN, STRIP))


@triton.jit
def _product(matrix: tl.tensor, vector: tl.tensor, HIDDEN: tl.constexpr) -> tl.tensor:
    strips = tl.reshape(vector, (HIDDEN // STRIP, STRIP))[:, None, :]
    return tl.sum(tl.sum(matrix * strips, 0), 1)


@triton.jit
def _for_each_unit(exists: tl.tensor, HIDDEN: tl.constexpr) -> tl.tensor:
    """A scalar as a vector's mask. Triton 3.9's interpreter cannot broadcast a mask itself."""
    return tl.zeros((HIDDEN,), tl.int32) + exists.to(tl.int32) != 0


@triton.jit
def _three(first: tl.tensor, exists: tl.tensor, HIDDEN: tl.constexpr) -> tuple:
    """Load three vectors that lie one after another."""
    at = first + tl.arange(0, HIDDEN)
    mask = _for_each_unit(exists, HIDDEN)
    return tl.load(at, mask), tl.load(at + HIDDEN, mask), tl.load(at + 2 * HIDDEN, mask)


@triton.jit
def scan_forward(
    from_input: tl.tensor,
    w_h: tl.tensor,
    b_h: tl.tensor,
    starts: tl.tensor,
    lengths: tl.tensor,
    gates: tl.tensor,
    before: tl.tensor,
    states: tl.tensor,
    rows: tl.int32,
    HIDDEN: tl.constexpr,
) -> None:
    """Fill `states`, each clip's state `before` it, and `gates`: r, z, n and W_hn h + b_hn."""
    way = tl.program_id(1)
    trial = tl.program_id(2).to(tl.int64)
    slot = trial * tl.num_programs(0) + tl.program_id(0)
    length = tl.load(lengths + slot)
    unit = tl.arange(0, HIDDEN)
    first_gate = (trial * 2 + way) * 3
    w_r = _load_matrix(w_h + first_gate * HIDDEN * HIDDEN, HIDDEN)
    w_z = _load_matrix(w_h + (first_gate + 1) * HIDDEN * HIDDEN, HIDDEN)
    w_n = _load_matrix(w_h + (first_gate + 2) * HIDDEN * HIDDEN, HIDDEN)
    b_r = tl.load(b_h + first_gate * HIDDEN + unit)
    b_z = tl.load(b_h + (first_gate + 1) * HIDDEN + unit)
    b_n = tl.load(b_h + (first_gate + 2) * HIDDEN + unit)
    # Direction 0 runs from the example's first row to its last, and direction 1 the other way.
    row = trial * rows + tl.load(starts + slot) + way * (length - 1)
    end = row + (1 - 2 * way) * length
    h = tl.zeros((HIDDEN,), tl.float32)
    next_r, next_z, next_n = _three(from_input + (row * 2 + way) * 3 * HIDDEN, row != end, HIDDEN)
    while row != end:
        at = row * 2 + way
        x_r, x_z, x_n = next_r, next_z, next_n
        # The next clip's input is fetched while this one is worked on.
        row += 1 - 2 * way
        following = from_input + (row * 2 + way) * 3 * HIDDEN
        next_r, next_z, next_n = _three(following, row != end, HIDDEN)
        r = tl.sigmoid(x_r + _product(w_r, h, HIDDEN) + b_r)
        z = tl.sigmoid(x_z + _product(w_z, h, HIDDEN) + b_z)
        hn = _product(w_n, h, HIDDEN) + b_n
        n = _tanh(x_n + r * hn)
        gate = gates + at * 4 * HIDDEN + unit
        tl.store(gate, r)
        tl.store(gate + HIDDEN, z)
        tl.store(gate + 2 * HIDDEN, n)
        tl.store(gate + 3 * HIDDEN, hn)
        tl.store(before + at * HIDDEN + unit, h)
        h = n + z * (h - n)
        tl.store(states + at * HIDDEN + unit, h)


@triton.jit
def _saved(
    gates: tl.tensor,
    before: tl.tensor,
    d_states: tl.tensor,
    at: tl.tensor,
    exists: tl.tensor,
    HIDDEN: tl.constexpr,
) -> tuple:
    """Load one clip's four gates, the state before it, and the gradient of its state."""
    unit = tl.arange(0, HIDDEN)
    r, z, n = _three(gates + at * 4 * HIDDEN, exists, HIDDEN)
    mask = _for_each_unit(exists, HIDDEN)
    hn = tl.load(gates + (at * 4 + 3) * HIDDEN + unit, mask)
    h = tl.load(before + at * HIDDEN + unit, mask)
    return r, z, n, hn, h, tl.load(d_states + at * HIDDEN + unit, mask)


@triton.jit
def scan_backward(
    d_states: tl.tensor,
    w_h: tl.tensor,
    starts: tl.tensor,
    lengths: tl.tensor,
    gates: tl.tensor,
    before: tl.tensor,
    d_from_input: tl.tensor,
    d_from_state: tl.tensor,
    rows: tl.int32,
    HIDDEN: tl.constexpr,
) -> None:
    """Fill the last two arrays with the gradients of W_i x + b_i and of W_h h + b_h."""
    way = tl.program_id(1)
    trial = tl.program_id(2).to(tl.int64)
    slot = trial * tl.num_programs(0) + tl.program_id(0)
    length = tl.load(lengths + slot)
    unit = tl.arange(0, HIDDEN)
    first_gate = (trial * 2 + way) * 3
    w_r = _load_matrix(w_h + first_gate * HIDDEN * HIDDEN, HIDDEN)
    w_z = _load_matrix(w_h + (first_gate + 1) * HIDDEN * HIDDEN, HIDDEN)
    w_n = _load_matrix(w_h + (first_gate + 2) * HIDDEN * HIDDEN, HIDDEN)
    row = trial * rows + tl.load(starts + slot) + (1 - way) * (length - 1)
    end = row - (1 - 2 * way) * length
    d_h = tl.zeros((HIDDEN,), tl.float32)
    saved = _saved(gates, before, d_states, row * 2 + way, row != end, HIDDEN)
    while row != end:
        at = row * 2 + way
        r, z, n, hn, h, d_state = saved
        row -= 1 - 2 * way
        saved = _saved(gates, before, d_states, row * 2 + way, row != end, HIDDEN)
        d_h += d_state
        d_n = d_h * (1 - z) * (1 - n * n)
        d_r = d_n * hn * r * (1 - r)
        d_z = d_h * (h - n) * z * (1 - z)
        d_hn = d_n * r
        out = at * 3 * HIDDEN + unit
        tl.store(d_from_input + out, d_r)
        tl.store(d_from_input + out + HIDDEN, d_z)
        tl.store(d_from_input + out + 2 * HIDDEN, d_n)
        tl.store(d_from_state + out, d_r)
        tl.store(d_from_state + out + HIDDEN, d_z)
        tl.store(d_from_state + out + 2 * HIDDEN, d_hn)
        d_h = d_h * z + _product(w_r, d_r, HIDDEN)
        d_h += _product(w_z, d_z, HIDDEN) + _product(w_n, d_hn, HIDDEN)


def _in_strips(matrices: Tensor) -> Tensor:
    """`[..., outputs, inputs]` to `[..., inputs / STRIP, outputs, STRIP]`."""
    return matrices.unflatten(-1, (-1, STRIP.value)).transpose(-3, -2).contiguous()


class FusedScan(torch.autograd.Function):
    """model.scan_gru on a GPU, for a hidden size that is a power of two up to 128."""

    @staticmethod
    def forward(
        ctx: Any, from_input: Tensor, w_h: Tensor, b_h: Tensor, starts: Tensor, lengths: Tensor
    ) -> Tensor:
        """Return the states `[trials, rows, direction, hidden]`."""
        trials, rows, _, _, hidden = from_input.shape
        starts, lengths = starts.contiguous(), lengths.contiguous()
        gates = w_h.new_empty(trials, rows, 2, 4, hidden)
        # Zeros, since no program writes to the rows of padding.
        before = w_h.new_zeros(trials, rows, 2, hidden)
        states = w_h.new_zeros(trials, rows, 2, hidden)
        scan_forward[starts.shape[1], 2, trials](
            from_input.contiguous(),
            _in_strips(w_h.unflatten(2, (3, hidden))),
            b_h.contiguous(),
            starts,
            lengths,
            gates,
            before,
            states,
            rows,
            hidden,
            num_warps=WARPS,
        )
        ctx.save_for_backward(w_h, starts, lengths, gates, before)
        return states

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        """Return the gradients of `from_input`, `w_h` and `b_h`."""
        w_h, starts, lengths, gates, before = ctx.saved_tensors
        trials, rows, _, hidden = before.shape
        d_from_input = w_h.new_zeros(trials, rows, 2, 3, hidden)
        d_from_state = w_h.new_zeros(trials, rows, 2, 3 * hidden)
        scan_backward[starts.shape[1], 2, trials](
            grads[0].contiguous(),
            _in_strips(w_h.unflatten(2, (3, hidden)).mT),
            starts,
            lengths,
            gates,
            before,
            d_from_input,
            d_from_state,
            rows,
            hidden,
            num_warps=WARPS,
        )
        # One direction at a time, since torch would copy both arrays to put that axis first.
        d_w_h = torch.stack([d_from_state[:, :, way].mT @ before[:, :, way] for way in (0, 1)], 1)
        return d_from_input, d_w_h, d_from_state.sum(1), None, None
