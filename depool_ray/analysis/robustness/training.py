"""What training did: why trials collapsed, their curves, and the use and the scores of layers."""

from collections import Counter

import numpy as np
import pandas as pd

from depool_ray.analysis.results import Results
from depool_ray.analysis.scores.summaries import MODEL, SETTING, with_source
from depool_ray.plan.stored import StoredPlan
from depool_ray.tasks import Task


def collapse_causes(results: Results, answers: pd.DataFrame) -> pd.DataFrame:
    """Count, per setting, what its collapsed trials did."""
    task = results.task
    collapsed = answers[answers["collapsed"]]
    rows = []
    for trial in collapsed.to_dict("records"):
        causes = task.collapse_causes(trial["targets"], trial)
        rows.append(causes | {"in_every_epoch": _always_collapsed(results, trial["key"])})
    counts = pd.DataFrame(rows, collapsed.index)
    groups = collapsed.assign(**counts).groupby(SETTING, sort=False)
    table = groups[["collapsed", *counts]].sum()
    table[task.main_metric] = groups[task.main_metric].mean()
    table["epoch"] = groups["epoch"].median()
    return table.reset_index()


def networks_trained_here(results: Results, done: pd.DataFrame) -> pd.DataFrame:
    """Return the trials that trained over epochs: neither the linear head's nor a transfer's."""
    plan = results.stored_plan
    heads = [name for name, head in plan.heads.items() if head.is_network]
    return done[done["head"].isin(heads) & done["corpus"].isin(list(results.own_corpora))]


def curve_names(task: Task) -> tuple[str, ...]:
    """Return the entries of a trial's history that are drawn."""
    return "loss", f"test_{task.main_metric}", "gradient_norm", "embedding_variance"


def training_curves(results: Results, done: pd.DataFrame) -> pd.DataFrame:
    """Return quartiles per epoch, for collapsed trials and the rest. Themes are taken together."""
    keys = ["source", "condition", "kind", "collapsed"]
    trained = with_source(networks_trained_here(results, done), results)
    frames = []
    for names, trials in trained.groupby(keys, sort=False):
        histories = [results.trial_results[key].history for key in trials["key"]]
        for curve in curve_names(results.task):
            # [trials, epochs]
            values = pd.DataFrame([history.get(curve, []) for history in histories], dtype=float)
            if values.empty:
                continue
            quartiles = values.where(np.isfinite(values)).quantile([0.25, 0.5, 0.75]).to_numpy()
            columns = dict(zip(keys, names, strict=True))
            columns |= {"trials": len(trials), "curve": curve, "epoch": values.columns + 1}
            columns |= dict(zip(("low", "median", "high"), quartiles, strict=True))
            frames.append(pd.DataFrame(columns))
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()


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


def parameter_counts(done: pd.DataFrame) -> pd.DataFrame:
    """Return each head's size as a range, since it depends on the backbone's width."""
    sizes = done.groupby(["kind", "head"], sort=False).agg(
        head_parameters_min=("head_parameters", "min"),
        head_parameters_max=("head_parameters", "max"),
        parameters_min=("parameters", "min"),
        parameters_max=("parameters", "max"),
    )
    return sizes.reset_index()


def search_picks(done: pd.DataFrame) -> pd.DataFrame:
    """Count how often the validation speakers picked each candidate of a search."""
    searched = done.dropna(subset="chosen")
    keys = [*SETTING, "head"]
    table = searched.groupby([*keys, "chosen"], sort=False).size().rename("picked").reset_index()
    return table.assign(trials=table.groupby(keys)["picked"].transform("sum"))


def _always_collapsed(results: Results, key: str) -> bool:
    name = results.task.collapse_score
    curve = results.trial_results[key].history.get(f"test_{name}", [])
    return bool(curve) and all(results.task.is_collapsed({name: value}) for value in curve)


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
