"""An epoch of AdamW steps, with no wait for the device."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from depool_ray.tasks import task_named
from depool_ray.training.recipe import Recipe

if TYPE_CHECKING:
    from depool_ray.training.loop import Learner


@dataclass(frozen=True)
class Schedule:
    """The settings of optimisation that a paper fixes, and a grid cannot change."""

    adam_epsilon: float
    gradient_limit: float | None = None
    linear_decay: bool = False
    upsample: bool = False
    """Whether the smaller class is repeated in each epoch."""


class AdamW:
    """torch's fused AdamW step, with its state.

    torch.optim.AdamW is not used because its first step imports torch's compiler, which costs
    every worker seconds.
    """

    def __init__(self, weights: list[Tensor], weight_decay: float, epsilon: float) -> None:
        self.weights = weights
        self.weight_decay = weight_decay
        self.epsilon = epsilon
        self.means = [torch.zeros_like(weight) for weight in weights]
        self.squares = [torch.zeros_like(weight) for weight in weights]
        self.steps = [torch.zeros((), device=weight.device) for weight in weights]

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        """Move each weight that has a gradient, and then forget the gradients."""
        reached = [at for at, weight in enumerate(self.weights) if weight.grad is not None]
        adamw(
            [self.weights[at] for at in reached],
            self.gradients(),
            [self.means[at] for at in reached],
            [self.squares[at] for at in reached],
            [],
            [self.steps[at] for at in reached],
            fused=True,
            amsgrad=False,
            maximize=False,
            beta1=0.9,
            beta2=0.999,
            lr=learning_rate,
            weight_decay=self.weight_decay,
            eps=self.epsilon,
        )
        for weight in self.weights:
            weight.grad = None

    def gradients(self) -> list[Tensor]:
        """Return the gradients of the weights that the last backward pass reached."""
        return [weight.grad for weight in self.weights if weight.grad is not None]


class Stepper:
    """Trains one learner on the task's loss, following the learner's schedule."""

    def __init__(
        self, learner: "Learner", targets: np.ndarray, examples: np.ndarray, recipe: Recipe
    ) -> None:
        """`examples` holds the positions that an epoch trains on, with any repeats."""
        self.learner = learner
        self.targets = targets
        self.recipe = recipe
        self.objective = task_named(recipe.task).objective(targets[examples])
        weights: list[Tensor] = [w for w in learner.model.parameters() if w.requires_grad]
        self.device = weights[0].device
        self.optimizer = AdamW(weights, recipe.weight_decay, learner.schedule.adam_epsilon)
        self.steps_taken = 0
        self.steps_in_all = recipe.epochs * math.ceil(len(examples) / recipe.batch_size)

    def run_epoch(self, order: np.ndarray) -> Tensor:
        """Train on the examples in this order. Return the mean loss and gradient norm."""
        self.learner.model.train()
        encoded = self.objective.encode(self.targets[order]).to(self.device, non_blocking=True)
        measured = []
        for start in range(0, len(order), self.recipe.batch_size):
            batch = slice(start, start + self.recipe.batch_size)
            outputs, _ = self.learner(order[batch].tolist())
            loss = self.objective.loss(outputs, encoded[batch])
            loss.backward()
            gradient_norm = self._update()
            measured.append(torch.stack([loss.detach(), gradient_norm]))
        return torch.stack(measured).mean(0)

    @torch.no_grad()
    def _update(self) -> Tensor:
        """Take one step, and return the gradients' norm from before any clipping."""
        schedule = self.learner.schedule
        norm = nn.utils.get_total_norm(self.optimizer.gradients())
        if schedule.gradient_limit:
            nn.utils.clip_grads_with_norm_(self.optimizer.weights, schedule.gradient_limit, norm)
        learning_rate = self.recipe.learning_rate
        if schedule.linear_decay:
            learning_rate *= 1 - self.steps_taken / self.steps_in_all
        self.optimizer.step(learning_rate)
        self.steps_taken += 1
        return norm
