"""The convolutions that turn samples into frames, in wav2vec2 and its relatives.

Both versions keep channels last, `[frames, channels]`, so that no layer norm needs a transpose.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def activate(values: Tensor, name: str, stock: Any) -> Tensor:
    """Apply the activation that a configuration names: GELU in place, others through `stock`."""
    return torch.ops.aten.gelu_(values) if name == "gelu" else stock(values)


def convolve_channels_last(conv: nn.Conv1d, frames: Tensor, bias: Tensor | None) -> Tensor:
    """Convolve `[clips, frames, channels]` in the layout that tensor cores need."""
    taps, stride = conv.kernel_size[0], conv.stride[0]
    if conv.in_channels == 1:  # which convolution kernels handle badly
        padding = (0, -taps % 8)  # tensor cores read eight values at a time
        windows = F.pad(frames[..., 0].unfold(1, taps, stride), padding)
        return F.linear(windows, F.pad(conv.weight[:, 0], padding), bias)
    # cuDNN has a channels-last layout for images only, so time is an image one row high.
    image = frames[:, None].permute(0, 3, 1, 2)
    weight = conv.weight[:, :, None].contiguous(memory_format=torch.channels_last)
    return F.conv2d(image, weight, bias, (1, stride))[:, :, 0].mT


def batched_front_end(layers: Any, clips: Tensor) -> Tensor:
    """`[clips, samples]` to `[clips, frames, channels]`, for a GPU."""
    frames = clips[..., None]
    for layer in layers:
        frames = convolve_channels_last(layer.conv, frames, layer.conv.bias)
        norm = getattr(layer, "layer_norm", None)
        if isinstance(norm, nn.GroupNorm):  # each channel by itself, over time
            variance, mean = torch.var_mean(frames.float(), 1, correction=0, keepdim=True)
            scale = norm.weight * (variance + norm.eps).rsqrt()
            frames = torch.addcmul(norm.bias, frames - mean, scale)
        elif norm is not None:
            frames = norm(frames)
        frames = layer.activation(frames)
    return frames


class ConvAsMatrixProduct(nn.Module):
    """One front-end layer on one clip, for a CPU, whose cache a whole batch would not fit."""

    weight: Tensor
    bias: Tensor

    def __init__(self, layer: Any, activation: str) -> None:
        super().__init__()
        self.layer = layer
        self.activation = activation
        conv = layer.conv
        self.taps = conv.kernel_size[0]
        self.stride = conv.stride[0]
        weight = conv.weight.detach().permute(2, 1, 0).flatten(0, 1)  # [taps x in, out]
        bias = weight.new_zeros(weight.shape[1]) if conv.bias is None else conv.bias.detach()
        self.register_buffer("weight", weight.contiguous())
        self.register_buffer("bias", bias.clone())

    def forward(self, frames: Tensor) -> Tensor:
        """`[frames, channels]` to `[fewer frames, channels]`."""
        channels = frames.shape[1]
        hop = self.stride * channels
        windows = frames.flatten().unfold(0, self.taps * channels, hop)  # a view, not a copy
        norm = getattr(self.layer, "layer_norm", None)
        weight, bias = self.weight, self.bias
        if isinstance(norm, nn.GroupNorm):
            weight, bias = _fold_norm_over_time(windows, weight, norm)

        pieces = [(windows, weight)]
        if channels > 1:
            # Windows overlap, which BLAS cannot read in place. Each hop of them by itself does not.
            pieces = list(zip(windows.split(hop, 1), weight.split(hop), strict=True))
        output = torch.addmm(bias, *pieces[0])
        for piece in pieces[1:]:
            output.addmm_(*piece)

        if isinstance(norm, nn.LayerNorm):
            output = norm(output)
        return activate(output, self.activation, self.layer.activation)


def _fold_norm_over_time(
    windows: Tensor, weight: Tensor, norm: nn.GroupNorm
) -> tuple[Tensor, Tensor]:
    """The weight and bias that do the convolution and its group norm in one product.

    A channel is linear in the window, so its mean and variance follow from the windows'.
    """
    samples, exact = windows.double(), weight.double()
    variance = (exact * (torch.cov(samples.T, correction=0) @ exact)).sum(0)
    scaled = exact * norm.weight * (variance + norm.eps).rsqrt()
    return scaled.float(), (norm.bias - samples.mean(0) @ scaled).float()
