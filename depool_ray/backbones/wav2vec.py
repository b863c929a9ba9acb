"""The forward pass of wav2vec2, HuBERT, WavLM and data2vec, over transformers' own weights.

It gives the stock hidden states, averaged over time as each is produced. Attention is fused, for
WavLM too.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils import parametrize

from depool_ray.backbones.front_end import ConvAsMatrixProduct, activate, batched_front_end


class PooledWav2Vec(nn.Module):
    """Each forward pass here takes `[clips, samples]` and gives `[clips, layers, dim]`."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        self.is_wavlm = model.config.model_type == "wavlm"
        # Not read from the configuration: data2vec ignores it, and normalizes after each block.
        self.norm_first = "StableLayerNorm" in type(model.encoder).__name__
        activation = model.config.feat_extract_activation
        self.front_end = nn.Sequential()
        for layer in model.feature_extractor.conv_layers:
            self.front_end.append(ConvAsMatrixProduct(layer, activation))
        for module in list(model.modules()):
            if parametrize.is_parametrized(module, "weight"):
                parametrize.remove_parametrizations(module, "weight")  # weight norm, once

    def forward(self, clips: Tensor) -> Tensor:
        """The pass for a CPU, whose front end takes one clip at a time."""
        with torch.autocast("cpu", enabled=False):
            frames = torch.stack([self.front_end(clip[:, None]) for clip in clips])
        return self._encode(self.project(frames))

    def forward_batched(self, clips: Tensor) -> Tensor:
        """The pass for a GPU, in any precision."""
        frames = batched_front_end(self.model.feature_extractor.conv_layers, clips)
        # In fp32, so that rounding does not add up along the residual stream.
        return self._encode(self.project(frames).float())

    def forward_stock(self, clips: Tensor) -> Tensor:
        """transformers' own pass, which the others must agree with."""
        output = self.model(clips, output_hidden_states=True)
        # Whether hidden_states[-1] includes the final layer norm varies with the version.
        states = [*output.hidden_states[:-1], output.last_hidden_state]
        return torch.stack([state.mean(1, dtype=torch.float32) for state in states], 1)

    @property
    def can_fuse(self) -> bool:
        """Whether fused.py can run this model: all its activations are GELU, with no adapters."""
        config = self.model.config
        has_adapters = getattr(self.model.encoder.layers[0], "adapter_layer", None) is not None
        return config.hidden_act == config.feat_extract_activation == "gelu" and not has_adapters

    def project(self, frames: Tensor) -> Tensor:
        """Bring the front end's frames to the transformer's width."""
        projected = self.model.feature_projection(frames)
        return projected[0] if isinstance(projected, tuple) else projected

    def position_bias(self, frames: int) -> Tensor:
        """Return WavLM's bias for each pair of frames: `[heads, frames, frames]`."""
        return self.model.encoder.layers[0].attention.compute_bias(frames, frames).contiguous()

    def _run_block(self, block: Any, state: Tensor, bias: Tensor | None) -> Tensor:
        """Pass `[clips, frames, dim]` through one transformer block. `bias` is WavLM's."""
        if not self.norm_first:
            state = block.layer_norm(state + _attend(block.attention, state, bias))
            return block.final_layer_norm(state + self._feed_forward(block.feed_forward, state))
        state = state + _attend(block.attention, block.layer_norm(state), bias)
        state = state + self._feed_forward(block.feed_forward, block.final_layer_norm(state))
        adapter = getattr(block, "adapter_layer", None)
        return state if adapter is None else state + adapter(state)

    def _encode(self, state: Tensor) -> Tensor:
        encoder = self.model.encoder
        state = state + encoder.pos_conv_embed(state)  # [clips, frames, dim]
        if not self.norm_first:
            state = encoder.layer_norm(state)
        bias = self.position_bias(state.shape[1]) if self.is_wavlm else None

        pooled = []
        for block in encoder.layers:
            pooled.append(state.mean(1, dtype=torch.float32))
            state = self._run_block(block, state, bias)
        if self.norm_first:
            state = encoder.layer_norm(state)
        pooled.append(state.mean(1, dtype=torch.float32))
        return torch.stack(pooled, 1)

    def _feed_forward(self, layer: Any, state: Tensor) -> Tensor:
        wide = layer.intermediate_dense(state)
        wide = activate(wide, self.model.config.hidden_act, layer.intermediate_act_fn)
        return layer.output_dense(wide)


def _attend(attention: Any, state: Tensor, position_bias: Tensor | None) -> Tensor:
    def by_head(values: Tensor) -> Tensor:  # [clips, heads, frames, dim / heads]
        return values.unflatten(-1, (attention.num_heads, -1)).transpose(1, 2)

    query = by_head(attention.q_proj(state))
    key = by_head(attention.k_proj(state))
    value = by_head(attention.v_proj(state))
    mask = None
    if position_bias is not None:  # WavLM scales each row of the bias by a gate on that frame
        gates = attention.gru_rel_pos_linear(by_head(state)).unflatten(-1, (2, 4)).sum(-1)
        first, second = gates.sigmoid().chunk(2, -1)
        gate = first * (second * attention.gru_rel_pos_const - 1) + 2
        mask = gate.to(query.dtype) * position_bias.to(query.dtype)
    mixed = F.scaled_dot_product_attention(query, key, value, attn_mask=mask)
    return attention.out_proj(mixed.transpose(1, 2).flatten(2))
