"""The people who are in two corpora. Such corpora are not independent evidence."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import combinations

from depool_ray.plan.cohorts import Cohort
from depool_ray.plan.leaks import FEWEST_SHARED_WORDS, overlaps, row_marks
from depool_ray.plan.members import Member
from depool_ray.plan.same_people import share_a_numbering
from depool_ray.problems import Problem, ProblemKind


def note_shared_speakers(cohorts: Sequence[Cohort]) -> None:
    """Add a problem to each corpus that certainly has speakers of an earlier one."""
    sources: dict[str, list[Cohort]] = defaultdict(list)
    for cohort in cohorts:
        sources[cohort.source].append(cohort)
    for first, second in combinations(sources.values(), 2):
        earlier, later = _members(first), _members(second)
        shared = sharing_content(earlier, later)
        if share_a_numbering(first[0].format, second[0].format):
            shared |= _speakers(first) & _speakers(second)
        if shared:
            what = f"shares {len(shared)} speakers with the corpus '{first[0].source}'"
            action = "kept, but they are not independent evidence"
            problem = Problem(second[0].source, what, action, ProblemKind.SHARED_SPEAKERS)
            second[0].problems.append(problem)


def sharing_content(earlier: Sequence[Member], later: Sequence[Member]) -> set[str]:
    """The speakers of `later` who have audio, a text or a row of features that `earlier` has."""
    shared = set()
    known = {mark for member in earlier for mark in _marks(member)}
    recordings = defaultdict(list)
    for member in earlier:
        for span in member.spans:
            recordings[span.digest].append(("earlier", span))
    for member in later:
        spans = [("later", span) for span in member.spans]
        for digest in {span.digest for span in member.spans}:
            spans += recordings.get(digest, [])
        has_their_audio = any(one != other for one, other, _ in overlaps(spans))
        if has_their_audio or not known.isdisjoint(_marks(member)):
            shared.add(member.example.speaker)
    return shared


def _marks(member: Member) -> set[Hashable]:
    """What, apart from audio, recognises a person in another corpus."""
    marks: set[Hashable] = set(row_marks(member))
    if member.words >= FEWEST_SHARED_WORDS:
        marks.add(member.example.text)
    elif member.words:
        marks.add((member.example.speaker, member.example.text))
    return marks


def _members(cohorts: Sequence[Cohort]) -> list[Member]:
    return [member for cohort in cohorts for member in cohort.members]


def _speakers(cohorts: Sequence[Cohort]) -> set[str]:
    return set().union(*(cohort.speakers for cohort in cohorts))
