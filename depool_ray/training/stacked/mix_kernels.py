"""The layer mix in Triton. It reads clips from the bank by index, so no batch is ever copied.

A program handles one tile of one trial's rows. operations.mix_layers is the reference.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

TILE = {"TILE_ROWS": 16, "TILE_DIM": 256}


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
        launch(values, clips, weights.contiguous(), mixed, rows, layers, dim, **TILE)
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
        launch(values, clips, grads[0].contiguous(), by_tile, rows, layers, dim, **TILE)
        return by_tile.sum(1), None, None


def _tiles(trials: int, rows: int, dim: int) -> tuple[int, int, int]:
    # Trials come first, so those that read the same clips run together and share the card's cache.
    return trials, triton.cdiv(dim, TILE["TILE_DIM"]), triton.cdiv(rows, TILE["TILE_ROWS"])
