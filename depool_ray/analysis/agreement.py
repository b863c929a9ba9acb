"""Whether the order of heads, or of backbones, stays the same from one context to the next."""

from typing import Any

import numpy as np
import pandas as pd

from depool_ray.backbones.known import KNOWN
from depool_ray.backbones.registry import Backbone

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
