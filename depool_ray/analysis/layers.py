"""The conditions that `layers: each` makes, and the curve of scores over them."""

import pandas as pd

from depool_ray.analysis.summaries import MODEL
from depool_ray.plan.stored import StoredPlan


def layer_sweeps(plan: StoredPlan) -> dict[str, dict[str, int]]:
    """Return, for each condition that was swept, the layer of each condition made from it.

    They are named `layer-N`, where the sweep's own name is empty, or `CONDITION/layer-N`.
    """
    sweeps: dict[str, dict[str, int]] = {}
    for condition, recipes in plan.recipes.items():
        layer = recipes["speech"].layers if "speech" in recipes else None
        sweep, _, last = condition.rpartition("/")
        if isinstance(layer, int) and last == f"layer-{layer}":
            sweeps.setdefault(sweep, {})[condition] = layer
    return {sweep: layers for sweep, layers in sweeps.items() if len(layers) > 1}


def layer_curve(plan: StoredPlan, cells: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of `cells` that belong to a sweep, with their `sweep` and `layer`."""
    parts = []
    for sweep, layers in layer_sweeps(plan).items():
        swept = cells[cells["condition"].isin(list(layers)) & (cells["kind"] == "speech")]
        part = swept.assign(sweep=sweep, layer=swept["condition"].map(layers))
        parts.append(part.sort_values(["corpus", *MODEL, "layer"]))
    return pd.concat(parts, ignore_index=True) if parts else cells.iloc[:0]


def conditions_left_to_the_curve(plan: StoredPlan, done: pd.DataFrame) -> set[str]:
    """Return the conditions of each sweep but its middle layer, which stands for it elsewhere.

    The middle one is taken, and not the best, so that no figure shows a score chosen on test.
    """
    others: set[str] = set()
    speech = done.loc[done["kind"] == "speech", "condition"]
    for layers in layer_sweeps(plan).values():
        swept = speech[speech.isin(list(layers))]
        if len(swept):
            middle = swept.map(layers).quantile(0.5, interpolation="lower")
            others.update(name for name, layer in layers.items() if layer != middle)
    return others
