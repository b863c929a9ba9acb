"""The option `distinct`, and what it and the folds make of the same-voice screen's pairs."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import product

from depool_ray.corpora.people import person_named, unknown_id
from depool_ray.errors import BadInput
from depool_ray.grid.schema import Grid
from depool_ray.grid.typed_yaml import as_typed
from depool_ray.plan.cohorts import Cohort
from depool_ray.plan.stored import StoredCorpus, StoredPlan
from depool_ray.problems import Problem, ProblemKind

Sets = list[tuple[str, ...]]
MAY_LEAK = "kept, but it may leak between folds"


def distinct_sets(name: str, grid: Grid, person_of: Mapping[str, str]) -> Sets:
    """A corpus's `distinct`, by speaker. An id that a transfer may know is left as it was typed."""
    sets = []
    for ids in grid.corpora[name].distinct:
        typed_for: dict[str, str] = {}
        for typed in ids:
            person = person_named(typed, person_of)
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
            if typed not in cohort.person_of and not any(_theirs(typed, p) for p in partners):
                theirs = [f"{one.source}:{name}" for one in partners for name in one.person_of]
                raise unknown_id("distinct", typed, [*cohort.person_of, *theirs])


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


def judged_voices(pair: Problem, corpus: StoredCorpus, plan: StoredPlan) -> Problem:
    """What a pair from the same-voice screen means under this plan: a leak, or only a note.

    The screen's pairs are stored as it found them, so an answer needs no measuring again.
    """
    if pair.kind is not ProblemKind.SAME_VOICE:
        return pair
    speakers = pair.speakers
    is_answered = are_distinct(speakers, corpus.distinct)
    if corpus.trained_on is not None:
        is_answered = speakers in corpus.distinct
    if is_answered:
        return Problem(pair.where, pair.what, "kept as two people, as `distinct` says")

    if corpus.trained_on is not None:
        other = plan.corpora[corpus.trained_on].source
        ids = as_typed([[speakers[0], f"{other}:{speakers[-1]}"]])
        action = "kept, but the models may know them; if they are one person, leave them out of one"
        action += " corpus"
        if len(speakers) == 2:  # format 2 has only the test speaker
            action += f"; if not, add `distinct: {ids}` to the test corpus"
        return replace(pair, action=action, speakers=speakers[:1])
    advice = f"listen to both: {how_to_answer(speakers)}"
    for roles in corpus.roles:
        if len({roles[speaker] for speaker in speakers if speaker in roles}) > 1:
            return replace(pair, action=f"{MAY_LEAK}; {advice}")
    return Problem(pair.where, pair.what, f"kept, as they share a role in every fold; {advice}")


def _own_and_theirs(cohort: Cohort, partner: Cohort) -> Sets:
    pairs: Sets = []
    for ids in cohort.distinct:
        own = [name for name in ids if name in cohort.person_of]
        theirs = [_theirs(name, partner) for name in ids if name not in own]
        pairs += product(own, filter(None, theirs))
    return pairs


def _theirs(typed: str, partner: Cohort) -> str | None:
    """The partner's speaker who is written `CORPUS:ID`, or as the bare id."""
    return person_named(typed.removeprefix(f"{partner.source}:"), partner.person_of)
