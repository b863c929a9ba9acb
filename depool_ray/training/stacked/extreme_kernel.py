"""Finding each example's extreme clips in Triton. operations.extreme_rows is the reference."""

import torch
import triton
import triton.language as tl
from torch import Tensor

TILE = {"TILE_ROWS": 32, "TILE_WIDTH": 32}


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
    launch = _extremes[width // TILE["TILE_WIDTH"], slots, trials]
    arrays = (z.contiguous(), starts.contiguous(), lengths.contiguous(), highest, lowest)
    launch(*arrays, rows, width, **TILE)
    return highest, lowest
