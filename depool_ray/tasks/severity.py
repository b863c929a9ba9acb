"""The severity task. A target is a score such as PHQ-8, and a prediction is on the same scale."""

import math
from collections.abc import Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING

import numpy as np

from depool_ray.tasks.task import Objective, Scores, Task, Wording

if TYPE_CHECKING:
    from torch import Tensor

# Collapse is read from the standard deviation of the predictions over that of the scores.
COLLAPSE = 0.05
NEAR_COLLAPSE = 0.15
MOST_STRATA = 5
# To add a metric, name it here and compute it in `Severity.score`.
METRIC_TITLES = {"rmse": "RMSE", "mae": "MAE", "ccc": "CCC"}


class Severity(Task):
    """Estimate a score, with squared error on scores scaled by the training examples."""

    name = "severity"
    words = Wording(
        target="the score",
        success="follows the score",
        collapsed_answer="nearly the same estimate",
        strata="quantiles of the score",
        loss="squared error on scores scaled by the training speakers",
        text_loss="squared error on scores scaled by the training speakers",
        regression="a ridge regression",
        about_target="The target was a severity score. We report RMSE, MAE and Lin's concordance "
        "correlation coefficient (CCC).",
        about_collapse="A trial has collapsed when its predictions are nearly constant: their "
        f"standard deviation is under {COLLAPSE:.0%} of the true scores'. Under "
        f"{NEAR_COLLAPSE:.0%}, it has nearly collapsed.",
    )
    target_column = "score"
    regression = "ridge"
    prediction_column = "prediction"
    output_width = 1
    metric_titles = METRIC_TITLES
    lower_is_better = frozenset({"rmse", "mae"})
    main_metric = "ccc"
    chance = 0.0
    interval_metrics = ("ccc", "rmse", "mae")
    lowest = MappingProxyType({"ccc": -1.0})
    trivial_baseline = "training mean"
    error_metric = "rmse"
    figures = ("predicted-against-true",)
    collapse_score = "spread_ratio"
    history_scores = ("rmse", "mae", "ccc", "spread_ratio")
    selections = ("rmse", "mae", "ccc", "loss")
    default_selection = "rmse"

    def score(self, targets: np.ndarray, predictions: np.ndarray) -> dict[str, float]:
        """Return the metrics, and how widely the predictions spread compared with the scores."""
        targets = np.asarray(targets, dtype=float)
        predictions = np.asarray(predictions, dtype=float)
        errors = predictions - targets
        return {
            "rmse": math.sqrt(np.mean(errors**2)),
            "mae": float(np.mean(np.abs(errors))),
            "ccc": _concordance(targets, predictions),
            "spread_ratio": _spread_ratio(targets, predictions),
        }

    def is_collapsed(self, scores: Scores) -> bool:
        """Say whether the predictions are nearly constant."""
        return scores["spread_ratio"] < COLLAPSE

    def is_near_collapsed(self, scores: Scores) -> bool:
        """Say whether the predictions cover only a small part of the scores' range."""
        return scores["spread_ratio"] < NEAR_COLLAPSE

    def strata(self, targets: np.ndarray, parts: int = 5) -> np.ndarray:
        """Return up to five quantile groups of equal size, each with at least `parts` members.

        Tied scores are divided by their order, so that many zeros leave no group too small.
        """
        groups = min(MOST_STRATA, max(1, len(targets) // parts))
        ranks = np.argsort(np.argsort(targets, kind="stable"))
        return ranks * groups // len(targets)

    def trivial_prediction(self, train_targets: np.ndarray) -> float:
        """Return the training examples' mean score."""
        return float(np.mean(train_targets))

    def objective(self, train_targets: np.ndarray) -> Objective:
        """Return squared error on scores with the training examples' mean and deviation removed."""
        from depool_ray.tasks.objectives import ScaledSquaredError

        deviation = float(np.std(train_targets)) if np.ptp(train_targets) else 1.0
        return ScaledSquaredError(float(np.mean(train_targets)), deviation)

    def predictions(self, outputs: "Tensor", state: Mapping[str, float]) -> np.ndarray:
        """Return estimates on the score's scale."""
        from depool_ray.tasks.objectives import ScaledSquaredError

        return ScaledSquaredError(state["mean"], state["deviation"]).predictions(outputs)

    def candidate_merit(self, targets: np.ndarray, predictions: np.ndarray) -> tuple[float, ...]:
        """Rate by RMSE, which is steadier than CCC on a few speakers."""
        return (-self.score(targets, predictions)["rmse"],)

    def weighted_scores(
        self, metric: str, targets: np.ndarray, predictions: np.ndarray, counts: np.ndarray
    ) -> np.ndarray:
        """Return RMSE, MAE or CCC on all resamples at once."""
        shares = counts / counts.sum(axis=0)
        squared_error = (predictions - targets) ** 2 @ shares
        if metric == "rmse":
            return np.sqrt(squared_error)
        if metric == "mae":
            return np.abs(predictions - targets) @ shares
        if metric == "ccc":
            means = (predictions @ shares) * (targets @ shares)
            covariance = (predictions * targets) @ shares - means
            return 2 * covariance / (squared_error + 2 * covariance)
        return super().weighted_scores(metric, targets, predictions, counts)


def _concordance(targets: np.ndarray, predictions: np.ndarray) -> float:
    """Return Lin's concordance correlation coefficient, with population moments."""
    covariance = np.mean((targets - targets.mean()) * (predictions - predictions.mean()))
    total = targets.var() + predictions.var() + (targets.mean() - predictions.mean()) ** 2
    return float(2 * covariance / total) if total else math.nan


def _spread_ratio(targets: np.ndarray, predictions: np.ndarray) -> float:
    if np.ptp(targets) == 0:
        return math.nan
    return float(predictions.std() / targets.std())
