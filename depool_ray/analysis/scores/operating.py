"""How one model's answers relate to the truth: its ROC curve, confusion and calibration.

Each is an average over trials or over groups of speakers, so none shows an individual.
"""

import numpy as np
import pandas as pd

from depool_ray.study.covariates import SMALLEST_GROUP

ROC_POINTS = 21
MOST_BINS = 8
SPEAKERS_A_BIN = 2 * SMALLEST_GROUP


def mean_roc(answers: pd.DataFrame) -> pd.DataFrame:
    """Return the trials' mean `sensitivity` at each of a fixed set of `false_positive_rate`s."""
    rates = np.linspace(0, 1, ROC_POINTS)
    curves = []
    for labels, predictions in zip(answers["targets"], answers["predictions"], strict=True):
        if 0 < labels.sum() < len(labels):
            curves.append(_sensitivity_at(rates, labels, predictions))
    if not curves:
        return pd.DataFrame(columns=["false_positive_rate", "sensitivity"])
    return pd.DataFrame({"false_positive_rate": rates, "sensitivity": np.mean(curves, axis=0)})


def binned(answers: pd.DataFrame, by: str) -> pd.DataFrame:
    """Sort the speakers by `prediction` or by `target`, and describe them in equal groups.

    Returns each group's mean `target` and `prediction`, and the standard deviation of the latter.
    A speaker counts once, with the mean over their visits and over the trials that tested them.
    """
    columns = {"speaker": "speakers", "target": "targets", "prediction": "predictions"}
    rows = {name: np.concatenate(answers[arrays].to_numpy()) for name, arrays in columns.items()}
    speakers = pd.DataFrame(rows).groupby("speaker").mean()
    bins = min(MOST_BINS, len(speakers) // SPEAKERS_A_BIN)
    if bins < 2:
        bins = min(2, len(speakers) // SMALLEST_GROUP)
    # Tied speakers are dealt at random, since ids often follow the label.
    speakers = speakers.sample(frac=1, random_state=0).sort_values(by, kind="stable")
    if not bins:
        speakers = speakers.iloc[:0]
    groups = speakers.groupby(np.arange(len(speakers)) * bins // max(len(speakers), 1))
    table = groups.mean().assign(prediction_sd=groups["prediction"].std())
    return table.reset_index(drop=True)


def _sensitivity_at(rates: np.ndarray, labels: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    thresholds = np.unique(predictions)[::-1, None]
    false_positive = np.append(0, (predictions[labels == 0] >= thresholds).mean(axis=1))
    true_positive = np.append(0, (predictions[labels == 1] >= thresholds).mean(axis=1))
    # Where the curve rises straight up, its top counts.
    return np.interp(rates + 1e-9, false_positive, true_positive)
