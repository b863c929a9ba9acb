"""The steps of a stack that have kernels of their own on a GPU, and their CPU references."""

import torch
from torch import Tensor
from torch.nn import functional as F

from depool_ray.heads.gru_scan import Packing, Scan
from depool_ray.training.stacked.batch import EMPTY, Batch


def mix_layers(weights: Tensor, values: Tensor, clips: Tensor) -> Tensor:
    """Return `[trials, rows, dim]`: the weighted sum of each row's layers, and zero on padding.

    Takes `weights[trials, layers, dim]`, the bank's `values[clips, layers, dim]` and the batch's
    `clips[trials, rows]`.
    """
    if not weights.is_cpu:
        # Imported late, since Triton comes only with GPU builds of torch.
        from depool_ray.training.stacked.mix_kernels import FusedMix

        return FusedMix.apply(weights, values, clips)
    is_padding = clips == EMPTY
    # Padding reads the trial's own first clip, as another clip's NaN would reach its gradient.
    read = torch.where(is_padding, clips[:, :1].clamp_min(0), clips)
    gathered = values.index_select(0, read.flatten()).unflatten(0, clips.shape)
    return (gathered * weights[:, None]).sum(2).masked_fill(is_padding[..., None], 0)


def extreme_rows(z: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
    """Return the rows of `z[trials, rows, width]` with each example's largest and smallest values.

    Both are `[trials, slots, width]`.
    """
    if not z.is_cpu:
        from depool_ray.training.stacked.extreme_kernel import find_extremes

        return find_extremes(z, batch.starts, batch.lengths)
    owned = batch.owned[..., None]
    highest = torch.where(owned, z[:, None], -torch.inf).argmax(2)
    lowest = torch.where(owned, z[:, None], torch.inf).argmin(2)
    return highest, lowest


def scan_gru(from_input: Tensor, w_h: Tensor, b_h: Tensor, batch: Batch) -> Tensor:
    """Return one GRU layer's states `[trials, rows, direction, hidden]`, zero on padding.

    Takes W_i x + b_i as `from_input[trials, rows, direction, gate, hidden]`, and the recurrent
    weights `w_h[trials, direction, 3 hidden, hidden]` and `b_h[trials, direction, 3 hidden]`.
    """
    if not from_input.is_cpu:
        from depool_ray.training.stacked.scan_kernels import FusedScan

        return FusedScan.apply(from_input, w_h, b_h, batch.starts, batch.lengths)
    rows = from_input.shape[1]
    states = []
    for trial, slots in enumerate(batch.lengths.tolist()):
        lengths = [length for length in slots if length] or [1]  # an empty batch scans padding
        real = from_input[trial, : sum(lengths)]
        scanned = Scan.apply(Packing.of(lengths), real, w_h[trial], b_h[trial])
        states.append(F.pad(scanned, (0, 0, 0, 0, 0, rows - len(real))))
    return torch.stack(states)
