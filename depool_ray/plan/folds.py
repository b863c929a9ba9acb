"""A corpus's targets and folds, which all its themes and all backbones share."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import cycle

from depool_ray.corpora.people import roles_by_person
from depool_ray.corpora.records import Corpus, Example, Role, Roles
from depool_ray.errors import BadInput, some
from depool_ray.grid.corpus_options import CorpusSpec
from depool_ray.grid.schema import Grid
from depool_ray.plan.stored import SplitOrigin
from depool_ray.problems import Problem, ProblemKind
from depool_ray.store.location import Location
from depool_ray.tasks import BINARY, Task, task_named
from depool_ray.training.splits import read_splits, rotations, shuffled


@dataclass(frozen=True)
class Folds:
    """Each example's target, and each speaker's role in each fold."""

    task: Task
    targets: dict[str, float]
    """By example."""
    speaker_of: dict[str, str]
    """By example."""
    roles: list[Roles]
    origin: SplitOrigin
    split_seed: int

    def role(self, example: str, fold: int) -> Role | None:
        """An example's role, which is its speaker's. None if this fold leaves the speaker out."""
        return self.roles[fold].get(self.speaker_of[example])

    def permuted(self, materials_of: Mapping[str, Hashable], seed: Sequence[int]) -> "Folds":
        """Shuffle the targets of the examples in `materials_of`, and make the folds again.

        A speaker's visits move together, to a speaker with the same materials, and are repeated
        if that one has more. Folds that the user or the corpus gave stay, and targets move within
        each role.
        """
        examples_of: dict[str, list[str]] = defaultdict(list)
        for example in materials_of:
            examples_of[self.speaker_of[example]].append(example)
        given_roles = [] if self.origin == "ours" else self.roles
        alike = defaultdict(list)
        for speaker, examples in examples_of.items():
            materials = frozenset(materials_of[example] for example in examples)
            roles = tuple(fold.get(speaker) for fold in given_roles)
            alike[materials, roles].append(speaker)

        donors = shuffled(examples_of, list(alike.values()), [self.split_seed, *seed])
        targets = dict(self.targets)
        for speaker, examples in examples_of.items():
            for example, donor in zip(examples, cycle(donors[speaker])):
                targets[example] = self.targets[donor]
        new_roles = given_roles or rotations(
            targets, len(self.roles), self.split_seed, self.speaker_of, self.task
        )
        return replace(self, targets=targets, roles=new_roles)


def make_folds(
    name: str,
    spec: CorpusSpec,
    grid: Grid,
    corpus: Corpus,
    examples: Sequence[Example],
    folder: Location,
    problems: list[Problem],
) -> Folds:
    """The folds over `examples`: our rotations, or those that the corpus's `splits` option names.

    Examples whose speaker has no role are left out. What is left out joins `problems`.
    """
    task = task_named(grid.task)
    targets = {example.id: _target(example, task) for example in examples}
    speaker_of = {example.id: example.speaker for example in examples}
    _check_targets_vary(targets, task)
    if spec.splits is None:
        roles = rotations(targets, grid.folds, grid.split_seed, speaker_of, task)
        return Folds(task, targets, speaker_of, roles, "ours", grid.split_seed)

    origin: SplitOrigin
    if spec.splits == "official":
        origin, roles = "official", [roles_by_person(fold, corpus) for fold in corpus.official]
        if not roles:
            raise BadInput(
                f"the {spec.format} format has no official splits. Name a table, or remove "
                "`splits`."
            )
    else:
        origin = "table"
        table, encoding = Location.parse(spec.splits, folder), getattr(spec, "encoding", None)
        roles = _roles_from_table(read_splits(table, name, encoding, problems), corpus, problems)
    if len(roles) != grid.folds:
        what = f"has {len(roles)} folds, and the grid asks for {grid.folds}"
        problems.append(Problem("splits", what, f"ran {min(len(roles), grid.folds)}"))

    placed: set[str] = set().union(*roles)
    for speaker in dict.fromkeys(speaker_of.values()):
        if speaker not in placed:
            where, what = f"speaker {speaker}", "has no role in the splits"
            problems.append(Problem(where, what, "skipped the speaker", ProblemKind.SKIPPED))
    targets = {
        example: value for example, value in targets.items() if speaker_of[example] in placed
    }
    return Folds(task, targets, speaker_of, roles[: grid.folds], origin, grid.split_seed)


def _target(example: Example, task: Task) -> float:
    target = example.label if task is BINARY else example.score
    assert target is not None, "readers leave out the examples that have no target"
    return target


def _check_targets_vary(targets: Mapping[str, float], task: Task) -> None:
    values = set(targets.values())
    if len(values) > 1:
        return
    if task is not BINARY:
        found = f"all {len(targets)} scores are {values.pop():g}" if values else "nobody has one"
        raise BadInput(f"a severity task needs scores that differ, and {found}. Check the table.")
    found = "no speaker has a label"
    if values:
        found = f"all {len(targets)} speakers are {'positive' if values.pop() else 'negative'}"
    raise BadInput(f"one class only: {found}. Check the labels, and `positive` or `threshold`.")


def _roles_from_table(
    numbered: Mapping[float, Roles], corpus: Corpus, problems: list[Problem]
) -> list[Roles]:
    if list(numbered) != list(range(len(numbered))):
        what = f"numbers its folds {some(f'{fold:g}' for fold in numbered)}"
        action = "numbered them in that order, from 0"
        problems.append(Problem("splits", what, action, ProblemKind.REPAIRED))
    roles = [roles_by_person(fold, corpus) for fold in numbered.values()]
    named: set[str] = set().union(*roles)
    unknown = sorted(named - {example.speaker for example in corpus.examples})
    if unknown:
        what = f"names speakers without a label: {some(unknown)}"
        problems.append(Problem("splits", what, "skipped them", ProblemKind.SKIPPED))
    return roles
