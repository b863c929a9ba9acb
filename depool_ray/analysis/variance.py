"""Where the differences between trials come from."""

import numpy as np
import pandas as pd

from depool_ray.analysis.summaries import MODEL, SETTING

TERMS = {
    "backbone": ["backbone"],
    "head": ["head"],
    "interaction": MODEL,
    "fold": ["fold"],
}
SOURCES = [*TERMS, "model_by_fold", "seed"]


def variance_split(done: pd.DataFrame) -> pd.DataFrame:
    rows = [
        dict(zip(SETTING, setting, strict=True)) | {"metric": metric} | _shares(known, metric)
        for setting, trials in done.groupby(SETTING, sort=False)
        for metric in ("f1", "auc")
        if np.ptp((known := trials.dropna(subset=metric))[metric].tolist() or [0]) > 1e-9
    ]
    return pd.DataFrame(rows, columns=[*SETTING, "metric", "sd", *SOURCES])


def _shares(trials: pd.DataFrame, metric: str) -> dict[str, float]:
    """Sequential sums of squares, which add up on an unfinished grid too. NaN for a source that
    the grid does not vary."""
    values = trials[metric].to_numpy()
    total = left = float(np.square(values - values.mean()).sum())
    design, rank = np.ones((len(values), 1)), 1
    shares = {"sd": float(values.std(ddof=1))}
    for source, columns in TERMS.items():
        levels = trials.groupby(columns).ngroup().to_numpy()
        design = np.hstack([design, np.eye(levels.max() + 1)[levels]])
        fit, _, new_rank, _ = np.linalg.lstsq(design, values, rcond=1e-8)
        residual = float(np.square(values - design @ fit).sum())
        shares[source] = max(left - residual, 0) / total if new_rank > rank else np.nan
        left, rank = residual, int(new_rank)
    # Seed 0 of one model has nothing to do with seed 0 of another, so seeds nest within cells.
    cells = trials.groupby([*MODEL, "fold"])[metric]
    seed = float(np.square(values - cells.transform("mean")).sum())
    shares["model_by_fold"] = max(left - seed, 0) / total if cells.ngroups > rank else np.nan
    shares["seed"] = seed / total if len(values) > cells.ngroups else np.nan
    return shares
