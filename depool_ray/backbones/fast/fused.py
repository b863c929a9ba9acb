"""The bf16 pass of the wav2vec2 family on a GPU. backbones/wav2vec.py is its reference.

In bf16 the matrix products take less time than the steps between them, so Triton kernels do each of
those steps in one pass over memory. The residual stream and all statistics stay in fp32. A stage
that must stay in fp32 as a whole is left to the reference.
"""

from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor, nn
from torch.nn import functional as F

from depool_ray.backbones.wav2vec import PooledWav2Vec, batched_front_end, convolve_channels_last

VALUES_PER_PROGRAM = 2048
ATTENTION_TILE = {"QUERIES": 64, "KEYS": 32}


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


class FusedBlock:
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
            mixed = gated_attention(projected, self.gates(normed), constants, position_bias)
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
        self.blocks = [FusedBlock(block, plain.is_wavlm, dtype) for block in self.encoder.layers]

    def __call__(self, clips: Tensor) -> Tensor:
        stages = self.plain.stages
        if 0 in stages.in_fp32:
            with stages.running(0, clips.device):
                frames = batched_front_end(self.plain.model.feature_extractor.conv_layers, clips)
                state = self.plain.project(frames)
                positions = self.encoder.pos_conv_embed(state)
        else:
            state = self.plain.project(self._front_end(clips))
            positions = self.encoder.pos_conv_embed(state).to(self.dtype)
        state = state.float().contiguous()
        bias = position_bias = None
        if self.plain.is_wavlm:
            bias = self.plain.position_bias(state.shape[1])
            position_bias = padded_bias(bias)

        # Each sum is normalized by the next layer norm in the model's order.
        norms = []
        for block in self.encoder.layers:
            norms += [block.layer_norm, block.final_layer_norm]
        norm_first = self.plain.norm_first
        norms.insert(len(norms) if norm_first else 0, self.encoder.layer_norm)

        def add(change: Tensor) -> Tensor:
            norm = norms.pop(0)
            # The last state is pooled after its norm in either order.
            return add_norm(state, change, norm, norm_first and bool(norms))

        normed = add(positions).to(self.dtype)
        pooled = [state.mean(1)]
        for stage, block in enumerate(self.blocks, 1):
            if stage in stages.in_fp32:
                with stages.running(stage, clips.device):
                    state.copy_(self.plain.run_block(self.encoder.layers[stage - 1], state, bias))
                # The reference has applied the block's own norms, but not one that comes after it.
                norms.pop(0)
                if norm_first:
                    normed = add(torch.zeros_like(normed))
                else:
                    norms.pop(0)
                    normed = state.to(self.dtype)
            else:
                normed = add(block.attend(normed, position_bias))
                normed = add(block.feed_forward(normed))
            pooled.append(state.mean(1))
        return torch.stack(pooled, 1)

    def _front_end(self, clips: Tensor) -> Tensor:
        """`[clips, samples]` to `[clips, frames, channels]`."""
        frames = clips[..., None]
        for layer in self.plain.model.feature_extractor.conv_layers:
            conv = layer.conv
            norm = getattr(layer, "layer_norm", None)
            if isinstance(norm, nn.LayerNorm):
                shift = torch.zeros_like(norm.bias) if conv.bias is None else conv.bias
                frames = convolve_channels_last(conv, frames, None).to(self.dtype)
                frames = norm_gelu(frames, shift, norm)
                continue
            frames = convolve_channels_last(conv, frames, conv.bias).to(self.dtype)
            if norm is not None:  # a group norm: each channel by itself, over time
                variance, mean = torch.var_mean(frames, 1, correction=0, keepdim=True)
                scale = norm.weight * (variance.float() + norm.eps).rsqrt()
                torch.addcmul(norm.bias - mean * scale, frames, scale, out=frames)
            torch.ops.aten.gelu_(frames)
        return frames


@triton.jit
def _tile(rows: tl.int32, DIM: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr) -> tuple:
    """Return the offsets of this program's rows, and which of them lie inside the array."""
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    column = tl.arange(0, COLUMNS)[None, :]
    return row * DIM + column, (row < rows) & (column < DIM)


@triton.jit
def _vector(values: tl.tensor, DIM: tl.constexpr, COLUMNS: tl.constexpr) -> tl.tensor:
    column = tl.arange(0, COLUMNS)[None, :]
    return tl.load(values + column, column < DIM, 0.0)


@triton.jit
def _standardized(x: tl.tensor, inside: tl.tensor, eps: tl.float32, DIM: tl.constexpr) -> tl.tensor:
    centred = tl.where(inside, x - tl.sum(x, 1)[:, None] / DIM, 0.0)
    return centred * tl.rsqrt(tl.sum(centred * centred, 1)[:, None] / DIM + eps)


@triton.jit
def _norm_gelu(
    frames: tl.tensor,
    shift: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    rows: tl.int32,
    eps: tl.float32,
    DIM: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    at, inside = _tile(rows, DIM, ROWS, COLUMNS)
    x = tl.load(frames + at, inside, 0.0).to(tl.float32) + _vector(shift, DIM, COLUMNS)
    x = _standardized(x, inside, eps, DIM)
    x = x * _vector(weight, DIM, COLUMNS) + _vector(bias, DIM, COLUMNS)
    tl.store(frames + at, 0.5 * x * (1 + tl.erf(x * 0.7071067811865476)), inside)


@triton.jit
def _add_norm(
    state: tl.tensor,
    change: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    rows: tl.int32,
    eps: tl.float32,
    NORM_FIRST: tl.constexpr,
    DIM: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    at, inside = _tile(rows, DIM, ROWS, COLUMNS)
    total = tl.load(state + at, inside, 0.0) + tl.load(change + at, inside, 0.0).to(tl.float32)
    normed = _standardized(total, inside, eps, DIM)
    normed = normed * _vector(weight, DIM, COLUMNS) + _vector(bias, DIM, COLUMNS)
    tl.store(change + at, normed, inside)
    if NORM_FIRST:
        tl.store(state + at, total, inside)
    else:
        tl.store(state + at, normed, inside)


@triton.jit
def _gated_attention(
    projected: tl.tensor,
    gate_logits: tl.tensor,
    gate_constants: tl.tensor,
    position_bias: tl.tensor,
    mixed: tl.tensor,
    frames: tl.int32,
    HEADS: tl.constexpr,
    WIDTH: tl.constexpr,
    COLUMNS: tl.constexpr,
    QUERIES: tl.constexpr,
    KEYS: tl.constexpr,
) -> None:
    """One tile of one head's queries, against one tile of keys after another."""
    head = tl.program_id(1)
    first_row = tl.program_id(2).to(tl.int64) * frames
    query_frame = tl.program_id(0) * QUERIES + tl.arange(0, QUERIES)
    is_query = query_frame < frames
    column = tl.arange(0, COLUMNS)[None, :]
    dim = HEADS * WIDTH
    of_head = projected + first_row * 3 * dim + head * WIDTH + column
    in_queries = is_query[:, None] & (column < WIDTH)
    query = tl.load(of_head + query_frame[:, None] * 3 * dim, in_queries, 0.0)

    logits = gate_logits + ((first_row + query_frame) * HEADS + head) * 2
    first = tl.sigmoid(tl.load(logits, is_query, 0.0).to(tl.float32))
    second = tl.sigmoid(tl.load(logits + 1, is_query, 0.0).to(tl.float32))
    gate = first * (second * tl.load(gate_constants + head) - 1) + 2
    padded_frames = tl.cdiv(frames, KEYS) * KEYS
    bias_rows = position_bias + (head * frames + query_frame[:, None]) * padded_frames

    # The softmax is built up as the keys come, relative to the largest score so far.
    largest = tl.full((QUERIES,), float("-inf"), tl.float32)
    total_weight = tl.zeros((QUERIES,), tl.float32)
    total = tl.zeros((QUERIES, COLUMNS), tl.float32)
    for start in range(0, frames, KEYS):
        key_frame = start + tl.arange(0, KEYS)
        in_keys = (key_frame < frames)[:, None] & (column < WIDTH)
        key = tl.load(of_head + key_frame[:, None] * 3 * dim + dim, in_keys, 0.0)
        value = tl.load(of_head + key_frame[:, None] * 3 * dim + 2 * dim, in_keys, 0.0)
        bias = tl.load(bias_rows + key_frame[None, :], is_query[:, None], 0.0)
        scores = tl.dot(query, tl.trans(key)) * WIDTH**-0.5 + gate[:, None] * bias
        scores = tl.where((key_frame < frames)[None, :], scores, float("-inf"))
        new_largest = tl.maximum(largest, tl.max(scores, 1))
        weights = tl.exp(scores - new_largest[:, None])
        shrink = tl.exp(largest - new_largest)
        total_weight = total_weight * shrink + tl.sum(weights, 1)
        total = tl.dot(weights.to(value.dtype), value, total * shrink[:, None])
        largest = new_largest
    target = mixed + (first_row + query_frame[:, None]) * dim + head * WIDTH + column
    tl.store(target, total / total_weight[:, None], in_queries)


def norm_gelu(frames: Tensor, shift: Tensor, norm: nn.LayerNorm) -> Tensor:
    """Return `gelu(norm(frames + shift))`, in the memory of `frames`."""
    frames = frames.contiguous()
    programs, rows, tile = _row_tiles(frames)
    _norm_gelu[(programs,)](frames, shift, norm.weight, norm.bias, rows, norm.eps, **tile)
    return frames


def add_norm(state: Tensor, change: Tensor, norm: nn.LayerNorm, norm_first: bool) -> Tensor:
    """Return `norm(state + change)`, in the memory of `change`, and update the contiguous `state`.

    It becomes the sum with `norm_first`, and otherwise the normalized sum.
    """
    change = change.contiguous()
    programs, rows, tile = _row_tiles(state)
    launch = _add_norm[(programs,)]
    launch(state, change, norm.weight, norm.bias, rows, norm.eps, norm_first, **tile)
    return change


def padded_bias(position_bias: Tensor) -> Tensor:
    """Pad WavLM's `[heads, frames, frames]` to whole tiles of keys, for `gated_attention`."""
    missing = -position_bias.shape[2] % ATTENTION_TILE["KEYS"]
    return torch.nn.functional.pad(position_bias, (0, missing)).contiguous()


def gated_attention(
    projected: Tensor, gate_logits: Tensor, gate_constants: Tensor, position_bias: Tensor
) -> Tensor:
    """Return WavLM's attention, `[clips, frames, dim]`, without storing its gated bias.

    Takes the queries, keys and values side by side in `projected[clips, frames, 3 dim]`, and
    `gate_logits[clips, frames, 2 heads]`.
    """
    clips, frames, three_dims = projected.shape
    heads = len(position_bias)
    width = three_dims // 3 // heads
    mixed = projected.new_empty(clips, frames, heads * width)
    launch = _gated_attention[triton.cdiv(frames, ATTENTION_TILE["QUERIES"]), heads, clips]
    arrays = (projected, gate_logits, gate_constants, position_bias, mixed)
    columns = max(16, triton.next_power_of_2(width))  # the least that a matrix product takes
    launch(*arrays, frames, heads, width, columns, **ATTENTION_TILE)
    return mixed


def _row_tiles(values: Tensor) -> tuple[int, int, dict[str, int]]:
    """Return how many programs cover the array's rows, how many rows it has, and a tile's size."""
    dim = values.shape[-1]
    rows = values.numel() // dim
    columns = triton.next_power_of_2(dim)
    tile_rows = max(1, VALUES_PER_PROGRAM // columns)
    return triton.cdiv(rows, tile_rows), rows, {"DIM": dim, "ROWS": tile_rows, "COLUMNS": columns}
