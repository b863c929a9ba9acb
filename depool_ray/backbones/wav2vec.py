"""The forward pass of wav2vec2, HuBERT, WavLM and data2vec, over transformers' own weights.

It gives the stock hidden states, averaged over time as each is produced. The front end, which turns
samples into frames, keeps its convolutions' channels last so that no layer norm needs a transpose.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils import parametrize

from depool_ray import products
from depool_ray.backbones.fast.packed import PackedConvolution, PackedLinear
from depool_ray.backbones.precision import Stages, always_in_fp32, computing_in

# A CPU's cache holds a clip's attention scores up to this length.
FEW_FRAMES = 256


class PooledWav2Vec(nn.Module):
    """Each forward pass here takes `[clips, samples]` and gives `[clips, layers, dim]`."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        self.is_wavlm = model.config.model_type == "wavlm"
        # data2vec ignores the setting, and normalizes after each block.
        is_data2vec = model.config.model_type == "data2vec-audio"
        self.norm_first = not is_data2vec and model.config.do_stable_layer_norm
        # The layers that an activation follows, by the module that holds both.
        self.packed: dict[nn.Module, PackedLinear] = {}
        for layer in model.feature_extractor.conv_layers[1:]:
            self.packed[layer] = PackedConvolution(layer.conv)
        for block in model.encoder.layers:
            widening = block.feed_forward.intermediate_dense
            self.packed[block.feed_forward] = PackedLinear(widening.weight, widening.bias)
        for module in list(model.modules()):
            if parametrize.is_parametrized(module, "weight"):
                parametrize.remove_parametrizations(module, "weight")  # weight norm, once
        self.stages = Stages(model, model.encoder.layers)
        # Rounding the waveform spoils the features of a few voices, which a search might not meet.
        always_in_fp32(model.feature_extractor.conv_layers[0].conv)

    def forward(self, clips: Tensor) -> Tensor:
        """The pass for a CPU, whose cache holds the front end's frames of one clip at a time."""
        with self.stages.running(0, clips.device):
            frames = torch.stack([self._front_end(clip) for clip in clips])
        return self._encode(frames)

    def forward_batched(self, clips: Tensor) -> Tensor:
        """The pass for a GPU, in any precision."""
        with self.stages.running(0, clips.device):
            frames = batched_front_end(self.model.feature_extractor.conv_layers, clips)
        return self._encode(frames)

    def forward_stock(self, clips: Tensor) -> Tensor:
        """transformers' own pass, which the others must agree with."""
        output = self.model(clips, output_hidden_states=True)
        # Whether hidden_states[-1] includes the final layer norm varies with the version.
        states = [*output.hidden_states[:-1], output.last_hidden_state]
        return torch.stack([state.mean(1, dtype=torch.float32) for state in states], 1)

    @property
    def can_fuse(self) -> bool:
        """Whether fast/fused.py can run this model: its activations are GELU, with no adapters."""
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

    def run_block(self, block: Any, state: Tensor, bias: Tensor | None) -> Tensor:
        """Pass `[clips, frames, dim]` through one transformer block. `bias` is WavLM's."""
        if not self.norm_first:
            state = block.layer_norm(state + _attend(block.attention, state, bias))
            return block.final_layer_norm(state + self._feed_forward(block.feed_forward, state))
        state = state + _attend(block.attention, block.layer_norm(state), bias)
        state = state + self._feed_forward(block.feed_forward, block.final_layer_norm(state))
        adapter = getattr(block, "adapter_layer", None)
        return state if adapter is None else state + adapter(state)

    def _front_end(self, clip: Tensor) -> Tensor:
        """`[samples]` to `[frames, channels]`."""
        first, *others = self.model.feature_extractor.conv_layers
        windows = clip.unfold(0, first.conv.kernel_size[0], first.conv.stride[0]).contiguous()
        weight, bias = first.conv.weight[:, 0], first.conv.bias
        if isinstance(first.layer_norm, nn.GroupNorm):
            weight, bias = _fold_norm_over_time(windows, weight, first.layer_norm)
        with computing_in("fp32", clip.device):  # the waveform is never rounded
            frames = self._convolve(first, PackedLinear(weight, bias), windows)
        for layer in others:
            frames = self._convolve(layer, self.packed[layer], frames)
        return frames

    def _convolve(self, layer: Any, packed: PackedLinear, frames: Tensor) -> Tensor:
        """One layer of the front end, with its layer norm and its activation."""
        if isinstance(getattr(layer, "layer_norm", None), nn.LayerNorm):
            return layer.activation(layer.layer_norm(packed(frames)))
        if self.model.config.feat_extract_activation == "gelu":
            return packed(frames, gelu=True)
        return layer.activation(packed(frames))

    def _encode(self, frames: Tensor) -> Tensor:
        encoder = self.model.encoder
        # In fp32, so that rounding does not add up along the residual stream.
        state = self.project(frames).float()
        state = state + encoder.pos_conv_embed(state)  # [clips, frames, dim]
        if not self.norm_first:
            state = encoder.layer_norm(state)
        bias = self.position_bias(state.shape[1]) if self.is_wavlm else None

        pooled = []
        for stage, block in enumerate(encoder.layers, 1):
            pooled.append(state.mean(1, dtype=torch.float32))
            with self.stages.running(stage, state.device):
                state = self.run_block(block, state, bias)
        if self.norm_first:
            state = encoder.layer_norm(state)
        pooled.append(state.mean(1, dtype=torch.float32))
        return torch.stack(pooled, 1)

    def _feed_forward(self, layer: Any, state: Tensor) -> Tensor:
        if self.model.config.hidden_act == "gelu":
            return layer.output_dense(self.packed[layer](state, gelu=True))
        return layer.output_dense(layer.intermediate_act_fn(self.packed[layer](state)))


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
    if state.is_cpu and state.shape[1] <= FEW_FRAMES and products.prefers_openblas():
        mixed = _attend_clip_by_clip(query, key, value, mask)
    else:
        mixed = F.scaled_dot_product_attention(query, key, value, attn_mask=mask)
    return attention.out_proj(mixed.transpose(1, 2).flatten(2))


@torch.autocast("cpu", enabled=False)
def _attend_clip_by_clip(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> Tensor:
    """Attention in fp32, where torch's fused one would multiply through the slower library."""
    mixed = torch.empty_like(query)
    for clip in range(len(query)):
        scores = products.linear(query[clip].float() / query.shape[-1] ** 0.5, key[clip].float())
        if mask is not None:
            scores += mask[clip]
        mixed[clip] = products.linear(scores.softmax(-1), value[clip].float().mT)
    return mixed


def convolve_channels_last(conv: nn.Conv1d, frames: Tensor, bias: Tensor | None) -> Tensor:
    """Convolve `[clips, frames, channels]` in the layout that tensor cores need."""
    taps, stride = conv.kernel_size[0], conv.stride[0]
    if conv.in_channels == 1:  # which convolution kernels handle badly
        padding = (0, -taps % 8)  # tensor cores read eight values at a time
        windows = F.pad(frames[..., 0].unfold(1, taps, stride), padding)
        with computing_in("fp32", frames.device):  # the waveform is never rounded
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


def _fold_norm_over_time(
    windows: Tensor, weight: Tensor, norm: nn.GroupNorm
) -> tuple[Tensor, Tensor]:
    """The weight and bias that do the convolution and its group norm in one product.

    A channel is linear in the window, so its mean and variance follow from the windows'.
    """
    samples, exact = windows.double(), weight.double().T
    variance = (exact * (torch.cov(samples.T, correction=0) @ exact)).sum(0)
    scaled = exact * norm.weight * (variance + norm.eps).rsqrt()
    return scaled.T.float(), (norm.bias - samples.mean(0) @ scaled).float()
