"""The model of Ensembles of BERT, over live encoders or their stored token states."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from depool_ray.backbones.encoder import Backbone
from depool_ray.backbones.text_encoder import TextEncoder, pad
from depool_ray.heads.registry import Head
from depool_ray.heads.tokens import TokenStates
from depool_ray.training.estimator import Features
from depool_ray.training.loop import Schedule
from depool_ray.training.network import NetworkEstimator
from depool_ray.training.trial import Recipe, Setup, Trial


class TextModel(nn.Module):
    """One head and classifier over all the encoders; or one each, with their outputs averaged."""

    def __init__(self, backbone: Backbone, head: Head, recipe: Recipe) -> None:
        super().__init__()
        members = list(range(len(backbone.encoders)))
        # Each group of encoders has a head and a classifier.
        if backbone.strategy == "average":
            self.groups = [[member] for member in members]
        else:
            self.groups = [members]
        heads = []
        for group in self.groups:
            heads.append(head.build([backbone.encoders[member].dim for member in group]))
        self.heads = nn.ModuleList(heads)
        output_width = recipe.resolved_task.output_width
        self.classifiers = nn.ModuleList(nn.Linear(built.width, output_width) for built in heads)
        self.encoders: Any = nn.ModuleList()
        if recipe.finetune:
            for encoder in backbone.encoders:
                self.encoders.append(TextEncoder(encoder, recipe.max_tokens))

    def forward(self, encoded: TokenStates) -> tuple[Tensor, Tensor]:
        """Turn each encoder's token states into the texts' outputs and pooled vectors."""
        pooled = []
        for group, head in zip(self.groups, self.heads, strict=True):
            pooled.append(head([encoded[member] for member in group]))
        outputs = []
        for classifier, vectors in zip(self.classifiers, pooled, strict=True):
            outputs.append(classifier(vectors))
        return torch.stack(outputs).mean(0), torch.cat(pooled, 1)


class TextLearner:
    """A model with its examples' token ids if it fine-tunes, or else their stored token states."""

    schedule = Schedule(adam_epsilon=2e-8, gradient_limit=1.0, linear_decay=True, upsample=True)

    def __init__(self, setup: Setup, stored: Features, device: str = "cpu") -> None:
        backbone = setup.inputs.backbone
        self.model = TextModel(backbone, setup.head, setup.recipe).to(device)
        self.recipe = setup.recipe
        self.device = device
        self.inputs: list[list[Tensor]] = []  # per encoder and example
        self.texts_cut: dict[str, int] = {}
        for member, encoder in enumerate(backbone.encoders):
            if self.recipe.finetune:
                tokens = [self.model.encoders[member].tokenize(text) for text in setup.inputs.texts]
                self.inputs.append([text.ids for text in tokens])
                self.texts_cut[encoder.name] = sum(text.cut for text in tokens)
            else:
                self.inputs.append([torch.from_numpy(array[0]) for array, _ in stored[member]])
                self.texts_cut[encoder.name] = sum(note["cut"] for _, note in stored[member])

    def __call__(self, batch: Sequence[int]) -> tuple[Tensor, Tensor]:
        encoded = []
        for member, inputs in enumerate(self.inputs):
            texts = [inputs[position] for position in batch]
            if self.recipe.finetune:
                encoded.append(self.model.encoders[member](texts))
            else:
                encoded.append(pad([text.to(self.device, non_blocking=True) for text in texts]))
        return self.model(encoded)

    def state(self) -> dict[str, Tensor]:
        """Return the model's weights. The encoders' are large, and kept only on request."""
        return {
            name: value
            for name, value in self.model.state_dict().items()
            if self.recipe.keep_encoders or not name.startswith("encoders.")
        }

    def describe(self, train: Sequence[int]) -> dict[str, Any]:
        """Return the heads' size, and how many texts each encoder cut short."""
        return {
            "head_parameters": sum(weight.numel() for weight in self.model.heads.parameters()),
            "texts_cut": self.texts_cut,
        }


class TextEstimator(NetworkEstimator):
    """Trains a text head, and with `finetune` its encoders too."""

    def make_learner(self, trial: Trial, features: Features, resident: bool = True) -> TextLearner:
        """Return the trial's model with its inputs, which always move batch by batch."""
        return TextLearner(trial.setup, features, self.device)

    def load_learner(
        self, setup: Setup, features: Features, state: Mapping[str, Tensor]
    ) -> TextLearner:
        """Return a stored model with its inputs."""
        learner = TextLearner(setup, features, self.device)
        learner.model.load_state_dict(state)
        return learner
