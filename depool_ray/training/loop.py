"""The training loop of a network: its steps, its epochs, and the choice of its epoch."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from depool_ray.training.estimator import history_row
from depool_ray.training.trial import Recipe, Trial


@dataclass(frozen=True)
class Schedule:
    """The settings of optimisation that a paper fixes, and a grid cannot change."""

    adam_epsilon: float
    gradient_limit: float | None = None
    linear_decay: bool = False
    upsample: bool = False
    """Whether the smaller class is repeated in each epoch."""


class Learner(Protocol):
    """A model bound to its examples' inputs, which it is asked for by position."""

    @property
    def model(self) -> nn.Module:
        """The module whose weights are trained."""

    @property
    def schedule(self) -> Schedule:
        """How this kind of model is optimised."""

    def __call__(self, batch: Sequence[int]) -> tuple[Tensor, Tensor]:
        """Return the outputs `[examples, the task's width]`, and the head's pooled vectors."""

    def state(self) -> dict[str, Tensor]:
        """Return what is kept of the chosen epoch."""

    def describe(self, train: Sequence[int]) -> dict[str, Any]:
        """Return the fields of TrialResult that describe the model."""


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
        self, learner: Learner, targets: np.ndarray, examples: np.ndarray, recipe: Recipe
    ) -> None:
        """`examples` holds the positions that an epoch trains on, with any repeats."""
        self.learner = learner
        self.targets = targets
        self.recipe = recipe
        self.objective = recipe.resolved_task.objective(targets[examples])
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


class Progress:
    """A trial's scores after every epoch, and the best epoch so far."""

    def __init__(self, trial: Trial) -> None:
        self.trial = trial
        self.targets = np.array(trial.split.targets)
        self.objective = trial.task.objective(self.targets[trial.train_examples])
        self.scored_examples = trial.scored_examples
        self.history: dict[str, list[float]] = defaultdict(list)
        self.epoch = 0
        self.best_epoch = 0
        self.best_merit = -math.inf
        self.best_predictions: dict[str, np.ndarray] = {}

    def add_epoch(
        self,
        loss: float,
        gradient_norm: float,
        outputs: Mapping[str, Tensor],
        test_pooled: Tensor,
    ) -> bool:
        """Score an epoch, and return whether it is the new best.

        Takes its training loss and gradient norm, the outputs for each role, and the head's pooled
        vectors for the test examples. Raises FloatingPointError if training has diverged.
        """
        self.epoch += 1
        task = self.trial.task
        row = {"loss": loss, "gradient_norm": gradient_norm}
        predictions = {}
        for role, positions in self.scored_examples.items():
            if not (outputs[role].isfinite().all() and math.isfinite(loss)):
                raise FloatingPointError(
                    f"training diverged in epoch {self.epoch}: the loss or the logits are not "
                    "finite"
                )
            targets = self.targets[positions]
            predictions[role] = self.objective.predictions(outputs[role])
            row |= history_row(task, role, task.score(targets, predictions[role]))
            role_loss = self.objective.loss(outputs[role], self.objective.encode(targets))
            row[f"{role}_loss"] = role_loss.item()
        row["embedding_variance"] = (test_pooled - test_pooled.mean(0)).square().mean().item()
        for name, value in row.items():
            self.history[name].append(value)
        merit = self._merit(row)
        is_best = merit > self.best_merit or self.epoch == 1  # the earliest epoch wins a tie
        if is_best:
            self.best_epoch = self.epoch
            self.best_merit = merit
            self.best_predictions = predictions
        return is_best

    def _merit(self, row: dict[str, float]) -> float:
        recipe = self.trial.recipe
        if recipe.selection == "last-epoch":
            return self.epoch
        role = "test" if recipe.selection == "test-selected" else "validation"
        metric = recipe.select.replace("-", "_")
        return self.trial.task.merit(metric, row[f"{role}_{metric}"])


def fit(learner: Learner, trial: Trial) -> Progress:
    """Train for the recipe's epochs, scoring after each. Leave the learner at the chosen epoch."""
    progress = Progress(trial)
    generator = np.random.default_rng(trial.seed)
    examples = np.array(trial.train_examples)
    if learner.schedule.upsample:
        examples = trial.task.upsample(examples, progress.targets, generator)
    stepper = Stepper(learner, progress.targets, examples, trial.recipe)
    best_state = {}
    for _ in range(trial.recipe.epochs):
        loss, gradient_norm = stepper.run_epoch(generator.permutation(examples)).tolist()
        outputs, pooled = {}, {}
        for role, positions in progress.scored_examples.items():
            outputs[role], pooled[role] = evaluate(learner, positions, trial.recipe.batch_size)
        if progress.add_epoch(loss, gradient_norm, outputs, pooled["test"]):
            best_state = {name: value.clone() for name, value in learner.state().items()}
    learner.model.load_state_dict(best_state, strict=False)
    return progress


@torch.no_grad()
def evaluate(learner: Learner, positions: Sequence[int], batch_size: int) -> tuple[Tensor, Tensor]:
    """Return these examples' outputs, on the CPU, and their pooled vectors. Dropout is off."""
    learner.model.eval()
    outputs, pooled = [], []
    for start in range(0, len(positions), batch_size):
        batch_outputs, batch_pooled = learner(positions[start : start + batch_size])
        outputs.append(batch_outputs)
        pooled.append(batch_pooled)
    return torch.cat(outputs).cpu(), torch.cat(pooled)
