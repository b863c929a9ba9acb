"""What training did: the choice of epoch, what a search picked, and the layers."""

from collections import Counter

import numpy as np
import pandas as pd

from depool_ray.analysis.results import Results
from depool_ray.analysis.scores.summaries import MODEL, SETTING
from depool_ray.plan.stored import StoredPlan


def networks_trained_here(results: Results, done: pd.DataFrame) -> pd.DataFrame:
    """Return the trials that trained over epochs: neither the linear head's nor a transfer's."""
    plan = results.stored_plan
    heads = [name for name, head in plan.heads.items() if head.is_network]
    return done[done["head"].isin(heads) & done["corpus"].isin(list(results.own_corpora))]


def optimism(results: Results, done: pd.DataFrame) -> pd.DataFrame:
    """Return what picking the epoch on the test speakers would have gained, in F1 or RMSE."""
    metric = results.task.default_selection
    trials = networks_trained_here(results, done).dropna(subset="optimism_gap")
    groups = trials.groupby([*SETTING, "head"], sort=False)
    table = groups[[metric]].mean()
    table["gap"] = groups["optimism_gap"].mean()
    table["largest_gap"] = groups["optimism_gap"].max()
    direction = -1 if metric in results.task.lower_is_better else 1
    table[f"best_epoch_{metric}"] = table[metric] + direction * table["gap"]
    return table.reset_index()


def layer_use(results: Results, done: pd.DataFrame) -> pd.DataFrame:
    """Return each layer's mean weight and scale. Their product is what it adds to the mix."""
    keys = [*SETTING, "backbone"]
    trained = networks_trained_here(results, done)
    trained = trained.loc[
        [bool(results.trial_results[key].layer_weights) for key in trained["key"]]
    ]
    frames = []
    for names, trials in trained.groupby(keys, sort=False):
        stored = [results.trial_results[key] for key in trials["key"]]
        # [trials, layers]
        weights = np.array([result.layer_weights for result in stored], float)
        scales = np.array([result.layer_scales for result in stored], float)
        columns = {
            "layer": range(weights.shape[1]),
            "weight": weights.mean(0),
            "weight_sd": weights.std(0),
            "scale": scales.mean(0),
        }
        frames.append(pd.DataFrame(dict(zip(keys, names, strict=True)) | columns))
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()


def search_picks(done: pd.DataFrame) -> pd.DataFrame:
    """Count how often the validation speakers picked each candidate of a search."""
    searched = done.dropna(subset="chosen")
    keys = [*SETTING, "head"]
    table = searched.groupby([*keys, "chosen"], sort=False).size().rename("picked").reset_index()
    return table.assign(trials=table.groupby(keys)["picked"].transform("sum"))


def layer_sweeps(plan: StoredPlan) -> dict[tuple[str, str], tuple[str, int]]:
    """Return the sweep and the layer of each condition and kind that `layers: each` made.

    They are named `layer-N`, where the sweep's own name is empty, or `SWEEP/layer-N`.
    """
    found = {}
    for condition, recipes in plan.recipes.items():
        sweep, _, last = condition.rpartition("/")
        for kind, recipe in recipes.items():
            if isinstance(recipe.layers, int) and last == f"layer-{recipe.layers}":
                found[condition, str(kind)] = sweep, recipe.layers
    sizes = Counter(sweep for sweep, _ in found.values())
    return {setting: place for setting, place in found.items() if sizes[place[0]] > 1}


def layer_curve(plan: StoredPlan, cells: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of `cells` that belong to a sweep, with their `sweep` and `layer`."""
    rows = [(*setting, *place) for setting, place in layer_sweeps(plan).items()]
    sweeps = pd.DataFrame(rows, columns=["condition", "kind", "sweep", "layer"])
    swept = cells.join(sweeps.set_index(["condition", "kind"]), ["condition", "kind"], how="inner")
    return swept.sort_values(["sweep", "corpus", *MODEL, "layer"])


def conditions_left_to_the_curve(plan: StoredPlan, done: pd.DataFrame) -> set[str]:
    """Return the conditions of each sweep but its middle layer, which stands for it elsewhere.

    The middle one is taken, and not the best, so that no figure shows a score chosen on test.
    """
    others: set[str] = set()
    for _, swept in layer_curve(plan, done).groupby("sweep"):
        middle = swept["layer"].quantile(0.5, interpolation="lower")
        others.update(swept.loc[swept["layer"] != middle, "condition"])
    return others
