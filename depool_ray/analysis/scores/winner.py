"""The best cell, chosen on validation speakers, and a score that the choice has not inflated."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from depool_ray.analysis.scores.bootstrap import Bootstrap, Estimate
from depool_ray.tasks import Task

CELL = ["corpus", "condition", "kind", "backbone", "head"]
# A cell, head or backbone counts as collapsed when at least this share of its trials did.
COLLAPSED_SHARE = 0.5

CellName = tuple[str | None, ...]
"""A cell's value on each axis of CELL."""


@dataclass(frozen=True)
class Cell:
    """One backbone and head, on one corpus and under one condition."""

    corpus: str
    condition: str
    kind: str
    backbone: str
    head: str
    collapsed: bool = False

    @property
    def name(self) -> tuple[str, str, str, str, str]:
        """Its value on each axis of CELL."""
        return self.corpus, self.condition, self.kind, self.backbone, self.head


@dataclass(frozen=True)
class Winner:
    """The best cell of one corpus, for speech or for text."""

    cell: Cell
    candidates: int
    """How many cells it was chosen from."""
    estimate: Estimate
    """The main metric of `answers`: what choosing in this way gives on new speakers."""
    own_score: float
    """The cell's own mean test score, which is optimistic where there were several candidates."""
    answers: pd.DataFrame = field(compare=False, repr=False)
    """The test answers of each fold's own pick, or of the named cell if those are worse."""


def in_cells(trials: pd.DataFrame, cells: Collection[CellName]) -> np.ndarray:
    """Say for each trial whether it belongs to one of these cells."""
    names = zip(*[trials[axis].tolist() for axis in CELL], strict=True)
    return np.array([name in cells for name in names], bool)


def best_cell(trials: pd.DataFrame, task: Task) -> Cell | None:
    """Return the cell with the best mean validation score, among any rows of `Results.trials`.

    A collapsed cell is returned only if all are. Returns None if no trial has finished, or if
    there are several cells and no validation speakers to choose by.
    """
    done = trials[trials["status"] == "done"]
    return _Contest(done, task).best() if len(done) else None


def choose_winner(
    answers: pd.DataFrame, task: Task, corpus_size: int, among: Collection[CellName] = ()
) -> Winner | None:
    """Return the winner among one corpus's answers of one kind, or None if none can be named.

    One fold's validation speakers are another's test speakers, so the named cell's own score is
    optimistic. The estimate repeats the choice inside each fold, which never sees its test set.
    A correction never raises a score: if the named cell did worse than that, its own score stands.
    Only a cell `among` those given is named, though the estimate allows for a choice among all.
    """
    if answers.empty:
        return None
    contest = _Contest(answers, task)
    cell = contest.best()
    if cell and among:
        cell = _Contest(answers[in_cells(answers, among)], task).best()
    if cell is None or cell.collapsed:
        return None
    named = contest.names.index(cell.name)
    own, picked = answers[contest.cells == named], answers[contest.picked_in_its_fold()]
    own_score = float(own[task.main_metric].mean())
    if own_score < picked[task.main_metric].mean():
        picked = own
    bootstrap = Bootstrap(picked, corpus_size, task=task)
    return Winner(
        cell,
        candidates=int(contest.eligible.sum()),
        estimate=bootstrap.estimate(task.main_metric, bootstrap.rows),
        own_score=own_score,
        answers=bootstrap.rows,
    )


class _Contest:
    """The cells of some finished trials, in the grid's order, and their validation scores."""

    def __init__(self, trials: pd.DataFrame, task: Task) -> None:
        numbers: dict[tuple[str, str, str, str, str], int] = {}
        keys = zip(*[trials[axis].tolist() for axis in CELL], strict=True)
        self.cells = np.array([numbers.setdefault(key, len(numbers)) for key in keys])
        self.names = list(numbers)
        self.folds = pd.factorize(trials["fold"])[0]
        collapses = np.bincount(self.cells, trials["collapsed"].to_numpy(float))
        self.collapsed = collapses / np.bincount(self.cells) >= COLLAPSED_SHARE
        self.eligible = self.collapsed if self.collapsed.all() else ~self.collapsed

        # [cells, folds]: whether a trial has finished, and the mean validation score over seeds.
        self.finished = np.zeros((len(numbers), self.folds.max() + 1), bool)
        self.finished[self.cells, self.folds] = self.eligible[self.cells]
        scores = trials[f"validation_{task.main_metric}"].to_numpy(float)
        counted = ~np.isnan(scores) & self.eligible[self.cells]
        places = self.cells[counted], self.folds[counted]
        sums, seeds = np.zeros(self.finished.shape), np.zeros(self.finished.shape)
        np.add.at(sums, places, scores[counted])
        np.add.at(seeds, places, 1)
        self.validated = seeds > 0
        self.merits = (sums / np.maximum(seeds, 1)).round(12)

    def best(self) -> Cell | None:
        """The best cell over all folds, among those that have finished most of them."""
        if self.eligible.sum() > 1 and not self.validated.any():
            return None
        totals = self.merits.sum(axis=1).round(9)
        # The last key counts most, and the first makes the earliest cell win a tie.
        keys = [-np.arange(len(totals)), totals, self.validated.sum(axis=1), self.eligible]
        best = int(np.lexsort(keys)[-1])
        return Cell(*self.names[best], bool(self.collapsed[best]))

    def picked_in_its_fold(self) -> np.ndarray:
        """For each trial, whether its fold's own validation speakers chose its cell."""
        merits = np.where(self.validated, self.merits, np.where(self.finished, -1e9, -np.inf))
        return (self.cells == merits.argmax(axis=0)[self.folds]) & self.eligible[self.cells]
