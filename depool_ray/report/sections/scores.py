"""Mean scores by head, backbone and cell, and where their variance lies."""

from functools import partial

import pandas as pd

from depool_ray.analysis.robustness.spread import SOURCES, by_asr_fine_tuning, variance_split
from depool_ray.analysis.scores.summaries import MODEL, SETTING, means
from depool_ray.report.blocks import (
    COLLAPSED,
    MODEL_COLUMNS,
    Parts,
    ResultTable,
    interval,
    number,
    plus_minus,
    share,
    words,
)
from depool_ray.report.figures import score_figures
from depool_ray.report.run_view import RunView, paged
from depool_ray.report.wording import listed, metric_name

INTERVALS = "Each interval is for its row alone, and does not allow for picking the highest."
SOURCE_TITLES = {"interaction": "Backbone x head", "model_by_fold": "Model x fold"}


def scores(study: RunView) -> Parts:
    """Yield the scores as DEPOOL's Tables I to III and its Figure 4 lay them out."""
    task = study.task
    second = task.default_selection
    main, main_interval = metric_name(task.main_metric), interval(task.main_metric)
    for axis, others, layout in (("head", "backbones", "I"), ("backbone", "heads", "II")):
        note = (
            f"Over {others}, seeds and folds, laid out as DEPOOL's Table {layout}. First is how "
            f"often each has the best {main} when speakers are resampled. {INTERVALS}"
        )
        resampled = study.evidence.scores[study.evidence.scores["by"] == axis]
        resampled = resampled.rename(columns={"name": axis})
        yield ResultTable(
            f"by-{axis}",
            f"Mean scores by {axis}",
            f"{note} {task.words.about_metrics}".strip(),
            _with_intervals(means(study.done, [axis], task), resampled, [axis]),
            {axis.title(): words(axis)}
            | {metric_name(metric): number(metric) for metric in task.metrics}
            | {f"{main}, 95%": main_interval, "First": share(f"{task.main_metric}_first")}
            | {"Collapsed": COLLAPSED},
            study.where,
        )
    if study.models["seeds"].max() > 1:
        note = study.figure_note(
            f"Mean {metric_name(second)}, and one standard deviation over seeds either side, as in "
            "DEPOOL's Figure 4 and, for themes, Figure 3 of Senn et al."
        )
        cells = study.drawn(study.models.assign(spread=study.models[f"{second}_seed_sd"]))
        draw = partial(score_figures.spreads, task)
        yield from paged("seed-spread", "Spread over seeds", note, draw, study.panels(cells), 6)
    columns = dict(MODEL_COLUMNS)
    for metric in task.metrics:
        has_spread = metric in study.metrics
        cell = plus_minus(metric, f"{metric}_seed_sd") if has_spread else number(metric)
        columns[metric_name(metric)] = cell
    yield ResultTable(
        "by-model",
        "Each model over seeds",
        "Mean ± standard deviation over seeds, with each seed's folds averaged first, laid out as "
        f"DEPOOL's Table III. {INTERVALS}",
        _with_intervals(study.models, study.evidence.cells, MODEL),
        columns | {f"{main}, 95%": main_interval, "Collapsed": COLLAPSED},
        study.where,
    )


def _with_intervals(table: pd.DataFrame, resampled: pd.DataFrame, axes: list[str]) -> pd.DataFrame:
    keys = [*SETTING, *axes]
    added = [name for name in resampled if name.endswith(("_low", "_high", "_first"))]
    return table.merge(resampled[keys + added], "left", keys)


def variance(study: RunView) -> Parts:
    """Yield the split of the scores' variance into backbone, head, fold and seed."""
    split = variance_split(study.done, study.task)
    if split.empty:
        return
    yield ResultTable(
        "variance",
        "What the scores vary with",
        "Shares of the sum of squares over trials. Seed is what differs between reruns of one "
        "model on one fold. With one seed, that is part of model x fold.",
        split,
        {"Metric": words(lambda row: metric_name(row["metric"])), "SD over trials": number("sd")}
        | {SOURCE_TITLES.get(source, source.title()): share(source) for source in SOURCES},
        study.where,
    )
    tuned, not_tuned = by_asr_fine_tuning(study.plan.backbones)
    if tuned and not_tuned:
        yield (
            "The backbones differ in fine-tuning for speech recognition (ASR). Trained on "
            f"transcripts: {listed(tuned, 10)}. Not trained on them: {listed(not_tuned, 10)}. Such "
            "training pushes the upper layers towards the words and away from the voice, so a gap "
            "between the two kinds need not come from their architecture or size."
        )
