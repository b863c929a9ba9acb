"""What training did: collapse and its causes, averaging, the choice of epoch, layers and sizes."""

from functools import partial

import pandas as pd

from depool_ray.analysis.budget import DESCRIPTIVE
from depool_ray.analysis.robustness.spread import SINGLE, averaging_effects
from depool_ray.analysis.robustness.training import (
    collapse_causes,
    layer_use,
    optimism,
    parameter_counts,
    search_picks,
    training_curves,
)
from depool_ray.report.blocks import (
    COLLAPSED,
    Column,
    Figure,
    Parts,
    ResultTable,
    TableRow,
    between,
    interval,
    number,
    out_of,
    share,
    whole,
    words,
)
from depool_ray.report.figures import training_figures
from depool_ray.report.run_view import RunView, paged
from depool_ray.report.wording import metric_name, percent
from depool_ray.tasks.binary import GOOD_RANKING

WILSON = "95% Wilson intervals, which are optimistic since trials share speakers."
# The columns that a task's `collapse_causes` may give.
CAUSES: dict[str, Column] = {
    "All positive": whole("all_positive"),
    "All negative": whole("all_negative"),
    "Threshold failure": whole("threshold_failures"),
    "By chance": number("good_by_chance", 1),
    "No signal": whole("no_signal"),
}


def collapse_rates(study: RunView) -> Parts:
    """Yield the collapse rates by head, backbone, corpus and condition."""
    yield study.task.words.about_collapse
    yield "A trial that does not collapse may still have learned nothing."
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
        yield ResultTable("collapse-by-condition", title, f"With {note}", totals, by_condition)
    by_name = {"By": words("by"), "Name": words("name"), **columns}
    yield ResultTable(
        "collapse", "Collapse rates", f"With {note}", study.collapse, by_name, study.where
    )


def averaging(study: RunView) -> Parts:
    """Yield the scores of predictions averaged over seeds and over backbones."""
    table = averaging_effects(study.results, study.done)
    if table.empty:
        return
    yield (
        "Senn et al. found ensembles steadier than their members on text. Here the stored "
        "predictions of every seed or backbone are averaged, so no member is chosen on test "
        "results. Set each average's collapse and spread beside those of the single trials."
    )
    main, second = study.metrics
    title = metric_name(second)
    yield ResultTable(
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


def _averaged_over(row: TableRow) -> str:
    return "nothing (single trials)" if row["over"] == SINGLE else row["over"]


def why_they_collapse(study: RunView) -> Parts:
    """Yield what the collapsed trials did."""
    if not study.done["collapsed"].any():
        return
    table = collapse_causes(study.results, study.done)
    note = "A trial that was not collapsed in every epoch owes its collapse to the choice of epoch."
    columns = {"Setting": words(study.where), "Collapsed": whole("collapsed")}
    if "threshold_failures" in table:
        yield (
            f"A collapsed trial whose AUC is still at least {GOOD_RANKING} ranked the speakers "
            "well and misplaced its threshold. Below that, it shows no clear signal. On a small "
            "test set some trials reach that AUC by luck, so compare the count with chance."
        )
        note += " By chance is the number of threshold failures that random answers would give."
        columns |= CAUSES
    main = study.task.main_metric
    columns[f"Mean {metric_name(main)}"] = number(main, 2)
    columns |= {"In every epoch": whole("in_every_epoch"), "Median epoch": whole("epoch")}
    yield ResultTable("collapse-causes", "What the collapsed trials did", note, table, columns)


def inside_the_models(study: RunView) -> Parts:
    """Yield the training curves, the layer weights, what a search picked, and the sizes."""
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
    yield from _layer_weights(study)
    picks = search_picks(study.done)
    if len(picks):
        yield ResultTable(
            "search",
            "What the search picked",
            "In each fold and seed, the validation speakers picked one candidate. No other "
            "candidate's test score is reported.",
            picks,
            {"Head": words("head"), "Pick": words("chosen"), "Trials": out_of("picked", "trials")},
            study.where,
        )
    yield ResultTable(
        "parameters",
        "Trained parameters",
        "The whole model's count depends on the backbone.",
        parameter_counts(study.done),
        {
            "Head": words("head"),
            "In the head": between("head_parameters_min", "head_parameters_max"),
            "In the whole model": between("parameters_min", "parameters_max"),
        },
    )


def optimism_gap(study: RunView) -> Parts:
    """Yield what picking the epoch on test speakers would have gained."""
    table = optimism(study.results, study.done)
    if table.empty:
        return
    metric = study.task.default_selection
    yield ResultTable(
        "optimism-gap",
        "What picking the epoch on test speakers would add",
        f"The gap is how much better a trial's best test {metric_name(metric)} over all epochs is "
        "than the one it reports. It is found afterwards, and never feeds the choice of epoch.",
        table,
        {
            "Head": words("head"),
            f"Reported {metric_name(metric)}": number(metric),
            "Best epoch": number(f"best_epoch_{metric}"),
            "Mean gap": number("gap"),
            "Largest gap": number("largest_gap"),
        },
        study.where,
    )


def _layer_weights(study: RunView) -> Parts:
    layers = layer_use(study.results, study.drawn(study.done))
    if layers.empty:
        return
    note = study.figure_note(
        "Means over trials, at the chosen epoch. Scale is the root mean square of the training "
        "speakers' mean raw features. Unless features are standardized, a layer of large scale "
        "dominates the mix whatever its weight. Learned weights often stay flat: set training."
        "layers to each to score every layer alone."
    )
    named = pd.concat(part.assign(setting=name) for name, part in study.panels(layers).items())
    panels = dict(iter(named.groupby("backbone", sort=False)))
    title = "Layer weights and scales"
    yield from paged("layer-weights", title, note, training_figures.layers, panels, most=6)
    yield ResultTable(
        "layers",
        "Each layer's weight and scale",
        note,
        layers,
        {
            "Backbone": words("backbone"),
            "Layer": whole("layer"),
            "Weight": number("weight", 4),
            "SD": number("weight_sd", 4),
            "Scale": lambda row: "n/a" if pd.isna(row["scale"]) else f"{row['scale']:.4g}",
        },
        study.where,
        folded=True,
    )
