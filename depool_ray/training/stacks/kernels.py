"""The layer mix, and each example's extreme clips, in Triton.

The mix reads clips from the bank by index, so no batch is ever copied. A program handles one tile
of one trial's rows. `mix_layers` and `extreme_rows` in model.py are the references.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

MIX_TILE = {"TILE_ROWS": 16, "TILE_DIM": 256}
EXTREMES_TILE = {"TILE_ROWS": 32, "TILE_WIDTH": 32}


@triton.jit
def mix_forward(
    values: tl.tensor,
    clips: tl.tensor,
    weights: tl.tensor,
    mixed: tl.tensor,
    rows: tl.int32,
    LAYERS: tl.constexpr,
    DIM: tl.constexpr,
    TILE_ROWS: tl.constexpr,
    TILE_DIM: tl.constexpr,
) -> None:
    """mixed[trial, row] = the sum over layers of weights[trial, layer] * values[clip, layer]."""
    trial = tl.program_id(0).to(tl.int64)
    column = tl.program_id(1) * TILE_DIM + tl.arange(0, TILE_DIM)
    row = tl.program_id(2) * TILE_ROWS + tl.arange(0, TILE_ROWS)
    clip = tl.load(clips + trial * rows + row, row < rows, -1)
    in_dim = column < DIM
    is_real = (clip >= 0)[:, None] & in_dim[None, :]
    first_layer = values + clip[:, None] * (LAYERS * DIM) + column[None, :]
    total = tl.zeros((TILE_ROWS, TILE_DIM), tl.float32)
    for layer in range(LAYERS):
        weight = tl.load(weights + (trial * LAYERS + layer) * DIM + column, in_dim, 0.0)
        total += tl.load(first_layer + layer * DIM, is_real, 0.0) * weight[None, :]
    target = mixed + (trial * rows + row)[:, None] * DIM + column[None, :]
    tl.store(target, total, (row < rows)[:, None] & in_dim[None, :])


@triton.jit
def mix_backward(
    values: tl.tensor,
    clips: tl.tensor,
    d_mixed: tl.tensor,
    d_weights: tl.tensor,
    rows: tl.int32,
    LAYERS: tl.constexpr,
    DIM: tl.constexpr,
    TILE_ROWS: tl.constexpr,
    TILE_DIM: tl.constexpr,
) -> None:
    """d_weights[trial, tile, layer] = the sum over the tile's rows of d_mixed * values."""
    trial = tl.program_id(0).to(tl.int64)
    column = tl.program_id(1) * TILE_DIM + tl.arange(0, TILE_DIM)
    row = tl.program_id(2) * TILE_ROWS + tl.arange(0, TILE_ROWS)
    clip = tl.load(clips + trial * rows + row, row < rows, -1)
    in_dim = column < DIM
    is_real = (clip >= 0)[:, None] & in_dim[None, :]
    first_layer = values + clip[:, None] * (LAYERS * DIM) + column[None, :]
    source = d_mixed + (trial * rows + row)[:, None] * DIM + column[None, :]
    gradient = tl.load(source, is_real, 0.0)
    tile = trial * tl.num_programs(2) + tl.program_id(2)
    for layer in range(LAYERS):
        products = tl.load(first_layer + layer * DIM, is_real, 0.0) * gradient
        tl.store(d_weights + (tile * LAYERS + layer) * DIM + column, tl.sum(products, 0), in_dim)


class FusedMix(torch.autograd.Function):
    """operations.mix_layers on a GPU. Only the weights get a gradient."""

    @staticmethod
    def forward(ctx: Any, weights: Tensor, values: Tensor, clips: Tensor) -> Tensor:
        """Return `[trials, rows, dim]`."""
        trials, rows = clips.shape
        _, layers, dim = values.shape
        clips = clips.contiguous()
        mixed = values.new_empty(trials, rows, dim)
        launch = mix_forward[_tiles(trials, rows, dim)]
        launch(values, clips, weights.contiguous(), mixed, rows, layers, dim, **MIX_TILE)
        ctx.save_for_backward(values, clips)
        return mixed

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None, None]:
        """Return the weights' gradient."""
        values, clips = ctx.saved_tensors
        trials, rows = clips.shape
        _, layers, dim = values.shape
        tiles = _tiles(trials, rows, dim)
        # Summed afterwards rather than by atomic additions, whose order changes from run to run.
        by_tile = values.new_empty(trials, tiles[2], layers, dim)
        launch = mix_backward[tiles]
        launch(values, clips, grads[0].contiguous(), by_tile, rows, layers, dim, **MIX_TILE)
        return by_tile.sum(1), None, None


def _tiles(trials: int, rows: int, dim: int) -> tuple[int, int, int]:
    # Trials come first, so those that read the same clips run together and share the card's cache.
    return trials, triton.cdiv(dim, MIX_TILE["TILE_DIM"]), triton.cdiv(rows, MIX_TILE["TILE_ROWS"])


@triton.jit
def _extremes(
    z: tl.tensor,
    starts: tl.tensor,
    lengths: tl.tensor,
    highest: tl.tensor,
    lowest: tl.tensor,
    rows: tl.int32,
    WIDTH: tl.constexpr,
    TILE_ROWS: tl.constexpr,
    TILE_WIDTH: tl.constexpr,
) -> None:
    """One program goes through some columns of one example, a tile of rows at a time."""
    column = tl.program_id(0) * TILE_WIDTH + tl.arange(0, TILE_WIDTH)
    trial = tl.program_id(2).to(tl.int64)
    slot = trial * tl.num_programs(1) + tl.program_id(1)
    first = tl.load(starts + slot).to(tl.int32)
    end = first + tl.load(lengths + slot).to(tl.int32)
    largest = tl.full((TILE_WIDTH,), float("-inf"), tl.float32)
    smallest = tl.full((TILE_WIDTH,), float("inf"), tl.float32)
    # An empty slot keeps the last row, which is always padding.
    high_row = tl.zeros((TILE_WIDTH,), tl.int32) + rows - 1
    low_row = high_row
    while first < end:
        row = first + tl.arange(0, TILE_ROWS)[:, None]
        values = tl.load(z + (trial * rows + row) * WIDTH + column[None, :], row < end)
        high, high_at = tl.max(tl.where(row < end, values, float("-inf")), 0, return_indices=True)
        low, low_at = tl.min(tl.where(row < end, values, float("inf")), 0, return_indices=True)
        high_row = tl.where(high > largest, first + high_at, high_row)
        low_row = tl.where(low < smallest, first + low_at, low_row)
        largest = tl.maximum(largest, high)
        smallest = tl.minimum(smallest, low)
        first += TILE_ROWS
    tl.store(highest + slot * WIDTH + column, high_row)
    tl.store(lowest + slot * WIDTH + column, low_row)


def find_extremes(z: Tensor, starts: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    """operations.extreme_rows on a GPU, for a width of whole tiles."""
    trials, rows, width = z.shape
    slots = starts.shape[1]
    highest, lowest = z.new_empty(2, trials, slots, width, dtype=torch.int64)
    launch = _extremes[width // EXTREMES_TILE["TILE_WIDTH"], slots, trials]
    arrays = (z.contiguous(), starts.contiguous(), lengths.contiguous(), highest, lowest)
    launch(*arrays, rows, width, **EXTREMES_TILE)
    return highest, lowest
