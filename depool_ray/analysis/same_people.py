"""Whether the ids that two runs share are the same people.

Any two studies may number their speakers 1, 2, 3, so an id alone shows nothing.
"""

import math
from enum import StrEnum

from depool_ray.analysis.results import Results
from depool_ray.plan.stored import StoredExample

# A few ages or recordings may have been corrected between two runs.
MOST = 0.9
FEWEST_DISTINCT_VALUES = 5
# Every copy of these corpora has the same people under the same ids.
PUBLIC_FORMATS = ("daic-woz", "e-daic", "modma", "eatd", "androids")
Pairs = list[tuple[StoredExample, StoredExample]]


class Identity(StrEnum):
    """What two corpora's shared ids are."""

    SAME_PEOPLE = "same-people"
    NO_SHARED_IDS = "no-shared-ids"
    OTHER_PEOPLE = "other-people"
    """Age or gender differs under the same id."""
    UNCONFIRMED = "unconfirmed"
    """Nothing but the ids, and perhaps the labels, is alike."""


def identity(first: Results, first_corpus: str, second: Results, second_corpus: str) -> Identity:
    """Judge the shared ids by their attributes, their recordings, their text and their source."""
    one = first.stored_plan.corpora[first_corpus]
    other = second.stored_plan.corpora[second_corpus]
    by_speaker = {example.speaker: example for example in reversed(other.examples)}
    firsts = {example.speaker: example for example in reversed(one.examples)}
    pairs = [(firsts[speaker], by_speaker[speaker]) for speaker in firsts.keys() & by_speaker]
    if not pairs:
        return Identity.NO_SHARED_IDS

    # Two formats may spell one gender differently.
    traits = ("age", "gender", "sex") if one.format == other.format else ("age",)
    for trait in traits:
        values = _values_of(pairs, trait)
        if values and _share_equal(values) < MOST:
            return Identity.OTHER_PEOPLE

    fingerprints = [
        _values_of(pairs, "age"),
        [(a.seconds, b.seconds) for a, b in pairs if a.seconds and b.seconds],
        [(a.words, b.words) for a, b in pairs if a.words and b.words],
        [(a.score, b.score) for a, b in pairs if a.score is not None and b.score is not None],
        *_statistics(pairs, first, first_corpus, second, second_corpus),
    ]
    for values in fingerprints:
        varied = len({value for value, _ in values}) >= FEWEST_DISTINCT_VALUES
        if varied and _share_equal(values) >= MOST:
            return Identity.SAME_PEOPLE
    same_audio = one.audio_key is not None and one.audio_key == other.audio_key
    if same_audio or (one.format == other.format and one.format in PUBLIC_FORMATS):
        return Identity.SAME_PEOPLE
    return Identity.UNCONFIRMED


def _values_of(pairs: Pairs, attribute: str) -> list[tuple]:
    values = []
    for a, b in pairs:
        if attribute in a.attributes and attribute in b.attributes:
            values.append((a.attributes[attribute], b.attributes[attribute]))
    return values


def _statistics(
    pairs: Pairs, first: Results, first_corpus: str, second: Results, second_corpus: str
) -> list[list[tuple]]:
    """For each statistic of the recordings, its value in both runs under each id."""
    if first_corpus not in first.measured or second_corpus not in second.measured:
        return []
    ours = first.measured[first_corpus].statistics
    theirs = second.measured[second_corpus].statistics
    by_name: dict[str, list[tuple]] = {}
    for a, b in pairs:
        one, other = ours.get(a.id, {}), theirs.get(b.id, {})
        for name in one.keys() & other.keys():
            by_name.setdefault(name, []).append((one[name], other[name]))
    return list(by_name.values())


def _share_equal(values: list[tuple]) -> float:
    equal = 0
    for a, b in values:
        if isinstance(a, str) or isinstance(b, str):
            equal += str(a).casefold() == str(b).casefold()
        else:
            equal += math.isclose(a, b, rel_tol=1e-6)
    return equal / len(values)
