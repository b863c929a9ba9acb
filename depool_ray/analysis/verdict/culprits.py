"""Whether some head, backbone or condition collapses more often than the others, beyond luck."""

import numpy as np
import pandas as pd
from scipy.special import bdtrc, stdtr

from depool_ray.analysis.verdict.findings import Culprit

BLAMED_AXES = ["head", "backbone", "condition"]


def find_culprits(trials: pd.DataFrame, level: float) -> list[Culprit]:
    """Return those to blame among finished trials of one corpus and kind, the worst first.

    Where collapse is spread evenly, any is named with probability `level` at most.
    """
    axes = [axis for axis in BLAMED_AXES if trials[axis].nunique() > 1]
    culprits = []
    for axis in axes:
        others = [name for name in (*BLAMED_AXES, "seed", "fold") if name != axis]
        # A row per set of trials that differ in `axis` alone.
        table = trials.pivot(index=others, columns=axis, values="collapsed").astype(float)
        table = table[table.count(axis=1) > 1]
        p_values = _p_values(table)
        for name, p in zip(table.columns, p_values, strict=True):
            if p <= level / len(axes) / len(p_values):
                rate = float(trials.loc[trials[axis] == name, "collapsed"].mean())
                culprits.append(Culprit(axis, name, rate))
    return sorted(culprits, key=lambda culprit: -culprit.rate)


def _p_values(table: pd.DataFrame) -> np.ndarray:
    """For each column, the chance of so many collapses if the columns were interchangeable."""
    rates = table.mean(axis=1).to_numpy()
    values = table.to_numpy()
    telling = ((rates > 0) & (rates < 1))[:, None] & ~np.isnan(values)
    if not telling.any():
        return np.ones(table.shape[1])
    rows = np.maximum(telling.sum(axis=0), 1)
    collapses = np.where(telling, values, 0).sum(axis=0)
    p_values = bdtrc(collapses - 1, rows, rates @ telling / rows)

    # Trials that share a seed, a fold or features may share their luck. Where such groups
    # disagree by more than independent trials would, the groups are the witnesses.
    excess = pd.DataFrame(np.nan_to_num(values - rates[:, None]), table.index)
    independent = (rates * (1 - rates)).sum()
    for name in table.index.names:
        sums = excess.groupby(level=name).sum().to_numpy()
        if len(sums) < 2:
            continue
        variance = len(sums) * sums.var(axis=0, ddof=1).mean()
        if variance > independent:
            freedom = (len(sums) - 1) * (sums.shape[1] - 1)
            p_values = np.maximum(p_values, stdtr(freedom, -sums.sum(axis=0) / np.sqrt(variance)))
    return p_values
