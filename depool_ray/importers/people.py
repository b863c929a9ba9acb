"""Who is who: the options `person` and `same`, and ids such as `S01_1` that seem to need them."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, median

from depool_ray.errors import BadInput, Complaints, some, suggest
from depool_ray.grid.corpus_options import PERSON, CorpusSpec
from depool_ray.importers.tables.table import fold_title
from depool_ray.importers.tables.values import is_free_text
from depool_ray.problems import Problem, ProblemKind
from depool_ray.study.records import Corpus, Example, Reading, Roles

Parts = dict[tuple[str, str | None], list[Example]]
"""By person and visit, the examples that become one."""

PIECES = {PERSON: "(.+)", "*": ".*?", "?": "."}
LONGEST_ID = 200
SEPARATORS = "_-. /#:"
# `S01` in `S01_2` and `S01rec2.wav`, and the `rec`.
NUMBER_AFTER_NUMBER = re.compile(r"(.*?\d)(\D+)\d+(?:\.\w{2,4}|\D*)")
LETTER_AFTER_NUMBER = re.compile(r".*\d[^\W\d_]")
FEWEST_SETS = 5
SMALL_SET = 12
# How rarely different people would agree this well: in every set, and in most sets.
ALL_BY_CHANCE = 0.05
MOST_BY_CHANCE = 0.001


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
            themes[theme].append(
                replace(whole[who], turns=said.turns, other_turns=said.other_turns, text=said.text)
            )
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
        people_joined=len(joined),
    )
    return _with_attributes_settled(corpus, parts, spec)


def person_named(name: str, person_of: Mapping[str, str]) -> str | None:
    """The speaker whom a user means by an id, in any letter case. None if there is none."""
    if name in person_of:
        return person_of[name]
    alike = {person for known, person in person_of.items() if known.casefold() == name.casefold()}
    return alike.pop() if len(alike) == 1 else None


def unknown_id(option: str, name: str, known: Iterable[str]) -> BadInput:
    """The refusal of an option that names an id which the corpus lacks."""
    return BadInput(f"`{option}`: no speaker has the id '{name}'. {suggest(name, known)}")


def roles_by_person(fold: Roles, corpus: Corpus) -> Roles:
    """A fold that names ids, by person. Raises BadInput if it parts one person's ids."""
    roles: Roles = {}
    for name, role in fold.items():
        person = corpus.person_of.get(name, name)
        if name not in corpus.unused_ids and roles.setdefault(person, role) != role:
            raise BadInput(
                f"`splits` gives the ids of speaker {person} two roles in one fold: "
                f"{roles[person]}, and {role} as {name}. Give them one, or remove `splits`."
            )
    for name in corpus.unused_ids & fold.keys():
        roles.setdefault(corpus.person_of[name], fold[name])
    return roles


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
    """One example with all that these say. An attribute is that of the first id to have it."""
    attributes: dict[str, str | float] = {}
    for example in sorted(examples, key=lambda example: example.speaker != person):
        for name, value in example.attributes.items():
            attributes.setdefault(name, value)
    scores = {example.score for example in examples}
    return replace(
        examples[0],
        speaker=person,
        turns=tuple(turn for example in examples for turn in example.turns),
        other_turns=tuple(turn for example in examples for turn in example.other_turns),
        text=" ".join(example.text for example in examples if example.text),
        attributes=attributes,
        score=scores.pop() if len(scores) == 1 else None,
        own_ids=tuple(example.speaker for example in examples),
    )


def _with_attributes_settled(corpus: Corpus, parts: Parts, spec: CorpusSpec) -> Corpus:
    """List the attributes in which a person's ids differ, and drop those that describe no person.

    A few differences never cost a column, since it may be the confound that a model must beat.
    """
    declared = {fold_title(name) for name in [*spec.categorical, *spec.symptoms]}
    speakers = len({person for person, _ in parts})
    for name in corpus.attribute_names:
        differing = []
        values: list[str | float] = []
        for (person, _), examples in parts.items():
            own = {example.attributes[name] for example in examples if name in example.attributes}
            values += own
            if len(own) > 1:
                differing.append(person)
        cause = None
        if len(differing) > len(parts) / 2:
            cause = "varies within most speakers"
        elif is_free_text(values, speakers):
            cause = "holds free text, not groups"
        if cause and fold_title(name) not in declared:
            note = Problem(f"column {name}", cause, "not used as an attribute")
            corpus = corpus.without_attributes([name], note)
        elif differing:
            what, action = f"differs between the ids of {some(differing)}", "took the first id's"
            corpus.problems.append(Problem(f"column {name}", what, action, ProblemKind.REPAIRED))
    return corpus


@dataclass(frozen=True)
class NumberedIds:
    """Sets of ids that are probably one person each."""

    sets: list[list[str]]
    pattern: str | None
    """The option `person` that joins them, if one does."""
    agreement: float
    """The share of the sets that have one target."""


def cut_people(pattern: str, ids: Collection[str]) -> dict[str, str]:
    """The person in each id that fits a pattern such as `{person}_*`, who takes all they can.

    Raises BadInput if the person in one id is another id, which would be cut again.
    """
    pieces = re.split(r"(\{person\}|\*|\?)", pattern)
    shape = re.compile("".join(PIECES.get(one) or re.escape(one) for one in pieces), re.IGNORECASE)
    people: dict[str, str] = {}
    spellings: dict[str, str] = {}
    for name in ids:
        match = shape.fullmatch(name) if len(name) <= LONGEST_ID else None
        if match:
            people[name] = spellings.setdefault(match[1].casefold(), match[1])
    for name, person in people.items():
        if people.get(person, person) != person:
            raise BadInput(
                f"`person` cuts {name} to {person}, but the id {person} to {people[person]}. Give "
                "every id the same ending, or list each person's ids under `same`."
            )
    return people


def find_numbered_ids(targets: Mapping[str, Hashable]) -> NumberedIds | None:
    """The many small sets of ids that differ only in their ending and agree in their target.

    `targets` is by id. `HC_01` to `HC_30` are too few sets, and a site's people do not agree.
    """
    ids = [name for name in targets if len(name) <= LONGEST_ID]
    ways: dict[str | None, dict[str, str]] = {}
    for pattern in _likely_patterns(ids):
        try:
            ways[pattern] = cut_people(pattern, ids)
        except BadInput:
            continue
    # Where the endings are of several shapes, no one pattern cuts them all.
    ways[None] = {match[0]: match[1] for match in map(NUMBER_AFTER_NUMBER.fullmatch, ids) if match}

    found = []
    for way, people in ways.items():
        ids_of = defaultdict(list)
        for name in ids:
            ids_of[people.get(name, name)].append(name)
        sets = {person: names for person, names in ids_of.items() if len(names) > 1}
        if _are_many_and_small(sets):
            agreeing = sum(len({targets[name] for name in names}) == 1 for names in sets.values())
            if _is_beyond_chance(agreeing, sets.values(), targets):
                found.append(NumberedIds(list(sets.values()), way, agreeing / len(sets)))
    return max(found, key=lambda one: (round(one.agreement, 1), _joins(one)), default=None)


def _joins(numbered: NumberedIds) -> int:
    return sum(len(names) - 1 for names in numbered.sets)


def _likely_patterns(ids: Collection[str]) -> list[str]:
    patterns = []
    for separator in SEPARATORS:
        if any(separator in name for name in ids):
            patterns += [f"{PERSON}{separator}*", f"{PERSON}{separator}*{separator}*"]
    links = Counter(match[2] for match in map(NUMBER_AFTER_NUMBER.fullmatch, ids) if match)
    patterns += [f"{PERSON}{link}*" for link, _ in links.most_common(1) if link.isalpha()]
    if all(map(LETTER_AFTER_NUMBER.fullmatch, ids)):
        patterns.append(f"{PERSON}?")
    return patterns


def _are_many_and_small(sets: Mapping[str, list[str]]) -> bool:
    """A large set under a word, such as `ward_HC`, is a group. Under `S01` it may be a person."""
    if len(sets) < FEWEST_SETS:
        return False
    if all(person[-1].isdecimal() for person in sets):
        return True
    return median(map(len, sets.values())) <= max(SMALL_SET, len(sets))


def _is_beyond_chance(
    agreeing: int, sets: Iterable[list[str]], targets: Mapping[str, Hashable]
) -> bool:
    """Whether more sets agree than sets of different people would, as they do in a rare illness."""
    from scipy.special import bdtrc  # the binomial's upper tail

    shares = [count / len(targets) for count in Counter(targets.values()).values()]
    sizes = [len(names) for names in sets]
    chance_of = {size: sum(share**size for share in shares) for size in set(sizes)}
    p_value = bdtrc(agreeing - 1, len(sizes), fmean(chance_of[size] for size in sizes))
    if agreeing == len(sizes):
        return bool(p_value < ALL_BY_CHANCE)
    return agreeing >= len(sizes) / 2 and bool(p_value < MOST_BY_CHANCE)
