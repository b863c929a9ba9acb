"""The bf16 pass of the wav2vec2 family on a GPU. wav2vec.py is its reference.

In bf16 the matrix products take less time than the steps between them, so those steps are fused.
The residual stream and all statistics stay in fp32.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from depool_ray.backbones import kernels
from depool_ray.backbones.front_end import convolve_channels_last
from depool_ray.backbones.wav2vec import PooledWav2Vec


class Linear(NamedTuple):
    """The weights of a linear layer, rounded once and for all."""

    weight: Tensor
    bias: Tensor

    @classmethod
    def of(cls, dtype: torch.dtype, *layers: nn.Linear) -> "Linear":
        """Join layers that have one input, so that their outputs lie side by side."""
        weight = torch.cat([layer.weight for layer in layers])
        bias = torch.cat([layer.bias for layer in layers])
        return cls(weight.to(dtype), bias.to(dtype))

    def __call__(self, values: Tensor) -> Tensor:
        return F.linear(values, self.weight, self.bias)


class Block:
    """The attention and the feed-forward layer of one transformer block."""

    def __init__(self, block: Any, is_wavlm: bool, dtype: torch.dtype) -> None:
        self.attention = attention = block.attention
        self.project = Linear.of(dtype, attention.q_proj, attention.k_proj, attention.v_proj)
        self.merge_heads = Linear.of(dtype, attention.out_proj)
        self.widen = Linear.of(dtype, block.feed_forward.intermediate_dense)
        self.narrow = Linear.of(dtype, block.feed_forward.output_dense)
        if is_wavlm:
            # Each head sums eight outputs into two gates. One product gives those of all heads.
            weight = attention.gru_rel_pos_linear.weight.unflatten(0, (2, 4)).sum(1)
            bias = attention.gru_rel_pos_linear.bias.view(2, 4).sum(1)
            weight = torch.block_diag(*[weight] * attention.num_heads)
            self.gates = Linear(weight.to(dtype), bias.repeat(attention.num_heads).to(dtype))

    def attend(self, normed: Tensor, position_bias: Tensor | None) -> Tensor:
        """Return what attention adds to the state. `position_bias` is WavLM's."""
        projected = self.project(normed)
        if position_bias is None:
            by_head = projected.unflatten(2, (3, self.attention.num_heads, -1))
            query, key, value = by_head.permute(2, 0, 3, 1, 4)
            mixed = F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        else:
            constants = self.attention.gru_rel_pos_const
            mixed = kernels.gated_attention(projected, self.gates(normed), constants, position_bias)
        return self.merge_heads(mixed)

    def feed_forward(self, normed: Tensor) -> Tensor:
        """Return what the feed-forward layer adds to the state."""
        return self.narrow(torch.ops.aten.gelu_(self.widen(normed)))


class FusedWav2Vec:
    """Takes `[clips, samples]` and gives `[clips, layers, dim]`. Call it under autocast."""

    def __init__(self, plain: PooledWav2Vec, dtype: torch.dtype) -> None:
        self.plain = plain
        self.dtype = dtype
        self.encoder = plain.model.encoder
        self.blocks = [Block(block, plain.is_wavlm, dtype) for block in self.encoder.layers]

    def __call__(self, clips: Tensor) -> Tensor:
        state = self.plain.project(self._front_end(clips))
        positions = self.encoder.pos_conv_embed(state).to(self.dtype)
        state = state.float().contiguous()
        position_bias = None
        if self.plain.is_wavlm:
            position_bias = kernels.padded_bias(self.plain.position_bias(state.shape[1]))

        # Each sum is normalized by the next layer norm in the model's order.
        norms = []
        for block in self.encoder.layers:
            norms += [block.layer_norm, block.final_layer_norm]
        norm_first = self.plain.norm_first
        norms.insert(len(norms) if norm_first else 0, self.encoder.layer_norm)

        def add(change: Tensor) -> Tensor:
            norm = norms.pop(0)
            # The last state is pooled after its norm in either order.
            return kernels.add_norm(state, change, norm, norm_first and bool(norms))

        normed = add(positions)
        pooled = [state.mean(1)]
        for block in self.blocks:
            normed = add(block.attend(normed, position_bias))
            normed = add(block.feed_forward(normed))
            pooled.append(state.mean(1))
        return torch.stack(pooled, 1)

    def _front_end(self, clips: Tensor) -> Tensor:
        """`[clips, samples]` to `[clips, frames, channels]`."""
        frames = clips.to(self.dtype)[..., None]
        for layer in self.plain.model.feature_extractor.conv_layers:
            conv = layer.conv
            norm = getattr(layer, "layer_norm", None)
            if isinstance(norm, nn.LayerNorm):
                shift = torch.zeros_like(norm.bias) if conv.bias is None else conv.bias
                frames = kernels.norm_gelu(convolve_channels_last(conv, frames, None), shift, norm)
                continue
            frames = convolve_channels_last(conv, frames, conv.bias)
            if norm is not None:  # a group norm: each channel by itself, over time
                variance, mean = torch.var_mean(frames, 1, correction=0, keepdim=True)
                scale = norm.weight * (variance.float() + norm.eps).rsqrt()
                torch.addcmul(norm.bias - mean * scale, frames, scale, out=frames)
            torch.ops.aten.gelu_(frames)
        return frames
