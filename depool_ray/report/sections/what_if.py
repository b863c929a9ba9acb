"""What if the recordings were worse, or the speakers fewer: `degrade` and `learning_curve`."""

from functools import partial

import pandas as pd

from depool_ray.analysis.robustness.learning_curve import Curve, learning_curve
from depool_ray.report.blocks import Parts, ResultTable, interval, number, share, whole, words
from depool_ray.report.figures.what_if_figures import degraded_figure, learning_curve_figure
from depool_ray.report.run_view import RunView, paged
from depool_ray.report.wording import decimal, metric_name

MOST_PANELS = 6


def degraded(study: RunView) -> Parts:
    """Yield what each degradation does to the best model."""
    table = study.verdict.degraded
    if table.empty:
        return
    note = (
        "Each fold's best model scores its own test speakers again. Nothing is retrained, and the "
        "threshold stays. Scores are means over the folds. The change is paired by speaker, with "
        "its 95% interval."
    )
    panels = dict(iter(table.groupby("corpus", sort=False)))
    yield from paged("degraded", "On worse recordings", note, degraded_figure, panels, MOST_PANELS)
    columns = {
        "Through": words("degrade"),
        "Metric": words(lambda row: metric_name(row["metric"])),
        "Clean": number("clean", 2),
        "Degraded": number("degraded", 2),
        "Change": interval("change"),
    }
    yield ResultTable("degraded", "On worse recordings", note, table, columns, study.where, True)


def learning_curves(study: RunView) -> Parts:
    """Yield the score by the number of training speakers, and whether it still rises."""
    curves = [learning_curve(study.results, one) for one in study.verdict.judgements]
    known = [curve for curve in curves if curve]
    if not known:
        return
    metric = study.task.main_metric
    for curve in known:
        where = f"{study.where(curve.points.iloc[0].to_dict())}: " if len(known) > 1 else ""
        yield where + _last_step(curve, metric)
    table = pd.concat([curve.points for curve in known], ignore_index=True)
    note = (
        "Each fold's best model, trained on nested shares of its training speakers. The validation "
        "and test speakers stay the same. Intervals are 95%. Nothing is extrapolated."
    )
    draw = partial(learning_curve_figure, task=study.task)
    yield from paged(
        "learning-curve", "Learning curve", note, draw, study.panels(table), MOST_PANELS
    )
    columns = {
        "Share": share("share"),
        "Training speakers": whole("speakers"),
        metric_name(metric): interval(metric),
    }
    yield ResultTable("learning-curve", "Learning curve", note, table, columns, study.where, True)


def _last_step(curve: Curve, metric: str) -> str:
    fewer, most = curve.points["speakers"].iloc[-2:]
    gain, low, high = [decimal(value, 2) for value in curve.last_step[:3]]
    step = (
        f"from {fewer:,} to {most:,} training speakers, {metric_name(metric)} changes by {gain} "
        f"(95% interval {low} to {high})."
    )
    if curve.last_step.low > 0:
        return f"The curve still rises: {step}"
    return f"The curve does not clearly still rise: {step} More speakers may help all the same."
