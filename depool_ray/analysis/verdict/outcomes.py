"""Win, signal or nothing: what the tests of a condition's models add up to."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from depool_ray.analysis.verdict.baselines import Baselines
from depool_ray.analysis.verdict.dataset import Dataset
from depool_ray.analysis.verdict.findings import ConfoundFinding, FindingKind, Obstacle, Outcome
from depool_ray.analysis.verdict.model_tests import ModelTest, adding_cells, heard_by
from depool_ray.problems import BARRING_KINDS

# No screen finds every double, so where it finds this share of the speakers, it has missed some.
MOST_LEAKED_SHARE = 0.1
# Another split of the speakers often moves a p-value by this factor.
SPLIT_LUCK = 5


def leak_bars_win(dataset: Dataset) -> bool:
    """Say whether the leaks rule a win out, even with their speakers set aside."""
    if not BARRING_KINDS.isdisjoint(dataset.leaks):
        return True
    # A leak that names nobody cannot be set aside.
    return _is_widely_leaked(dataset) or not all(dataset.leaks.values())


@dataclass(frozen=True)
class Rules:
    """What decides one dataset's outcomes, beside the tests of its models."""

    dataset: Dataset
    baselines: Baselines
    confounds: list[ConfoundFinding]
    overwhelming_traces: tuple[str, ...]
    level: float

    def outcome(
        self,
        condition: str,
        trials: pd.DataFrame,
        tests: list[ModelTest],
        beats_shuffles: bool = False,
        partitions: tuple[FindingKind, ...] = (),
    ) -> Outcome:
        """Return a condition's outcome, from its finished trials and its models' tests.

        `beats_shuffles` says whether test-selected scores passed the permutation test.
        """
        dataset = self.dataset
        names = dataset.corpus, condition, dataset.kind
        if trials.empty:
            return Outcome(FindingKind.NOTHING, *names, Obstacle.UNFINISHED, np.nan, 0)
        if any(test.has_signal for test in tests):
            obstacle, rivals = self._obstacle_to_win(trials, tests)
            if not obstacle and partitions.count(FindingKind.NOTHING) > len(partitions) / 2:
                obstacle = Obstacle.SPLIT
            kind = FindingKind.SIGNAL if obstacle else FindingKind.WIN
        elif beats_shuffles and not dataset.leaks:
            kind, obstacle, rivals = FindingKind.SIGNAL, Obstacle.TEST_SELECTED, ()
        else:
            kind, obstacle, rivals = FindingKind.NOTHING, self._obstacle_to_signal(trials), ()
        return Outcome(
            kind,
            *names,
            obstacle,
            score=float(trials[dataset.task.main_metric].mean()),
            speakers=len(np.unique(np.concatenate(trials["speakers"].to_numpy()))),
            rivals=rivals,
            unmeasured=dataset.recording_unmeasured,
            is_close=self._is_close(tests, obstacle),
            partitions=partitions,
        )

    def _is_close(self, tests: list[ModelTest], obstacle: Obstacle | None) -> bool:
        """Whether a p-value that decides the outcome lies near the level."""
        deciding = [min((test.signal_p for test in tests), default=1)]
        if obstacle in (None, Obstacle.EXPLAINED, Obstacle.UNCLEAR):
            deciding.append(min(test.added_p for test in tests if test.has_signal))
        return any(self.level / SPLIT_LUCK < p < self.level * SPLIT_LUCK for p in deciding)

    def _obstacle_to_signal(self, trials: pd.DataFrame) -> Obstacle:
        if _is_widely_leaked(self.dataset):
            return Obstacle.LEAK
        if (trials["selection"] == "test-selected").any():
            return Obstacle.LEAK if self.dataset.leaks else Obstacle.TEST_SELECTED
        return Obstacle.CHANCE

    def _obstacle_to_win(
        self, trials: pd.DataFrame, tests: list[ModelTest]
    ) -> tuple[Obstacle | None, tuple[str, ...]]:
        """What keeps a signal from being a win, if anything, and the rivals to name with it."""
        dataset, task = self.dataset, self.dataset.task
        if leak_bars_win(dataset):
            return Obstacle.LEAK, ()
        if len(dataset.second_voices) > MOST_LEAKED_SHARE * dataset.speakers:
            return Obstacle.SECOND_VOICE, ()
        for confound in self.confounds:
            if confound.separates:
                return Obstacle.SEPARATED, confound.rivals
        if self.overwhelming_traces or not any(test.adds for test in tests):
            suspects = dict.fromkeys(name for one in self.confounds for name in one.rivals)
            heard = heard_by([test for test in tests if test.has_signal])
            heard.update(self.overwhelming_traces)
            if heard & suspects.keys():
                return Obstacle.EXPLAINED, tuple(name for name in suspects if name in heard)
            return Obstacle.UNCLEAR, tuple(suspects)
        if dataset.recording_unmeasured:
            return Obstacle.UNMEASURED, ()
        if None in dataset.missing_controls.values():
            return Obstacle.UNCONTROLLED, ()
        if task.error_metric:
            errors = trials.groupby(["backbone", "head"])[task.error_metric].mean()
            least_error = min(errors[cell.backbone, cell.head] for cell in adding_cells(tests))
            if least_error >= self.baselines.score(task.trivial_baseline, task.error_metric):
                return Obstacle.LARGE_ERRORS, ()
        return None, ()


def _is_widely_leaked(dataset: Dataset) -> bool:
    """Whether more than one pair of ids is leaked, and more than MOST_LEAKED_SHARE of all."""
    leaked = len(np.unique(dataset.people[dataset.is_leaked]))
    return leaked > max(2, MOST_LEAKED_SHARE * dataset.speakers)
