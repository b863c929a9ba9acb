"""The tables behind the findings: scores with intervals, and paired tests."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from depool_ray.analysis.scores.bootstrap import Bootstrap, intervals
from depool_ray.analysis.scores.summaries import MODEL
from depool_ray.analysis.scores.winner import COLLAPSED_SHARE
from depool_ray.analysis.verdict.differences import TableRow
from depool_ray.analysis.verdict.judgement import Judgement
from depool_ray.analysis.verdict.themes import Themes


@dataclass(frozen=True)
class _Scored:
    """One condition's trials and the baselines on its folds, as parts of one bootstrap."""

    names: TableRow
    bootstrap: Bootstrap
    models: pd.DataFrame
    baselines: pd.DataFrame


class Evidence:
    """Each table names its corpus, condition and kind, and is made when it is first asked for."""

    def __init__(self, judgements: list[Judgement], themes: list[Themes]) -> None:
        self._judgements = judgements
        self._themes = themes

    @cached_property
    def scores(self) -> pd.DataFrame:
        """`by` (all, head, backbone or baseline), `name`, and each metric with its interval."""
        return self._table(_scores)

    @cached_property
    def cells(self) -> pd.DataFrame:
        """Each cell's metrics with their intervals."""
        return self._table(_cells)

    @cached_property
    def pairs(self) -> pd.DataFrame:
        """Pairs of themes, heads, backbones or conditions (`by`), the better one first."""
        rows = [row for themes in self._themes for row in themes.pairs]
        for judgement in self._judgements:
            rows += judgement.main_pairs + judgement.pairs(judgement.bootstrap.metrics[1])
        return pd.DataFrame(rows)

    def _table(self, rows_of: Callable[[_Scored], Iterable[TableRow]]) -> pd.DataFrame:
        rows = []
        for scored in self._by_condition:
            rows += [scored.names | row for row in rows_of(scored)]
        return pd.DataFrame(rows)

    @cached_property
    def _by_condition(self) -> list[_Scored]:
        conditions = []
        for judgement in self._judgements:
            dataset = judgement.dataset
            fitted = judgement.baselines.answers(judgement.baselines.names)
            bootstrap = Bootstrap(
                pd.concat([dataset.answers, fitted]), dataset.size, task=dataset.task
            )
            trials = len(dataset.answers)
            baselines = bootstrap.rows[trials:]
            for condition, models in bootstrap.rows[:trials].groupby("condition", sort=False):
                names = {"corpus": dataset.corpus, "condition": condition, "kind": dataset.kind}
                on_its_folds = baselines[baselines["fold"].isin(models["fold"])]
                conditions.append(_Scored(names, bootstrap, models, on_its_folds))
        return conditions


def first_shares(merits: np.ndarray, collapsed: np.ndarray) -> np.ndarray:
    """Return how often each row of `[rows, resamples]` is highest. A collapsed one never is."""
    scores = np.nan_to_num(merits.round(9), nan=-1e9)
    scores[collapsed] = -np.inf
    firsts = (scores == scores.max(axis=0)) & ~collapsed[:, None]
    return (firsts / np.maximum(firsts.sum(axis=0), 1)).mean(axis=1)


def _scores(scored: _Scored) -> Iterator[TableRow]:
    bootstrap, task = scored.bootstrap, scored.bootstrap.task
    parts = {"all": {"all models": scored.models}}
    for axis in ("head", "backbone"):
        parts[axis] = dict(iter(scored.models.groupby(axis, sort=False)))
    parts["baseline"] = dict(iter(scored.baselines.groupby("baseline", sort=False)))
    for by, groups in parts.items():
        collapsed = np.array([_is_collapsed(rows) for rows in groups.values()])
        firsts = {}
        for metric in bootstrap.metrics:
            firsts[metric] = np.full(len(groups), np.nan)
            if by in MODEL and len(groups) > 1:
                draws = np.array([bootstrap.draws(metric, rows)[1:] for rows in groups.values()])
                firsts[metric] = first_shares(task.merit(metric, 1.0) * draws, collapsed)
        for number, (name, rows) in enumerate(groups.items()):
            row = {"by": by, "name": name, "speakers": bootstrap.tested}
            row |= intervals(bootstrap, rows)
            row |= {metric: rows[metric].mean() for metric in task.baseline_metrics}
            yield row | {f"{metric}_first": shares[number] for metric, shares in firsts.items()}


def _cells(scored: _Scored) -> Iterator[TableRow]:
    for (backbone, head), rows in scored.models.groupby(MODEL, sort=False):
        row = {"backbone": backbone, "head": head, **intervals(scored.bootstrap, rows)}
        yield row | {"trials": len(rows), "collapsed": int(rows["collapsed"].sum())}


def _is_collapsed(rows: pd.DataFrame) -> bool:
    return bool(rows["collapsed"].mean() >= COLLAPSED_SHARE)
