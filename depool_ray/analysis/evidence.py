"""What the data can support: intervals, wins over the baselines, and paired comparisons."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd

from depool_ray.analysis.answers import scored, usable_speakers
from depool_ray.analysis.baselines import ALWAYS_POSITIVE, baseline_answers
from depool_ray.analysis.bootstrap import ALPHA, RESAMPLED_METRICS, Bootstrap, Difference, holm
from depool_ray.analysis.results import AXES
from depool_ray.analysis.summaries import MODEL
from depool_ray.store.runs import Record

Row = dict[str, Any]


@dataclass
class Evidence:
    """Each table names its corpus, kind and condition."""

    scores: pd.DataFrame = field(default_factory=pd.DataFrame)
    """`by` (all, head, backbone or baseline), `name`, and each metric with its interval."""
    wins: pd.DataFrame = field(default_factory=pd.DataFrame)
    """The AUC of all models together (`average`), and of each, against each baseline."""
    pairs: pd.DataFrame = field(default_factory=pd.DataFrame)
    """Every two heads, backbones or conditions (`by`), the better one first."""


def weigh(plan: Record, answers: pd.DataFrame) -> Evidence:
    found: dict[str, list[Row]] = {table.name: [] for table in fields(Evidence)}
    for (corpus, kind), trials in answers.groupby(["corpus", "kind"], sort=False):
        baselines = scored(baseline_answers(plan, corpus, kind, trials["fold"].unique()))
        size = len(usable_speakers(plan["corpora"][corpus], kind))
        bootstrap = Bootstrap(pd.concat([trials, baselines]), size)
        models, baselines = bootstrap.rows[: len(trials)], bootstrap.rows[len(trials) :]
        for condition, rows in models.groupby("condition", sort=False):
            setting = {"corpus": corpus, "condition": condition, "kind": kind}
            rivals = baselines[baselines["fold"].isin(rows["fold"])]
            found["scores"] += [setting | row for row in _scores(bootstrap, rows, rivals)]
            found["wins"] += [setting | row for row in _wins(bootstrap, rows, rivals)]
            for axis in ("head", "backbone"):
                found["pairs"] += [setting | row for row in _pairs(bootstrap, rows, axis)]
        across = {"corpus": corpus, "condition": None, "kind": kind}
        found["pairs"] += [across | row for row in _pairs(bootstrap, models, "condition")]
    return Evidence(**{name: pd.DataFrame(rows) for name, rows in found.items()})


def intervals(bootstrap: Bootstrap, rows: pd.DataFrame) -> Row:
    return {
        metric + suffix: value
        for metric in RESAMPLED_METRICS
        for suffix, value in zip(
            ("", "_low", "_high"), bootstrap.estimate(metric, rows), strict=True
        )
    }


def _scores(bootstrap: Bootstrap, models: pd.DataFrame, baselines: pd.DataFrame) -> Iterator[Row]:
    parts = {"all": models.assign(all="all models"), "head": models, "backbone": models}
    for by, part in (parts | {"baseline": baselines}).items():
        groups = dict(iter(part.groupby(by, sort=False)))
        firsts = {
            f"{metric}_first": first_shares([bootstrap.draws(metric, g) for g in groups.values()])
            for metric in RESAMPLED_METRICS
            if by in MODEL and len(groups) > 1
        }
        for number, (name, rows) in enumerate(groups.items()):
            yield {
                **{"by": by, "name": name, "speakers": bootstrap.tested},
                **intervals(bootstrap, rows),
                **rows[["sensitivity", "specificity", "utility"]].mean().to_dict(),
                **dict.fromkeys(("auc_first", "f1_first"), np.nan),
                **{column: shares[number] for column, shares in firsts.items()},
            }


def first_shares(draws: list[np.ndarray]) -> np.ndarray:
    """How often each comes first over the resamples. A tie is shared."""
    scores = np.nan_to_num(np.array(draws)[:, 1:].round(9), nan=-1)
    firsts = scores == scores.max(axis=0)
    return (firsts / firsts.sum(axis=0)).mean(axis=1)


def _wins(bootstrap: Bootstrap, models: pd.DataFrame, baselines: pd.DataFrame) -> Iterator[Row]:
    # The average is one planned test. The best of many single models is not, hence Holm. To beat
    # all baselines is to pass the test against each, which needs no further correction.
    families = {True: {(None, None): models}, False: dict(iter(models.groupby(MODEL, sort=False)))}
    rivals = dict(iter(baselines.groupby("baseline", sort=False)))
    for (average, family), (baseline, rival) in product(families.items(), rivals.items()):
        tests = [
            {"average": average, "backbone": backbone, "head": head, "baseline": baseline}
            | against_baseline(bootstrap, rows, rival, baseline == ALWAYS_POSITIVE)._asdict()
            for (backbone, head), rows in family.items()
        ]
        for test in adjusted(tests):
            yield test | {"beats": test["difference"] > 0 and test["p_holm"] < ALPHA}


def against_baseline(
    bootstrap: Bootstrap, rows: pd.DataFrame, baseline: pd.DataFrame, is_chance: bool
) -> Difference:
    gap = bootstrap.difference("auc", rows, baseline, ["fold"])
    return gap._replace(p=max(gap.p, bootstrap.chance_p(rows))) if is_chance else gap


def _pairs(bootstrap: Bootstrap, models: pd.DataFrame, axis: str) -> Iterator[Row]:
    groups = dict(iter(models.groupby(axis, sort=False)))
    others = [name for name in AXES if name != axis]
    for metric in RESAMPLED_METRICS:
        family = []
        for first, second in combinations(groups, 2):
            gap, low, high, p = bootstrap.difference(metric, groups[first], groups[second], others)
            if np.isnan(gap):  # no finished trial in common
                continue
            if gap < 0:
                first, second, gap, low, high = second, first, -gap, -high, -low
            names = {"by": axis, "metric": metric, "first": first, "second": second}
            family.append(names | {"difference": gap, "low": low, "high": high, "p": p})
        yield from (row | {"separated": row["p_holm"] < ALPHA} for row in adjusted(family))


def adjusted(family: list[Row]) -> list[Row]:
    corrected = holm([row["p"] for row in family]).tolist()
    return [row | {"p_holm": p} for row, p in zip(family, corrected, strict=True)]
