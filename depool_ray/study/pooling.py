"""Several corpora as one cohort, for a transfer that trains on them all.

Each speaker is named `CORPUS:ID`, and keeps the role that they have in their own corpus. Features
are stored by their audio or text, so none is extracted again.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import TypeVar

from depool_ray.errors import BadInput, some
from depool_ray.problems import Exclusion, Problem, ProblemKind
from depool_ray.study.cohorts import Cohort, Folds
from depool_ray.study.leaks import find_leaks
from depool_ray.study.members import Modality
from depool_ray.study.records import Corpus, Example, Roles
from depool_ray.study.same_people import MAY_LEAK, distinct_across, how_to_part, shared_ids
from depool_ray.study.splitters import Pooled, Sample
from depool_ray.study.stored import StoredCorpus
from depool_ray.study.table import Assumptions, Column, ColumnKind, ColumnRole

SOURCE_CORPUS = "source corpus"
"""The column that says where a speaker comes from. It is a rival like any other."""

T = TypeVar("T")


@dataclass(frozen=True)
class PooledFolds(Folds):
    """The folds of several corpora, side by side."""

    parts: Mapping[str, Folds]

    @classmethod
    def of(cls, parts: Mapping[str, Folds]) -> "PooledFolds":
        """As many folds as the corpus with the fewest has."""
        roles: list[Roles] = [{} for _ in range(min(len(part.roles) for part in parts.values()))]
        examples = []
        targets: dict[str, float] = {}
        for source, part in parts.items():
            examples += [_from(source, example) for example in part.sample.examples]
            targets |= _qualified_keys(source, part.targets)
            for together, own in zip(roles, part.roles, strict=False):
                together |= _qualified_keys(source, own)
        first = next(iter(parts.values()))
        splitter = Pooled(len(roles), first.splitter.seed, given=roles)
        return cls(Sample(first.task, examples, targets), splitter, roles, parts)

    def permuted(self, modalities_of: Mapping[str, Hashable], seed: Sequence[int]) -> Folds:
        """Each corpus is shuffled by itself, as its own design asks."""
        parts = {}
        for number, (source, part) in enumerate(self.parts.items()):
            names = {example: qualified(source, example) for example in part.targets}
            own = {one: modalities_of[name] for one, name in names.items() if name in modalities_of}
            parts[source] = part.permuted(own, [*seed, number])
        return PooledFolds.of(parts)


@dataclass(frozen=True, kw_only=True)
class PooledCohort(Cohort):
    """The members of all its `parts`."""

    parts: Sequence[Cohort]

    @property
    def is_synthetic(self) -> bool:
        """Whether any of its examples were generated."""
        return any(part.is_synthetic for part in self.parts)

    def stored(self) -> StoredCorpus:
        """The cohort as plan.json holds it, with the names of its parts."""
        names = tuple(part.name for part in self.parts)
        return super().stored().model_copy(update={"pooled_from": names})


def qualified(source: str, name: str) -> str:
    """A speaker, an example or a group of one corpus, among those of several."""
    return f"{source}:{name}"


def pooled(name: str, parts: Sequence[Cohort], modalities: list[Modality]) -> PooledCohort:
    """One cohort of the members of `parts` who have any of these modalities."""
    members, distinct = [], []
    columns, renamed = _all_columns(parts)
    excluded: dict[str, Exclusion] = {}
    for part in parts:
        source = part.source
        excluded |= _qualified_keys(source, part.excluded)
        usable = [one for one in part.members if any(read.is_in(one) for read in modalities)]
        for member in usable:
            known = member.example.attributes.items()
            attributes = {renamed[source, name]: value for name, value in known}
            example = replace(member.example, attributes=attributes | {SOURCE_CORPUS: source})
            members.append(replace(member, example=_from(source, example)))
        kept = {member.example.speaker for member in usable}
        for member in part.members:
            if member.example.speaker not in kept:
                reason = modalities[0].why_missing(member)
                excluded[qualified(source, member.example.speaker)] = reason
        distinct += [tuple(qualified(source, one) for one in ids) for ids in part.distinct]
    if len({member.example.id for member in members}) < len(members):
        raise BadInput(f"the names of the corpora in {name} hold a colon. Rename them.")
    members.sort(key=lambda member: member.example.id)

    problems = []
    for first, second in combinations(parts, 2):
        for later, earlier in distinct_across(first, second):
            distinct.append((qualified(first.source, earlier), qualified(second.source, later)))
        problems += _shared_ids(first, second)
    problems += find_leaks(members, distinct)
    folds = PooledFolds.of({part.source: part.folds for part in parts})
    if any(len(part.folds.roles) > len(folds.roles) for part in parts):
        what = "its corpora have different numbers of folds"
        problems.append(Problem(name, what, f"ran {len(folds.roles)}"))
    class_names = {part.corpus.class_names for part in parts}
    corpus = Corpus(
        [member.example for member in members],
        columns=columns,
        class_names=class_names.pop() if len(class_names) == 1 else folds.task.classes,
        assumptions=_all_assumptions([part.corpus.assumptions for part in parts]),
        features=parts[0].corpus.features,
    )
    return PooledCohort(
        source=name,
        theme=next((part.theme for part in parts if part.theme), None),
        format=Pooled.name,
        corpus=corpus,
        members=members,
        modalities=modalities,
        folds=folds,
        problems=problems,
        excluded=excluded,
        distinct=distinct,
        parts=parts,
    )


def _all_columns(parts: Sequence[Cohort]) -> tuple[list[Column], dict[tuple[str, str], str]]:
    """The columns of all the corpora and, by corpus and name, what each is called among them.

    Namesakes are one column, unless they differ in kind or role.
    """
    titled = defaultdict(set)
    for part in parts:
        for column in part.corpus.columns:
            titled[column.name].add(column)
    columns, renamed = [], {}
    for part in parts:
        for column in part.corpus.columns:
            name = column.name
            if len(titled[name]) > 1:
                name = f"{name} ({part.source})"
            renamed[part.source, column.name] = name
            columns.append(replace(column, name=name))
    columns.append(Column(SOURCE_CORPUS, ColumnKind.GROUP, ColumnRole.RIVAL))
    return list(dict.fromkeys(columns)), renamed


def _from(source: str, example: Example) -> Example:
    return replace(
        example,
        speaker=qualified(source, example.speaker),
        group=example.group and qualified(source, example.group),
    )


def _qualified_keys(source: str, by_name: Mapping[str, T]) -> dict[str, T]:
    return {qualified(source, name): value for name, value in by_name.items()}


def _shared_ids(first: Cohort, second: Cohort) -> list[Problem]:
    """The leak that one id in both corpora is."""
    pairs = shared_ids(first, second)
    if not pairs:
        return []
    speakers: list[str] = []
    for later, earlier in pairs:
        speakers += qualified(first.source, earlier), qualified(second.source, later)
    what = f"the speaker ids {some(later for later, _ in pairs)} are in {first.name} too"
    action = f"{MAY_LEAK}; {how_to_part(first, second)}"
    return [Problem(second.name, what, action, ProblemKind.LOOK_ALIKE_IDS, tuple(speakers))]


def _all_assumptions(each: Sequence[Assumptions]) -> Assumptions:
    """What any corpus declares. Only what all take for a symptom is no rival."""
    return Assumptions(
        ignored=tuple(dict.fromkeys(name for one in each for name in one.ignored)),
        outcomes=tuple(dict.fromkeys(name for one in each for name in one.outcomes)),
        categorical=(
            *dict.fromkeys(name for one in each for name in one.categorical),
            SOURCE_CORPUS,
        ),
        features=tuple(dict.fromkeys(name for one in each for name in one.features)),
        symptoms=tuple(
            name for name in each[0].symptoms if all(name in one.symptoms for one in each)
        ),
        same=sum(one.same for one in each),
        distinct=sum(one.distinct for one in each),
    )
