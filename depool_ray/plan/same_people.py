"""Whether the ids that two corpora share are the same people.

Any two studies may number their speakers 1, 2, 3, so an id alone shows nothing. `identity` weighs
the evidence, and each caller says how much it needs: a transfer warns unless they are plainly
other people, fusion needs records that agree, and a paired comparison needs proof.
"""

import math
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from depool_ray.corpora.records import Example
from depool_ray.plan.stored import StoredExample

# Every copy of these corpora has the same people under the same ids.
PUBLIC_FORMATS = {"daic-woz", "e-daic", "modma", "eatd", "androids"}
# Every DAIC-WOZ speaker is in E-DAIC too, under the same id.
DAIC_FORMATS = {"e-daic", "daic-woz"}
# Where more of the shared ids than this contradict each other, two sites numbered people alike.
MOST_CONTRADICTIONS = 0.25
MOST_YEARS_APART = 10
# The share of values that must be equal. A few ages or recordings may have been corrected.
MOST = 0.9
FEWEST_DISTINCT_VALUES = 5

AnyExample = Example | StoredExample
Namesakes = list[tuple[AnyExample, AnyExample]]


class Identity(StrEnum):
    """What two corpora's shared ids are, from the least alike to the most."""

    NO_SHARED_IDS = "no-shared-ids"
    OTHER_PEOPLE = "other-people"
    """Many ids are a woman's in one and a man's in the other, or are over ten years apart."""
    RECORDS_DIFFER = "records-differ"
    """Age or gender differs, but another year or another coding could explain it."""
    UNCONFIRMED = "unconfirmed"
    """Nothing but the ids, and perhaps the labels, is alike."""
    SAME_PEOPLE = "same-people"


@dataclass(frozen=True)
class People:
    """What is known of one corpus's speakers."""

    format: str
    examples: Sequence[AnyExample]
    audio_key: str | None = None
    statistics: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """By example, what was measured of its recordings."""


def identity(
    first: People, second: People, spelling: Callable[[str], object] = str, agreement: float = MOST
) -> Identity:
    """Judge the shared ids by their source, their attributes, their recordings and their text.

    Two ids are shared if `spelling` gives the same for both. Records differ unless the share
    `agreement` of them has the same age and gender.
    """
    pairs = namesakes(first, second, spelling)
    if not pairs:
        return Identity.NO_SHARED_IDS
    if sum(_contradict(one, other) for one, other in pairs) > MOST_CONTRADICTIONS * len(pairs):
        return Identity.OTHER_PEOPLE
    # Two formats may spell one gender differently.
    for trait in ("age", "gender", "sex") if first.format == second.format else ("age",):
        values = [(one.attributes.get(trait), other.attributes.get(trait)) for one, other in pairs]
        known = [pair for pair in values if None not in pair]
        if known and _share_equal(known) < agreement:
            return Identity.RECORDS_DIFFER

    same_audio = first.audio_key is not None and first.audio_key == second.audio_key
    if same_audio or share_a_numbering(first.format, second.format):
        return Identity.SAME_PEOPLE
    by_name: dict[str, list[tuple]] = {}
    for one, other in pairs:
        ours, theirs = _fingerprints(one, first), _fingerprints(other, second)
        for name in ours.keys() & theirs.keys():
            by_name.setdefault(name, []).append((ours[name], theirs[name]))
    for values in by_name.values():
        is_varied = len({value for value, _ in values}) >= FEWEST_DISTINCT_VALUES
        if is_varied and _share_equal(values) >= MOST:
            return Identity.SAME_PEOPLE
    return Identity.UNCONFIRMED


def probably_shared(first: People, second: People) -> set[str]:
    """The speakers of `second` whose id is in `first`, unless they are plainly other people."""
    formats = {first.format, second.format}
    if share_a_numbering(first.format, second.format):
        return {other.speaker for _, other in namesakes(first, second)}
    if "manifest" not in formats or "synthetic" in formats:
        return set()
    if identity(first, second, id_as_meant) is Identity.OTHER_PEOPLE:
        return set()
    return {other.speaker for _, other in namesakes(first, second, id_as_meant)}


def share_a_numbering(first_format: str, second_format: str) -> bool:
    """Whether one id is known to mean one person in both, as in two parts of a clinical corpus."""
    formats = {first_format, second_format}
    return formats <= DAIC_FORMATS or (len(formats) == 1 and formats <= PUBLIC_FORMATS)


def namesakes(first: People, second: People, spelling: Callable[[str], object] = str) -> Namesakes:
    """For each speaker of `second` whose id `first` has too, their first example in each."""
    ours = {spelling(example.speaker): example for example in reversed(first.examples)}
    theirs = {example.speaker: example for example in reversed(second.examples)}
    return [(ours[spelling(name)], theirs[name]) for name in theirs if spelling(name) in ours]


def id_as_meant(speaker: str) -> tuple[str, ...]:
    """An id without what spreadsheets and typists change: `0036`, `36` and `36.0` are one."""
    text = unicodedata.normalize("NFKC", speaker).casefold()
    text = "".join(c for c in text if unicodedata.category(c) != "Cf")  # zero-width characters
    text = re.sub(r"^(\d+)[.,]0+$", r"\1", text.strip())
    parts = re.findall(r"\d+|[^\d\s_.\-]+", text)
    return tuple(part.lstrip("0") for part in parts) or (speaker,)


def _contradict(one: AnyExample, other: AnyExample) -> bool:
    for column in ("gender", "sex"):
        first, second = one.attributes.get(column), other.attributes.get(column)
        # Tables code gender in many ways, so only a plain F against a plain M counts.
        if {str(first)[:1].upper(), str(second)[:1].upper()} == {"F", "M"}:
            return True
    first, second = one.attributes.get("age"), other.attributes.get("age")
    if isinstance(first, float) and isinstance(second, float):
        return abs(first - second) > MOST_YEARS_APART
    return False


def _fingerprints(example: AnyExample, people: People) -> dict[str, str | float]:
    """The values that two people would seldom have in common."""
    values = {"age": example.attributes.get("age"), "score": example.score}
    if isinstance(example, StoredExample):
        values |= {"seconds": example.seconds or None, "words": example.words or None}
    values |= people.statistics.get(example.id, {})
    return {name: value for name, value in values.items() if value is not None}


def _share_equal(values: Sequence[tuple]) -> float:
    equal = 0
    for a, b in values:
        if isinstance(a, str) or isinstance(b, str):
            equal += str(a).casefold() == str(b).casefold()
        else:
            equal += math.isclose(a, b, rel_tol=1e-6)
    return equal / len(values)
