"""Means, spreads and collapse rates of finished trials. Failed and missing ones never count."""

from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from depool_ray.analysis.results import Results
from depool_ray.tasks import Task

# What is never pooled silently. Speech and text differ in their heads, speakers and protocol.
SETTING = ["corpus", "condition", "kind"]
MODEL = ["backbone", "head"]
TableRow = dict[str, Any]
COLLAPSE_COLUMNS = [
    *["condition", "by", "name", "trials", "collapsed", "rate", "low", "high", "near_collapsed"],
    *["near_rate", "near_low", "near_high", "fewest_test_speakers", "most_test_speakers"],
    *["selection", "synthetic"],
]


def finished(trials: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of the trials that are done."""
    done = trials[trials["status"] == "done"]
    return done.astype({"collapsed": bool, "near_collapsed": bool})


def with_source(trials: pd.DataFrame, results: Results) -> pd.DataFrame:
    """Add each corpus's name in the grid (`source`), which its themes share, and its `theme`."""
    corpora = results.stored_plan.corpora
    names = trials["corpus"].tolist()
    return trials.assign(
        source=[corpora[name].source for name in names],
        theme=[corpora[name].theme for name in names],
    )


def marked(frame: pd.DataFrame, results: Results) -> pd.DataFrame:
    """Add each row's `selection` and `synthetic`, so that it keeps them when copied elsewhere."""
    lacking = [mark for mark in ("selection", "synthetic") if mark not in frame]
    if not lacking:
        return frame
    columns = ["corpus", "kind", "backbone", "selection", "synthetic"]
    trials = with_source(results.trials[columns].drop_duplicates(), results)
    # A row may name a corpus of the grid, for all its themes.
    trials = pd.concat([trials, trials.assign(corpus=trials["source"])])
    keys = []
    for key in ("source", "corpus", "kind", "backbone"):
        # A problem has a `kind` too, but it is not one of the trials' kinds.
        if key in frame and frame[key].isin(trials[key].unique()).any():
            keys.append(key)
    if "kind" in keys and "backbone" in keys:
        keys.remove("backbone")

    # A row that names no corpus of the run, or covers them all, gets the marks of the whole run.
    whole_run = _marks(trials)
    if frame.empty or not keys:
        return frame.assign(**{mark: whole_run[mark] for mark in lacking})
    marks = {names: _marks(part) for names, part in trials.groupby(keys, sort=False)}
    rows = [marks.get(names, whole_run) for names in frame[keys].itertuples(index=False, name=None)]
    added = {}
    for mark in lacking:
        added[mark] = [row[mark] for row in rows]
    return frame.assign(**added)


def means(done: pd.DataFrame, by: list[str], task: Task) -> pd.DataFrame:
    """Average the trials' metrics per setting and `by`, as in DEPOOL's Tables I and II."""
    groups = done.groupby([*SETTING, *by], sort=False)
    table = groups[list(task.metrics)].mean()
    return table.assign(trials=groups.size(), collapsed=groups["collapsed"].sum()).reset_index()


def over_seeds(done: pd.DataFrame, task: Task) -> pd.DataFrame:
    """Return each cell's mean metrics, and their sample standard deviation over seeds.

    A seed's folds are averaged first.
    """
    metrics = list(task.metrics)
    keys = [*SETTING, *MODEL]
    # A seed that lacks a fold would pass the folds' spread off as the seeds'.
    folds_of_cell = done.groupby(keys)["fold"].transform("nunique")
    folds_of_seed = done.groupby([*keys, "seed"])["fold"].transform("size")
    complete = done[folds_of_seed == folds_of_cell]
    seed_means = complete.groupby([*keys, "seed"], sort=False)[metrics].mean()
    spreads = seed_means.groupby(keys, sort=False).std().add_suffix("_seed_sd")

    cells = done.groupby(keys, sort=False)
    counts = cells.agg(
        seeds=("seed", "nunique"), trials=("seed", "size"), collapsed=("collapsed", "sum")
    )
    return cells[metrics].mean().join(spreads).join(counts).reset_index()


def robustness(results: Results) -> pd.DataFrame:
    """Return, per head, its mean over backbones, its spread over seeds and its worst backbone."""
    task = results.task
    main, second = task.lead_metrics
    keys = [*SETTING, "head"]
    rows = []
    for names, cells in over_seeds(finished(results.trials), task).groupby(keys, sort=False):
        row = dict(zip(keys, names, strict=True))
        for metric in (second, main):
            worst_first = metric not in task.lower_is_better
            worst = cells.sort_values(metric, ascending=worst_first, kind="stable").iloc[0]
            row[f"{metric}_mean"] = np.average(cells[metric], weights=cells["trials"])
            row[f"{metric}_seed_sd"] = cells[f"{metric}_seed_sd"].mean()
            row[f"{metric}_worst"] = worst[metric]
            row[f"{metric}_worst_backbone"] = worst["backbone"]
        rows.append(row | cells[["trials", "collapsed"]].sum().to_dict())

    columns = list(keys)
    for metric in (second, main):
        columns += [f"{metric}_{part}" for part in ("mean", "seed_sd", "worst", "worst_backbone")]
    return marked(pd.DataFrame(rows, columns=[*columns, "trials", "collapsed"]), results)


def collapse(results: Results) -> pd.DataFrame:
    """Return each condition's collapse rate: in all, and by corpus, backbone and head."""
    columns = ["condition", "corpus", *MODEL, "collapsed", "near_collapsed", "test_speakers"]
    done = finished(results.trials)[[*columns, "selection", "synthetic"]].assign(all="all")
    rows = []
    for condition, trials in done.groupby("condition", sort=False):
        for by in ("all", "corpus", "backbone", "head"):
            for name, part in trials.groupby(by, sort=False):
                names = {"condition": condition, "by": by, "name": name}
                rows.append(names | _collapse_rates(part) | _marks(part))
    return pd.DataFrame(rows, columns=COLLAPSE_COLUMNS)


@cache
def wilson(hits: int, total: int) -> tuple[float, float]:
    """Return the 95% Wilson interval of the rate `hits / total`."""
    from scipy.stats import binomtest  # slow to import, and `status` needs none of it

    interval = binomtest(hits, total).proportion_ci(method="wilson")
    return float(interval.low), float(interval.high)


def _collapse_rates(done: pd.DataFrame) -> dict[str, float]:
    total = len(done)
    collapsed = int(done["collapsed"].sum())
    near_collapsed = int(done["near_collapsed"].sum())
    low, high = wilson(collapsed, total)
    near_low, near_high = wilson(near_collapsed, total)
    return {
        "trials": total,
        "collapsed": collapsed,
        "rate": collapsed / total,
        "low": low,
        "high": high,
        "near_collapsed": near_collapsed,
        "near_rate": near_collapsed / total,
        "near_low": near_low,
        "near_high": near_high,
        "fewest_test_speakers": int(done["test_speakers"].min()),
        "most_test_speakers": int(done["test_speakers"].max()),
    }


def _marks(trials: pd.DataFrame) -> dict[str, Any]:
    return {
        "selection": ", ".join(trials["selection"].unique()),
        "synthetic": bool(trials["synthetic"].any()),
    }
