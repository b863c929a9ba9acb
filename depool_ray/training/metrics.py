"""The scores of one trial on one set of speakers."""

import math

import numpy as np

THRESHOLD = 0.5
NEAR_COLLAPSE = 0.9
METRICS = (
    "accuracy",
    "f1",
    "auc",
    "sensitivity",
    "specificity",
    "utility",
    "balanced_accuracy",
    "macro_f1",
    "mcc",
)


def score(labels: np.ndarray, probabilities: np.ndarray) -> dict[str, float]:
    """METRICS, and the share of speakers called positive. NaN where a needed class is absent."""
    positive, called = labels == 1, probabilities > THRESHOLD
    tp, fp = int((called & positive).sum()), int((called & ~positive).sum())
    fn, tn = int(positive.sum()) - tp, int((~positive).sum()) - fp
    sensitivity, specificity = _ratio(tp, tp + fn, math.nan), _ratio(tn, tn + fp, math.nan)
    f1 = _ratio(2 * tp, 2 * tp + fp + fn, 0.0)
    margins = (tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)
    return {
        "accuracy": (tp + tn) / len(labels),
        "f1": f1,
        "auc": _auc(probabilities[positive], probabilities[~positive]),
        "sensitivity": sensitivity,
        "specificity": specificity,
        "utility": (2 * sensitivity + specificity) / 3,
        "balanced_accuracy": (sensitivity + specificity) / 2,
        "macro_f1": (f1 + _ratio(2 * tn, 2 * tn + fp + fn, 0.0)) / 2,
        "mcc": _ratio(tp * tn - fp * fn, math.sqrt(margins), 0.0),
        "positive_share": (tp + fp) / len(labels),
    }


def is_collapsed(positive_share: float) -> bool:
    return positive_share in (0, 1)


def is_near_collapsed(positive_share: float) -> bool:
    return max(positive_share, 1 - positive_share) >= NEAR_COLLAPSE - 1e-9


def _auc(positives: np.ndarray, negatives: np.ndarray) -> float:
    negatives = np.sort(negatives)
    below = negatives.searchsorted(positives, "left") + negatives.searchsorted(positives, "right")
    return _ratio(int(below.sum()) / 2, len(positives) * len(negatives), math.nan)


def _ratio(numerator: float, denominator: float, otherwise: float) -> float:
    return numerator / denominator if denominator else otherwise
