"""Mean scores by head, backbone and cell, and where their variance lies."""

from functools import partial

from depool_ray.analysis.robustness.spread import variance_split
from depool_ray.analysis.scores.summaries import means
from depool_ray.report.blocks import (
    COLLAPSED,
    MODEL_COLUMNS,
    Parts,
    ResultTable,
    number,
    plus_minus,
    share,
    words,
)
from depool_ray.report.figures import score_figures
from depool_ray.report.run_view import RunView
from depool_ray.report.sections.overview import intervals_note
from depool_ray.report.wording import metric_name


def scores(study: RunView) -> Parts:
    """Yield the scores as DEPOOL's Tables I to III and its Figure 4 lay them out."""
    task = study.task
    second = task.default_selection
    yield from study.figures(
        "heat-map",
        "Each backbone with each head",
        f"Means over seeds and folds. Under {metric_name(second)}, the trials that collapsed.",
        partial(score_figures.heat_maps, task),
        study.models,
        most=3,
    )
    if len(study.panels(study.drawn(study.evidence.scores))) > 1:
        draw = partial(score_figures.intervals, task)
        title = "Heads, backbones and baselines"
        yield from study.figures(
            "scores", title, intervals_note(study), draw, study.evidence.scores, most=3
        )
    for axis, others, layout in (("head", "backbones", "I"), ("backbone", "heads", "II")):
        note = f"Over {others}, seeds and folds, laid out as DEPOOL's Table {layout}."
        yield ResultTable(
            f"by-{axis}",
            f"Mean scores by {axis}",
            f"{note} {task.words.about_metrics}".strip(),
            means(study.done, [axis], task),
            {axis.title(): words(axis)}
            | {metric_name(metric): number(metric) for metric in task.metrics}
            | {"Collapsed": COLLAPSED},
            study.where,
        )
    if study.models["seeds"].max() > 1:
        yield from study.figures(
            "seed-spread",
            "Spread over seeds",
            f"Mean {metric_name(second)}, and one standard deviation over seeds either side, as in "
            "DEPOOL's Figure 4 and, for themes, Figure 3 of Senn et al.",
            partial(score_figures.spreads, task),
            study.models.assign(spread=study.models[f"{second}_seed_sd"]),
            most=6,
        )
    columns = dict(MODEL_COLUMNS)
    for metric in task.metrics:
        has_spread = metric in study.metrics
        cell = plus_minus(metric, f"{metric}_seed_sd") if has_spread else number(metric)
        columns[metric_name(metric)] = cell
    yield ResultTable(
        "by-model",
        "Each model over seeds",
        "Mean ± standard deviation over seeds, with each seed's folds averaged first, laid out as "
        "DEPOOL's Table III.",
        study.models,
        columns | {"Collapsed": COLLAPSED},
        study.where,
        folded=True,
    )


def variance(study: RunView) -> Parts:
    """Yield the split of the scores' variance into backbone, head, fold and seed."""
    split = variance_split(study.done, study.task)
    if split.empty:
        return
    note = (
        "Shares of the sum of squares over trials. Seed is what differs between reruns of one "
        "model on one fold. With one seed, that is part of model x fold."
    )
    draw = partial(score_figures.variance_bars, study.task)
    yield from study.figures("variance-split", "What the scores vary with", note, draw, split, 30)
    yield ResultTable(
        "variance",
        "The variance split",
        note,
        split,
        {"Metric": words(lambda row: metric_name(row["metric"])), "SD over trials": number("sd")}
        | {name.capitalize(): share(source) for source, name in score_figures.SOURCE_NAMES.items()},
        study.where,
        folded=True,
    )
