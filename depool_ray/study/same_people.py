"""Which ids are the same people: by the evidence, and by what the option `distinct` says.

Any two studies may number their speakers 1, 2, 3, so an id alone shows nothing. A transfer takes a
shared id for a leak until the grid says otherwise. `identity` weighs the other evidence.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from itertools import product

from depool_ray.errors import BadInput
from depool_ray.grid.schema import Grid
from depool_ray.grid.typed_yaml import as_typed
from depool_ray.problems import Problem, ProblemKind
from depool_ray.study.cohorts import Cohort
from depool_ray.study.ids import id_as_meant, person_named, unknown_id
from depool_ray.study.records import Example
from depool_ray.study.stored import StoredCorpus, StoredExample

# Every copy of these corpora has the same people under the same ids.
PUBLIC_FORMATS = {"daic-woz", "e-daic", "modma", "eatd", "androids"}
# Every DAIC-WOZ speaker is in E-DAIC too, under the same id.
DAIC_FORMATS = {"e-daic", "daic-woz"}
# The share of values that must be equal. A few ages or recordings may have been corrected.
MOST = 0.9
FEWEST_DISTINCT_VALUES = 5

AnyExample = Example | StoredExample
Sets = list[tuple[str, ...]]
MAY_LEAK = "kept, but it may leak between folds"
ANSWERED = "kept as two people, as `distinct` says"


class Identity(StrEnum):
    """What two corpora's shared ids are, from the least alike to the most."""

    NO_SHARED_IDS = "no-shared-ids"
    OTHER_PEOPLE = "other-people"
    """The corpora have columns in common, and most of them differ."""
    UNCONFIRMED = "unconfirmed"
    """Nothing but the ids, and perhaps the labels, is alike."""
    SAME_PEOPLE = "same-people"


@dataclass(frozen=True)
class People:
    """What is known of one corpus's speakers."""

    format: str
    examples: Sequence[StoredExample]
    audio_key: str | None = None
    statistics: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """By example, what was measured of its recordings."""


def identity(first: People, second: People) -> Identity:
    """Judge the shared ids by their source, their columns, their recordings and their text."""
    ours = {example.speaker: example for example in reversed(first.examples)}
    theirs = {example.speaker: example for example in reversed(second.examples)}
    if ours.keys().isdisjoint(theirs):
        return Identity.NO_SHARED_IDS
    same_audio = first.audio_key is not None and first.audio_key == second.audio_key
    if same_audio or share_a_numbering(first.format, second.format):
        return Identity.SAME_PEOPLE

    pairs_of = defaultdict(list)
    columns: set[str] = set()
    for speaker in ours.keys() & theirs.keys():
        one, other = _facts(ours[speaker], first), _facts(theirs[speaker], second)
        columns.update(ours[speaker].attributes)
        for name in one.keys() & other.keys():
            pairs_of[name].append((one[name], other[name]))
    variety = {name: len({value for value, _ in pairs}) for name, pairs in pairs_of.items()}
    varied = {name for name in pairs_of if variety[name] > 1}
    agreeing = {name for name in varied if _share_equal(pairs_of[name]) >= MOST}
    # A column may agree only because it counts the rows, so it proves nothing against the others.
    columns_differ = len(columns & (varied - agreeing)) > len(columns & agreeing)
    proofs = agreeing - columns if columns_differ else agreeing
    if any(variety[name] >= FEWEST_DISTINCT_VALUES for name in proofs):
        return Identity.SAME_PEOPLE
    return Identity.OTHER_PEOPLE if columns_differ else Identity.UNCONFIRMED


def shared_ids(first: Cohort, second: Cohort) -> Sets:
    """Each speaker of `second` with their namesake in `first`, unless they are other people."""
    formats = {first.format, second.format}
    may_share = "manifest" in formats and "synthetic" not in formats
    if not (may_share or share_a_numbering(first.format, second.format)):
        return []
    if are_called_distinct(first, second):
        return []
    answered = distinct_across(first, second)
    ours = {id_as_meant(speaker): speaker for speaker in first.speakers}
    pairs = [(speaker, ours.get(id_as_meant(speaker), "")) for speaker in sorted(second.speakers)]
    return [pair for pair in pairs if pair[1] and pair not in answered]


def are_called_distinct(first: Cohort, second: Cohort) -> bool:
    """Whether `distinct` names the two corpora themselves, which then number other people alike."""
    return are_distinct([first.source, second.source], [*first.distinct, *second.distinct])


def how_to_part(first: Cohort, second: Cohort) -> str:
    """What to do about the ids that two corpora share."""
    return (
        "leave them out of one corpus or, if the two number other people alike, add "
        f"`distinct: {as_typed([[first.source, second.source]])}` to either"
    )


def share_a_numbering(first_format: str, second_format: str) -> bool:
    """Whether one id is known to mean one person in both, as in two parts of a clinical corpus."""
    formats = {first_format, second_format}
    return formats <= DAIC_FORMATS or (len(formats) == 1 and formats <= PUBLIC_FORMATS)


def _facts(example: StoredExample, people: People) -> dict[str, str | float]:
    """What is known of an example, where its own rows do not differ."""
    amounts = {"score": example.score, "seconds": example.seconds, "words": example.words}
    facts = {**amounts, **people.statistics.get(example.id, {}), **example.attributes}
    return {name: fact for name, fact in facts.items() if isinstance(fact, str | float | int)}


def _share_equal(values: Sequence[tuple]) -> float:
    equal = 0
    for a, b in values:
        if isinstance(a, str) or isinstance(b, str):
            equal += str(a).casefold() == str(b).casefold()
        else:
            equal += math.isclose(a, b, rel_tol=1e-6)
    return equal / len(values)


def distinct_sets(name: str, grid: Grid, person_of: Mapping[str, str]) -> Sets:
    """A corpus's `distinct`, by speaker. An id that a transfer may know is left as it was typed."""
    sets = []
    for ids in grid.corpora[name].distinct:
        typed_for: dict[str, str] = {}
        for typed in ids:
            person = person_named(typed, person_of)
            person = person or person_named(typed.removeprefix(f"{name}:"), person_of)
            if person is None and not grid.transfer_partners(name):
                raise unknown_id("distinct", typed, person_of)
            first = typed_for.setdefault(person or typed, typed)
            if first != typed:
                raise BadInput(
                    f"`distinct` names {first} and {typed}, who are one speaker, {person}. "
                    "Take them out of `distinct`, or change `same` or `person`."
                )
        sets.append(tuple(typed_for))
    return sets


def check_ids_of_partners(cohort: Cohort, cohorts: Sequence[Cohort], grid: Grid) -> None:
    """Raise BadInput for an id in `distinct` that neither the corpus nor a transfer of it has."""
    partners = [one for one in cohorts if one.source in grid.transfer_partners(cohort.source)]
    for ids in cohort.distinct:
        for typed in ids:
            if typed in grid.corpora:
                continue
            if typed not in cohort.corpus.person_of and not any(
                _theirs(typed, p) for p in partners
            ):
                theirs = [
                    f"{one.source}:{name}" for one in partners for name in one.corpus.person_of
                ]
                raise unknown_id("distinct", typed, [*cohort.corpus.person_of, *theirs])


def distinct_across(train: Cohort, test: Cohort) -> Sets:
    """The test speakers and training speakers, in that order, whom either corpus calls distinct."""
    pairs = _own_and_theirs(test, train)
    pairs += [(tested, trained) for trained, tested in _own_and_theirs(train, test)]
    return list(dict.fromkeys(pairs))


def are_distinct(speakers: Collection[str], sets: Iterable[Collection[str]]) -> bool:
    """Whether one of the sets holds all these speakers."""
    return any(all(speaker in ids for speaker in speakers) for ids in sets)


def how_to_answer(speakers: Sequence[str]) -> str:
    """The two lines of a grid that settle whether these ids are one person."""
    ids = as_typed([speakers])
    return f"if they are one person, add `same: {ids}` to the corpus; if not, `distinct: {ids}`"


def how_to_mend_copies(speakers: Sequence[str]) -> str:
    """What to do about examples that seem to be made from one another."""
    return (
        f"{MAY_LEAK}; remove what was made from others, or if each is real, add "
        f"`distinct: {as_typed([speakers])}` to the corpus"
    )


def with_labels_compared(problem: Problem, examples: Sequence[AnyExample]) -> Problem:
    """Shared audio whose ids all differ in their target is a labelling error: `same` refuses it."""
    if problem.kind is not ProblemKind.SHARED_AUDIO:
        return problem
    targets = {
        (one.speaker, one.score if one.label is None else one.label)
        for one in examples
        if one.speaker in problem.speakers
    }
    if len({target for _, target in targets}) < max(len(targets), 2):
        return problem
    action = (
        "kept, but set aside in the tests; it is a labelling error, so correct the row that names "
        "the wrong recording, or remove the row whose label is wrong, or both rows"
    )
    what = f"{problem.what}, but different labels"
    return replace(problem, what=what, action=action, kind=ProblemKind.CONFLICTING_LABELS)


def judged_voices(
    pair: Problem, corpus: StoredCorpus, corpora: Mapping[str, StoredCorpus]
) -> Problem:
    """What a pair from the same-voice screen means under this plan: a leak, or only a note.

    The screen's pairs are stored as it found them, so an answer needs no measuring again.
    """
    if pair.kind is ProblemKind.SHARED_AUDIO:
        return pair if corpus.trained_on else with_labels_compared(pair, corpus.examples)
    if corpus.trained_on is not None:
        return _judged_across(pair, corpus.distinct, corpora[corpus.trained_on])
    speakers = pair.speakers
    if are_distinct(speakers, corpus.distinct):
        return Problem(pair.where, pair.what, ANSWERED)
    if pair.kind is ProblemKind.MADE_FROM_OTHERS:
        return replace(pair, action=how_to_mend_copies(speakers))
    advice = f"listen to both: {how_to_answer(speakers)}"
    for roles in corpus.roles:
        if len({roles[speaker] for speaker in speakers if speaker in roles}) > 1:
            return replace(pair, action=f"{MAY_LEAK}; {advice}")
    return Problem(pair.where, pair.what, f"kept, as they share a role in every fold; {advice}")


def _judged_across(pair: Problem, distinct: Sets, trained_on: StoredCorpus) -> Problem:
    """A transfer's pair is a tested speaker and a trained one."""
    speakers = pair.speakers
    if speakers in distinct:
        return Problem(pair.where, pair.what, ANSWERED)
    action = "kept, but the models may know them; if they are one person, leave them out of one"
    action += " corpus"
    if len(speakers) == 2:
        trained = speakers[1] if trained_on.pooled_from else f"{trained_on.source}:{speakers[1]}"
        ids = as_typed([[speakers[0], trained]])
        action += f"; if not, add `distinct: {ids}` to the test corpus"
    return replace(pair, action=action, speakers=speakers[:1])


def _own_and_theirs(cohort: Cohort, partner: Cohort) -> Sets:
    pairs: Sets = []
    for ids in cohort.distinct:
        own = [name for name in ids if name in cohort.corpus.person_of]
        theirs = [_theirs(name, partner) for name in ids if name not in own]
        pairs += product(own, filter(None, theirs))
    return pairs


def _theirs(typed: str, partner: Cohort) -> str | None:
    """The partner's speaker who is written `CORPUS:ID`, or as the bare id."""
    return person_named(typed.removeprefix(f"{partner.source}:"), partner.corpus.person_of)
