"""Win, signal or nothing: the tests of each model, and what they add up to for each condition."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from depool_ray.analysis.budget import BestOfMany
from depool_ray.analysis.verdict.association import Association, example_scores
from depool_ray.analysis.verdict.baselines import TRAINING_MEAN, Baselines
from depool_ray.analysis.verdict.dataset import Dataset
from depool_ray.analysis.verdict.findings import ConfoundFinding, FindingKind, Obstacle, Outcome
from depool_ray.problems import ProblemKind
from depool_ray.tasks import SEVERITY

# No screen finds every double, so where it finds this share of the speakers, it has missed some.
MOST_LEAKED_SHARE = 0.1


@dataclass(frozen=True)
class ModelTest:
    """The tests of one cell, or of the average of a condition's cells, which has no names.

    Each p-value is corrected for all the models of the dataset.
    """

    condition: str
    backbone: str | None
    head: str | None
    signal_p: float
    added_p: float
    """NaN where there was no signal to explain."""
    rivals: tuple[str, ...]
    has_signal: bool
    adds: bool


def leak_bars_win(dataset: Dataset) -> bool:
    """Say whether the leaks rule a win out, even with their speakers set aside."""
    if ProblemKind.SHARED_AUDIO in dataset.leaks:
        return True
    # A leak that names nobody cannot be set aside.
    return _is_widely_leaked(dataset) or not all(dataset.leaks.values())


def run_model_tests(association: Association, level: float) -> list[ModelTest]:
    """Test each cell and each condition's average, for a signal and then for added value.

    The chance of any false claim among them is at most `level`. The averages get half of it: one
    such test is far more sensitive than many where the models are alike.
    """
    answers = association.dataset.fair_answers
    if answers.empty:
        return []
    keys = zip(answers["condition"], answers["backbone"], answers["head"], strict=True)
    cells: dict[tuple, int] = {}
    numbers = np.array([cells.setdefault(key, len(cells)) for key in keys])
    families = [(list(cells), numbers)]
    numbers, conditions = pd.factorize(answers["condition"])
    if len(cells) > len(conditions):
        families.insert(0, ([(condition, None, None) for condition in conditions], numbers))

    tests = []
    for names, numbers in families:
        scores = example_scores(association.dataset, answers, numbers)
        best_of = BestOfMany(np.nan_to_num(scores))
        for (condition, backbone, head), own in zip(names, scores.T, strict=True):
            signal_p = min(best_of.p(association.signal(own)) * len(families), 1)
            added_p = np.nan
            rivals: tuple[str, ...] = ()
            if signal_p <= level:
                z, rivals = association.added_value(own)
                added_p = min(best_of.p(z) * len(families), 1)
            passes = signal_p <= level, added_p <= level
            tests.append(ModelTest(condition, backbone, head, signal_p, added_p, rivals, *passes))
    return tests


def decide(
    baselines: Baselines,
    tests: list[ModelTest],
    confounds: list[ConfoundFinding],
    beats_shuffles: Mapping[str, bool],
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
        outcomes.append(Outcome(kind, *names, obstacle, score, speakers, rivals, unmeasured))
    return outcomes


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
    for confound in confounds:
        if confound.separates:
            return Obstacle.SEPARATED, confound.rivals
    if not any(test.adds for test in tests):
        suspects: dict[str, None] = {}
        for confound in confounds:
            suspects |= dict.fromkeys(confound.rivals)
        strongest = min(tests, key=lambda test: test.signal_p)
        return Obstacle.EXPLAINED, tuple(suspects) or strongest.rivals
    if dataset.recording_unmeasured:
        return Obstacle.UNMEASURED, ()
    if dataset.task is SEVERITY:
        least_error = trials.groupby(["backbone", "head"])["rmse"].mean().min()
        if least_error >= baselines.score(TRAINING_MEAN, "rmse"):
            return Obstacle.LARGE_ERRORS, ()
    return None, tuple(rival.name for rival in baselines.rivals)
