"""The people who are in two corpora. Such corpora are not independent evidence."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import combinations

from depool_ray.corpora.records import Example
from depool_ray.plan.cohorts import Cohort
from depool_ray.plan.leaks import FEWEST_SHARED_WORDS, id_as_meant, overlaps, row_marks
from depool_ray.plan.members import Member
from depool_ray.problems import Problem, ProblemKind

# Every DAIC-WOZ speaker is in E-DAIC too, under the same id.
DAIC_FORMATS = {"e-daic", "daic-woz"}
# Where more of the shared ids than this differ in gender or age, two sites numbered people alike.
MOST_DISAGREEMENT = 0.25
MOST_YEARS_APART = 10


def note_shared_speakers(cohorts: Sequence[Cohort]) -> None:
    """Add a problem to each corpus that certainly has speakers of an earlier one."""
    sources: dict[str, list[Cohort]] = defaultdict(list)
    for cohort in cohorts:
        sources[cohort.source].append(cohort)
    for first, second in combinations(sources.values(), 2):
        earlier, later = _members(first), _members(second)
        shared = sharing_content(earlier, later)
        if _share_a_numbering(first[0], second[0]):
            shared |= _sharing_ids(earlier, later)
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


def probably_shared(earlier: Cohort, later: Cohort) -> set[str]:
    """The speakers of `later` whose id is in `earlier`, unless they are plainly other people."""
    if _share_a_numbering(earlier, later):
        return _sharing_ids(earlier.members, later.members)
    if earlier.format != later.format and "manifest" not in (earlier.format, later.format):
        return set()
    if "synthetic" in (earlier.format, later.format):
        return set()
    known = {id_as_meant(member.example.speaker): member.example for member in earlier.members}
    differs = {}
    for member in later.members:
        namesake = known.get(id_as_meant(member.example.speaker))
        if namesake is not None:
            differs[member.example.speaker] = _are_different_people(namesake, member.example)
    if sum(differs.values()) > MOST_DISAGREEMENT * len(differs):
        return set()
    return set(differs)


def _share_a_numbering(first: Cohort, second: Cohort) -> bool:
    """Whether one id is known to mean one person in both, as in two parts of a clinical corpus."""
    formats = {first.format, second.format}
    if formats <= DAIC_FORMATS:
        return True
    return len(formats) == 1 and not formats & {"manifest", "synthetic"}


def _sharing_ids(earlier: Sequence[Member], later: Sequence[Member]) -> set[str]:
    known = {member.example.speaker for member in earlier}
    return known & {member.example.speaker for member in later}


def _are_different_people(one: Example, other: Example) -> bool:
    for column in ("gender", "sex"):
        first, second = one.attributes.get(column), other.attributes.get(column)
        # Tables code gender in many ways, so only a plain F against a plain M counts.
        if {str(first)[:1].upper(), str(second)[:1].upper()} == {"F", "M"}:
            return True
    first, second = one.attributes.get("age"), other.attributes.get("age")
    if isinstance(first, float) and isinstance(second, float):
        return abs(first - second) > MOST_YEARS_APART
    return False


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
