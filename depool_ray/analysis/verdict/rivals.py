"""Rival explanations: what is known of an example without hearing or reading what was said."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from depool_ray.analysis.verdict.dataset import Dataset
from depool_ray.corpora.outcomes import names_an_outcome

RECORDING = "recording"
AMOUNT = "amount of speech"
VISIT = "visit"
JOINT = "all together"
# A column is numeric when at least this share of its values are numbers. The rest are missing.
MOSTLY_NUMBERS = 0.8


@dataclass(frozen=True)
class Variable:
    """One value per example. It is numeric, or else it names groups."""

    name: str
    numbers: np.ndarray | None
    """NaN where the value is missing. None for a column of text."""
    groups: np.ndarray
    """Each distinct value as a number from 0. Missing values are a group too."""

    @cached_property
    def ranks(self) -> np.ndarray:
        """The numbers' ranks as standard scores. A missing one is 0."""
        assert self.numbers is not None
        known = self.numbers[~np.isnan(self.numbers)]
        ordered = np.sort(known)
        return self._filled(ordered.searchsorted(known) + ordered.searchsorted(known, "right"))

    @cached_property
    def clipped(self) -> np.ndarray:
        """Standard scores that one wild value, such as an age of 999, cannot flatten."""
        assert self.numbers is not None
        known = self.numbers[~np.isnan(self.numbers)]
        ordered, outliers = np.sort(known), len(known) // 20
        return self._filled(known.clip(ordered[outliers], ordered[-1 - outliers]))

    def _filled(self, known: np.ndarray) -> np.ndarray:
        assert self.numbers is not None
        scores = np.zeros(len(self.numbers))
        scores[~np.isnan(self.numbers)] = standardized(known)
        return scores


@dataclass(frozen=True)
class Rival:
    """One rival explanation. Only `recording` has more than one variable."""

    name: str
    variables: list[Variable]


def rivals_of(dataset: Dataset) -> list[Rival]:
    """Return the recording channel, the amount of speech, the visit and every attribute.

    Those that do not vary are left out, and so are the attributes that `outcome_columns` names.
    """
    channel = []
    for name, values in zip(dataset.recording, dataset.recording.to_numpy(float).T, strict=True):
        channel.append(Variable(name, values, np.unique(values, return_inverse=True)[1]))
    columns = {AMOUNT: np.log1p(dataset.examples["amount"]), VISIT: dataset.examples["visit"]}
    attributes = pd.DataFrame(list(dataset.examples["attributes"]), dtype=object)
    for name, column in attributes.items():
        if not names_an_outcome(name):
            is_taken = name in (RECORDING, AMOUNT, JOINT) or (
                name == VISIT and columns[VISIT].notna().any()
            )
            columns[f"{name} (column)" if is_taken else name] = column

    rivals = [Rival(RECORDING, [variable for variable in channel if variable.groups.any()])]
    for name, column in columns.items():
        variable = _variable(name, column)
        # Text that no two speakers share, such as a name, can predict nothing.
        is_shared = level_columns(variable.groups, dataset.people).shape[1] > 0
        if variable.groups.any() and (variable.numbers is not None or is_shared):
            rivals.append(Rival(name, [variable]))
    return [rival for rival in rivals if rival.variables]


def outcome_columns(dataset: Dataset) -> list[str]:
    """Return the attributes whose title says that they measure the label itself."""
    names: dict[str, None] = {}
    for attributes in dataset.examples["attributes"]:
        names |= dict.fromkeys(attributes)
    return [name for name in names if names_an_outcome(name)]


def level_columns(groups: np.ndarray, people: np.ndarray) -> np.ndarray:
    """Return a column for each group of two speakers or more. A group of one explains anything."""
    pairs = np.unique(groups * len(people) + people)
    shared = np.flatnonzero(np.bincount(pairs // len(people)) > 1)
    return (groups[:, None] == shared).astype(float)


def standardized(columns: np.ndarray) -> np.ndarray:
    """Return columns with mean 0 and variance 1. A constant one becomes 0."""
    centred = columns - columns.sum(axis=0) / len(columns)
    spread = np.sqrt((centred**2).sum(axis=0) / len(columns))
    return centred / np.where(spread > 1e-9, spread, np.inf)


def _variable(name: str, column: pd.Series) -> Variable:
    groups = pd.factorize(column.to_numpy(), use_na_sentinel=False)[0]
    numbers = np.array(pd.to_numeric(column.to_numpy(), errors="coerce"), float)
    numbers[~np.isfinite(numbers)] = np.nan
    is_numeric = np.isfinite(numbers).sum() >= max(MOSTLY_NUMBERS * column.count(), 1)
    return Variable(name, numbers if is_numeric else None, groups)
