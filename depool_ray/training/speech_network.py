"""DEPOOL's model, the features that it reads, and its estimator."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from depool_ray.gaps import fill_values, filled
from depool_ray.heads.clips import WIDTH, Clips, SpeechHead
from depool_ray.heads.mixer import LayerMixer
from depool_ray.heads.pooling import MeanPooling
from depool_ray.heads.registry import Head
from depool_ray.keys import key_of
from depool_ray.training.estimator import Features
from depool_ray.training.loop import Schedule
from depool_ray.training.network import NetworkEstimator
from depool_ray.training.pooled import bounds
from depool_ray.training.trial import Recipe, Setup, Trial


class SpeechModel(nn.Module):
    """Layer weights, a projection to 256, a head and an MLP."""

    def __init__(self, layers: int, dim: int, head: Head, recipe: Recipe, device: str) -> None:
        super().__init__()
        self.mixer = LayerMixer(layers, dim, recipe.layers, recipe.standardize)
        self.projection = nn.Linear(dim, WIDTH)
        self.head = head.build().eval().to(device)
        with torch.no_grad():  # a trial run shows how wide the head's output is
            z = torch.ones(2, 2, WIDTH, device=device)
            pooled_width = self.head(z, z[..., 0].bool()).shape[1]
        output_width = recipe.resolved_task.output_width
        self.classifier = nn.Sequential(
            nn.Dropout(0.3), nn.Linear(pooled_width, 128), nn.ReLU(), nn.Linear(128, output_width)
        )
        self.to(device)

    def forward(
        self, examples: Sequence[Tensor], order: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Turn each example's `[layers, clips, dim]` into its outputs and its pooled vector.

        `order`, if given, rearranges the clips of all the examples, which lie end to end.
        """
        rows = self.mixer(examples)
        if order is not None:
            rows = rows.index_select(0, order)
        z = Clips(rows, [example.shape[1] for example in examples], self.projection)
        # A subclass that writes its own `forward` is a user's head like any other.
        takes_unpadded = type(self.head).forward is SpeechHead.forward
        pooled = self.head.pool(z) if takes_unpadded else self.head(*z.padded())
        return self.classifier(pooled), pooled


class SpeechFeatures:
    """Every example's features, and what trials can share of the work on them."""

    def __init__(self, arrays: Sequence[np.ndarray]) -> None:
        self.examples = [torch.from_numpy(array) for array in arrays]
        self.layers, _, self.dim = self.examples[0].shape
        self._moments: dict[tuple[int, ...], tuple[Tensor, Tensor]] = {}

    @cached_property
    def means(self) -> Tensor:
        """Each example's mean over its clips: `[examples, layers, dim]`."""
        return torch.stack([x.new_ones(x.shape[1]) @ x / x.shape[1] for x in self.examples])

    def moments(self, train: Sequence[int]) -> tuple[Tensor, Tensor]:
        """Return the mean and the deviation, `[layers, dim]`, of all these examples' clips."""
        positions = tuple(train)
        if positions not in self._moments:
            examples = [self.examples[position] for position in positions]
            clips = torch.tensor([example.shape[1] for example in examples], dtype=torch.float64)
            example_means = self.means[list(positions)].double()
            mean = torch.tensordot(clips / clips.sum(), example_means, 1).float()
            squares = torch.zeros_like(mean, dtype=torch.float64)
            for example in examples:
                for layer in range(self.layers):  # one by one, so that the temporary stays small
                    squares[layer] += (example[layer] - mean[layer]).square_().sum(0)
            self._moments[positions] = mean, (squares / clips.sum()).sqrt().float()
        return self._moments[positions]


class SpeechLearner:
    """A model with its examples' features: on the device, or streamed there batch by batch."""

    schedule = Schedule(adam_epsilon=1e-8)

    def __init__(
        self,
        features: SpeechFeatures,
        names: Sequence[str],
        head: Head,
        recipe: Recipe,
        seed: int,
        device: str = "cpu",
        resident: bool = True,
    ) -> None:
        self.features = features
        self.model = SpeechModel(features.layers, features.dim, head, recipe, device)
        self.device = device
        # The mean commutes with mixing and projection, so that head needs only one row an example.
        is_mean = type(self.model.head) is MeanPooling
        inputs = features.means[:, :, None] if is_mean else features.examples
        self.inputs = [example[self.model.mixer.used] for example in inputs]
        if resident:
            self.inputs = [example.to(device) for example in self.inputs]
        self.clip_orders = []
        if recipe.shuffle_clips:
            for name, example in zip(names, self.inputs, strict=True):
                generator = np.random.default_rng([seed, int(key_of(name), 16)])
                self.clip_orders.append(generator.permutation(example.shape[1]))

    def __call__(self, batch: Sequence[int]) -> tuple[Tensor, Tensor]:
        examples = [self.inputs[position].to(self.device, non_blocking=True) for position in batch]
        if not self.clip_orders:
            return self.model(examples)
        orders, start = [], 0
        for position in batch:
            orders.append(self.clip_orders[position] + start)
            start += len(self.clip_orders[position])
        order = torch.from_numpy(np.concatenate(orders))
        return self.model(examples, order.to(self.device, non_blocking=True))

    def state(self) -> dict[str, Tensor]:
        """Return all of the model's weights and statistics."""
        return self.model.state_dict()

    def describe(self, train: Sequence[int]) -> dict[str, Any]:
        """Return the head's size, each layer's weight, and the typical size of its values."""
        return {
            "head_parameters": sum(weight.numel() for weight in self.model.head.parameters()),
            "layer_weights": self.model.mixer.weights().tolist(),
            "layer_scales": self.features.means[list(train)].square().mean((0, 2)).sqrt().tolist(),
        }


class SpeechEstimator(NetworkEstimator):
    """Trains DEPOOL's model with any head that is a network, built in or a user's."""

    _shared: tuple[Features, SpeechFeatures] | None = None

    def make_learner(
        self, trial: Trial, features: Features, resident: bool = True
    ) -> SpeechLearner:
        """Return the trial's model with its features, ready to train."""
        is_tabular = _is_tabular(trial.setup)
        fill = limits = None
        if is_tabular:
            train = [features[0][position][0] for position in trial.train_examples]
            if trial.recipe.bound:
                limits = bounds(np.concatenate(train, axis=1)[0])
                train = [array.clip(*limits) for array in train]
            fill = fill_values(train)
        learner = self._build(trial.setup, features, resident, fill, limits)
        if is_tabular or trial.recipe.standardize:
            mean, deviation = learner.features.moments(trial.train_examples)
            learner.model.mixer.standardize_by(mean, deviation, drop_constant=is_tabular)
        return learner

    def load_learner(
        self, setup: Setup, features: Features, state: Mapping[str, Tensor]
    ) -> SpeechLearner:
        """Return a stored model with its features."""
        fill = state["mixer.mean"].numpy() if _is_tabular(setup) else None
        limits = state["limits"].numpy() if "limits" in state else None
        learner = self._build(setup, features, resident=False, fill=fill, limits=limits)
        learner.model.load_state_dict(state)
        return learner

    def _build(
        self,
        setup: Setup,
        features: Features,
        resident: bool,
        fill: np.ndarray | None,
        limits: np.ndarray | None,
    ) -> SpeechLearner:
        """For tabular features, `fill` stands in for missing values, and `limits` bound them."""
        arrays = [array for array, _ in features[0]]
        if limits is not None:
            arrays = [array.clip(*limits) for array in arrays]
        recipe = setup.recipe
        if fill is not None:
            recipe = replace(recipe, standardize=True)
            speech = SpeechFeatures(filled(arrays, fill))
        else:
            if self._shared is None or self._shared[0] is not features:
                self._shared = features, SpeechFeatures(arrays)
            speech = self._shared[1]
        learner = SpeechLearner(
            speech, setup.inputs.speakers, setup.head, recipe, setup.seed, self.device, resident
        )
        if limits is not None:  # so that they are stored with the model
            learner.model.register_buffer("limits", torch.from_numpy(limits))
        return learner


def _is_tabular(setup: Setup) -> bool:
    """Tables and eGeMAPS have columns in units of their own, and values may be missing."""
    return setup.inputs.backbone.encoders[0].needs_standardizing
