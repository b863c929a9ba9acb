"""The yes/no task. A target is 0 or 1, and a prediction is the probability of 1."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from depool_ray.tasks.task import Objective, Scores, Task

if TYPE_CHECKING:
    from torch import Tensor

# An example is called positive when its probability is above this.
THRESHOLD = 0.5
# A model is near collapse when at least this share of examples get one label.
NEAR_COLLAPSE = 0.9
# To add a metric, name it here and compute it in `Binary.score`.
METRIC_TITLES = {
    "accuracy": "Accuracy",
    "f1": "F1",
    "auc": "AUC",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "utility": "Utility",
    "balanced_accuracy": "Balanced accuracy",
    "macro_f1": "Macro F1",
    "mcc": "MCC",
}


class Binary(Task):
    """Tell the positive class from the negative, with class-weighted cross-entropy."""

    name = "binary"
    prediction_column = "probability"
    output_width = 2
    metric_titles = METRIC_TITLES
    lower_is_better = frozenset[str]()
    main_metric = "auc"
    chance = 0.5
    collapse_score = "positive_share"
    history_scores = ("f1", "auc", "balanced_accuracy", "positive_share")
    selections = ("f1", "balanced-accuracy", "auc", "loss")
    default_selection = "f1"

    def score(self, targets: np.ndarray, predictions: np.ndarray) -> dict[str, float]:
        """Return the metrics and the share called positive. NaN where a needed class is absent."""
        positive = targets == 1
        called = predictions > THRESHOLD
        tp = int((called & positive).sum())
        fp = int((called & ~positive).sum())
        fn = int(positive.sum()) - tp
        tn = int((~positive).sum()) - fp
        sensitivity = _ratio(tp, tp + fn, math.nan)
        specificity = _ratio(tn, tn + fp, math.nan)
        f1 = _ratio(2 * tp, 2 * tp + fp + fn, 0.0)
        negative_f1 = _ratio(2 * tn, 2 * tn + fp + fn, 0.0)
        margins = (tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)
        return {
            "accuracy": (tp + tn) / len(targets),
            "f1": f1,
            "auc": _auc(predictions[positive], predictions[~positive]),
            "sensitivity": sensitivity,
            "specificity": specificity,
            "utility": (2 * sensitivity + specificity) / 3,
            "balanced_accuracy": (sensitivity + specificity) / 2,
            "macro_f1": (f1 + negative_f1) / 2,
            "mcc": _ratio(tp * tn - fp * fn, math.sqrt(margins), 0.0),
            "positive_share": (tp + fp) / len(targets),
        }

    def is_collapsed(self, scores: Scores) -> bool:
        """Say whether every example got the same label."""
        return scores["positive_share"] in (0, 1)

    def is_near_collapsed(self, scores: Scores) -> bool:
        """Say whether at least nine in ten examples got the same label."""
        share = scores["positive_share"]
        return max(share, 1 - share) >= NEAR_COLLAPSE - 1e-9

    def strata(self, targets: np.ndarray, parts: int = 5) -> np.ndarray:
        """Return the classes themselves."""
        return np.asarray(targets).astype(int)

    def upsample(
        self, train: np.ndarray, targets: np.ndarray, generator: np.random.Generator
    ) -> np.ndarray:
        """Return `train`, with the smaller class drawn again until the classes are even."""
        classes = [train[targets[train] == 0], train[targets[train] == 1]]
        smaller, larger = sorted(classes, key=len)
        return np.concatenate([train, generator.choice(smaller, len(larger) - len(smaller))])

    def trivial_prediction(self, train_targets: np.ndarray) -> float:
        """Return the share of training examples that are positive."""
        return float(np.mean(train_targets))

    def objective(self, train_targets: np.ndarray) -> Objective:
        """Return cross-entropy in which both classes weigh the same."""
        from depool_ray.tasks.objectives import BalancedCrossEntropy

        return BalancedCrossEntropy(class_weights(train_targets))

    def predictions(self, outputs: "Tensor", state: Mapping[str, float]) -> np.ndarray:
        """Return the probability of the positive class."""
        from depool_ray.tasks.objectives import positive_probability

        return positive_probability(outputs)

    def candidate_merit(self, targets: np.ndarray, predictions: np.ndarray) -> tuple[float, ...]:
        """Rate by AUC. A few speakers often tie on that, so the Brier score comes next."""
        brier = float(np.mean((predictions - targets) ** 2))
        return self.score(targets, predictions)["auc"], -brier


def class_weights(labels: np.ndarray) -> np.ndarray:
    """Return n / (2 n_class) for the negative and the positive class."""
    return len(labels) / (2 * np.bincount(labels.astype(int)))


def _auc(positives: np.ndarray, negatives: np.ndarray) -> float:
    """Return the share of pairs in which the positive scores higher. A tie counts as half."""
    negatives = np.sort(negatives)
    below = negatives.searchsorted(positives, "left")
    below_or_tied = negatives.searchsorted(positives, "right")
    wins = int((below + below_or_tied).sum()) / 2
    return _ratio(wins, len(positives) * len(negatives), math.nan)


def _ratio(numerator: float, denominator: float, otherwise: float) -> float:
    return numerator / denominator if denominator else otherwise
