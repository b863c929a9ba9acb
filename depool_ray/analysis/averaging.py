"""Whether averaging stored predictions steadies them. Every member counts: none is chosen."""

from typing import Any

import pandas as pd

from depool_ray.analysis.answers import averaged, scored
from depool_ray.analysis.bootstrap import Bootstrap
from depool_ray.analysis.results import Results
from depool_ray.analysis.summaries import SETTING, corpus_size, lead_metrics
from depool_ray.tasks import Task

SINGLE = "nothing"
AVERAGES = {"seeds": ["seed"], "backbones": ["backbone"], "both": ["seed", "backbone"]}
TRIAL_AXES = ("backbone", "head", "seed", "fold")


def averaging_effects(results: Results, answers: pd.DataFrame) -> pd.DataFrame:
    """Return, per setting, a row for single trials and one for each way of averaging them."""
    rows = []
    for setting, trials in answers.groupby(SETTING, sort=False):
        names = dict(zip(SETTING, setting, strict=True))
        size = corpus_size(results, names["corpus"], names["kind"])
        rows += [names | row for row in _effects(trials, size, results.task)]
    return pd.DataFrame(rows)


def _effects(trials: pd.DataFrame, size: int, task: Task) -> list[dict[str, Any]]:
    variants = [trials.assign(over=SINGLE)]
    for name, axes in AVERAGES.items():
        if all(trials[axis].nunique() > 1 for axis in axes):
            means = scored(averaged(trials, _other_axes(axes)), task)
            variants.append(means.assign(over=name, **dict.fromkeys(axes, 0)))
    if len(variants) == 1:
        return []

    main, second = lead_metrics(task)
    bootstrap = Bootstrap(pd.concat(variants), size, task=task)
    singles = bootstrap.rows[: len(trials)]
    rows = []
    for name, part in bootstrap.rows.groupby("over", sort=False):
        row = {
            "over": name,
            "predictors": len(part),
            "collapse_rate": part["collapsed"].mean(),
            main: part[main].mean(),
            second: part[second].mean(),
            f"{second}_sd_within_fold": part.groupby("fold")[second].std().mean(),
        }
        if name != SINGLE:
            gain = bootstrap.difference(second, part, singles, _other_axes(AVERAGES[name]))
            row[f"{second}_gain"] = gain.difference
            row[f"{second}_gain_low"] = gain.low
            row[f"{second}_gain_high"] = gain.high
        rows.append(row)
    return rows


def _other_axes(axes: list[str]) -> list[str]:
    return [axis for axis in TRIAL_AXES if axis not in axes]
