"""The interface of a task, and of the loss that models minimise for it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Protocol

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor

Scores = Mapping[str, float]


class Objective(Protocol):
    """A task's loss, set up from the training examples' targets alone."""

    def encode(self, targets: np.ndarray) -> "Tensor":
        """Turn targets into what `loss` compares a model's outputs with."""

    def loss(self, outputs: "Tensor", encoded: "Tensor") -> "Tensor":
        """Return the mean loss of outputs `[examples, output width]`."""

    def example_losses(self, outputs: "Tensor", encoded: "Tensor") -> "Tensor":
        """Return each example's loss, unweighted. It does not depend on the training targets."""

    def example_weights(self, encoded: "Tensor") -> "Tensor":
        """Return the weights with which `loss` averages the examples' losses."""

    def predictions(self, outputs: "Tensor") -> np.ndarray:
        """Turn outputs on the CPU into probabilities, or into estimates on the score's scale."""

    def state(self) -> dict[str, float]:
        """Return the numbers that `Task.predictions` needs to read a stored model's outputs."""


class Task(ABC):
    """Everything that depends on the kind of target: metrics, loss, folds and collapse."""

    name: str
    prediction_column: str
    """What a prediction is called in tables: `probability` or `prediction`."""
    output_width: int
    """How many numbers a network outputs for one example."""

    metric_titles: Mapping[str, str]
    """Each metric's name in tables, and its title for readers."""
    lower_is_better: frozenset[str]
    main_metric: str
    """The metric that models are ranked by. Higher is better."""
    chance: float
    """The main metric of predictions that are unrelated to the targets."""
    collapse_score: str
    """The entry of `score` that collapse is read from. It is not a metric."""
    history_scores: tuple[str, ...]
    """The entries of `score` that are kept for every epoch."""

    selections: tuple[str, ...]
    """The values that `training.select` may take."""
    default_selection: str

    @property
    def metrics(self) -> tuple[str, ...]:
        """The names of the metrics, in the order of their columns."""
        return tuple(self.metric_titles)

    @abstractmethod
    def score(self, targets: np.ndarray, predictions: np.ndarray) -> dict[str, float]:
        """Return every metric and the collapse score. NaN stands for one that is undefined."""

    @abstractmethod
    def is_collapsed(self, scores: Scores) -> bool:
        """Say, from the result of `score`, whether the model gave everyone the same answer."""

    @abstractmethod
    def is_near_collapsed(self, scores: Scores) -> bool:
        """Say whether the model collapsed or came close to it."""

    @abstractmethod
    def strata(self, targets: np.ndarray, parts: int = 5) -> np.ndarray:
        """Return a group number for each target. Each of `parts` folds takes from every group."""

    @abstractmethod
    def trivial_prediction(self, train_targets: np.ndarray) -> float:
        """Return the best prediction for someone of whom nothing is known."""

    @abstractmethod
    def objective(self, train_targets: np.ndarray) -> Objective:
        """Return the loss for a network that trains on these targets."""

    @abstractmethod
    def predictions(self, outputs: "Tensor", state: Mapping[str, float]) -> np.ndarray:
        """Read a stored network's outputs, given the `state` of the objective it trained with."""

    @abstractmethod
    def candidate_merit(self, targets: np.ndarray, predictions: np.ndarray) -> tuple[float, ...]:
        """Rate one candidate of a search. Higher is better, and later entries break ties."""

    def upsample(
        self, train: np.ndarray, targets: np.ndarray, generator: np.random.Generator
    ) -> np.ndarray:
        """Return the positions in `train`, with those of a rare class repeated, if there is one."""
        return train

    def merit(self, metric: str, value: float) -> float:
        """Return a metric or a `loss` with its sign set so that higher is better."""
        if metric == "loss" or metric in self.lower_is_better:
            return -value
        return value

    def best_candidate(self, validation: Sequence[tuple[Sequence[float], Sequence[float]]]) -> int:
        """Return the position of a search's best candidate. The first wins a tie.

        Takes each finished candidate's validation targets and validation predictions.
        """
        merits = []
        for targets, predictions in validation:
            merit = self.candidate_merit(np.asarray(targets), np.asarray(predictions))
            merits.append([-math.inf if math.isnan(value) else value for value in merit])
        return merits.index(max(merits))
