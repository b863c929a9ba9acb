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
from depool_ray.training.stepper import Stepper, class_weights

HISTORY_SCORES = ("f1", "auc", "balanced_accuracy", "positive_share")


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
    balance = class_weights(labels[train])
    stepper = Stepper(learner.model, learner, labels, examples, recipe)
    history: dict[str, list[float]] = defaultdict(list)
    best, chosen, state = -math.inf, Fit(0, {}, history), {}
    for epoch in range(1, recipe.epochs + 1):
        loss, gradient_norm = stepper.run_epoch(generator.permutation(examples)).tolist()
        row = {"loss": loss, "gradient_norm": gradient_norm}
        probabilities = {}
        for role, speakers in scored.items():
            logits, pooled = evaluate(learner, speakers, recipe.batch_size)
            if not (logits.isfinite().all() and math.isfinite(loss)):
                raise FloatingPointError(
                    f"training diverged in epoch {epoch}: the loss or the logits are not finite"
                )
            probabilities[role] = positive_probability(logits)
            scores = score(labels[speakers], probabilities[role])
            row |= {f"{role}_{name}": scores[name] for name in HISTORY_SCORES}
            row[f"{role}_loss"] = F.cross_entropy(
                logits, torch.from_numpy(labels[speakers]), balance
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
