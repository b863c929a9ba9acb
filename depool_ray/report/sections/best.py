"""The best model: its scores, and plots of its answers against the truth."""

import pandas as pd

from depool_ray.analysis.operating import SPEAKERS_A_BIN
from depool_ray.analysis.privacy import SMALLEST_GROUP
from depool_ray.report import result_figures
from depool_ray.report.blocks import Blocks, Table, number, words
from depool_ray.report.sections import ranking
from depool_ray.report.study import Study, paged
from depool_ray.report.wording import metric_name
from depool_ray.tasks import BINARY

PICKS = "From the test answers behind the best model's corrected score."
GROUPS = (
    f"Each point is a group of at least {SPEAKERS_A_BIN} speakers, or of {SMALLEST_GROUP} in a "
    "very small test."
)
BINARY_FIGURES = (
    (
        "roc",
        "ROC curve",
        "The mean of the trials' curves. The dot is the threshold of 0.5.",
        result_figures.roc_curves,
    ),
    (
        "confusion",
        "Confusion matrix",
        "Shares of each true label at the threshold of 0.5, averaged over trials.",
        result_figures.confusion_matrices,
    ),
    (
        "calibration",
        "Calibration",
        f"{GROUPS} Training weighs both labels equally, so probabilities do not reflect how common "
        "a label is.",
        result_figures.calibration_curves,
    ),
)
SEVERITY_FIGURES = (
    (
        "predicted-against-true",
        "Predicted against true score",
        f"{GROUPS} Bars are one standard deviation of the group's predictions.",
        result_figures.predicted_against_true,
    ),
)


def best_model(study: Study) -> Blocks:
    """Yield the winner of each corpus, all its metrics, and its plots."""
    yield from ranking.winner(study)
    rows, panels = [], {}
    for winner in study.verdict.winners:
        names = {"corpus": winner.cell.corpus, "kind": winner.cell.kind}
        rows.append(names | winner.answers[list(study.task.metrics)].mean().to_dict())
        panels[study.where(names)] = winner.answers
    if not rows:
        return
    yield Table(
        "winner-metrics",
        "Every metric of the best model",
        PICKS,
        pd.DataFrame(rows),
        {"Corpus": words(study.where)}
        | {metric_name(metric): number(metric, 2) for metric in study.task.metrics},
    )
    for name, title, note, draw in BINARY_FIGURES if study.task is BINARY else SEVERITY_FIGURES:
        yield from paged(name, title, f"{note} {PICKS}", draw, panels, most=12)
