"""Which heads, backbones or conditions may be claimed to differ, in score or in collapse."""

from collections.abc import Collection, Iterator
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import bdtrc, stdtr

from depool_ray.analysis.budget import holm
from depool_ray.analysis.scores.bootstrap import Bootstrap, Difference
from depool_ray.analysis.scores.paired import paired_test
from depool_ray.analysis.scores.summaries import TableRow
from depool_ray.analysis.scores.winner import COLLAPSED_SHARE
from depool_ray.analysis.verdict.dataset import Dataset
from depool_ray.analysis.verdict.findings import Culprit, DifferenceFinding

COMPARED_AXES = ("head", "backbone", "condition")
# With more than this many, as under `layers: each`, each is compared with the highest alone.
MOST_COMPARED_IN_FULL = 12
BLAMED_AXES = ["head", "backbone", "condition"]


def compared_axes(trials: pd.DataFrame) -> list[str]:
    """Return the axes on which these trials have anything to compare."""
    return [axis for axis in COMPARED_AXES if trials[axis].nunique() > 1]


def compare_pairs(
    dataset: Dataset, bootstrap: Bootstrap, metric: str, with_signal: Collection[str], level: float
) -> list[TableRow]:
    """Return a row per pair, the better one `first`, with `separated` where the gap is claimed.

    Each axis has `level`, shared equally among the conditions and then by Holm's method. A claim
    needs the main metric, and a better side that is not collapsed and is in a condition of
    `with_signal`: two models that are both at chance cannot differ.
    """
    models = bootstrap.rows
    by_condition = list(models.groupby("condition", sort=False))
    pairs = []
    for axis in compared_axes(models):
        families = [(None, models)] if axis == "condition" else by_condition
        for condition, trials in families:
            setting = {"corpus": dataset.corpus, "condition": condition, "kind": dataset.kind}
            for row in family_of_pairs(dataset, bootstrap, metric, trials, axis):
                may_claim = row.pop("may_claim") and metric == dataset.task.main_metric
                has_signal = (condition or row["first"]) in with_signal
                passes = row["p_holm"] <= level / len(families)
                pairs.append(setting | row | {"separated": may_claim and has_signal and passes})
    return pairs


def family_of_pairs(
    dataset: Dataset, bootstrap: Bootstrap, metric: str, trials: pd.DataFrame, axis: str
) -> list[TableRow]:
    """Compare the values of the column `axis`, on the trials that agree in everything else.

    A pair is left out where a collapsed side would come before one that is not.
    """
    levels, names = pd.factorize(trials[axis])
    others = [name for name in (*COMPARED_AXES, "seed", "fold") if name != axis]
    slots = trials.groupby(others, sort=False).ngroup().to_numpy()
    # [levels, slots]: the position of each trial in the bootstrap, or -1 if it has not finished.
    positions = np.full((len(names), slots.max() + 1), -1)
    positions[levels, slots] = trials.index
    sizes = np.bincount(levels)
    collapsed = np.bincount(levels, trials["collapsed"].to_numpy(float)) / sizes >= COLLAPSED_SHARE
    sign = dataset.task.merit(metric, 1.0)
    means = np.bincount(levels, trials[metric].fillna(dataset.task.chance)) / sizes
    leader = int(np.lexsort([sign * means, ~collapsed])[-1])
    test_sizes = np.array([len(examples) for examples in bootstrap.rows["examples"]])
    is_fair = (bootstrap.rows["selection"] != "test-selected").to_numpy()

    rows = []
    for first, second in _pairs(len(names), leader):
        shared = (positions[first] >= 0) & (positions[second] >= 0)
        left, right = positions[first, shared], positions[second, shared]
        if np.array_equal(test_sizes[left], test_sizes[right]):
            gap = bootstrap.matched_difference(metric, left, right)
        else:  # a table of features may lack some of the examples that have audio
            sides = bootstrap.rows.iloc[left], bootstrap.rows.iloc[right]
            test = paired_test(*sides, dataset.task, metric, dataset.size)
            gap = Difference(test.difference, test.low, test.high, test.p)
        if sign * gap.difference < 0:
            first, second = second, first
            gap = Difference(-gap.difference, -gap.high, -gap.low, gap.p)
        if np.isnan(gap.difference) or (collapsed[first] and not collapsed[second]):
            continue
        may_claim = not collapsed[first] and is_fair[left].all() and is_fair[right].all()
        row = {"by": axis, "metric": metric, "first": names[first], "second": names[second]}
        rows.append(row | gap._asdict() | {"may_claim": bool(may_claim)})

    # The leader was chosen by its score, so the pairs that are not listed count as tests too.
    unlisted = len(names) * (len(names) - 1) // 2 - len(rows)
    corrected = holm([row["p"] for row in rows] + [1.0] * unlisted)
    return [row | {"p_holm": float(p)} for row, p in zip(rows, corrected, strict=False)]


def difference_findings(pairs: list[TableRow]) -> list[DifferenceFinding]:
    """Return a finding for each family of pairs in which any is separated."""
    families: dict[tuple[str, str, str], list[TableRow]] = {}
    for row in pairs:
        families.setdefault((row["corpus"], row["condition"] or "", row["by"]), []).append(row)
    findings = []
    for names, family in families.items():
        separated = [row for row in family if row["separated"]]
        if separated:
            widest = max(separated, key=lambda row: row["difference"])
            gap = Difference(*[widest[name] for name in Difference._fields])
            sides = widest["first"], widest["second"]
            counts = len(separated), len(family)
            findings.append(DifferenceFinding(*names, *sides, gap, *counts, widest["kind"]))
    return findings


def _pairs(levels: int, leader: int) -> Iterator[tuple[int, int]]:
    for pair in combinations(range(levels), 2):
        if levels <= MOST_COMPARED_IN_FULL or leader in pair:
            yield pair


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
