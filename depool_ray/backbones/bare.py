"""A usual checkpoint of the wav2vec2 family in plain torch modules, under transformers' names.

wav2vec.py's pass for a CPU needs no more, and transformers takes seconds to import.
"""

import math
from collections import OrderedDict
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from depool_ray.backbones.checkpoints import CONFIG, LOADED_WEIGHTS, read_config


def load_bare(folder: Path) -> nn.Module | None:
    """The checkpoint in fp32. None if it is unusual or damaged, which is left to transformers."""
    config = SimpleNamespace(**read_config(folder / CONFIG))
    safe, pickled = (folder / name for name in LOADED_WEIGHTS)
    try:
        # Whether blocks normalize first shows in no weight, and neither do the activations.
        is_stated = isinstance(config.do_stable_layer_norm, bool)
        if not is_stated or {config.hidden_act, config.feat_extract_activation} != {"gelu"}:
            return None
        with torch.device("meta"):
            model = _model(config)
        stored = safetensors.torch.load_file(safe) if safe.exists() else _unpickled(pickled)
        weights = {}
        for full_name, weight in stored.items():
            name = full_name.removeprefix(f"{config.model_type}.")
            if name.startswith(("feature_", "encoder.")):
                weights[name] = weight.float()
        # One weight is stored as its lengths and its directions. Older versions call them g and v.
        stem = "encoder.pos_conv_embed.conv."
        names = sorted(name for name in weights if name.startswith(stem) and "weight" in name)
        lengths, directions = map(weights.pop, names)
        weights[f"{stem}weight"] = directions * (lengths / directions.norm(2, (0, 1), True))
        model.load_state_dict(weights, assign=True)  # it raises unless every weight has its place
    except Exception:
        return None
    return model


def _unpickled(file: Path) -> dict[str, Tensor]:
    return torch.load(file, "cpu", weights_only=True)


def _model(config: Any) -> nn.Module:
    convolutions = nn.ModuleList()
    channels = [1, *config.conv_dim]
    for number, width in enumerate(config.conv_dim):
        taps, stride = config.conv_kernel[number], config.conv_stride[number]
        conv = nn.Conv1d(channels[number], width, taps, stride, bias=config.conv_bias)
        convolutions.append(_holding(conv=conv, activation=nn.GELU()))
        if config.feat_extract_norm == "layer":
            convolutions[-1].layer_norm = nn.LayerNorm(width)
        elif number == 0:
            convolutions[-1].layer_norm = nn.GroupNorm(width, width)
    projection = OrderedDict[str, nn.Module](
        layer_norm=nn.LayerNorm(channels[-1], config.layer_norm_eps),
        projection=nn.Linear(channels[-1], config.hidden_size),
    )
    encoder = _holding(
        pos_conv_embed=_Positions(config),
        layer_norm=nn.LayerNorm(config.hidden_size, config.layer_norm_eps),
        layers=nn.ModuleList(_block(config, number) for number in range(config.num_hidden_layers)),
    )
    return _holding(
        config=config,
        feature_extractor=_holding(conv_layers=convolutions),
        feature_projection=nn.Sequential(projection),
        encoder=encoder,
    )


def _block(config: Any, number: int) -> nn.Module:
    dim, wide = config.hidden_size, config.intermediate_size
    return _holding(
        attention=_Attention(config, is_first=number == 0),
        layer_norm=nn.LayerNorm(dim, config.layer_norm_eps),
        feed_forward=_holding(
            intermediate_dense=nn.Linear(dim, wide), output_dense=nn.Linear(wide, dim)
        ),
        final_layer_norm=nn.LayerNorm(dim, config.layer_norm_eps),
    )


def _holding(**parts: Any) -> nn.Module:
    module = nn.Module()
    for name, part in parts.items():
        setattr(module, name, part)
    return module


class _Positions(nn.Module):
    """The convolution that tells `[clips, frames, dim]` of their neighbours."""

    def __init__(self, config: Any) -> None:
        super().__init__()
        dim, taps = config.hidden_size, config.num_conv_pos_embeddings
        groups = config.num_conv_pos_embedding_groups
        self.conv = nn.Conv1d(dim, dim, taps, padding=taps // 2, groups=groups)

    def forward(self, state: Tensor) -> Tensor:
        return nn.functional.gelu(self.conv(state.mT)[..., : state.shape[1]]).mT


class _Attention(nn.Module):
    """One block's weights of attention. WavLM's first block holds the position bias of all."""

    def __init__(self, config: Any, is_first: bool) -> None:
        super().__init__()
        self.config = config
        dim = config.hidden_size
        self.num_heads = heads = config.num_attention_heads
        self.q_proj, self.k_proj, self.v_proj, self.out_proj = (nn.Linear(dim, dim) for _ in "qkvo")
        if config.model_type == "wavlm":
            self.gru_rel_pos_const = nn.Parameter(torch.empty(1, heads, 1, 1))
            self.gru_rel_pos_linear = nn.Linear(dim // heads, 8)
        if config.model_type == "wavlm" and is_first:
            buckets = torch.empty(config.num_buckets, heads)
            self.rel_attn_embed = nn.Embedding.from_pretrained(buckets)

    def compute_bias(self, queries: int, keys: int) -> Tensor:
        """`[heads, queries, keys]`. Near frames have a bucket each, and far ones share by a log."""
        offsets = torch.arange(keys) - torch.arange(queries)[:, None]
        each_side, near = self.config.num_buckets // 2, self.config.num_buckets // 4
        far = (offsets.abs() / near).log() / math.log(self.config.max_bucket_distance / near)
        shared = (near + far * (each_side - near)).long().clamp(max=each_side - 1)
        buckets = torch.where(offsets.abs() < near, offsets.abs(), shared)
        return self.rel_attn_embed(buckets + each_side * (offsets > 0)).permute(2, 0, 1)
