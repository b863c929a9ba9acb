"""The `linear` head: logistic or ridge regression with an L2 penalty, in numpy alone.

With penalty p and d columns, the fits are scikit-learn's
`LogisticRegression(C=1 / (p d), class_weight="balanced")` and `Ridge(alpha=p d)`. Multiplying by d
lets one list of penalties serve 88 columns as well as 25,600. For terms, which are not
standardized one by one, d is their variance in all.
"""

import math
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from depool_ray.tasks.binary import class_weights

PENALTIES = (100, 30, 10, 3, 1, 0.3, 0.1, 0.03, 0.01, 0.003, 0.001)
MOST_NEWTON_STEPS = 100
# Newton's method stops once a step promises to lower the loss by less than this.
CONVERGED = 1e-10


class LinearHead:
    """The penalties to choose among. One alone fixes the strength."""

    def __init__(self, penalties: Sequence[float] | float = PENALTIES) -> None:
        self.penalties = sorted(np.array(penalties, dtype=float).ravel().tolist(), reverse=True)
        if not self.penalties or not all(0 < penalty < math.inf for penalty in self.penalties):
            raise ValueError("penalties must be one or more numbers above 0")


class Regression(Protocol):
    """A kind of regression, set up from the training examples' targets."""

    def __init__(self, train_targets: np.ndarray) -> None: ...

    def solve(self, design: np.ndarray, penalty: np.ndarray, start: np.ndarray) -> np.ndarray:
        """Return the weights of the design's columns. `penalty` has a value for each column."""

    def loss(self, outputs: np.ndarray, targets: np.ndarray) -> float:
        """Return the mean loss, as the task's networks would report it."""

    @staticmethod
    def predictions(outputs: np.ndarray) -> np.ndarray:
        """Turn weighted sums into predictions."""


class Logistic:
    """Logistic regression in which both classes weigh the same, or else every example does."""

    def __init__(self, train_targets: np.ndarray, balanced: bool = True) -> None:
        self.labels = train_targets.astype(int)
        self.class_weights = class_weights(self.labels) if balanced else np.ones(2)

    def solve(self, design: np.ndarray, penalty: np.ndarray, start: np.ndarray) -> np.ndarray:
        """Return the weights found by Newton's method from `start`."""
        example_weights = self.class_weights[self.labels]

        def total_loss(weights: np.ndarray) -> float:
            losses = _cross_entropy(design @ weights, self.labels)
            return example_weights @ losses + penalty @ weights**2 / 2

        weights, loss = start, total_loss(start)
        for _ in range(MOST_NEWTON_STEPS):
            chance = self.predictions(design @ weights)
            gradient = design.T @ (example_weights * (chance - self.labels)) + penalty * weights
            curvature = (design.T * (example_weights * chance * (1 - chance))) @ design
            step = np.linalg.solve(curvature + np.diag(penalty), gradient)
            if not gradient @ step > CONVERGED:
                return weights - step
            # Far from the minimum, a full step can overshoot.
            while total_loss(weights - step) > loss + CONVERGED:
                step /= 2
            weights = weights - step
            loss = total_loss(weights)
        return weights

    def loss(self, outputs: np.ndarray, targets: np.ndarray) -> float:
        """Return the class-weighted mean cross-entropy."""
        labels = targets.astype(int)
        example_weights = self.class_weights[labels]
        return float(example_weights @ _cross_entropy(outputs, labels) / example_weights.sum())

    @staticmethod
    def predictions(outputs: np.ndarray) -> np.ndarray:
        """Return the sigmoid, in a form that cannot overflow."""
        return np.exp(-np.logaddexp(0, -outputs))


class Ridge:
    """Least squares on the scores as they are."""

    def __init__(self, train_targets: np.ndarray) -> None:
        self.scores = train_targets.astype(float)
        self.variance = self.scores.var() if np.ptp(self.scores) else 1.0

    def solve(self, design: np.ndarray, penalty: np.ndarray, start: np.ndarray) -> np.ndarray:
        """Return the solution of the normal equations."""
        return np.linalg.solve(design.T @ design + np.diag(penalty), design.T @ self.scores)

    def loss(self, outputs: np.ndarray, targets: np.ndarray) -> float:
        """Return the mean squared error, over the variance of the training scores."""
        return float(np.mean((outputs - targets) ** 2) / self.variance)

    @staticmethod
    def predictions(outputs: np.ndarray) -> np.ndarray:
        """Return the outputs, which are already on the score's scale."""
        return outputs


REGRESSIONS: dict[str, type[Regression]] = {"logistic": Logistic, "ridge": Ridge}


def dense(matrix: Any) -> np.ndarray:
    """Return a sparse or dense matrix as an array."""
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def in_span(columns: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the examples' coordinates in their own span, where the best weights lie.

    Also return what turns weights there into a weight for each example.
    """
    variances, directions = np.linalg.eigh(dense(columns @ columns.T))
    kept = variances > 1e-12 * variances.max()
    lengths = np.sqrt(variances[kept])
    return directions[:, kept] * lengths, directions[:, kept] / lengths


def fit_penalties(
    regression: Regression, columns: Any, strengths: Sequence[float]
) -> tuple[np.ndarray, np.ndarray]:
    """Fit `columns[examples, d]`, which may be sparse, once for each p d, strongest first.

    Return the weights `[strengths, d]` and the intercepts `[strengths]`.
    """
    examples, width = columns.shape
    is_wide = width > examples
    if is_wide:
        design, to_span = in_span(columns)
    else:
        design = dense(columns)
    design = np.column_stack([np.ones(examples), design])
    is_penalised = np.arange(design.shape[1]) > 0  # all but the intercept
    solution = np.zeros(design.shape[1])
    solutions = np.empty((len(strengths), design.shape[1]))
    for row, strength in enumerate(strengths):
        solution = regression.solve(design, strength * is_penalised, start=solution)
        solutions[row] = solution
    intercepts, weights = solutions[:, 0], solutions[:, 1:]
    if is_wide:
        weights = weights @ to_span.T @ columns
    return weights, intercepts


def _cross_entropy(outputs: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return np.logaddexp(0, outputs) - labels * outputs
