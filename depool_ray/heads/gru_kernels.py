"""The steps of one bidirectional GRU layer in fp32, compiled by numba. With h the state so far,

    r, z = sigmoid(W_i x + b_i + W_h h + b_h)    n = tanh(W_in x + b_in + r (W_hn h + b_hn))
    h' = n + z (h - n)

Here z is the update gate, not the clip embeddings. Arrays are `[clips, direction, hidden]` or
`[clips, direction, gate, hidden]`. `sizes` counts the examples still running at each step, and
`order` gives the clip of each row: see `Packing` in gru.py. Each innermost loop runs along
one row and writes one row, and so is vectorized.
"""

from collections.abc import Callable
from contextlib import suppress
from math import comb, perm
from typing import Any

import numba
import numpy as np

R, Z, N, HN = range(4)
ONE, HALF = np.float32(1), np.float32(0.5)
# exp(2x) has the Padé fraction (even + odd) / (even - odd), which makes tanh x = odd / even.
DEGREE, SATURATED = 14, np.float32(9)
TERMS = tuple(np.float32(2**k * comb(DEGREE, k) / perm(2 * DEGREE, k)) for k in range(DEGREE + 1))
EVEN, ODD = TERMS[-1::-2], TERMS[-2::-2]


def compiled(function: Callable[..., Any]) -> Any:
    """Compile a function on first use, and keep the result on disk where there is a place."""
    # Fused multiply-adds, but none of fastmath's other licences: a NaN must stay a NaN.
    kernel = numba.njit(fastmath={"contract"}, error_model="numpy")(function)
    # If the installation and the home folder are both read-only, each process compiles anew.
    with suppress(RuntimeError):
        kernel.enable_caching()
    return kernel


@compiled
def tanh(x: np.float32) -> np.float32:
    """Return tanh x, right to fp32's rounding. The C library's tanh cannot be vectorized."""
    x = SATURATED if x > SATURATED else -SATURATED if x < -SATURATED else x
    even = odd = np.float32(0)
    for term in EVEN:
        even = even * (x * x) + term
    for term in ODD:
        odd = odd * (x * x) + term
    return x * odd / even


@compiled
def _add_product(x: np.ndarray, w: np.ndarray, out: np.ndarray, examples: int) -> None:
    """out += x @ w for the first examples. For so few, BLAS would spend its time packing w.

    Eight rows of w at a time stay in the nearest cache while every example passes over them.
    """
    whole = len(w) // 8 * 8
    for k in range(0, whole, 8):
        for s in range(examples):
            a, b, c, d, e, f, g, h = x[s, k : k + 8]
            for j in range(w.shape[1]):
                total = out[s, j] + a * w[k, j] + b * w[k + 1, j] + c * w[k + 2, j]
                total = total + d * w[k + 3, j] + e * w[k + 4, j] + f * w[k + 5, j]
                out[s, j] = total + g * w[k + 6, j] + h * w[k + 7, j]
    for k in range(whole, len(w)):
        for s in range(examples):
            for j in range(w.shape[1]):
                out[s, j] += x[s, k] * w[k, j]


@compiled
def forward(
    sizes: np.ndarray,
    order: np.ndarray,
    from_input: np.ndarray,
    w_h_transposed: np.ndarray,
    b_h: np.ndarray,
    gates: np.ndarray,
    before: np.ndarray,
    states: np.ndarray,
) -> None:
    """Fill `states`, each clip's state `before` it, and `gates`: r, z, n and W_hn h + b_hn."""
    hidden = states.shape[2]
    for direction in range(2):
        h = np.zeros((sizes[0], hidden), np.float32)
        from_state = np.zeros((sizes[0], 3 * hidden), np.float32)
        u = from_state.reshape(sizes[0], 3, hidden)
        row = 0
        for running in sizes:
            for s in range(running):
                for j in range(3 * hidden):
                    from_state[s, j] = b_h[direction, j]
            _add_product(h, w_h_transposed[direction], from_state, running)
            for s in range(running):
                clip = order[direction, row + s]
                x, gate = from_input[clip, direction], gates[clip, direction]
                for g in (R, Z):
                    for j in range(hidden):
                        gate[g, j] = HALF + HALF * tanh(HALF * (x[g, j] + u[s, g, j]))
                for j in range(hidden):
                    gate[N, j] = tanh(x[N, j] + gate[R, j] * u[s, N, j])
                for j in range(hidden):
                    gate[HN, j], before[clip, direction, j] = u[s, N, j], h[s, j]
                for j in range(hidden):
                    states[clip, direction, j] = h[s, j] = gate[N, j] + gate[Z, j] * (
                        h[s, j] - gate[N, j]
                    )
            row += running


@compiled
def backward(
    sizes: np.ndarray,
    order: np.ndarray,
    d_states: np.ndarray,
    w_h: np.ndarray,
    gates: np.ndarray,
    before: np.ndarray,
    d_from_input: np.ndarray,
    d_from_state: np.ndarray,
) -> None:
    """Fill the last two arguments with the gradients of W_i x + b_i and of W_h h + b_h."""
    hidden = d_states.shape[2]
    for direction in range(2):
        d_h = np.zeros((sizes[0], hidden), np.float32)
        d_step = np.zeros((sizes[0], 3 * hidden), np.float32)
        d = d_step.reshape(sizes[0], 3, hidden)
        row = len(d_states)
        for running in sizes[::-1]:
            row -= running
            for s in range(running):
                clip = order[direction, row + s]
                gate, h, d_x = (
                    gates[clip, direction],
                    before[clip, direction],
                    d_from_input[clip, direction],
                )
                for j in range(hidden):
                    d_h[s, j] += d_states[clip, direction, j]
                for j in range(hidden):
                    d_x[N, j] = d_h[s, j] * (ONE - gate[Z, j]) * (ONE - gate[N, j] * gate[N, j])
                for j in range(hidden):
                    d[s, N, j] = d_x[N, j] * gate[R, j]
                for j in range(hidden):
                    d_x[R, j] = d[s, R, j] = (
                        d_x[N, j] * gate[HN, j] * gate[R, j] * (ONE - gate[R, j])
                    )
                for j in range(hidden):
                    d_h[s, j] *= gate[Z, j]
                for j in range(hidden):
                    d_x[Z, j] = d[s, Z, j] = d_h[s, j] * (h[j] - gate[N, j]) * (ONE - gate[Z, j])
                for j in range(3 * hidden):
                    d_from_state[direction, clip, j] = d_step[s, j]
            _add_product(d_step, w_h[direction], d_h, running)
