"""Splitters, as in scikit-learn: each gives every speaker a role in every fold.

To add one, write a subclass of Splitter and pass it to `register`. A corpus in a grid then asks
for it with `splits: NAME`.
"""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from depool_ray.errors import BadInput
from depool_ray.grid.corpus_options import CorpusSpec
from depool_ray.grid.schema import Grid
from depool_ray.study.records import Corpus, Example, Role, Roles
from depool_ray.tasks import BINARY, Task

PARTS = 5
# A score can be judged on no fewer than two test speakers.
FEWEST_WITH_SCORES = 2 * PARTS
# With `folds: 1`, up to this many held-out groups get a fold each.
MOST_TESTED_ALONE = 10
VALIDATION_SHARE = 0.25


@dataclass(frozen=True)
class Sample:
    """What a splitter divides."""

    task: Task
    examples: Sequence[Example]
    targets: dict[str, float]
    """By example. In a rerun on shuffled labels, they are not the examples' own."""


@dataclass(frozen=True)
class Splitter(ABC):
    """A way to make folds. It never divides a `group` between the test speakers and the others."""

    folds: int
    """How many the grid asks for."""
    seed: int = 0
    name: ClassVar[str]
    """What plan.json calls it."""
    phrase: ClassVar[str]
    """As in "5 folds, from *this*". It may hold {strata} and {seed}."""
    reads_targets: ClassVar[bool] = False
    """If so, it splits again for shuffled labels. Otherwise labels are shuffled within roles."""

    @abstractmethod
    def split(self, sample: Sample) -> list[Roles]:
        """Return each fold's roles by speaker. Whoever has none is left out of that fold."""


class Rotation(Splitter):
    """Five stratified parts, each of which is tested in turn."""

    name = "ours"
    phrase = (
        "speaker-independent rotations of 60% training, 20% validation and 20% test speakers, "
        "stratified by {strata} (split seed {seed})"
    )
    reads_targets = True

    def split(self, sample: Sample) -> list[Roles]:
        group_of = {example.id: group_name(example) for example in sample.examples}
        folds = rotations(sample.targets, self.folds, self.seed, group_of, sample.task)
        return [{one.speaker: fold[group_of[one.id]] for one in sample.examples} for fold in folds]


@dataclass(frozen=True, kw_only=True)
class FromTable(Splitter):
    """The folds of a table like splits.csv."""

    given: list[Roles]
    name = "table"
    phrase = "a table of splits given with the grid"

    def split(self, sample: Sample) -> list[Roles]:
        return self.given


class Official(FromTable):
    """The folds of the tables that were published with the corpus."""

    name = "official"
    phrase = "the corpus's official partition"


class Pooled(FromTable):
    """The folds of several corpora, side by side."""

    name = "pooled"
    phrase = "the folds of each of its corpora"


class AllTested(Splitter):
    """For a transfer: every fold tests everyone, with that fold's models of another corpus."""

    name = "transfer"
    phrase = "the models of another corpus"

    def split(self, sample: Sample) -> list[Roles]:
        everyone: Roles = {example.speaker: "test" for example in sample.examples}
        return [everyone] * self.folds


class HeldOut(Splitter):
    """Whole groups are tested, by models that have met none of their speakers.

    With at most `folds` groups, each is one fold's test set. More are cut into stratified parts.
    Every group is tested, even with `folds: 1`: one site's score says little about the next.
    """

    name = "held-out"
    phrase = (
        "holding out whole groups in turn, with a quarter of the other speakers for validation, "
        "stratified by {strata} (split seed {seed})"
    )
    reads_targets = True

    def split(self, sample: Sample) -> list[Roles]:
        examples = sorted(sample.examples, key=lambda example: example.id)
        strata = sample.task.strata(np.array([sample.targets[one.id] for one in examples]), PARTS)
        names, groups = np.unique([group_name(one) for one in examples], return_inverse=True)
        people = np.array([one.matched_set or one.speaker for one in examples])
        if len(names) <= (self.folds if self.folds > 1 else MOST_TESTED_ALONE):
            tests, units = [groups == group for group in range(len(names))], [people]
        else:
            tests, units = self._stratified_parts(strata, groups), [groups, people]

        folds = []
        for fold, is_test in enumerate(tests):
            rest = np.flatnonzero(~is_test)
            generator = np.random.default_rng([self.seed, fold])
            # Many groups stay whole in validation too, if that leaves both sides representative.
            for unit_of in units:
                validates = _validation(unit_of[rest], strata[rest], generator)
                if _is_representative(validates, strata[rest]):
                    break
            roles: Roles = {example.speaker: "test" for example in examples}
            for at, is_validation in zip(rest, validates, strict=True):
                roles[examples[at].speaker] = "validation" if is_validation else "train"
            folds.append(roles)
        return folds

    def _stratified_parts(self, strata: np.ndarray, groups: np.ndarray) -> list[np.ndarray]:
        """Which examples each fold tests. As in a rotation, each further five use new parts."""
        from sklearn.model_selection import StratifiedGroupKFold

        folds = self.folds if self.folds > 1 else PARTS
        parts = min(folds, PARTS)
        tests = []
        for partition in range(math.ceil(folds / parts)):
            # The groups are numbered anew, since scikit-learn breaks ties by their order.
            numbers = np.random.default_rng(self.seed + partition).permutation(groups.max() + 1)
            for _, members in StratifiedGroupKFold(parts).split(strata, strata, numbers[groups]):
                tests.append(np.isin(groups, groups[members]))
        return tests[:folds]


def _validation(
    units: np.ndarray, strata: np.ndarray, generator: np.random.Generator
) -> np.ndarray:
    """Whether each example validates: a quarter of the units of each stratum, and never all."""
    strata_of = defaultdict(list)
    for unit, stratum in zip(units, strata, strict=True):
        strata_of[unit].append(stratum)
    alike = defaultdict(list)
    for unit, own in strata_of.items():
        alike[min(own) + max(own)].append(unit)  # a mixed unit lies between its strata
    chosen: list[object] = []
    for members in alike.values():
        if len(members) > 1:
            wanted = max(1, round(VALIDATION_SHARE * len(members)))
            chosen += list(generator.choice(members, wanted, replace=False))
    return np.isin(units, np.array(chosen))


def _is_representative(validates: np.ndarray, strata: np.ndarray) -> bool:
    """Whether validation has some of each stratum, and at most half."""
    return all(0.1 <= validates[strata == stratum].mean() <= 0.5 for stratum in set(strata))


BUILT_IN = (Rotation, FromTable, Official, Pooled, AllTested, HeldOut)
SPLITTERS: dict[str, type[Splitter]] = {splitter.name: splitter for splitter in BUILT_IN}


def register(splitter: type[Splitter]) -> None:
    """Let grids name this splitter."""
    SPLITTERS[splitter.name] = splitter


def registered(name: str | None) -> type[Splitter] | None:
    """The splitter that a program has registered under this name, if any."""
    splitter = SPLITTERS.get(name or "")
    return None if splitter in BUILT_IN else splitter


def splitter_for(corpus: Corpus, spec: CorpusSpec, grid: Grid) -> Splitter:
    """The splitter that a corpus's `splits` asks for. Given folds all run, unless `folds` says."""
    is_stated = "folds" in grid.model_fields_set
    if not corpus.given_folds:
        folds = 1 if spec.hold_out and not is_stated else grid.folds  # `HeldOut` then decides
        return (registered(spec.splits) or Rotation)(folds, grid.split_seed)
    folds = grid.folds if is_stated else len(corpus.given_folds)
    splitter = Official if spec.splits == Official.name else FromTable
    return splitter(folds, grid.split_seed, given=corpus.given_folds)


def group_name(example: Example) -> str:
    """What folds keep together: the example's group, or else its speaker."""
    return example.group or example.speaker


def rotations(
    targets: Mapping[str, float],
    folds: int,
    split_seed: int,
    speaker_of: Mapping[str, str] | None = None,
    task: Task = BINARY,
) -> list[Roles]:
    """Cut the speakers into five stratified parts, and give each speaker's role in each fold.

    Fold k tests on part k, validates on part k + 1 and trains on the other three. `targets` is by
    example. `speaker_of` names each example's speaker, where that is not the example itself.
    """
    from sklearn.model_selection import StratifiedGroupKFold

    examples = sorted(targets)
    owners = [speaker_of[example] if speaker_of else example for example in examples]
    values = np.array([targets[example] for example in examples])
    _check_enough_speakers(owners, values, task)
    numbers = {speaker: number for number, speaker in enumerate(dict.fromkeys(owners))}
    groups = np.array([numbers[owner] for owner in owners])
    strata = task.strata(values, PARTS)

    roles: list[Roles] = []
    while len(roles) < folds:
        seed = split_seed + len(roles) // PARTS
        splitter = StratifiedGroupKFold(PARTS, shuffle=True, random_state=seed)
        part_of = np.empty(len(numbers), int)
        for part, (_, members) in enumerate(splitter.split(strata, strata, groups)):
            part_of[groups[members]] = part
        for fold in range(PARTS):
            role_of: dict[int, Role] = {fold: "test", (fold + 1) % PARTS: "validation"}
            roles.append({name: role_of.get(part_of[n], "train") for name, n in numbers.items()})
    return roles[:folds]


def _check_enough_speakers(owners: Sequence[str], targets: np.ndarray, task: Task) -> None:
    speakers = np.array(owners)
    sizes = {name: len(set(speakers[targets == n])) for n, name in enumerate(task.classes)}
    small = [f"'{name}' has {size}" for name, size in sizes.items() if size < PARTS]
    if small and task.has_many_classes:
        raise BadInput(
            f"too few speakers: the class {' and '.join(small)}. Each class needs at least "
            f"{PARTS}, so that it is in every fold. Correct a misspelt label, or leave the class "
            "out: list it under `missing`, or the others under `keep`."
        )
    if small:
        found = " and ".join(f"{size} {name}" for name, size in reversed(sizes.items()))
        raise BadInput(
            f"too few speakers: {found}. Each class needs at least {PARTS}, so that it is in "
            "every fold."
        )
    if not sizes and len(set(owners)) < FEWEST_WITH_SCORES:
        raise BadInput(
            f"too few speakers: {len(set(owners))} have a score. At least "
            f"{FEWEST_WITH_SCORES} are needed, so that every fold tests two."
        )
