"""Win, signal or nothing: the tests of each model, and what they add up to for each condition."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from depool_ray.analysis.budget import BestOfMany
from depool_ray.analysis.verdict.association import AddedValue, Association, example_scores
from depool_ray.analysis.verdict.baselines import Baselines
from depool_ray.analysis.verdict.dataset import Dataset
from depool_ray.analysis.verdict.findings import ConfoundFinding, FindingKind, Obstacle, Outcome
from depool_ray.problems import ProblemKind

# No screen finds every double, so where it finds this share of the speakers, it has missed some.
MOST_LEAKED_SHARE = 0.1
# A rival is an imperfect measure of what a model may hear. It is taken to catch only this share.
RELIABILITY = 0.75
# The same, where a confound is known only by its traces, or scores within CLOSE of the model.
STRICT_RELIABILITY = 0.5
CLOSE = 0.05
# Another split of the speakers often moves a p-value by this factor.
SPLIT_LUCK = 5
RELIABILITIES = np.arange(1, 21) / 20

ModelName = tuple[str, str | None, str | None]
"""A condition, a backbone and a head."""


@dataclass(frozen=True)
class ModelTest:
    """The tests of one cell, or of the average of a condition's cells, which has no names."""

    condition: str
    backbone: str | None
    head: str | None
    reliability: float
    """What the rivals were taken to have."""
    signal_p: float
    """Corrected for all the models of the dataset."""
    has_signal: bool
    added_z: float = -np.inf
    added_p: float = 1.0
    adds: bool = False
    heard: frozenset[str] = frozenset()
    """The rivals that move its scores among examples with the same target."""
    needed_reliability: float = 1.0
    """The lowest at which it would add, if it heard every rival."""

    @property
    def is_average(self) -> bool:
        """Whether it is of all a condition's cells together."""
        return self.backbone is None


def leak_bars_win(dataset: Dataset) -> bool:
    """Say whether the leaks rule a win out, even with their speakers set aside."""
    if ProblemKind.SHARED_AUDIO in dataset.leaks:
        return True
    # A leak that names nobody cannot be set aside.
    return _is_widely_leaked(dataset) or not all(dataset.leaks.values())


def run_model_tests(
    baselines: Baselines, confounds: list[ConfoundFinding], level: float
) -> list[ModelTest]:
    """Test each cell and each condition's average, for a signal and then for added value.

    The chance of any false claim among them is at most `level`. The averages get half of it: one
    such test is far more sensitive than many where the models are alike.
    """
    dataset = baselines.dataset
    answers = dataset.fair_answers
    if answers.empty:
        return []
    association = Association(baselines, [one.rivals for one in confounds])
    families = _families(answers)
    tests: list[ModelTest] = []
    for names, model_of_trial in families:
        scores = example_scores(dataset, answers, model_of_trial)
        best_of = BestOfMany(np.nan_to_num(scores), families=len(families))
        merits = answers[dataset.task.main_metric].groupby(model_of_trial).mean()
        for name, own, merit in zip(names, scores.T, merits, strict=True):
            reliability = _reliability(baselines, confounds, merit)
            signal_p = best_of.p(association.signal(own))
            test = ModelTest(*name, reliability, signal_p, has_signal=signal_p <= level)
            # Where an average has a signal, every cell is tried, to find one that can be named.
            if test.has_signal or any(one.has_signal and one.is_average for one in tests):
                test = _with_added_value(test, association.added_value(own), best_of, level)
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
            adding.append(max(own, key=lambda cell: cell.added_z))
    return adding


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


def _reliability(baselines: Baselines, confounds: list[ConfoundFinding], merit: float) -> float:
    """How well to take the rivals to be measured, for a model with this main metric."""
    indirect = {rival.name for rival in baselines.rivals if rival.is_indirect}
    for confound in confounds:
        if confound.score >= merit - CLOSE or indirect & set(confound.rivals):
            return STRICT_RELIABILITY
    return RELIABILITY


def _with_added_value(
    test: ModelTest, added: AddedValue, best_of: BestOfMany, level: float
) -> ModelTest:
    z = added.z(test.reliability)
    enough = [r for r in RELIABILITIES if best_of.p(added.z(r, hears_all=True)) <= level]
    return replace(
        test,
        added_z=z,
        added_p=best_of.p(z),
        adds=test.has_signal and best_of.p(z) <= level,
        heard=added.heard,
        needed_reliability=float(min(enough, default=1)),
    )


def decide(
    baselines: Baselines,
    tests: list[ModelTest],
    confounds: list[ConfoundFinding],
    beats_shuffles: Mapping[str, bool],
    level: float,
) -> list[Outcome]:
    """Return each planned condition's outcome.

    `beats_shuffles` says, by condition, whether test-selected scores passed the permutation test.
    """
    dataset = baselines.dataset
    by_condition = dict(iter(dataset.answers.groupby("condition", sort=False)))
    outcomes = []
    for condition in dataset.conditions:
        names = dataset.corpus, condition, dataset.kind
        if condition not in by_condition:
            outcomes.append(Outcome(FindingKind.NOTHING, *names, Obstacle.UNFINISHED, np.nan, 0))
            continue
        trials = by_condition[condition]
        own = [test for test in tests if test.condition == condition]
        if any(test.has_signal for test in own):
            obstacle, rivals = _obstacle_to_win(baselines, trials, own, confounds)
            kind = FindingKind.SIGNAL if obstacle else FindingKind.WIN
        elif beats_shuffles.get(condition) and not dataset.leaks:
            kind, obstacle, rivals = FindingKind.SIGNAL, Obstacle.TEST_SELECTED, ()
        else:
            kind, obstacle, rivals = FindingKind.NOTHING, _obstacle_to_signal(dataset, trials), ()
        speakers = len(np.unique(np.concatenate(trials["speakers"].to_numpy())))
        score = float(trials[dataset.task.main_metric].mean())
        unmeasured = dataset.recording_unmeasured
        outcome = Outcome(kind, *names, obstacle, score, speakers, rivals, unmeasured)
        outcome = replace(outcome, is_close=_is_close(own, obstacle, level))
        if kind is FindingKind.WIN and rivals:
            needed = min(test.needed_reliability for test in own if test.adds)
            outcome = replace(outcome, needed_reliability=needed)
        outcomes.append(outcome)
    return outcomes


def _is_close(tests: list[ModelTest], obstacle: Obstacle | None, level: float) -> bool:
    """Whether a p-value that decides the outcome lies near the level."""
    deciding = [min((test.signal_p for test in tests), default=1)]
    if obstacle in (None, Obstacle.EXPLAINED, Obstacle.UNCLEAR):
        deciding.append(min(test.added_p for test in tests if test.has_signal))
    return any(level / SPLIT_LUCK < p < level * SPLIT_LUCK for p in deciding)


def _is_widely_leaked(dataset: Dataset) -> bool:
    """Whether more than one pair of ids is leaked, and more than MOST_LEAKED_SHARE of all."""
    leaked = len(np.unique(dataset.people[dataset.is_leaked]))
    return leaked > max(2, MOST_LEAKED_SHARE * dataset.speakers)


def _obstacle_to_signal(dataset: Dataset, trials: pd.DataFrame) -> Obstacle:
    if _is_widely_leaked(dataset):
        return Obstacle.LEAK
    if (trials["selection"] == "test-selected").any():
        return Obstacle.LEAK if dataset.leaks else Obstacle.TEST_SELECTED
    return Obstacle.CHANCE


def _obstacle_to_win(
    baselines: Baselines,
    trials: pd.DataFrame,
    tests: list[ModelTest],
    confounds: list[ConfoundFinding],
) -> tuple[Obstacle | None, tuple[str, ...]]:
    """What keeps a signal from being a win, if anything, and the rivals to name with it."""
    dataset = baselines.dataset
    if leak_bars_win(dataset):
        return Obstacle.LEAK, ()
    if len(dataset.second_voices) > MOST_LEAKED_SHARE * dataset.speakers:
        return Obstacle.SECOND_VOICE, ()
    for confound in confounds:
        if confound.separates:
            return Obstacle.SEPARATED, confound.rivals
    if not any(test.adds for test in tests):
        suspects: dict[str, None] = {}
        for confound in confounds:
            suspects |= dict.fromkeys(confound.rivals)
        heard = set().union(*(test.heard for test in tests if test.has_signal))
        if heard & suspects.keys():
            return Obstacle.EXPLAINED, tuple(name for name in suspects if name in heard)
        return Obstacle.UNCLEAR, tuple(suspects)
    if dataset.recording_unmeasured:
        return Obstacle.UNMEASURED, ()
    if None in dataset.missing_controls.values():
        return Obstacle.UNCONTROLLED, ()
    task = dataset.task
    if task.error_metric:
        errors = trials.groupby(["backbone", "head"])[task.error_metric].mean()
        least_error = min(errors[cell.backbone, cell.head] for cell in adding_cells(tests))
        if least_error >= baselines.score(task.trivial_baseline, task.error_metric):
            return Obstacle.LARGE_ERRORS, ()
    return None, tuple(rival.name for rival in baselines.rivals)
