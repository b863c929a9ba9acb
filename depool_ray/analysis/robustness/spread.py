"""What scores vary with, whether rankings agree, and whether averaging steadies them."""

from typing import Any

import numpy as np
import pandas as pd

from depool_ray.analysis.results import Results
from depool_ray.analysis.scores.answers import averaged, scored
from depool_ray.analysis.scores.bootstrap import Bootstrap
from depool_ray.analysis.scores.summaries import MODEL, SETTING
from depool_ray.backbones.known import KNOWN
from depool_ray.backbones.registry import Backbone
from depool_ray.tasks import Task

TERMS = {
    "backbone": ["backbone"],
    "head": ["head"],
    "interaction": MODEL,
    "fold": ["fold"],
}
SOURCES = [*TERMS, "model_by_fold", "seed"]
# What is ranked, what each ranking is made on, and what is held fixed.
QUESTIONS = (
    ("head", "backbone", ["corpus", "condition", "kind"]),
    ("backbone", "head", ["corpus", "condition", "kind"]),
    ("head", "corpus", ["condition", "kind"]),
    ("backbone", "corpus", ["condition", "kind"]),
)
COLUMNS = [
    *["corpus", "condition", "kind", "ranked", "across", "items", "rankings"],
    *["spearman", "spearman_low", "spearman_high", "same_first"],
]
SINGLE = "nothing"
AVERAGES = {"seeds": ["seed"], "backbones": ["backbone"], "both": ["seed", "backbone"]}
TRIAL_AXES = ("backbone", "head", "seed", "fold")


def variance_split(done: pd.DataFrame, task: Task) -> pd.DataFrame:
    """Return each source's share of the variance, for every setting and metric that varies."""
    rows = []
    for setting, trials in done.groupby(SETTING, sort=False):
        for metric in reversed(task.lead_metrics):
            known = trials.dropna(subset=metric)
            if known[metric].max() - known[metric].min() > 1e-9:
                names = dict(zip(SETTING, setting, strict=True))
                rows.append(names | {"metric": metric} | _shares(known, metric))
    return pd.DataFrame(rows, columns=[*SETTING, "metric", "sd", *SOURCES])


def _shares(trials: pd.DataFrame, metric: str) -> dict[str, float]:
    """Sequential sums of squares, which add up on an unfinished grid too.

    A source that the grid does not vary gets NaN.
    """
    values = trials[metric].to_numpy()
    total = float(np.square(values - values.mean()).sum())
    shares = {"sd": float(values.std(ddof=1))}

    unexplained = total
    design = np.ones((len(values), 1))
    rank = 1
    for source, columns in TERMS.items():
        levels = trials.groupby(columns).ngroup().to_numpy()
        design = np.hstack([design, np.eye(levels.max() + 1)[levels]])
        fit, _, new_rank, _ = np.linalg.lstsq(design, values, rcond=1e-8)
        residual = float(np.square(values - design @ fit).sum())
        shares[source] = max(unexplained - residual, 0) / total if new_rank > rank else np.nan
        unexplained = residual
        rank = int(new_rank)

    # Seed 0 of one cell has nothing to do with seed 0 of another, so seeds nest within cells.
    reruns = trials.groupby([*MODEL, "fold"])[metric]
    by_seed = float(np.square(values - reruns.transform("mean")).sum())
    by_model_and_fold = max(unexplained - by_seed, 0)
    shares["model_by_fold"] = by_model_and_fold / total if reruns.ngroups > rank else np.nan
    shares["seed"] = by_seed / total if len(values) > reruns.ngroups else np.nan
    return shares


def rank_agreement(cells: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Return the mean and range of Spearman's correlation between every two rankings.

    Takes each cell's mean `metric`. `same_first` counts the rankings that share the most common
    leader.
    """
    rows = []
    for ranked, across, fixed in QUESTIONS:
        for names, part in cells.groupby(fixed, sort=False):
            if across == "corpus":
                by_cell = part.pivot_table(metric, index=["backbone", "head"], columns="corpus")
                # Only the cells that every corpus has, so that each mean is over the same ones.
                scores = by_cell.dropna().groupby(ranked).mean()
            else:
                scores = part.pivot_table(metric, index=ranked, columns=across).dropna()
            agreement = _agreement(scores)
            if agreement:
                row = dict(zip(fixed, names, strict=True))
                rows.append(row | {"ranked": ranked, "across": across} | agreement)
    return pd.DataFrame(rows, columns=COLUMNS)


def by_asr_fine_tuning(backbones: dict[str, Backbone]) -> tuple[list[str], list[str]]:
    """Return the pretrained speech backbones that were trained on transcripts, and the others."""
    known = {checkpoint.hub_id: checkpoint.asr_finetuned for checkpoint in KNOWN.values()}
    tuned, not_tuned = [], []
    for name, backbone in backbones.items():
        encoder = backbone.encoders[0]
        # Older runs did not record it, but the checkpoints that we name are known.
        is_tuned = known.get(encoder.location, encoder.asr_finetuned)
        if is_tuned:
            tuned.append(name)
        elif is_tuned is not None:
            not_tuned.append(name)
    return tuned, not_tuned


def _agreement(scores: pd.DataFrame) -> dict[str, Any]:
    """Of a table with a row for each thing ranked, and a column for each ranking."""
    items, rankings = scores.shape
    if items < 2 or rankings < 2:
        return {}
    scores = scores.round(9)
    correlations = scores.corr(method="spearman").to_numpy()[np.triu_indices(rankings, 1)]
    # A ranking in which all tie has no correlation with any other.
    correlations = correlations[~np.isnan(correlations)]
    if not len(correlations):
        return {}
    return {
        "items": items,
        "rankings": rankings,
        "spearman": correlations.mean(),
        "spearman_low": correlations.min(),
        "spearman_high": correlations.max(),
        "same_first": int(scores.eq(scores.max()).sum(axis=1).max()),
    }


def averaging_effects(results: Results, answers: pd.DataFrame) -> pd.DataFrame:
    """Return, per setting, a row for single trials and one for each way of averaging them."""
    rows = []
    for setting, trials in answers.groupby(SETTING, sort=False):
        names = dict(zip(SETTING, setting, strict=True))
        size = results.corpus_size(names["corpus"], names["kind"])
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

    main, second = task.lead_metrics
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
