"""The trials that are still to run: how they are grouped, and what follows a worker's crash."""

import math
from collections import Counter
from collections.abc import Callable
from enum import StrEnum

from depool_ray.cluster.sizing import Request
from depool_ray.cluster.worker import TRIES
from depool_ray.plan.work import MissingWork, WorkSummary
from depool_ray.store.records import TrialResult
from depool_ray.store.runs import RunFolder
from depool_ray.training.run import trials_per_group
from depool_ray.training.trial import Inputs, Trial

# A wave is the list of groups that one call to Tune runs. Tune keeps all of it in memory, and
# starts its workers afresh for each.
WAVE_GROUPS = 400
WAVE_TRIALS = 20_000
# A group whose worker died is tried again in this many parts, which soon isolates the culprit.
PARTS_AFTER_CRASH = 8

Group = list[Trial]
"""Trials with the same inputs, head by head. They go to one worker, and are one trial to Tune."""


class Ending(StrEnum):
    """How a trial ended on its worker."""

    DONE = "done"
    FAILED = "failed"
    DAMAGED = "damaged"
    """Its features proved damaged, and have to be extracted again."""


class TrialQueue:
    """Hands out waves of trials, and counts in `summary` how each trial ends.

    With `by_condition`, a group holds only one condition, as Tune's callbacks expect of a trial.
    """

    def __init__(
        self,
        work: MissingWork,
        requests: dict[str, Request],
        run: RunFolder,
        summary: WorkSummary,
        by_condition: bool = False,
    ) -> None:
        self.waiting = {trial.key: trial for trial in work.trials}
        self.axes = work.axes
        self.requests = requests
        self.run = run
        self.summary = summary
        self.by_condition = by_condition
        self.met_damage = False
        self._crashes_alone: Counter[str] = Counter()
        self._largest_group: dict[str, int] = {}

    def next_wave(self, is_ready: Callable[[Inputs], bool]) -> list[Group]:
        """Return groups of trials whose inputs are ready, and which need the same kind of worker.

        A feature set's trials stay together, since each node that has some must fetch all of it.
        """
        inputs = {trial.inputs.key: trial.inputs for trial in self.waiting.values()}
        ready_inputs = {key for key, each in inputs.items() if is_ready(each)}
        ready = [trial for trial in self.waiting.values() if trial.inputs.key in ready_inputs]
        if not ready:
            return []
        request = self.requests[ready[0].key]
        trials = [trial for trial in ready if self.requests[trial.key] == request][:WAVE_TRIALS]

        companions: dict[tuple[object, ...], list[Trial]] = {}
        for trial in trials:
            companions.setdefault(self._what_a_group_shares(trial), []).append(trial)
        share_of_a_worker = math.ceil(len(trials) / request.workers)
        stacks, groups = [], []
        for alike in companions.values():
            largest = self._group_limit(alike[0])
            if self._trains_in_stacks(alike[0]):
                stacks += _split_evenly(alike, largest)
            else:
                groups += _split_evenly(alike, min(largest, share_of_a_worker))
        if request.workers > 1 and not self.by_condition:
            stacks = _joined_by_inputs(stacks, request.workers)
        return (stacks + groups)[:WAVE_GROUPS]

    def ended(self, key: str, ending: Ending) -> None:
        """Count a trial that its worker has stored, or has found damaged features for."""
        if self.waiting.pop(key, None) is None:
            return
        if ending is Ending.DONE:
            self.summary.trained += 1
        elif ending is Ending.FAILED:
            self.summary.failed_trials.add(key)
        else:
            self.met_damage = True

    def fail(self, trial: Trial, cause: str) -> None:
        """Store a trial as failed, where no worker can."""
        self.run.save(trial.key, TrialResult.failure(cause))
        self.ended(trial.key, Ending.FAILED)

    def recover(self, wave: list[Group]) -> None:
        """Deal with a wave's trials that never ended, because their worker died.

        They wait for the next wave, in smaller groups. Only a trial that was alone takes the blame.
        """
        unreported = []
        for group in wave:
            unreported += [trial.key for trial in group if trial.key in self.waiting]
        if not unreported:
            return
        for key in self.run.done(unreported):  # stored, but the worker died before it could say so
            self.ended(key, Ending.DONE)

        for group in wave:
            left = [trial for trial in group if trial.key in self.waiting]
            for trial in left:
                self._largest_group[trial.key] = math.ceil(len(left) / PARTS_AFTER_CRASH)
            if left and len(group) == 1:
                self._crashes_alone[left[0].key] += 1
                if self._crashes_alone[left[0].key] >= TRIES:
                    self.fail(left[0], f"it killed its worker {TRIES} times")

    def _trains_in_stacks(self, trial: Trial) -> bool:
        """Whether many such trials take little longer than one, so that splitting gains nothing."""
        if trial.key in self._largest_group or trial.trained_by or not trial.head.builtin:
            return False
        return self.requests[trial.key].gpus > 0 and trial.head.method.estimator == "clip-network"

    def _group_limit(self, trial: Trial) -> int:
        on_gpu = self.requests[trial.key].gpus > 0
        return self._largest_group.get(trial.key) or trials_per_group(trial, on_gpu)

    def _what_a_group_shares(self, trial: Trial) -> tuple[object, ...]:
        axes = self.axes[trial.key]
        shared = (trial.inputs.key, axes.corpus, axes.backbone, axes.head, self._group_limit(trial))
        if self.by_condition:
            return (*shared, axes.condition, axes.candidate, axes.is_reported)
        return shared


def _joined_by_inputs(stacks: list[Group], workers: int) -> list[Group]:
    """Join each feature set's stacks into as few groups as keep the workers equally busy.

    The longest groups come first, so that the workers end together.
    """
    by_inputs: dict[str, list[Group]] = {}
    for stack in stacks:
        by_inputs.setdefault(stack[0].inputs.key, []).append(stack)
    share_of_a_worker = sum(map(_bytes_read, stacks)) / workers
    groups = []
    for alike in by_inputs.values():
        parts = min(len(alike), math.ceil(sum(map(_bytes_read, alike)) / share_of_a_worker))
        for part in range(parts):
            groups.append([trial for stack in alike[part::parts] for trial in stack])
    return sorted(groups, key=_bytes_read, reverse=True)


def _bytes_read(group: Group) -> int:
    return len(group) * max(1, group[0].inputs.size)


def _split_evenly(trials: list[Trial], largest: int) -> list[Group]:
    size = math.ceil(len(trials) / math.ceil(len(trials) / largest))
    return [trials[start : start + size] for start in range(0, len(trials), size)]
