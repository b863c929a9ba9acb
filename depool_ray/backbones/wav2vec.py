"""The forward pass of wav2vec2, HuBERT, WavLM and data2vec, over transformers' own weights.

It gives the stock hidden states, averaged over time as each is produced. Attention is fused, for
WavLM too, and on a CPU the convolutions run as matrix products, one clip at a time.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils import parametrize


class PooledWav2Vec(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        self.is_wavlm = model.config.model_type == "wavlm"
        # data2vec ignores this setting, and always normalizes after each block.
        self.norm_first = "StableLayerNorm" in type(model.encoder).__name__
        activation = model.config.feat_extract_activation
        layers = model.feature_extractor.conv_layers
        self.front_end = nn.Sequential(*(ChannelsLastConv(layer, activation) for layer in layers))
        for module in list(model.modules()):
            if parametrize.is_parametrized(module, "weight"):
                parametrize.remove_parametrizations(module, "weight")  # weight norm, once

    def forward(self, clips: Tensor) -> Tensor:
        encoder = self.model.encoder
        state = self.model.feature_projection(self._frames(clips))
        state = state[0] if isinstance(state, tuple) else state
        state = state + encoder.pos_conv_embed(state)  # [clips, frames, dim]
        if not self.norm_first:
            state = encoder.layer_norm(state)
        frames = state.shape[1]
        bias = (
            encoder.layers[0].attention.compute_bias(frames, frames).contiguous()
            if self.is_wavlm
            else None
        )
        pooled = []
        for block in encoder.layers:
            pooled.append(state.mean(1, dtype=torch.float32))
            state = self._block(block, state, bias)
        if self.norm_first:
            state = encoder.layer_norm(state)
        return torch.stack([*pooled, state.mean(1, dtype=torch.float32)], 1)

    def _frames(self, clips: Tensor) -> Tensor:
        if clips.device.type != "cpu":
            return self.model.feature_extractor(clips).mT
        with torch.autocast("cpu", enabled=False):
            return torch.stack([self.front_end(clip[:, None]) for clip in clips])

    def _block(self, block: Any, state: Tensor, bias: Tensor | None) -> Tensor:
        if not self.norm_first:
            state = block.layer_norm(state + _attend(block.attention, state, bias))
            return block.final_layer_norm(state + self._feed_forward(block.feed_forward, state))
        state = state + _attend(block.attention, block.layer_norm(state), bias)
        state = state + self._feed_forward(block.feed_forward, block.final_layer_norm(state))
        adapter = getattr(block, "adapter_layer", None)
        return state if adapter is None else state + adapter(state)

    def _feed_forward(self, layer: Any, state: Tensor) -> Tensor:
        wide = layer.intermediate_dense(state)
        return layer.output_dense(
            _activate(wide, self.model.config.hidden_act, layer.intermediate_act_fn)
        )


def _activate(values: Tensor, name: str, stock: Any) -> Tensor:
    return torch.ops.aten.gelu_(values) if name == "gelu" else stock(values)


def _attend(attention: Any, state: Tensor, position_bias: Tensor | None) -> Tensor:
    def by_head(values: Tensor) -> Tensor:  # [clips, heads, frames, dim / heads]
        return values.unflatten(-1, (attention.num_heads, -1)).transpose(1, 2)

    query, key, value = (
        by_head(project(state))
        for project in (attention.q_proj, attention.k_proj, attention.v_proj)
    )
    mask = None
    if position_bias is not None:  # WavLM scales each row of the bias by a gate on that frame
        gates = attention.gru_rel_pos_linear(by_head(state)).unflatten(-1, (2, 4)).sum(-1)
        first, second = gates.sigmoid().chunk(2, -1)
        gate = first * (second * attention.gru_rel_pos_const - 1) + 2
        mask = gate.to(query.dtype) * position_bias.to(query.dtype)
    mixed = F.scaled_dot_product_attention(query, key, value, attn_mask=mask)
    return attention.out_proj(mixed.transpose(1, 2).flatten(2))


class ChannelsLastConv(nn.Module):
    """One front-end layer on one clip, `[frames, channels]`, so that no transpose is needed."""

    weight: Tensor
    bias: Tensor

    def __init__(self, layer: Any, activation: str) -> None:
        super().__init__()
        self.layer, self.activation = layer, activation
        conv = layer.conv
        (self.taps,), (self.stride,) = conv.kernel_size, conv.stride
        weight = conv.weight.detach().permute(2, 1, 0).flatten(0, 1)  # [taps x in, out]
        bias = weight.new_zeros(weight.shape[1]) if conv.bias is None else conv.bias.detach()
        self.register_buffer("weight", weight.contiguous())
        self.register_buffer("bias", bias.clone())

    def forward(self, frames: Tensor) -> Tensor:
        channels = frames.shape[1]
        hop = self.stride * channels
        windows = frames.flatten().unfold(0, self.taps * channels, hop)  # a view, not a copy
        norm = getattr(self.layer, "layer_norm", None)
        weight, bias = self.weight, self.bias
        if isinstance(norm, nn.GroupNorm):
            weight, bias = _fold_norm_over_time(windows, weight, norm)
        # Windows overlap, which BLAS cannot read in place. Each hop of them by itself does not.
        pieces = (
            zip(windows.split(hop, 1), weight.split(hop), strict=True)
            if channels > 1
            else iter([(windows, weight)])
        )
        output = torch.addmm(bias, *next(pieces))
        for piece in pieces:
            output.addmm_(*piece)
        if isinstance(norm, nn.LayerNorm):
            output = norm(output)
        return _activate(output, self.activation, self.layer.activation)


def _fold_norm_over_time(
    windows: Tensor, weight: Tensor, norm: nn.GroupNorm
) -> tuple[Tensor, Tensor]:
    """A channel is linear in the window, so its mean and variance follow from the windows'."""
    samples, exact = windows.double(), weight.double()
    variance = (exact * (torch.cov(samples.T, correction=0) @ exact)).sum(0)
    scaled = exact * norm.weight * (variance + norm.eps).rsqrt()
    return scaled.float(), (norm.bias - samples.mean(0) @ scaled).float()
