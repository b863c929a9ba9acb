"""The `linear` head: logistic, multinomial or ridge regression with an L2 penalty, in numpy.

With penalty p and d columns, the fits are scikit-learn's
`LogisticRegression(C=1 / (p d), class_weight="balanced")` and `Ridge(alpha=p d)`. Multiplying by d
lets one list of penalties serve 88 columns as well as 25,600. For terms, which are not
standardized one by one, d is their variance in all.
"""

import math
from collections.abc import Callable, Sequence
from itertools import combinations_with_replacement
from typing import Any, Protocol

import numpy as np

from depool_ray.tasks.binary import class_weights

PENALTIES = (100, 30, 10, 3, 1, 0.3, 0.1, 0.03, 0.01, 0.003, 0.001)
MOST_NEWTON_STEPS = 100
# Newton's method stops once a step promises to lower the loss by less than this.
CONVERGED = 1e-10
# Adding one number to every class's intercept changes nothing, so that direction needs a curvature.
LEAST_CURVATURE = 1e-8


class LinearHead:
    """The penalties to choose among. One alone fixes the strength."""

    def __init__(self, penalties: Sequence[float] | float = PENALTIES) -> None:
        self.penalties = sorted(np.array(penalties, dtype=float).ravel().tolist(), reverse=True)
        if not self.penalties or not all(0 < penalty < math.inf for penalty in self.penalties):
            raise ValueError("penalties must be one or more numbers above 0")


class Regression(Protocol):
    """A kind of regression, set up from the training examples' targets."""

    shape: tuple[int, ...]
    """Of one example's outputs: a single number, or one for each class."""

    def __init__(self, train_targets: np.ndarray) -> None: ...

    def solve(self, design: np.ndarray, penalty: np.ndarray, start: np.ndarray) -> np.ndarray:
        """Return the weights, `[*shape, columns]`. `penalty` has a value for each column."""

    def loss(self, outputs: np.ndarray, targets: np.ndarray) -> float:
        """Return the mean loss, as the task's networks would report it."""

    @staticmethod
    def predictions(outputs: np.ndarray) -> np.ndarray:
        """Turn weighted sums into predictions."""


class Logistic:
    """Logistic regression in which both classes weigh the same, or else every example does."""

    shape: tuple[int, ...] = ()

    def __init__(self, train_targets: np.ndarray, balanced: bool = True) -> None:
        self.labels = train_targets.astype(int)
        self.class_weights = class_weights(self.labels) if balanced else np.ones(2)

    def solve(self, design: np.ndarray, penalty: np.ndarray, start: np.ndarray) -> np.ndarray:
        """Return the weights found by Newton's method from `start`."""
        example_weights = self.class_weights[self.labels]

        def total_loss(weights: np.ndarray) -> float:
            losses = _cross_entropy(design @ weights, self.labels)
            return example_weights @ losses + penalty @ weights**2 / 2

        def derivatives(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            chance = self.predictions(design @ weights)
            gradient = design.T @ (example_weights * (chance - self.labels)) + penalty * weights
            curvature = (design.T * (example_weights * chance * (1 - chance))) @ design
            return gradient, curvature + np.diag(penalty)

        return _newton(total_loss, derivatives, start)

    def loss(self, outputs: np.ndarray, targets: np.ndarray) -> float:
        """Return the class-weighted mean cross-entropy."""
        labels = targets.astype(int)
        example_weights = self.class_weights[labels]
        return float(example_weights @ _cross_entropy(outputs, labels) / example_weights.sum())

    @staticmethod
    def predictions(outputs: np.ndarray) -> np.ndarray:
        """Return the sigmoid, in a form that cannot overflow."""
        return np.exp(-np.logaddexp(0, -outputs))


class Multinomial:
    """Logistic regression with a row of weights for each class. All classes weigh the same."""

    def __init__(self, train_targets: np.ndarray) -> None:
        self.labels = train_targets.astype(int)
        self.class_weights = class_weights(self.labels)
        self.shape = self.class_weights.shape

    def solve(self, design: np.ndarray, penalty: np.ndarray, start: np.ndarray) -> np.ndarray:
        """Return the weights found by Newton's method, which takes their rows end to end."""
        classes, width = start.shape
        example_weights = self.class_weights[self.labels]
        truth, penalties = np.eye(classes)[self.labels], np.tile(penalty, classes)

        def total_loss(weights: np.ndarray) -> float:
            losses = _softmax_loss(design @ weights.reshape(start.shape).T, self.labels)
            return example_weights @ losses + penalties @ weights**2 / 2

        def derivatives(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            chance = self.predictions(design @ weights.reshape(start.shape).T)
            gradient = ((chance - truth).T * example_weights) @ design
            blocks = np.empty((classes, width, classes, width))
            for one, other in combinations_with_replacement(range(classes), 2):
                bend = example_weights * chance[:, one] * ((one == other) - chance[:, other])
                blocks[one, :, other] = blocks[other, :, one] = (design.T * bend) @ design
            curvature = blocks.reshape(start.size, -1) + np.diag(penalties + LEAST_CURVATURE)
            return gradient.ravel() + penalties * weights, curvature

        return _newton(total_loss, derivatives, start.ravel()).reshape(start.shape)

    def loss(self, outputs: np.ndarray, targets: np.ndarray) -> float:
        """Return the class-weighted mean cross-entropy."""
        labels = targets.astype(int)
        return float(np.average(_softmax_loss(outputs, labels), weights=self.class_weights[labels]))

    @staticmethod
    def predictions(outputs: np.ndarray) -> np.ndarray:
        """Return the softmax of outputs `[examples, classes]`."""
        return np.exp(outputs - np.logaddexp.reduce(outputs, axis=1, keepdims=True))


class Ridge:
    """Least squares on the scores as they are."""

    shape: tuple[int, ...] = ()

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


REGRESSIONS: dict[str, type[Regression]] = {
    "logistic": Logistic,
    "multinomial": Multinomial,
    "ridge": Ridge,
}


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

    Return the weights `[strengths, d]` and the intercepts `[strengths]`. With many classes, both
    have an axis of classes after the first.
    """
    examples, width = columns.shape
    is_wide = width > examples
    if is_wide:
        design, to_span = in_span(columns)
    else:
        design = dense(columns)
    design = np.column_stack([np.ones(examples), design])
    is_penalised = np.arange(design.shape[1]) > 0  # all but the intercept
    solution = np.zeros((*regression.shape, design.shape[1]))
    solutions = np.empty((len(strengths), *solution.shape))
    for row, strength in enumerate(strengths):
        solution = regression.solve(design, strength * is_penalised, start=solution)
        solutions[row] = solution
    intercepts, weights = solutions[..., 0], solutions[..., 1:]
    if is_wide:
        weights = weights.reshape(intercepts.size, -1) @ to_span.T @ columns
    return weights.reshape(*intercepts.shape, width), intercepts


def outputs_of(columns: Any, weights: np.ndarray, intercepts: np.ndarray) -> np.ndarray:
    """Return the weighted sums of what `fit_penalties` found: `[strengths, examples, *shape]`."""
    sums = columns @ weights.reshape(intercepts.size, -1).T + intercepts.ravel()
    return sums.reshape(-1, *intercepts.shape).swapaxes(0, 1)


def _newton(
    total_loss: Callable[[np.ndarray], float],
    derivatives: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]],
    start: np.ndarray,
) -> np.ndarray:
    """Return the weights with the lowest loss. `derivatives` gives its gradient and curvature."""
    weights, loss = start, total_loss(start)
    for _ in range(MOST_NEWTON_STEPS):
        gradient, curvature = derivatives(weights)
        step = np.linalg.solve(curvature, gradient)
        if not gradient @ step > CONVERGED:
            return weights - step
        # Far from the minimum, a full step can overshoot.
        while total_loss(weights - step) > loss + CONVERGED:
            step /= 2
        weights = weights - step
        loss = total_loss(weights)
    return weights


def _softmax_loss(outputs: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return np.logaddexp.reduce(outputs, axis=1) - outputs[np.arange(len(labels)), labels]


def _cross_entropy(outputs: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return np.logaddexp(0, outputs) - labels * outputs
