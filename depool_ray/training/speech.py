"""DEPOOL's model, and the features that it reads."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from depool_ray.heads.clips import WIDTH, Clips, SpeechHead
from depool_ray.heads.mean import MeanPooling
from depool_ray.heads.mixer import LayerMixer
from depool_ray.heads.registry import Head
from depool_ray.keys import key_of
from depool_ray.training.recipe import Recipe


class SpeechModel(nn.Module):
    """Layer weights, a projection to 256, a head and an MLP."""

    def __init__(self, layers: int, dim: int, head: Head, recipe: Recipe, device: str) -> None:
        super().__init__()
        self.mixer = LayerMixer(layers, dim, recipe.layers, recipe.standardize)
        self.projection = nn.Linear(dim, WIDTH)
        self.head = head.build().eval().to(device)
        with torch.no_grad():
            z = torch.ones(2, 2, WIDTH, device=device)
            width = self.head(z, z[..., 0].bool()).shape[1]
        self.classifier = nn.Sequential(
            nn.Dropout(0.3), nn.Linear(width, 128), nn.ReLU(), nn.Linear(128, 2)
        )
        self.to(device)

    def forward(
        self, speakers: Sequence[Tensor], order: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Each speaker's `[layers, clips, dim]` to logits `[speakers, 2]` and pooled vectors."""
        rows = self.mixer(speakers)
        if order is not None:
            rows = rows.index_select(0, order)
        z = Clips(rows, [speaker.shape[1] for speaker in speakers], self.projection)
        # A subclass that writes its own `forward` is a user's head like any other.
        ragged = type(self.head).forward is SpeechHead.forward
        pooled = self.head.pool(z) if ragged else self.head(*z.padded())
        return self.classifier(pooled), pooled


class SpeechLearner:
    """A model with its speakers' features: on the device, or streamed there batch by batch."""

    def __init__(
        self,
        features: Sequence[np.ndarray],
        speakers: Sequence[str],
        head: Head,
        recipe: Recipe,
        seed: int,
        device: str = "cpu",
        resident: bool = True,
    ) -> None:
        self.raw = [torch.from_numpy(array) for array in features]
        layers, _, dim = self.raw[0].shape
        self.model = SpeechModel(layers, dim, head, recipe, device)
        self.device = device
        self.means = torch.stack([x.new_ones(x.shape[1]) @ x / x.shape[1] for x in self.raw])
        # The mean commutes with mixing and projection, so it is taken once, here.
        inputs = self.means[:, :, None] if type(self.model.head) is MeanPooling else self.raw
        self.inputs = [speaker[self.model.mixer.used] for speaker in inputs]
        if resident:
            self.inputs = [speaker.to(device) for speaker in self.inputs]
        self.orders = [
            np.random.default_rng([seed, int(key_of(name), 16)]).permutation(speaker.shape[1])
            for name, speaker in zip(speakers, self.inputs, strict=True)
            if recipe.shuffle_clips
        ]

    def prepare(self, train: Sequence[int]) -> None:
        if self.model.mixer.standardize:
            self.model.mixer.fit([self.raw[i] for i in train], self.means[list(train)])

    def __call__(self, batch: Sequence[int]) -> tuple[Tensor, Tensor]:
        speakers = [self.inputs[i].to(self.device, non_blocking=True) for i in batch]
        if not self.orders:
            return self.model(speakers)
        starts = np.cumsum([0, *(speaker.shape[1] for speaker in speakers[:-1])])
        order = np.concatenate(
            [self.orders[i] + start for i, start in zip(batch, starts, strict=True)]
        )
        return self.model(speakers, torch.from_numpy(order).to(self.device, non_blocking=True))

    def state(self) -> dict[str, Tensor]:
        return self.model.state_dict()

    def describe(self, train: Sequence[int]) -> dict[str, Any]:
        return {
            "head_parameters": sum(weight.numel() for weight in self.model.head.parameters()),
            "layer_weights": self.model.mixer.weights().tolist(),
            "layer_scales": self.means[list(train)].square().mean((0, 2)).sqrt().tolist(),
        }
