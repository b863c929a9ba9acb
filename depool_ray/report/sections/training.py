"""What training did: collapse, the choice of epoch, the layers, and what a search picked."""

from functools import partial

import pandas as pd

from depool_ray.analysis.robustness.training import (
    layer_curve,
    layer_use,
    optimism,
    search_picks,
)
from depool_ray.report.blocks import (
    COLLAPSED,
    MODEL_COLUMNS,
    Figure,
    Parts,
    ResultTable,
    between,
    interval,
    number,
    out_of,
    whole,
    words,
)
from depool_ray.report.figures import result_figures, score_figures
from depool_ray.report.run_view import RunView, paged
from depool_ray.report.wording import metric_name, percent

WILSON = "95% Wilson intervals, which are optimistic since trials share speakers."


def collapse_rates(study: RunView) -> Parts:
    """Yield the collapse rates by head, backbone, corpus and condition."""
    if not study.done["collapsed"].any():
        return
    yield study.task.words.about_collapse
    yield "A trial that does not collapse may still have learned nothing."
    note = WILSON
    if study.done["corpus"].nunique() > 1:
        note += " Rates by head, backbone and condition take all corpora together."
    yield Figure(
        "collapse-rates",
        "Collapse by head and by backbone",
        study.figure_note(f"As in DEPOOL's Figures 2 and 3. Lines are {note}"),
        partial(score_figures.collapse_rates, study.drawn(study.collapse)),
    )
    columns = {
        "Collapsed": COLLAPSED,
        "Rate": interval("rate", "low", "high", percent),
        "Near-collapse rate": interval("near_rate", "near_low", "near_high", percent),
        "Test speakers": between("fewest_test_speakers", "most_test_speakers"),
    }
    by_name = {"By": words("by"), "Name": words("name"), **columns}
    yield ResultTable(
        "collapse", "Collapse rates", f"With {note}", study.collapse, by_name, study.where
    )


def inside_the_models(study: RunView) -> Parts:
    """Yield the layer weights, and what a search picked."""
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
    layers = layer_use(study.results, study.done)
    if layers.empty:
        return
    yield ResultTable(
        "layers",
        "Each layer's weight and scale",
        "Means over trials, at the chosen epoch. Scale is the root mean square of the training "
        "speakers' mean raw features. Unless features are standardized, a layer of large scale "
        "dominates the mix whatever its weight. Learned weights often stay flat: set training."
        "layers to each to score every layer alone.",
        layers,
        {
            "Backbone": words("backbone"),
            "Layer": whole("layer"),
            "Weight": number("weight", 4),
            "SD": number("weight_sd", 4),
            "Scale": lambda row: "n/a" if pd.isna(row["scale"]) else f"{row['scale']:.4g}",
        },
        study.where,
    )


def layer_curves(study: RunView) -> Parts:
    """Yield the score of each layer alone, where the grid sweeps over them."""
    curve = layer_curve(study.plan, study.models)
    if curve.empty:
        return
    panels = {}
    for names, cells in curve.groupby(["corpus", "sweep", "backbone"], sort=False):
        if cells["layer"].nunique() > 1:
            panels[", ".join(filter(None, names))] = cells
    note = (
        "Means over seeds and folds. Layer 0 is the input to the first Transformer block. The "
        "highest point was found on test speakers, so quote the best model's corrected "
        "score instead."
    )
    draw = partial(result_figures.layer_curves, study.task)
    yield from paged("layer-curve", "Score by layer", note, draw, panels, most=6)
    yield ResultTable(
        "by-layer",
        "Each layer's scores",
        note,
        curve,
        MODEL_COLUMNS
        | {"Layer": whole("layer")}
        | {metric_name(metric): number(metric) for metric in study.metrics}
        | {"Collapsed": COLLAPSED},
        lambda row: study.where({"corpus": row["corpus"], "condition": row["sweep"] or None}),
        folded=True,
    )
