"""Speakers' ids: which one a typed id means, and ids such as `S01_1` that number one person."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass
from statistics import fmean, median

from depool_ray.errors import BadInput, some, suggest
from depool_ray.grid.corpus_options import PERSON
from depool_ray.problems import Problem, ProblemKind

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


def id_as_meant(speaker: str) -> tuple[str, ...]:
    """An id without what typists and programs change: `0036`, `36.0` and `sub-36` are one."""
    text = unicodedata.normalize("NFKC", speaker).casefold()
    text = "".join(c for c in text if unicodedata.category(c) != "Cf")  # zero-width characters
    text = re.sub(r"^(\d+)[.,]0+$", r"\1", text.strip().removeprefix("sub-"))
    parts = re.findall(r"\d+|[^\d\s_.\-]+", text)
    return tuple(part.lstrip("0") for part in parts) or (speaker,)


def ids_meant(typed: Collection[str], known: Collection[str]) -> dict[str, str]:
    """The known id for each typed one that has one. 36 is 0036 only if nothing else could be."""
    meant = {name: name for name in typed if name in known}
    if len(meant) == len(typed):
        return meant
    alike: dict[tuple[str, ...], tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for side, ids in enumerate([typed, known]):
        for name in sorted(ids):
            alike[id_as_meant(name)][side].append(name)
    for typed_alike, known_alike in alike.values():
        if len(typed_alike) == len(known_alike) == 1:
            meant[typed_alike[0]] = known_alike[0]
    return meant


def ids_respelled(
    typed: Collection[str], known: Collection[str], table: str, problems: list[Problem]
) -> dict[str, str]:
    """As `ids_meant`, for the ids of two tables. Those that are spelled otherwise are listed."""
    meant = ids_meant(typed, known)
    if pairs := [f"{one} and {other}" for one, other in meant.items() if one != other]:
        what = f"{len(pairs)} of its ids are spelled otherwise in the corpus"
        action = f"took these for one: {some(pairs, 3)}"
        problems.append(Problem(table, what, action, ProblemKind.REPAIRED))
    return meant


def person_named(name: str, person_of: Mapping[str, str]) -> str | None:
    """The speaker whom a user means by an id. None if there is none."""
    meant = ids_meant([name], person_of)
    return person_of[meant[name]] if meant else None


def unknown_id(option: str, name: str, known: Iterable[str]) -> BadInput:
    """The refusal of an option that names an id which the corpus lacks."""
    return BadInput(f"`{option}`: no speaker has the id '{name}'. {suggest(name, known)}")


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
