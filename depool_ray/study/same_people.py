"""Which ids are the same people: by the evidence, and by what the option `distinct` says.

Any two studies may number their speakers 1, 2, 3, so an id alone shows nothing. `identity` weighs
the evidence, and each caller says how much it needs: a transfer warns unless they are plainly
other people, fusion needs records that agree, and a paired comparison needs proof.
"""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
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
# Where more of the shared ids than this contradict each other, two sites numbered people alike.
MOST_CONTRADICTIONS = 0.25
MOST_YEARS_APART = 10
# The share of values that must be equal. A few ages or recordings may have been corrected.
MOST = 0.9
FEWEST_DISTINCT_VALUES = 5

AnyExample = Example | StoredExample
Namesakes = list[tuple[AnyExample, AnyExample]]
Sets = list[tuple[str, ...]]
MAY_LEAK = "kept, but it may leak between folds"
ANSWERED = "kept as two people, as `distinct` says"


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


def people_of(cohort: Cohort) -> People:
    """What is known of a cohort's speakers before anything is measured."""
    return People(cohort.format, [member.example for member in cohort.members])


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
        values = [(_trait(one, trait), _trait(other, trait)) for one, other in pairs]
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


def _trait(example: AnyExample, name: str) -> str | float | None:
    """An age or a gender. None where the example's own rows differ in it."""
    value = example.attributes.get(name)
    return None if isinstance(value, dict) else value


def _contradict(one: AnyExample, other: AnyExample) -> bool:
    for column in ("gender", "sex"):
        first, second = _trait(one, column), _trait(other, column)
        # Tables code gender in many ways, so only a plain F against a plain M counts.
        if {str(first)[:1].upper(), str(second)[:1].upper()} == {"F", "M"}:
            return True
    first, second = _trait(one, "age"), _trait(other, "age")
    if isinstance(first, float) and isinstance(second, float):
        return abs(first - second) > MOST_YEARS_APART
    return False


def _fingerprints(example: AnyExample, people: People) -> dict[str, str | float]:
    """The values that two people would seldom have in common."""
    values = {"age": _trait(example, "age"), "score": example.score}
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
