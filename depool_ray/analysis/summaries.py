"""Means, spreads and collapse rates of finished trials. Failed and missing ones never count."""

from statistics import NormalDist

import numpy as np
import pandas as pd

from depool_ray.analysis.results import Results

# What is never pooled silently. Speech and text differ in their heads, speakers and protocol.
SETTING = ["corpus", "condition", "kind"]
MODEL = ["backbone", "head"]
PAPER_METRICS = ["accuracy", "f1", "auc", "sensitivity", "specificity", "utility"]
COLLAPSE_COLUMNS = [
    *["condition", "by", "name", "trials", "collapsed", "rate", "low", "high", "near_collapsed"],
    *["near_rate", "near_low", "near_high", "fewest_test_speakers", "most_test_speakers"],
    *["selection", "synthetic"],
]


def finished(trials: pd.DataFrame) -> pd.DataFrame:
    done = trials[trials["status"] == "done"]
    return done.astype({"collapsed": bool, "near_collapsed": bool})


def wilson(hits: int, total: int) -> tuple[float, float]:
    z = NormalDist().inv_cdf(0.975)
    centre = (hits + z**2 / 2) / (total + z**2)
    reach = z * np.sqrt(hits * (total - hits) / total + z**2 / 4) / (total + z**2)
    return (centre - reach if hits else 0.0), (centre + reach if hits < total else 1.0)


def selections(trials: pd.DataFrame) -> str:
    return ", ".join(trials["selection"].unique())


def marked(frame: pd.DataFrame, results: Results) -> pd.DataFrame:
    """`frame` with each row's `selection` and `synthetic`, so that it keeps them when copied."""
    trials = with_source(results.trials, results)
    keys = [key for key in ("source", "corpus") if key in frame]
    keys += [key for key in ("kind", "backbone") if key in frame][:1]
    if frame.empty or not keys:
        marks = {"selection": selections(trials), "synthetic": bool(trials["synthetic"].any())}
        return frame.assign(**{name: mark for name, mark in marks.items() if name not in frame})
    kinds = trials[[*keys, "selection", "synthetic"]].drop_duplicates().groupby(keys, sort=False)
    table = kinds.agg(
        selection=("selection", lambda names: ", ".join(names.unique())),
        synthetic=("synthetic", "any"),
    )
    return frame.join(table[[name for name in table if name not in frame]], on=keys)


def means(done: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """DEPOOL's Tables I and II: per-trial metrics, averaged."""
    groups = done.groupby([*SETTING, *by], sort=False)
    table = groups[PAPER_METRICS].mean()
    return table.assign(trials=groups.size(), collapsed=groups["collapsed"].sum()).reset_index()


def over_seeds(done: pd.DataFrame) -> pd.DataFrame:
    """Per model, the mean and sample standard deviation over seeds of the mean over folds."""
    metrics = ["f1", "auc", "sensitivity", "specificity"]
    keys = [*SETTING, *MODEL]
    # A seed that lacks a fold would pass the folds' spread off as the seeds'.
    folds = done.groupby(keys)["fold"].transform("nunique")
    whole = done[done.groupby([*keys, "seed"])["fold"].transform("size") == folds]
    per_seed = whole.groupby([*keys, "seed"], sort=False)[metrics].mean().groupby(keys, sort=False)
    groups = done.groupby(keys, sort=False)
    table = groups[metrics].mean().join(per_seed.std().add_suffix("_seed_sd"))
    counts = groups.agg(
        seeds=("seed", "nunique"), trials=("seed", "size"), collapsed=("collapsed", "sum")
    )
    return table.join(counts).reset_index()


def robustness(results: Results) -> pd.DataFrame:
    """Per head: its mean over backbones, its spread over seeds and its worst backbone."""
    rows = []
    keys = [*SETTING, "head"]
    for names, models in over_seeds(finished(results.trials)).groupby(keys, sort=False):
        row = dict(zip(keys, names, strict=True))
        for metric in ("f1", "auc"):
            worst = models.sort_values(metric, kind="stable").iloc[0]
            row[f"{metric}_mean"] = np.average(models[metric], weights=models["trials"])
            row[f"{metric}_seed_sd"] = models[f"{metric}_seed_sd"].mean()
            row[f"{metric}_worst"] = worst[metric]
            row[f"{metric}_worst_backbone"] = worst["backbone"]
        rows.append(row | models[["trials", "collapsed"]].sum().to_dict())
    parts = ("mean", "seed_sd", "worst", "worst_backbone")
    scores = [f"{metric}_{part}" for metric in ("f1", "auc") for part in parts]
    return marked(pd.DataFrame(rows, columns=[*keys, *scores, "trials", "collapsed"]), results)


def collapse_rate(done: pd.DataFrame) -> dict[str, float]:
    total, hits, near = len(done), int(done["collapsed"].sum()), int(done["near_collapsed"].sum())
    return {
        "trials": total,
        "collapsed": hits,
        "near_collapsed": near,
        **dict(zip(("rate", "low", "high"), (hits / total, *wilson(hits, total)), strict=True)),
        "near_rate": near / total,
        **dict(zip(("near_low", "near_high"), wilson(near, total), strict=True)),
        "fewest_test_speakers": int(done["test_speakers"].min()),
        "most_test_speakers": int(done["test_speakers"].max()),
    }


def collapse(results: Results) -> pd.DataFrame:
    rows = [
        {"condition": condition, "by": by, "name": name, **collapse_rate(part)}
        | {"selection": selections(part), "synthetic": bool(part["synthetic"].any())}
        for condition, done in finished(results.trials).groupby("condition", sort=False)
        for by in ("all", "corpus", "backbone", "head")
        for name, part in done.assign(all="all").groupby(by, sort=False)
    ]
    return pd.DataFrame(rows, columns=COLLAPSE_COLUMNS)


def with_source(trials: pd.DataFrame, results: Results) -> pd.DataFrame:
    """Adds each corpus's name in the grid, which its themes share, and its theme."""
    corpora = results.plan["corpora"]
    return trials.assign(
        source=[corpora[name]["source"] for name in trials["corpus"]],
        theme=[corpora[name]["theme"] for name in trials["corpus"]],
    )
