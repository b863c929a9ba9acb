"""The yes/no task. A target is 0 or 1, and a prediction is the probability of 1."""

import math
from collections.abc import Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING

import numpy as np

from depool_ray.tasks.task import Objective, Scores, Task, Wording

if TYPE_CHECKING:
    from torch import Tensor

# An example is called positive when its probability is above this.
THRESHOLD = 0.5
# A model is near collapse when at least this share of examples get one label.
NEAR_COLLAPSE = 0.9
# A model with this AUC ranks the speakers well, wherever its threshold lies.
GOOD_RANKING = 0.7
# Power is worked out for models that score about this.
TYPICAL_AUC = 0.75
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
    words = Wording(
        target="the label",
        success="tells the groups apart",
        collapsed_answer="the same answer",
        strata="label",
        loss="class-weighted cross-entropy",
        text_loss="cross-entropy, upsampling the minority class among the training speakers",
        regression="a class-weighted logistic regression with an L2 penalty",
        about_target="The target was a yes/no label, and a probability above 0.5 counted as "
        "positive.",
        about_collapse="A trial has collapsed when it gives every test speaker the same label, and "
        f"nearly collapsed when at least {NEAR_COLLAPSE:.0%} get one label. Both are likelier on a "
        "small test set.",
        about_metrics="F1 is of the positive class, utility is (2 sensitivity + specificity) / 3, "
        "and UAR is the mean of sensitivity and specificity.",
    )
    target_column = "label"
    classes = ("negative", "positive")
    regression = "logistic"
    prediction_column = "probability"
    output_width = 2
    metric_titles = METRIC_TITLES
    lower_is_better = frozenset[str]()
    main_metric = "auc"
    chance = 0.5
    interval_metrics = ("auc", "f1")
    lowest = MappingProxyType(dict.fromkeys(("auc", "f1", "sensitivity", "specificity"), 0.0))
    class_metrics = ("specificity", "sensitivity")
    baseline_metrics = ("sensitivity", "specificity", "utility")
    trivial_baseline = "always positive"
    figures = ("roc", "calibration")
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
            "auc": auc_of(predictions[positive], predictions[~positive]),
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

    def trivial_prediction(self, train_targets: np.ndarray) -> float:
        """Return 1: calling everyone positive gives the F1 that a model must beat."""
        return 1.0

    def objective(self, train_targets: np.ndarray) -> Objective:
        """Return cross-entropy in which both classes weigh the same."""
        from depool_ray.tasks.objectives import BalancedCrossEntropy

        return BalancedCrossEntropy(class_weights(train_targets))

    def predictions(self, outputs: "Tensor", state: Mapping[str, float]) -> np.ndarray:
        """Return the probability of the positive class."""
        from depool_ray.tasks.objectives import probabilities

        return probabilities(outputs)

    def candidate_merit(self, targets: np.ndarray, predictions: np.ndarray) -> tuple[float, ...]:
        """Rate by AUC. A few speakers often tie on that, so the Brier score comes next."""
        brier = float(np.mean((predictions - targets) ** 2))
        return self.score(targets, predictions)["auc"], -brier

    def weighted_scores(
        self, metric: str, targets: np.ndarray, predictions: np.ndarray, counts: np.ndarray
    ) -> np.ndarray:
        """Return AUC, F1, sensitivity or specificity on all resamples at once."""
        if metric in self.class_metrics:
            label = self.class_metrics.index(metric)
            own = counts[targets == label]
            return ((predictions[:, targets == label] > THRESHOLD) == label) @ own / own.sum(axis=0)
        faster = {"auc": _weighted_auc, "f1": _weighted_f1}
        if metric not in faster:
            return super().weighted_scores(metric, targets, predictions, counts)
        positive = targets == 1
        ill, well = counts[positive], counts[~positive]
        return faster[metric](predictions, positive, ill / ill.sum(axis=0), well / well.sum(axis=0))

    def from_estimates(self, estimates: np.ndarray) -> np.ndarray:
        """Return a sigmoid that has the estimates' value and slope at one half."""
        return (1 + np.tanh(2 * (estimates - 0.5))) / 2

    def unit_variance(self, targets: np.ndarray) -> float:
        """Return Hanley and McNeil's (1982) variance of an AUC, times the number of speakers."""
        auc, prevalence = TYPICAL_AUC, _prevalence(targets)
        of_positives = 2 * auc**2 / (1 + auc) - auc**2
        of_negatives = auc / (2 - auc) - auc**2
        return of_positives / prevalence + of_negatives / (1 - prevalence)

    def score_of_correlation(self, correlation: float, targets: np.ndarray) -> float:
        """Return the AUC, which is linear in the correlation of the labels with ranks."""
        prevalence = _prevalence(targets)
        return 0.5 + correlation / math.sqrt(12 * prevalence * (1 - prevalence))


def class_weights(labels: np.ndarray) -> np.ndarray:
    """Return n / (classes x n_class) for each class, under which all weigh the same."""
    sizes = np.bincount(labels.astype(int))
    return len(labels) / (max(len(sizes), 2) * sizes)


def auc_of(positives: np.ndarray, negatives: np.ndarray) -> float:
    """Return the share of pairs in which the positive scores higher. A tie counts as half."""
    negatives = np.sort(negatives)
    below = negatives.searchsorted(positives, "left")
    below_or_tied = negatives.searchsorted(positives, "right")
    wins = int((below + below_or_tied).sum()) / 2
    return _ratio(wins, len(positives) * len(negatives), math.nan)


def _weighted_auc(
    probabilities: np.ndarray, positive: np.ndarray, ill: np.ndarray, well: np.ndarray
) -> np.ndarray:
    """`ill` and `well` are each example's share of its class, `[examples, resamples]`."""
    scores = np.full((len(probabilities), ill.shape[1]), np.nan)
    if positive.all() or not positive.any():
        return scores
    for number, trial in enumerate(probabilities):
        order = np.argsort(trial[~positive])
        negatives = trial[~positive][order]
        # Row k: the share of the negatives, in each resample, that the k lowest make up.
        lowest = np.vstack([np.zeros(well.shape[1]), np.cumsum(well[order], axis=0)])
        below = lowest[negatives.searchsorted(trial[positive], "left")]
        below_or_tied = lowest[negatives.searchsorted(trial[positive], "right")]
        scores[number] = np.einsum("ij,ij->j", ill, below + below_or_tied) / 2
    return scores


def _weighted_f1(
    probabilities: np.ndarray, positive: np.ndarray, ill: np.ndarray, well: np.ndarray
) -> np.ndarray:
    """F1 at the trial's own class sizes."""
    if not positive.any():
        return np.zeros((len(probabilities), ill.shape[1]))
    called = probabilities > THRESHOLD
    tp = positive.sum() * (called[:, positive] @ ill)
    fp = (~positive).sum() * (called[:, ~positive] @ well)
    return 2 * tp / (tp + fp + positive.sum())


def _prevalence(labels: np.ndarray) -> float:
    return float(np.clip(np.mean(labels), 0.01, 0.99))


def _ratio(numerator: float, denominator: float, otherwise: float) -> float:
    return numerator / denominator if denominator else otherwise
