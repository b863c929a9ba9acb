"""Rival explanations: what is known of an example without hearing or reading what was said.

A rival is anything that gives each example a value or an out-of-fold prediction. To add one, write
a function from a `Dataset` to its rivals, and list it in SOURCES.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from depool_ray.analysis.attributes import attribute_table, typed_column
from depool_ray.analysis.scores.answers import averaged
from depool_ray.analysis.verdict.dataset import Dataset
from depool_ray.importers.features.titles import names_an_outcome
from depool_ray.importers.outcomes import names_a_group
from depool_ray.importers.tables.values import MOSTLY

RECORDING = "recording"
AMOUNT = "amount of speech"
VISIT = "visit"
FEATURE_GROUPS = "groups in the features"
JOINT = "all together"
LOUDNESS = "loudness"


@dataclass(frozen=True)
class Variable:
    """One value per example. It is numeric, or else it names groups."""

    name: str
    numbers: np.ndarray | None
    """NaN where the value is missing. None for a column of text."""
    groups: np.ndarray
    """Each distinct value as a number from 0. Missing values are a group too."""

    @classmethod
    def of(cls, name: str, values: pd.Series | np.ndarray) -> "Variable":
        """Make a variable from numbers, dates or names of groups."""
        column = pd.Series(values)
        groups = pd.factorize(column.to_numpy(), use_na_sentinel=False)[0]
        if pd.api.types.is_numeric_dtype(column):
            return cls(name, column.to_numpy(float) if column.count() else None, groups)
        written = column.where(column.astype(str).str.match(r"\d{4}[-/]\d"))
        dates = pd.to_datetime(written, format="ISO8601", errors="coerce", utc=True)
        if dates.count() >= max(MOSTLY * column.count(), 1):
            return cls(name, (dates - dates.min()).dt.days.to_numpy(float), groups)
        return cls(name, None, groups)

    @cached_property
    def names_groups(self) -> bool:
        """Whether it is text, or numbers that are probably names, as of interviewers 1 to 32."""
        if self.numbers is None:
            return True
        values = np.unique(self.numbers[~np.isnan(self.numbers)])
        if len(values) < 3 or (values != values.round()).any():
            return False
        counts_from_one = values[0] in (0, 1) and values[-1] <= 1.25 * len(values)
        return counts_from_one or names_a_group(self.name)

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
    """One rival explanation, with a variable for each thing that measures it."""

    name: str
    variables: list[Variable]
    weight: float = 1.0
    """How likely a confound it is beforehand, beside an attribute."""
    is_indirect: bool = False
    """Whether its variables are only traces of the cause, as noise levels are of a room."""
    is_attribute: bool = False
    predictions: np.ndarray | None = None
    """If it is a model itself: its answers, `[folds, examples]`, with NaN outside each test set."""


def recording(dataset: Dataset) -> Iterator[Rival]:
    """The microphone, room and line, as the statistics of the audio show them."""
    statistics = dataset.recording
    if LOUDNESS in dataset.assumptions.symptoms and "level" in statistics:
        statistics = _without_loudness(statistics)
    variables = [Variable.of(name, column) for name, column in statistics.items()]
    yield Rival(RECORDING, variables, weight=2, is_indirect=True)


def amount_of_speech(dataset: Dataset) -> Iterator[Rival]:
    """How much each example says, in seconds or in words."""
    yield Rival(AMOUNT, [Variable.of(AMOUNT, np.log1p(dataset.examples["amount"].astype(float)))])


def visit(dataset: Dataset) -> Iterator[Rival]:
    """Which visit each example is."""
    yield Rival(VISIT, [Variable.of(VISIT, typed_column(dataset.examples["visit"]))])


def attributes(dataset: Dataset) -> Iterator[Rival]:
    """Each column of the label table, but for the held-out one and the `outcome_columns`."""
    taken = {RECORDING, AMOUNT, JOINT, *dataset.controls}
    if dataset.examples["visit"].notna().any():
        taken.add(VISIT)
    for title, column in attribute_table(dataset.examples, dataset.assumptions.categorical).items():
        if not _is_outcome(title) and title != dataset.held_out:
            name = f"{title} (column)" if title in taken else title
            yield Rival(name, [Variable.of(title, column)], is_attribute=True)


def controls(dataset: Dataset) -> Iterator[Rival]:
    """The models that were given only the silence, or only the other voice."""
    for name, answers in dataset.controls.items():
        predictions = pd.DataFrame(np.nan, dataset.folds, dataset.examples.index)
        for trial in averaged(answers, ["fold"]).itertuples():
            if trial.fold in dataset.folds:
                predictions.loc[trial.fold] = pd.Series(trial.predictions, trial.examples)
        # Ranks within folds, as different folds' predictions are not on one scale.
        ranks = predictions.rank(axis=1).sub(0.5).div(predictions.count(axis=1), axis=0)
        variables = [Variable.of(name, ranks.mean() - 0.5)]
        yield Rival(name, variables, is_indirect=True, predictions=predictions.to_numpy())


SOURCES: list[Callable[[Dataset], Iterable[Rival]]] = [
    recording,
    amount_of_speech,
    visit,
    attributes,
    controls,
]


def rivals_of(dataset: Dataset) -> list[Rival]:
    """Return the rivals that could predict anything, less those declared to be symptoms."""
    rivals = []
    for source in SOURCES:
        for rival in source(dataset):
            telling = [one for one in rival.variables if _can_predict(one, dataset.units)]
            if telling and rival.name not in dataset.assumptions.symptoms:
                rivals.append(replace(rival, variables=telling))
    return rivals


def outcome_columns(dataset: Dataset) -> list[str]:
    """Return the attributes whose title says that they measure the label itself."""
    names: dict[str, None] = {}
    for of_example in dataset.examples["attributes"]:
        names |= dict.fromkeys(of_example)
    return [name for name in names if _is_outcome(name)]


def shared_groups(groups: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Number the groups of two speakers or more from 1, largest first. The rest are 0 together.

    A group of one would explain anything.
    """
    pairs = np.unique(groups * len(units) + units)
    speakers = np.bincount(pairs // len(units))
    by_size = np.argsort(np.argsort(-speakers, kind="stable")) + 1
    return np.where(speakers > 1, by_size, 0)[groups]


def standardized(columns: np.ndarray) -> np.ndarray:
    """Return columns with mean 0 and variance 1. A constant one becomes 0."""
    centred = columns - columns.sum(axis=0) / len(columns)
    spread = np.sqrt((centred**2).sum(axis=0) / len(columns))
    return centred / np.where(spread > 1e-9, spread, np.inf)


def _is_outcome(title: str) -> bool:
    """`HAMD_total` is, but `HAMD_rater` is not."""
    return names_an_outcome(title) and not names_a_group(title)


def _can_predict(variable: Variable, units: np.ndarray) -> bool:
    """A constant cannot, and nor can text that no two speakers share, such as a name."""
    if not variable.groups.any():
        return False
    return variable.numbers is not None or bool(shared_groups(variable.groups, units).any())


def _without_loudness(statistics: pd.DataFrame) -> pd.DataFrame:
    """Drop the level, and the part of the noise floor that rises and falls with it.

    Noise that is higher where the speech is quieter is no effect of loudness, and stays.
    """
    level, others = statistics["level"], statistics.drop(columns="level")
    if "noise" in others and level.var() > 0:
        slope = np.clip(others["noise"].cov(level) / level.var(), 0, 1)
        others["noise"] = others["noise"] - slope * level
    return others
