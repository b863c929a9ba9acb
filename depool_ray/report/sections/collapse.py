"""How often trials collapse, why, and whether averaging helps."""

from functools import partial

from depool_ray.analysis.averaging import SINGLE, averaging_effects
from depool_ray.analysis.budget import DESCRIPTIVE
from depool_ray.analysis.diagnosis import GOOD_RANKING, collapse_causes, training_curves
from depool_ray.report import training_figures
from depool_ray.report.blocks import (
    COLLAPSED,
    Blocks,
    Cell,
    Figure,
    Row,
    Table,
    between,
    interval,
    number,
    share,
    whole,
    words,
)
from depool_ray.report.study import Study
from depool_ray.report.wording import metric_name, percent
from depool_ray.tasks import BINARY, binary, severity

WILSON = "95% Wilson intervals, which are optimistic since trials share speakers."
MEANINGS = {
    "binary": "A trial has collapsed when it gives every test speaker the same label, and nearly "
    f"collapsed when at least {binary.NEAR_COLLAPSE:.0%} get one label. Both are likelier on a "
    "small test set.",
    "severity": "A trial has collapsed when its predictions are nearly constant: their standard "
    f"deviation is under {severity.COLLAPSE:.0%} of the true scores'. Under "
    f"{severity.NEAR_COLLAPSE:.0%}, it has nearly collapsed.",
}
BINARY_CAUSES: dict[str, Cell] = {
    "All positive": whole("all_positive"),
    "All negative": whole("all_negative"),
    "Threshold failure": whole("threshold_failures"),
    "By chance": number("good_by_chance", 1),
    "No signal": whole("no_signal"),
}


def rates(study: Study) -> Blocks:
    """Yield the collapse rates by head, backbone, corpus and condition."""
    meaning = MEANINGS[study.task.name]
    yield f"{meaning} A trial that does not collapse may still have learned nothing."
    note = WILSON
    if study.done["corpus"].nunique() > 1:
        note += " Rates by head, backbone and condition take all corpora together."
    yield Figure(
        "collapse-rates",
        "Collapse by head and by backbone",
        study.figure_note(f"As in DEPOOL's Figures 2 and 3. Lines are {note}"),
        partial(training_figures.collapse_rates, study.drawn(study.collapse)),
    )
    columns = {
        "Collapsed": COLLAPSED,
        "Rate": interval("rate", "low", "high", percent),
        "Near-collapse rate": interval("near_rate", "near_low", "near_high", percent),
        "Test speakers": between("fewest_test_speakers", "most_test_speakers"),
    }
    totals = study.collapse[study.collapse["by"] == "all"]
    if len(totals) > 1:
        by_condition = {"Condition": words("condition"), **columns}
        title = "Collapse by condition"
        yield Table("collapse-by-condition", title, f"With {note}", totals, by_condition)
    by_name = {"By": words("by"), "Name": words("name"), **columns}
    yield Table("collapse", "Collapse rates", f"With {note}", study.collapse, by_name, study.where)


def causes(study: Study) -> Blocks:
    """Yield what the collapsed trials did, and the training curves."""
    if study.done["collapsed"].any():
        yield from _collapsed_trials(study)
    else:
        yield "No trial collapsed, so there is no cause to look for."
    yield from study.figures(
        "training-curves",
        "Training curves",
        "Median and quartiles over trials, with all backbones, neural heads and themes together. "
        "The gradient norm is taken before clipping. Embedding variance is that of the pooled "
        "vector across test speakers: near zero, the head gives everyone the same vector.",
        partial(training_figures.curves, study.task),
        training_curves(study.results, study.done),
        most=4,
    )


def averaging(study: Study) -> Blocks:
    """Yield the scores of predictions averaged over seeds and over backbones."""
    table = averaging_effects(study.results, study.done)
    if table.empty:
        yield "No head has finished with two seeds or backbones, so there is nothing to average."
        return
    yield (
        "Senn et al. found ensembles steadier than their members on text. Here the stored "
        "predictions of every seed or backbone are averaged, so no member is chosen on test "
        "results. Set each average's collapse and spread beside those of the single trials."
    )
    for axis in ("seed", "backbone"):
        if study.done[axis].nunique() == 1:
            yield f"With one finished {axis}, there is no average over {axis}s."
    main, second = study.metrics
    title = metric_name(second)
    yield Table(
        "averaging",
        "Averaged predictions",
        f"Spread is the standard deviation of {title} between the predictors tested on one fold. "
        f"The change in {title} from single trials has a 95% interval. {DESCRIPTIVE}",
        table,
        {
            "Averaged over": words(_averaged_over),
            "Predictors": whole("predictors"),
            "Collapsed": share("collapse_rate"),
            "Spread": number(f"{second}_sd_within_fold"),
            metric_name(main): number(main),
            title: number(second),
            f"Change in {title}": interval(f"{second}_gain"),
        },
        study.where,
    )


def _averaged_over(row: Row) -> str:
    return "nothing (single trials)" if row["over"] == SINGLE else row["over"]


def _collapsed_trials(study: Study) -> Blocks:
    note = "A trial that was not collapsed in every epoch owes its collapse to the choice of epoch."
    columns = {"Setting": words(study.where), "Collapsed": whole("collapsed")}
    if study.task is BINARY:
        yield (
            f"A collapsed trial whose AUC is still at least {GOOD_RANKING} ranked the speakers "
            "well and misplaced its threshold. Below that, it shows no clear signal. On a small "
            "test set some trials reach that AUC by luck, so compare the count with chance."
        )
        note += " By chance is the number of threshold failures that random answers would give."
        columns |= BINARY_CAUSES
    main = study.task.main_metric
    columns[f"Mean {metric_name(main)}"] = number(main, 2)
    columns |= {"In every epoch": whole("in_every_epoch"), "Median epoch": whole("epoch")}
    table = collapse_causes(study.results, study.done)
    yield Table("collapse-causes", "What the collapsed trials did", note, table, columns)
