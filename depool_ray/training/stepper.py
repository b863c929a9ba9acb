"""An epoch of AdamW steps, with no wait for the device."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.optim.adamw import adamw

from depool_ray.training.recipe import Recipe

ADAM_EPSILON = {"speech": 1e-8, "text": 2e-8}
TEXT_GRADIENT_LIMIT = 1.0


class Stepper:
    """Class-weighted cross-entropy; for text, with linear decay and clipped gradients."""

    def __init__(
        self,
        model: nn.Module,
        forward: Callable[[Sequence[int]], tuple[Tensor, Tensor]],
        labels: np.ndarray,
        examples: np.ndarray,
        recipe: Recipe,
    ) -> None:
        self.model, self.forward, self.labels, self.recipe = model, forward, labels, recipe
        self.weights = [weight for weight in model.parameters() if weight.requires_grad]
        self.device = self.weights[0].device
        self.class_weights = class_weights(labels[examples]).to(self.device)  # ones, if upsampled
        # AdamW's state is kept here, since torch's optimizer classes take seconds to import.
        self.state = [
            (torch.zeros_like(w), torch.zeros_like(w), torch.zeros((), device=self.device))
            for w in self.weights
        ]
        self.steps_taken = 0
        self.steps_in_all = recipe.epochs * math.ceil(len(examples) / recipe.batch_size)

    def run_epoch(self, order: np.ndarray) -> Tensor:
        """The mean loss and gradient norm, still on the device."""
        self.model.train()
        size, measured = self.recipe.batch_size, []
        targets = torch.from_numpy(self.labels[order]).to(self.device, non_blocking=True)
        for at in range(0, len(order), size):
            logits, _ = self.forward(order[at : at + size].tolist())
            loss = F.cross_entropy(logits, targets[at : at + size], self.class_weights)
            loss.backward()
            measured.append(torch.stack([loss.detach(), self._update()]))
        return torch.stack(measured).mean(0)

    @torch.no_grad()
    def _update(self) -> Tensor:
        reached = [
            (w, w.grad, *state)
            for w, state in zip(self.weights, self.state, strict=True)
            if w.grad is not None
        ]
        weights, gradients, means, squares, steps = map(list, zip(*reached, strict=True))
        norm, rate = nn.utils.get_total_norm(gradients), self.recipe.learning_rate
        if self.recipe.kind == "text":
            nn.utils.clip_grads_with_norm_(weights, TEXT_GRADIENT_LIMIT, norm)
            rate *= 1 - self.steps_taken / self.steps_in_all
        adamw(
            weights, gradients, means, squares, [], steps,
            fused=True, amsgrad=False, maximize=False, beta1=0.9, beta2=0.999,
            lr=rate, weight_decay=self.recipe.weight_decay, eps=ADAM_EPSILON[self.recipe.kind],
        )  # fmt: skip
        for weight in weights:
            weight.grad = None
        self.steps_taken += 1
        return norm


def class_weights(labels: np.ndarray) -> Tensor:
    """n / (2 n_class)"""
    return torch.tensor(len(labels) / (2 * np.bincount(labels)), dtype=torch.float32)
