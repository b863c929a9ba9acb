"""Inside the models: layer weights, searched options, sizes, and the choice of epoch."""

import pandas as pd

from depool_ray.analysis.diagnosis import layer_use, optimism, parameter_counts, search_picks
from depool_ray.report import training_figures
from depool_ray.report.blocks import Blocks, Table, between, number, out_of, whole, words
from depool_ray.report.study import Study, paged
from depool_ray.report.wording import metric_name


def inside_the_models(study: Study) -> Blocks:
    """Yield the learned layer weights, what a search picked, and the number of parameters."""
    yield from _layer_weights(study)
    picks = search_picks(study.done)
    if len(picks):
        yield Table(
            "search",
            "What the search picked",
            "In each fold and seed, the validation speakers picked one candidate. No other "
            "candidate's test score is reported.",
            picks,
            {"Head": words("head"), "Pick": words("chosen"), "Trials": out_of("picked", "trials")},
            study.where,
        )
    yield Table(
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


def optimism_gap(study: Study) -> Blocks:
    """Yield what picking the epoch on test speakers would have gained."""
    if study.plan.protocol == "paper":
        yield "The paper protocol holds out no validation speakers, so the gap is unknown."
        return
    table = optimism(study.results, study.done)
    if table.empty:
        return
    metric = study.task.default_selection
    yield Table(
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


def _layer_weights(study: Study) -> Blocks:
    layers = layer_use(study.results, study.drawn(study.done))
    if layers.empty:
        yield "Only neural heads for speech weigh their layers, and none has finished in this run."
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
    yield Table(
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
