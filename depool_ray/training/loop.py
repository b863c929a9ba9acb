"""The one training loop, for speech and text."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from depool_ray.training.metrics import score
from depool_ray.training.recipe import Recipe

HISTORY_SCORES = ("f1", "auc", "balanced_accuracy", "positive_share")
TEXT_ADAM_EPSILON = 2e-8
TEXT_GRADIENT_LIMIT = 1.0


class Learner(Protocol):
    """A model bound to its speakers' inputs, which it is asked for by position."""

    @property
    def model(self) -> nn.Module: ...

    def prepare(self, train: Sequence[int]) -> None:
        """Take any statistics that the model needs from the training speakers."""

    def __call__(self, batch: Sequence[int]) -> tuple[Tensor, Tensor]:
        """Logits `[speakers, 2]`, and the pooled vectors."""

    def state(self) -> dict[str, Tensor]:
        """What is kept of the chosen epoch."""

    def describe(self, train: Sequence[int]) -> dict[str, Any]:
        """Facts about the model for the trial's record."""


@dataclass(frozen=True)
class Fit:
    """The learner is left at the chosen epoch."""

    epoch: int
    probabilities: dict[str, np.ndarray]
    history: dict[str, list[float]]


def fit(
    learner: Learner,
    labels: np.ndarray,
    train: Sequence[int],
    scored: Mapping[str, Sequence[int]],
    recipe: Recipe,
    seed: int,
) -> Fit:
    """Train on `train`, and after each epoch score each group of speakers in `scored`."""
    generator = np.random.default_rng(seed)
    learner.prepare(train)
    examples = (
        upsample(np.array(train), labels, generator) if recipe.kind == "text" else np.array(train)
    )
    class_weights = torch.tensor(len(train) / (2 * np.bincount(labels[train])), dtype=torch.float32)
    stepper = _Stepper(learner, labels, examples, recipe)
    history: dict[str, list[float]] = defaultdict(list)
    best, chosen, state = -math.inf, Fit(0, {}, history), {}
    for epoch in range(1, recipe.epochs + 1):
        row = stepper.run_epoch(generator.permutation(examples))
        probabilities = {}
        for role, speakers in scored.items():
            logits, pooled = evaluate(learner, speakers, recipe.batch_size)
            if not (logits.isfinite().all() and math.isfinite(row["loss"])):
                raise FloatingPointError(
                    f"training diverged in epoch {epoch}: the loss or the logits are not finite"
                )
            probabilities[role] = positive_probability(logits)
            scores = score(labels[speakers], probabilities[role])
            row |= {f"{role}_{name}": scores[name] for name in HISTORY_SCORES}
            row[f"{role}_loss"] = F.cross_entropy(
                logits, torch.from_numpy(labels[speakers]), class_weights
            ).item()
            if role == "test":
                row["embedding_variance"] = (pooled - pooled.mean(0)).square().mean().item()
        for name, value in row.items():
            history[name].append(value)
        merit = _merit(row, epoch, recipe)
        if merit > best or epoch == 1:  # the earliest epoch wins a tie
            best, chosen = merit, Fit(epoch, probabilities, history)
            state = {name: value.clone() for name, value in learner.state().items()}
    learner.model.load_state_dict(state, strict=False)
    return chosen


def upsample(train: np.ndarray, labels: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """The training speakers, with the smaller class drawn again until the classes are even."""
    smaller, larger = sorted((train[labels[train] == label] for label in (0, 1)), key=len)
    return np.concatenate([train, generator.choice(smaller, len(larger) - len(smaller))])


@torch.no_grad()
def evaluate(learner: Learner, speakers: Sequence[int], batch_size: int) -> tuple[Tensor, Tensor]:
    learner.model.eval()
    parts = [learner(speakers[at : at + batch_size]) for at in range(0, len(speakers), batch_size)]
    logits, pooled = zip(*parts, strict=True)
    return torch.cat(logits).cpu(), torch.cat(pooled)


def positive_probability(logits: Tensor) -> np.ndarray:
    # In double precision, so that confident answers keep their order for the AUC.
    return logits.double().softmax(1)[:, 1].numpy()


def _merit(row: dict[str, float], epoch: int, recipe: Recipe) -> float:
    if recipe.selection == "last-epoch":
        return epoch
    role = "test" if recipe.selection == "test-selected" else "validation"
    value = row[f"{role}_{recipe.select.replace('-', '_')}"]
    return -value if recipe.select == "loss" else value


class _Stepper:
    """AdamW on class-weighted cross-entropy; for text with linear decay and clipping."""

    def __init__(
        self, learner: Learner, labels: np.ndarray, examples: np.ndarray, recipe: Recipe
    ) -> None:
        self.learner, self.labels, self.recipe = learner, labels, recipe
        self.weights = [weight for weight in learner.model.parameters() if weight.requires_grad]
        self.device = self.weights[0].device
        balance = len(examples) / (2 * np.bincount(labels[examples]))  # ones, once upsampled
        self.class_weights = torch.tensor(balance, dtype=torch.float32, device=self.device)
        self.is_text = recipe.kind == "text"
        self.optimizer = torch.optim.AdamW(
            self.weights,
            lr=recipe.learning_rate,
            weight_decay=recipe.weight_decay,
            eps=TEXT_ADAM_EPSILON if self.is_text else 1e-8,
            fused=True,
        )
        steps = recipe.epochs * math.ceil(len(examples) / recipe.batch_size)
        self.decay = torch.optim.lr_scheduler.LambdaLR(
            self.optimizer, lambda step: 1 - step / steps if self.is_text else 1
        )

    def run_epoch(self, order: np.ndarray) -> dict[str, float]:
        loss, gradient_norm = self.steps(order).tolist()  # the epoch's one wait for the device
        return {"loss": loss, "gradient_norm": gradient_norm}

    def steps(self, order: np.ndarray) -> Tensor:
        self.learner.model.train()
        size, measured = self.recipe.batch_size, []
        targets = torch.from_numpy(self.labels[order]).to(self.device, non_blocking=True)
        for at in range(0, len(order), size):
            logits, _ = self.learner(order[at : at + size].tolist())
            loss = F.cross_entropy(logits, targets[at : at + size], self.class_weights)
            loss.backward()
            norm = nn.utils.get_total_norm([w.grad for w in self.weights if w.grad is not None])
            if self.is_text:
                nn.utils.clip_grads_with_norm_(self.weights, TEXT_GRADIENT_LIMIT, norm)
            self.optimizer.step()
            self.optimizer.zero_grad()
            self.decay.step()
            measured.append(torch.stack([loss.detach(), norm]))
        return torch.stack(measured).mean(0)
