"""Trying a head on a small batch, so that a mistake costs seconds rather than a grid."""

import torch
from torch import Tensor, nn

from depool_ray.errors import BadInput, describe
from depool_ray.heads.clips import WIDTH
from depool_ray.heads.registry import Head
from depool_ray.screen import warn

LENGTHS = (7, 4, 1)


def try_head(head: Head) -> None:
    """Build the head and, if it is a network over clips, call it. Raise BadInput on any fault."""
    if not head.is_network:
        head.build()
    elif "tokens" in head.method.takes:
        head.build([8])
    else:
        _try_speech_network(head)


def _try_speech_network(head: Head) -> None:
    module = head.build().eval()
    generator = torch.Generator().manual_seed(0)
    z = torch.randn(len(LENGTHS), max(LENGTHS), WIDTH, generator=generator).requires_grad_()
    mask = torch.arange(max(LENGTHS)) < torch.tensor(LENGTHS)[:, None]
    pooled = _call(module, z * mask[..., None], mask)
    if not pooled.requires_grad:
        raise BadInput(
            "no gradient reaches z through it. Keep to torch operations, without detach."
        )
    for row, length in enumerate(LENGTHS):
        alone = _call(module, z[row : row + 1, :length], mask[row : row + 1, :length])
        if alone.shape[1] != pooled.shape[1]:
            raise BadInput(
                "the width of its output changes with the number of clips. Pool over axis 1."
            )
        if not torch.allclose(alone[0], pooled[row], rtol=1e-3, atol=1e-4):
            raise BadInput(
                "its output for a speaker depends on padding, or on the other speakers in the "
                "batch. Leave out the clips where mask is false, for example with "
                "z.masked_fill(~mask[..., None], ...)."
            )
    # Only a warning: such a trial is recorded as failed, and the other heads still run.
    cause = _why_training_fails(module.train(), z, mask)
    if cause:
        warn(f"trials of the head '{head.name}' may fail: {cause}")


def _why_training_fails(module: nn.Module, z: Tensor, mask: Tensor) -> str | None:
    try:
        _call(module, z * mask[..., None], mask).sum().backward()
    except BadInput as error:
        return f"in training mode, {error}"
    except RuntimeError as error:
        return f"its backward pass failed: {describe(error)}"
    try:
        _call(module, z[:1], mask[:1])
    except BadInput as error:
        return f"it cannot train on one speaker, as an epoch's last batch may hold: {error}"
    return None


def _call(module: nn.Module, z: Tensor, mask: Tensor) -> Tensor:
    """Return the head's output, or raise BadInput if it fails or is of the wrong form."""
    call = f"forward(z{list(z.shape)}, mask{list(mask.shape)})"
    try:
        pooled = module(z.clone(), mask.clone())  # a head may work in place
    except Exception as error:
        raise BadInput(f"{call} failed: {describe(error)}") from error
    if not isinstance(pooled, Tensor) or pooled.ndim != 2 or len(pooled) != len(z):
        got = list(pooled.shape) if isinstance(pooled, Tensor) else f"a {type(pooled).__name__}"
        raise BadInput(f"{call} must give a tensor of shape [{len(z)}, any width], not {got}.")
    if pooled.dtype != z.dtype:
        raise BadInput(f"{call} must give {z.dtype}, not {pooled.dtype}.")
    if not pooled.isfinite().all():
        raise BadInput(f"{call} gave values that are not finite. A speaker may have one clip.")
    return pooled
