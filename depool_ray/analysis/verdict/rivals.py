"""Rival explanations: what might predict the target, other than the illness in the voice.

A rival is anything that gives each example a value or an out-of-fold prediction. To add one, write
a function from a `Dataset` to its rivals, and list it in SOURCES.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from depool_ray.analysis.scores.answers import averaged
from depool_ray.analysis.verdict.dataset import Dataset
from depool_ray.analysis.verdict.feature_groups import groups_that_stand_out
from depool_ray.study.table import VISIT_ORDER, Column, ColumnKind, ColumnRole

RECORDING = "recording"
AMOUNT = "amount of speech"
VISIT = VISIT_ORDER
FEATURE_GROUPS = "groups in the features"
JOINT = "all together"
LOUDNESS = "loudness"
# Up to this many groups get a column each. More are held fixed by taking off their means.
MOST_LEVELS = 64


@dataclass(frozen=True)
class Variable:
    """One value per example: a number, or the name of a group."""

    name: str
    groups: np.ndarray
    """Each distinct value as a number from 0, since numbers may be names too. Missing is one."""
    numbers: np.ndarray | None = None
    """NaN where the value is missing. None for names."""
    shares: np.ndarray | None = None
    """If the group varies within an example: each one's share, `[examples, groups]`."""

    @classmethod
    def of(cls, name: str, values: pd.Series) -> "Variable":
        """Make a variable from numbers, or from names of groups."""
        groups = pd.factorize(values.to_numpy(), use_na_sentinel=False)[0]
        is_numeric = pd.api.types.is_numeric_dtype(values) and values.count()
        return cls(name, groups, values.to_numpy(float) if is_numeric else None)


@dataclass(frozen=True)
class Rival:
    """One rival explanation, with a variable for each thing that measures it."""

    name: str
    variables: list[Variable]
    is_trace: bool = False
    """Whether its variables are only traces of the cause, as noise levels are of a room."""
    is_column: bool = False
    predictions: np.ndarray | None = None
    """If it is a model itself: its answers, `[folds, examples]`, with NaN outside each test set."""


def recording(dataset: Dataset) -> Iterator[Rival]:
    """The microphone, room and line, as the statistics of the audio show them."""
    statistics = dataset.recording
    if LOUDNESS in dataset.excused and "level" in statistics:
        statistics = _without_loudness(statistics)
    variables = [Variable.of(name, column) for name, column in statistics.items()]
    yield Rival(RECORDING, variables, is_trace=True)


def amount_of_speech(dataset: Dataset) -> Iterator[Rival]:
    """How much each example says, in seconds or in words."""
    if AMOUNT not in dataset.excused:
        yield Rival(AMOUNT, [Variable.of(AMOUNT, dataset.examples["amount"].astype(float))])


def columns(dataset: Dataset) -> Iterator[Rival]:
    """The study's rival columns. One that is held out is held fixed in every test instead."""
    roles = (
        [ColumnRole.RIVAL, ColumnRole.SYMPTOM] if dataset.counts_symptoms else [ColumnRole.RIVAL]
    )
    taken = {RECORDING, AMOUNT, FEATURE_GROUPS, JOINT, *dataset.controls}
    for column in dataset.study.having(*roles):
        if column.name != dataset.held_out:
            name = f"{column.name} (column)" if column.name in taken else column.name
            yield Rival(name, _variables_of(column, dataset), is_column=True)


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
        yield Rival(name, variables, is_trace=True, predictions=predictions.to_numpy())


def feature_groups(dataset: Dataset) -> Iterator[Rival]:
    """Groups of speakers that stand apart in the features, as sites that nobody recorded do."""
    if dataset.features is not None:
        groups = groups_that_stand_out(dataset.features, dataset.people, dataset.targets)
        yield Rival(FEATURE_GROUPS, [Variable(FEATURE_GROUPS, groups)])


SOURCES: list[Callable[[Dataset], Iterable[Rival]]] = [
    recording,
    amount_of_speech,
    columns,
    controls,
    feature_groups,
]


def rivals_of(dataset: Dataset) -> list[Rival]:
    """Return the rivals that could predict anything."""
    rivals = []
    for source in SOURCES:
        for rival in source(dataset):
            telling = [one for one in rival.variables if _can_predict(one, dataset.units)]
            if telling:
                rivals.append(replace(rival, variables=telling))
    return rivals


def shared_groups(groups: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Number the groups of two speakers or more from 1, largest first. The rest are 0 together.

    A group of one would explain anything.
    """
    pairs = np.unique(groups * len(units) + units)
    speakers = np.bincount(pairs // len(units))
    by_size = np.argsort(np.argsort(-speakers, kind="stable")) + 1
    return np.where(speakers > 1, by_size, 0)[groups]


def _variables_of(column: Column, dataset: Dataset) -> list[Variable]:
    """Numbers may be names, and numbered groups may be steps of a scale, so both count twice."""
    study, examples, name = dataset.study, dataset.examples.index, column.name
    is_group = column.kind is ColumnKind.GROUP
    values = study.values(name) if is_group else study.numbers(name)[name]
    variable = Variable.of(name, values.reindex(examples))
    varies = any(isinstance(cell, dict) for cell in study.cells[name])
    if varies and (is_group or study.may_be_names(name)):
        shares = study.shares(name).reindex(examples)
        variable = replace(
            variable, shares=shares[shares.sum().nlargest(MOST_LEVELS).index].to_numpy()
        )
    codes = study.codes(name) if is_group and variable.groups.max() < MOST_LEVELS else None
    return [variable] if codes is None else [variable, Variable.of(name, codes.reindex(examples))]


def _can_predict(variable: Variable, units: np.ndarray) -> bool:
    """A constant cannot, and nor can names that no two speakers share."""
    if variable.shares is not None:
        return bool(np.ptp(variable.shares, axis=0).any())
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
