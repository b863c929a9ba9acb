"""A frozen network's weights, laid out once in the form in which a CPU applies them fastest."""

import math
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from depool_ray import products
from depool_ray.backbones.precision import computing_in

# The rows that a linear layer is packed for: a batch's frames. Any other number works too.
USUAL_ROWS = 1200


def pack_for_cpu(network: nn.Module) -> None:
    """Give the linear layers and the positional convolutions their quick forms."""
    layer: Any
    for name, layer in network.named_modules():
        kind = type(layer)
        if kind is nn.Linear:
            layer.forward = PackedLinear(layer.weight, layer.bias)
        elif "pos_conv_embed" in name and issubclass(kind, nn.Conv1d) and layer.stride == (1,):
            layer.forward = BySpectra(layer)


class PackedLinear:
    """A linear layer. oneDNN does its bias, and a GELU if asked, in the product's own pass."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        self.weight, self.bias = weight, bias
        # Only the latest packing is kept, so the weights are in memory at most twice.
        self.packed_for: object = None

    def __call__(self, rows: Tensor, gelu: bool = False) -> Tensor:
        dtype = torch.bfloat16 if torch.is_autocast_enabled("cpu") else torch.float32
        if rows.is_cpu and products.prefers_onednn() and onednn_works(dtype):
            return self.through_onednn(rows.to(dtype), "gelu" if gelu else "none")
        output = self.plain(rows)
        return torch.ops.aten.gelu_(output) if gelu else output

    def plain(self, rows: Tensor) -> Tensor:
        """The layer through public operators, on any device."""
        return products.linear(rows, self.weight, self.bias)

    def through_onednn(self, rows: Tensor, activation: str) -> Tensor:
        """The layer in the type of `rows`. torch has no public way to keep weights packed."""
        if self.packed_for != rows.dtype:
            weight, bias = self._weights_in(rows.dtype)
            self.packed = torch.ops.mkldnn._reorder_linear_weight(weight, USUAL_ROWS), bias
            self.packed_for = rows.dtype
        return torch.ops.mkldnn._linear_pointwise(rows, *self.packed, activation, [], "none")

    def _weights_in(self, dtype: torch.dtype) -> tuple[Tensor, Tensor | None]:
        bias = None if self.bias is None else self.bias.detach().to(dtype)
        return self.weight.detach().to(dtype).contiguous(), bias


class PackedConvolution(PackedLinear):
    """A convolution without padding, from one clip's `[frames, channels]` to fewer frames."""

    def __init__(self, conv: nn.Conv1d) -> None:
        super().__init__(conv.weight, conv.bias)
        self.taps, self.stride = conv.kernel_size[0], conv.stride[0]

    def plain(self, rows: Tensor) -> Tensor:
        """The convolution as matrix products."""
        if self.packed_for != "plain":
            self.by_tap = self.weight.detach().permute(2, 1, 0).contiguous()
            self.packed_for = "plain"
        windows = rows.unfold(0, self.taps, self.stride).mT.flatten(1)  # a view, not a copy
        weight = self.by_tap.flatten(0, 1).T
        if (self.taps, self.stride) != (3, 2) or torch.is_autocast_enabled("cpu"):
            return products.linear(windows, weight, self.bias)

        # Winograd's filtering: two outputs share the frame x2, so five products do for six.
        output = rows.new_empty(len(windows), len(weight))
        first, second = output[:-1:2], output[1::2]
        x0, x1, x2, x3, x4 = (rows[start::4][: len(second)] for start in range(5))
        w0, w1, w2 = self.by_tap
        second.copy_(torch.mm(x2, w0 + w2, out=first))
        first.addmm_(x0 - x2, w0).addmm_(x1, w1)
        second.addmm_(x4 - x2, w2).addmm_(x3, w1)
        output[-1] = weight @ windows[-1]  # it may have no partner
        return output if self.bias is None else output.add_(self.bias)

    def through_onednn(self, rows: Tensor, activation: str) -> Tensor:
        """The frames are an image one row high, with its channels last."""
        mkldnn = torch.ops.mkldnn
        image = rows[None, None].permute(0, 3, 1, 2)
        steps = ([0, 0], [1, self.stride], [1, 1], 1)  # padding, stride, dilation and groups
        if self.packed_for != (rows.dtype, len(rows)):  # the layout depends on the length
            weight, bias = self._weights_in(rows.dtype)
            weight = weight[:, :, None].contiguous(memory_format=torch.channels_last)
            self.packed = mkldnn._reorder_convolution_weight(weight, *steps, image.shape), bias
            self.packed_for = rows.dtype, len(rows)
        image = mkldnn._convolution_pointwise(image, *self.packed, *steps, activation, [], "none")
        return image[0, :, 0].T


@cache
@torch.no_grad()
def onednn_works(dtype: torch.dtype) -> bool:
    """Whether torch has its private operators, and they run here and agree with the public ones."""
    tolerance = 1e-5 if dtype == torch.float32 else 0.05
    with torch.random.fork_rng(devices=[]), computing_in("fp32", torch.device("cpu")):
        torch.default_generator.manual_seed(0)
        rows, linear, conv = torch.randn(9, 32), nn.Linear(32, 48), nn.Conv1d(32, 48, 3, 2)
        for layer in PackedLinear(linear.weight, linear.bias), PackedConvolution(conv):
            exact = layer.plain(rows)
            for activation, expected in ("none", exact), ("gelu", F.gelu(exact)):
                try:
                    output = layer.through_onednn(rows.to(dtype), activation).float()
                except Exception:
                    return False
                if output.shape != expected.shape or not output.allclose(expected, 0, tolerance):
                    return False
    return True


class BySpectra:
    """A long grouped convolution as a product of spectra, which is always in fp32.

    That product wraps around. So the windows overlap, and the outputs that it spoils are left out.
    """

    def __init__(self, conv: nn.Conv1d) -> None:
        self.conv = conv
        self.taps = conv.kernel_size[0]
        self.window = 40 * math.ceil(self.taps / 16)  # at 128 taps, one holds a clip of 3 s
        spectra = torch.fft.rfft(conv.weight.detach().flip(2), self.window)
        # [frequencies, groups, channels, outputs]
        self.spectra = spectra.unflatten(0, (conv.groups, -1)).permute(3, 0, 2, 1).contiguous()

    def __call__(self, frames: Tensor) -> Tensor:
        """`[clips, channels, frames]` to `[clips, outputs, frames]`."""
        padding = int(self.conv.padding[0])
        outputs = frames.shape[2] + 2 * padding - self.taps + 1
        step = self.window - self.taps + 1
        padded = F.pad(frames.float(), (padding, padding + -outputs % step))
        windows = padded.unfold(2, self.window, step).transpose(1, 2).flatten(0, 1)
        spectra = torch.fft.rfft(windows).unflatten(1, (self.conv.groups, -1))
        spectra = spectra.permute(3, 1, 0, 2).contiguous() @ self.spectra
        spectra = spectra.permute(2, 1, 3, 0).flatten(1, 2)  # [windows, outputs, frequencies]
        convolved = torch.fft.irfft(spectra, self.window)[..., self.taps - 1 :]
        convolved = convolved.unflatten(0, (len(frames), -1)).transpose(1, 2).flatten(2)
        bias = 0 if self.conv.bias is None else self.conv.bias[:, None]
        return convolved[..., :outputs] + bias
