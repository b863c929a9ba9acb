"""The model of Ensembles of BERT, over live encoders or their stored token states."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from depool_ray.backbones.registry import Backbone
from depool_ray.backbones.text import TextEncoder, pad
from depool_ray.heads.registry import Head
from depool_ray.heads.text import TokenStates
from depool_ray.store.node_cache import Mapped
from depool_ray.training.recipe import Recipe


class TextModel(nn.Module):
    """One head and classifier over all the encoders; or one each, with their logits averaged."""

    def __init__(self, backbone: Backbone, head: Head, recipe: Recipe) -> None:
        super().__init__()
        members = range(len(backbone.encoders))
        self.groups = [[i] for i in members] if backbone.strategy == "average" else [list(members)]
        heads = [head.build([backbone.encoders[i].dim for i in group]) for group in self.groups]
        self.heads = nn.ModuleList(heads)
        self.classifiers = nn.ModuleList(nn.Linear(head.width, 2) for head in heads)
        tuned = backbone.encoders if recipe.finetune else ()
        self.encoders: Any = nn.ModuleList(
            TextEncoder(encoder, recipe.max_tokens) for encoder in tuned
        )

    def forward(self, encoded: TokenStates) -> tuple[Tensor, Tensor]:
        pooled = [
            head([encoded[i] for i in group])
            for head, group in zip(self.heads, self.groups, strict=True)
        ]
        logits = [classify(p) for classify, p in zip(self.classifiers, pooled, strict=True)]
        return torch.stack(logits).mean(0), torch.cat(pooled, 1)


class TextLearner:
    """A model with its speakers' token ids if it fine-tunes, or else their stored token states."""

    def __init__(
        self,
        stored: Sequence[Sequence[Mapped]],
        texts: Sequence[str],
        backbone: Backbone,
        head: Head,
        recipe: Recipe,
        device: str = "cpu",
    ) -> None:
        self.model = TextModel(backbone, head, recipe).to(device)
        self.recipe, self.device = recipe, device
        if recipe.finetune:
            inputs = [[encoder.tokenize(text) for text in texts] for encoder in self.model.encoders]
        else:
            inputs = [
                [(torch.from_numpy(array[0]), note["cut"]) for array, note in part]
                for part in stored
            ]
        self.inputs = [[tokens for tokens, _ in part] for part in inputs]
        self.texts_cut = {
            encoder.name: sum(cut for _, cut in part)
            for encoder, part in zip(backbone.encoders, inputs, strict=True)
        }

    def prepare(self, train: Sequence[int]) -> None:
        """Text takes no statistics from the training speakers."""

    def __call__(self, batch: Sequence[int]) -> tuple[Tensor, Tensor]:
        chosen = [[part[i] for i in batch] for part in self.inputs]
        if self.recipe.finetune:
            return self.model(
                [encode(ids) for encode, ids in zip(self.model.encoders, chosen, strict=True)]
            )
        return self.model(
            [pad([s.to(self.device, non_blocking=True) for s in states]) for states in chosen]
        )

    def state(self) -> dict[str, Tensor]:
        return {
            name: value
            for name, value in self.model.state_dict().items()
            if self.recipe.keep_encoders or not name.startswith("encoders.")
        }

    def describe(self, train: Sequence[int]) -> dict[str, Any]:
        return {
            "head_parameters": sum(weight.numel() for weight in self.model.heads.parameters()),
            "texts_cut": self.texts_cut,
        }
