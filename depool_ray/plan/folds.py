"""A corpus's targets and folds, which all its themes and all backbones share."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import cycle

import numpy as np

from depool_ray.corpora.records import Example, Role, Roles
from depool_ray.errors import BadInput
from depool_ray.plan.splitters import Sample, Splitter, group_name
from depool_ray.problems import Problem, ProblemKind
from depool_ray.tasks import Task


@dataclass(frozen=True)
class Folds:
    """Each example's target, and each speaker's role in each fold."""

    sample: Sample
    splitter: Splitter
    roles: list[Roles]

    @property
    def task(self) -> Task:
        """What the targets mean."""
        return self.sample.task

    @property
    def targets(self) -> dict[str, float]:
        """By example."""
        return self.sample.targets

    @cached_property
    def speaker_of(self) -> dict[str, str]:
        """By example."""
        return {example.id: example.speaker for example in self.sample.examples}

    def role(self, example: str, fold: int) -> Role | None:
        """An example's role, which is its speaker's. None if this fold leaves the speaker out."""
        return self.roles[fold].get(self.speaker_of[example])

    def permuted(self, modalities_of: Mapping[str, Hashable], seed: Sequence[int]) -> "Folds":
        """Shuffle the targets of the examples in `modalities_of`, and make the folds again.

        A speaker's visits move together, to a speaker with the same modalities, and are repeated
        if that one has more. Folds that do not depend on the targets stay, and targets move within
        each role.
        """
        examples_of: dict[str, list[str]] = defaultdict(list)
        for example in modalities_of:
            examples_of[self.speaker_of[example]].append(example)
        fixed_roles = [] if self.splitter.reads_targets else self.roles
        alike = defaultdict(list)
        for speaker, examples in examples_of.items():
            modalities = frozenset(modalities_of[example] for example in examples)
            roles = tuple(fold.get(speaker) for fold in fixed_roles)
            alike[modalities, roles].append(speaker)

        generator = np.random.default_rng([self.splitter.seed, *seed])
        targets = dict(self.targets)
        for speakers in alike.values():
            for speaker, at in zip(speakers, generator.permutation(len(speakers)), strict=True):
                for example, donor in zip(examples_of[speaker], cycle(examples_of[speakers[at]])):
                    targets[example] = self.targets[donor]
        sample = replace(self.sample, targets=targets)
        new_roles = fixed_roles or self.splitter.split(sample)[: len(self.roles)]
        return Folds(sample, self.splitter, new_roles)


def make_folds(
    task: Task, examples: Sequence[Example], splitter: Splitter, problems: list[Problem]
) -> Folds:
    """The splitter's folds. A speaker who has no role is left out, and joins `problems`."""
    # Readers have left out the examples that have no target.
    targets = {example.id: getattr(example, task.target_column) for example in examples}
    _check_targets_vary(targets, task)
    roles = splitter.split(Sample(task, examples, targets))
    _check_groups_stay_together(examples, roles)
    if len(roles) != splitter.folds:
        what = f"has {len(roles)} folds, and the grid asks for {splitter.folds}"
        problems.append(Problem("splits", what, f"ran {min(len(roles), splitter.folds)}"))

    placed: set[str] = set().union(*roles)
    for speaker in dict.fromkeys(example.speaker for example in examples):
        if speaker not in placed:
            where, what = f"speaker {speaker}", "has no role in the splits"
            problems.append(Problem(where, what, "skipped the speaker", ProblemKind.SKIPPED))
    kept = [example for example in examples if example.speaker in placed]
    sample = Sample(task, kept, {example.id: targets[example.id] for example in kept})
    return Folds(sample, splitter, roles[: splitter.folds])


def _check_targets_vary(targets: Mapping[str, float], task: Task) -> None:
    values = set(targets.values())
    if len(values) > 1:
        return
    if not task.classes:
        found = f"all {len(targets)} scores are {values.pop():g}" if values else "nobody has one"
        raise BadInput(
            f"a {task.name} task needs scores that differ, and {found}. Check the table."
        )
    found = "no speaker has a label"
    if values:
        found = f"all {len(targets)} speakers are {task.classes[int(values.pop())]}"
    raise BadInput(f"one class only: {found}. Check the labels, and `positive` or `threshold`.")


def _check_groups_stay_together(examples: Sequence[Example], roles: list[Roles]) -> None:
    for number, fold in enumerate(roles):
        role_of: dict[str, Role] = {}
        for example in examples:
            role, group = fold.get(example.speaker), group_name(example)
            if role and role_of.setdefault(group, role) != role:
                raise BadInput(
                    f"fold {number} gives the group '{group}' two roles, {role_of[group]} and "
                    f"{role}. Give all its speakers one."
                )
