"""The tests of each cell, and of each condition's average, at one error rate for them all."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from depool_ray.analysis.budget import BestOfMany
from depool_ray.analysis.verdict.association import AddedValue, Association, example_scores

ModelName = tuple[str, str | None, str | None]
"""A condition, a backbone and a head."""


@dataclass(frozen=True)
class ModelTest:
    """The tests of one cell, or of the average of a condition's cells, which has no names."""

    condition: str
    backbone: str | None
    head: str | None
    score: float
    """The mean main metric of its trials."""
    signal_p: float
    """Corrected for all the models of the dataset, as `added_p` is."""
    has_signal: bool
    added: AddedValue | None = None
    """Worked out only where this model, or an average, has a signal."""
    added_p: float = 1.0
    adds: bool = False

    @property
    def is_average(self) -> bool:
        """Whether it is of all a condition's cells together."""
        return self.backbone is None


def run_model_tests(
    association: Association, answers: pd.DataFrame, level: float
) -> list[ModelTest]:
    """Test each cell and each condition's average, for a signal and then for added value.

    The chance of any false claim among them is at most `level`. The averages get half of it: one
    such test is far more sensitive than many where the models are alike.
    """
    if answers.empty:
        return []
    task = association.dataset.task
    families = _families(answers)
    tests: list[ModelTest] = []
    for names, model_of_trial in families:
        ranks = example_scores(association.dataset, answers, model_of_trial)
        best_of = BestOfMany(np.nan_to_num(ranks), families=len(families))
        scores = answers[task.main_metric].groupby(model_of_trial).mean()
        for name, own, score in zip(names, ranks.T, scores, strict=True):
            p = best_of.p(association.signal(own).z)
            test = ModelTest(*name, score, p, has_signal=p <= level and not score <= task.chance)
            # Where an average has a signal, every cell is tried, to find one that can be named.
            if test.has_signal or any(one.has_signal and one.is_average for one in tests):
                added = association.added_value(own)
                p = best_of.p(added.slope.z)
                test = replace(test, added=added, added_p=p, adds=test.has_signal and p <= level)
            tests.append(test)
    return tests


def adding_cells(tests: list[ModelTest]) -> list[ModelTest]:
    """Return the cells that add to the rivals.

    Where only a condition's average does, that is its cell which comes closest.
    """
    cells = [test for test in tests if not test.is_average]
    adding = [cell for cell in cells if cell.adds]
    for average in [test for test in tests if test.is_average]:
        own = [cell for cell in cells if cell.condition == average.condition]
        if average.adds and not any(cell.adds for cell in own):
            adding.append(max(own, key=lambda cell: cell.added.slope.z if cell.added else 0))
    return adding


def heard_by(tests: list[ModelTest]) -> set[str]:
    """Return the rivals that any of these models hears."""
    return {name for test in tests if test.added for name in test.added.heard}


def _families(answers: pd.DataFrame) -> list[tuple[list[ModelName], np.ndarray]]:
    """The averages, if any has several cells, and the cells. Each with every trial's model."""
    keys = zip(answers["condition"], answers["backbone"], answers["head"], strict=True)
    cells: dict[ModelName, int] = {}
    cell_of_trial = np.array([cells.setdefault(key, len(cells)) for key in keys])
    condition_of_trial, conditions = pd.factorize(answers["condition"])
    if len(cells) == len(conditions):
        return [(list(cells), cell_of_trial)]
    averages: list[ModelName] = [(condition, None, None) for condition in conditions]
    return [(averages, condition_of_trial), (list(cells), cell_of_trial)]
