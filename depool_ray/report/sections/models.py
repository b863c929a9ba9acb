"""Inside the models: layer weights and sizes."""

import pandas as pd

from depool_ray.analysis.diagnosis import layer_use, parameter_counts
from depool_ray.report import training_figures
from depool_ray.report.blocks import Blocks, Table, between, number, whole, words
from depool_ray.report.study import Study, paged


def layers_and_sizes(study: Study) -> Blocks:
    layers = layer_use(study.results, study.done)
    if layers.empty:
        yield "Only speech models weigh their layers, and none has finished in this run."
    else:
        note = (
            "Means over trials, at the chosen epoch. Scale is the root mean square of the "
            "training speakers' mean raw features. Unless features are standardized, a layer of "
            "large scale dominates the mix whatever its weight."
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
            {"Backbone": words("backbone"), "Layer": whole("layer"), "Weight": number("weight", 4)}
            | {"SD": number("weight_sd", 4), "Scale": lambda row: f"{row['scale']:.4g}"},
            study.where,
            folded=True,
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
