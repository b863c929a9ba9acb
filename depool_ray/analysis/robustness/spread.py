"""What scores vary with: the backbone and how it was trained, the head, the fold and the seed."""

import numpy as np
import pandas as pd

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
