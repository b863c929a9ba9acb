"""DEPOOL's model for a stack of trials. It computes what SpeechModel does for each of them.

The weights keep SpeechModel's names. Tests hold each head here to its module in heads/. The last
three functions have Triton kernels on a GPU, and their CPU code is those kernels' reference.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from depool_ray.heads.clips import WIDTH
from depool_ray.heads.gru import Packing, Recurrence
from depool_ray.heads.pooling import VARIANCE_FLOOR
from depool_ray.training.speech_network import SpeechModel
from depool_ray.training.stacks.batch import EMPTY, Axis, Batch, FeatureBank, Masks


class StackedModel:
    """The weights of several models of one shape, each with a leading trial axis."""

    def __init__(self, models: Sequence[SpeechModel], head: str, masks: Masks, device: str) -> None:
        self.template: Any = models[0]  # gives sizes and dropout rates
        self.pool = POOLINGS[head]
        self.masks = masks
        self.training = False
        states = [model.state_dict() for model in models]
        self.weights = {}
        for name in states[0]:
            self.weights[name] = torch.stack([state[name] for state in states]).to(device)
        self.trained = {}
        for name, weight in self.template.named_parameters():
            if weight.requires_grad:
                self.trained[name] = self.weights[name].requires_grad_()

    def __call__(self, bank: FeatureBank, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return the outputs and the pooled vectors, both `[trials, slots, width]`."""
        if self.training:
            self.masks.begin_step(batch)
        pooled = self.pool(self, self._mix(bank, batch), batch)
        dropped = self.dropout(pooled, self.template.classifier[0].p, "examples", "whole")
        return self.linear("classifier.3", self.linear("classifier.1", dropped).relu()), pooled

    def linear(self, name: str, x: Tensor) -> Tensor:
        """Apply each trial's linear layer of this name to `x[trials, rows, in]`."""
        return _linear(x, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])

    def through(self, name: str, rows: Tensor) -> Tensor:
        """Apply the projection and then a linear layer, in whichever order costs less."""
        weight = self.weights[f"{name}.weight"]
        _, clips, dim = rows.shape
        out = weight.shape[1]
        if clips * (dim + out) * WIDTH <= (clips + WIDTH) * dim * out:
            return self.linear(name, self.linear("projection", rows))
        bias = self.linear(name, self.weights["projection.bias"][:, None])[:, 0]
        return _linear(rows, weight @ self.weights["projection.weight"], bias)

    def layer_norm(self, name: str, x: Tensor) -> Tensor:
        """Apply each trial's layer norm of this name to `x[trials, rows, width]`."""
        normalized = F.layer_norm(x, x.shape[-1:], eps=self.template.get_submodule(name).eps)
        weight, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return normalized * weight[:, None] + bias[:, None]

    def dropout(self, x: Tensor, rate: float, *axes: Axis) -> Tensor:
        """In training, zero this share of the values. `axes` names those after the trial's."""
        if not self.training or rate == 0:
            return x
        if rate == 1:
            return x * 0
        return x * (self.masks.keep(x.shape, axes, 1 - rate) / (1 - rate))

    def _mix(self, bank: FeatureBank, batch: Batch) -> Tensor:
        """Return the weighted sum of the layers, `[trials, rows, dim]`."""
        mixer = self.template.mixer
        shares = self.weights["mixer.logits"][:, mixer.used].softmax(1)[..., None]
        if not mixer.standardize:
            return mix_layers(shares.expand(-1, -1, bank.values.shape[2]), bank.values, batch.clips)
        weights = shares * self.weights["mixer.scale"][:, mixer.used]
        offset = (weights * self.weights["mixer.mean"][:, mixer.used]).sum(1, keepdim=True)
        rows = mix_layers(weights, bank.values, batch.clips)
        return rows - offset * (batch.clips >= 0)[..., None]


def _linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    # Either the output or the weight's gradient comes out transposed. The smaller one should.
    if x.shape[1] > x.shape[2]:
        return torch.baddbmm(bias[:, None], x, weight.mT)
    return torch.baddbmm(bias[..., None], weight, x.mT).mT


def _attend(model: StackedModel, name: str, hidden: Tensor, rows: Tensor, batch: Batch) -> Tensor:
    """Return each example's mean of `rows`, weighted by attention scores made from `hidden`."""
    scores = model.weights[f"{name}.context.weight"] @ hidden.tanh().mT  # [trials, 1, rows]
    return torch.where(batch.owned, scores, -torch.inf).softmax(2) @ rows


def _mean(model: StackedModel, rows: Tensor, batch: Batch) -> Tensor:
    # This head's bank holds one row for each example: its mean.
    return model.linear("projection", batch.owned.float() @ rows)


def _statistical(model: StackedModel, rows: Tensor, batch: Batch) -> Tensor:
    z = model.linear("projection", rows)
    owned = batch.owned.float()
    clips = owned.sum(2, keepdim=True)
    mean = owned @ z / clips
    variance = owned @ (z - owned.mT @ mean).square() / clips
    highest, lowest = extreme_rows(z.detach(), batch)
    largest, smallest = z.gather(1, highest), z.gather(1, lowest)
    return torch.cat([mean, (variance + VARIANCE_FLOOR).sqrt(), largest, smallest], 2)


def _self_attention(model: StackedModel, rows: Tensor, batch: Batch) -> Tensor:
    hidden = model.through("head.score", rows)
    return model.linear("projection", _attend(model, "head", hidden, rows, batch))


def _netvlad(model: StackedModel, rows: Tensor, batch: Batch) -> Tensor:
    u = model.through("head.bottleneck", rows)
    centroids = model.weights["head.centroids"]
    # [trials, slots, centroids, rows]
    shares = (centroids @ u.mT).softmax(1)[:, None] * batch.owned[:, :, None]
    sums = (shares.flatten(1, 2) @ u).unflatten(1, shares.shape[1:3])
    residuals = sums - shares.sum(3, keepdim=True) * centroids[:, None]
    return F.normalize(F.normalize(residuals, dim=3).flatten(2), dim=2)


def _transformer(model: StackedModel, rows: Tensor, batch: Batch) -> Tensor:
    rate = model.template.head.dropout.p
    cls = model.weights["head.cls"]
    clips = model.dropout(model.through("head.bottleneck", rows).relu(), rate, "clips", "whole")
    attended = _attend_from_cls(model, torch.cat([cls, clips], 1), batch)
    state = cls + model.dropout(attended, rate, "examples", "whole")
    state = model.layer_norm("head.layer.norm1", state)
    hidden = model.linear("head.layer.linear1", state).relu()
    fed = model.linear("head.layer.linear2", model.dropout(hidden, rate, "examples", "whole"))
    state = state + model.dropout(fed, rate, "examples", "whole")
    return model.layer_norm("head.layer.norm2", state)


def _attend_from_cls(model: StackedModel, tokens: Tensor, batch: Batch) -> Tensor:
    attention = model.template.head.layer.self_attn
    projected = _linear(
        tokens,
        model.weights["head.layer.self_attn.in_proj_weight"],
        model.weights["head.layer.self_attn.in_proj_bias"],
    )
    # Each is [trials, heads, tokens, head width].
    query, key, value = projected.unflatten(2, (3, attention.num_heads, -1)).permute(2, 0, 3, 1, 4)
    scores = query[:, :, :1] @ key.mT / attention.head_dim**0.5
    visible = F.pad(batch.owned, (1, 0), value=True)[:, None]  # [trials, 1, slots, tokens]
    weights = torch.where(visible, scores, -torch.inf).softmax(3)
    mixed = model.dropout(weights, attention.dropout, "whole", "examples", "tokens") @ value
    return model.linear("head.layer.self_attn.out_proj", mixed.transpose(1, 2).flatten(2))


def _bigru_attention(model: StackedModel, rows: Tensor, batch: Batch) -> Tensor:
    def both_directions(name: str) -> Tensor:
        name = f"head.gru.{name}"
        return torch.stack([model.weights[name], model.weights[f"{name}_reverse"]], 1)

    states = model.linear("projection", rows)
    for layer in range(model.template.head.gru.num_layers):
        w_i = both_directions(f"weight_ih_l{layer}").flatten(1, 2)
        b_i = both_directions(f"bias_ih_l{layer}").flatten(1)
        w_h = both_directions(f"weight_hh_l{layer}")
        b_h = both_directions(f"bias_hh_l{layer}")
        from_input = _linear(states, w_i, b_i).unflatten(2, (2, 3, -1))
        states = scan_gru(from_input, w_h, b_h, batch).flatten(2)
    hidden = model.linear("head.attention.score", states)
    return _attend(model, "head.attention", hidden, states, batch)


# A head that is not listed here is trained one trial at a time.
POOLINGS: dict[str, Callable[[StackedModel, Tensor, Batch], Tensor]] = {
    "mean": _mean,
    "statistical": _statistical,
    "self-attention": _self_attention,
    "transformer": _transformer,
    "bigru-attention": _bigru_attention,
    "netvlad": _netvlad,
}


def mix_layers(weights: Tensor, values: Tensor, clips: Tensor) -> Tensor:
    """Return `[trials, rows, dim]`: the weighted sum of each row's layers, and zero on padding.

    Takes `weights[trials, layers, dim]`, the bank's `values[clips, layers, dim]` and the batch's
    `clips[trials, rows]`.
    """
    if not weights.is_cpu:
        # Imported late, since Triton comes only with GPU builds of torch.
        from depool_ray.training.stacks.kernels import FusedMix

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
        from depool_ray.training.stacks.kernels import find_extremes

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
        from depool_ray.training.stacks.scan_kernels import FusedScan

        return FusedScan.apply(from_input, w_h, b_h, batch.starts, batch.lengths)
    rows = from_input.shape[1]
    states = []
    for trial, slots in enumerate(batch.lengths.tolist()):
        lengths = [length for length in slots if length] or [1]  # an empty batch scans padding
        real = from_input[trial, : sum(lengths)]
        scanned = Recurrence.apply(Packing.of(lengths), real, w_h[trial], b_h[trial])
        states.append(F.pad(scanned, (0, 0, 0, 0, 0, rows - len(real))))
    return torch.stack(states)
