"""Who is who: the options `person` and `same`."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from depool_ray.errors import BadInput, Complaints, some
from depool_ray.grid.corpus_options import CorpusSpec
from depool_ray.importers.reading import Reading
from depool_ray.problems import Problem, ProblemKind
from depool_ray.study.ids import cut_people, person_named, unknown_id
from depool_ray.study.records import Corpus, Example

Parts = dict[tuple[str, str | None], list[Example]]
"""By person and visit, the examples that become one."""


def with_people_joined(corpus: Corpus, spec: CorpusSpec, reading: Reading) -> Corpus:
    """The corpus with one speaker for each person, and its `person_of` filled in.

    A person's turns and texts are joined in the table's order. Raises BadInput where their ids
    have different targets at one visit.
    """
    problems = list(corpus.problems)
    labelled = list(dict.fromkeys(example.speaker for example in corpus.examples))
    ids = [*labelled, *corpus.excluded]
    person_of = _people_by_pattern(ids, spec.person, reading, problems)
    person_of = _joined_by_sets(person_of, spec.same)
    if all(name == person for name, person in person_of.items()):
        return replace(corpus, person_of=person_of, problems=problems)

    ids_of = defaultdict(list)
    for name in labelled:
        ids_of[person_of[name]].append(name)
    joined = {person: names for person, names in ids_of.items() if len(names) > 1}
    for person, names in joined.items():
        what = f"the ids {some(names, 50)} are one person, as the grid says"
        problems.append(Problem(f"speaker {person}", what, "joined them", ProblemKind.NOTE))

    parts = _parts(corpus.examples, person_of)
    _refuse_conflicting_targets(parts, reading)
    whole = {who: _as_one(who[0], examples) for who, examples in parts.items()}
    themes: dict[str, list[Example]] = defaultdict(list)
    for theme, examples in corpus.themes.items():
        for who, answers in _parts(examples, person_of).items():
            said = _as_one(who[0], answers)
            themes[theme].append(replace(said, score=whole[who].score, own_ids=whole[who].own_ids))
    excluded = {}
    for name, reason in corpus.excluded.items():
        if person_of[name] not in ids_of:
            excluded[person_of[name]] = reason
    corpus = replace(
        corpus,
        examples=list(whole.values()),
        themes=dict(themes),
        problems=problems,
        excluded=excluded,
        person_of=person_of,
        unused_ids=frozenset(corpus.excluded),
    )
    return corpus.assuming(same=len(joined))


def _people_by_pattern(
    ids: Collection[str], pattern: str | None, reading: Reading, problems: list[Problem]
) -> dict[str, str]:
    """The person of each id, and of each person's own name."""
    people = cut_people(pattern, ids) if pattern else {}
    unfit = [name for name in ids if name not in people]
    # Where all features come from tables, the long ids may be in those alone.
    if pattern and not people and reading.kinds:
        raise BadInput(f"`person`: none of the ids ({some(unfit, 3)}) fits '{pattern}'.")
    if people and unfit:
        what = f"{len(unfit)} ids do not fit the pattern: {some(unfit)}"
        problems.append(Problem("person", what, "kept them as they are", ProblemKind.NOTE))
    return people | {name: name for name in [*unfit, *people.values()]}


def _joined_by_sets(person_of: dict[str, str], sets: Sequence[Sequence[str]]) -> dict[str, str]:
    """Join each set under the first name given. Sets that share an id are one person."""
    group_of: dict[str, list[str]] = {}
    mentioned: dict[str, int] = {}
    for names in sets:
        group = set()
        for name in names:
            person = person_named(name, person_of)
            if person is None:
                raise unknown_id("same", name, person_of)
            mentioned.setdefault(person, len(mentioned))
            group.update(group_of.get(person, [person]))
        group_of |= dict.fromkeys(group, sorted(group, key=mentioned.__getitem__))
    return {name: group_of.get(person, [person])[0] for name, person in person_of.items()}


def _parts(examples: Iterable[Example], person_of: Mapping[str, str]) -> Parts:
    parts: Parts = defaultdict(list)
    for example in examples:
        parts[person_of[example.speaker], example.visit].append(example)
    return parts


def _refuse_conflicting_targets(parts: Parts, reading: Reading) -> None:
    complaints = Complaints()
    target = reading.task.target_column
    for (person, _), (first, *others) in parts.items():
        differing = [one for one in others if getattr(one, target) != getattr(first, target)]
        if differing:
            complaints.add(
                f"{first.id} and {differing[0].id} are one person, {person}, and have different "
                f"{target}s. Correct one. If they are two visits, name the column that tells them "
                "apart, which may be that of the ids: `columns: {visit: COLUMN}`."
            )
    complaints.raise_any()


def _as_one(person: str, examples: Sequence[Example]) -> Example:
    """One example with all that these say."""
    cells: dict[str, list[str]] = {name: [] for example in examples for name in example.cells}
    for example in examples:
        blanks = [""] * max(map(len, example.cells.values()), default=1)
        for name, together in cells.items():
            together += example.cells.get(name, blanks)
    scores = {example.score for example in examples}
    return replace(
        examples[0],
        speaker=person,
        turns=tuple(turn for example in examples for turn in example.turns),
        other_turns=tuple(turn for example in examples for turn in example.other_turns),
        text=" ".join(example.text for example in examples if example.text),
        other_text=" ".join(example.other_text for example in examples if example.other_text),
        cells=cells,
        score=scores.pop() if len(scores) == 1 else None,
        own_ids=tuple(example.speaker for example in examples),
    )
