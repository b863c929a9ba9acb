"""One person under two ids, in a corpus or in two: found from shared audio, text, rows and ids."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from depool_ray.audio.windows import Span
from depool_ray.errors import some
from depool_ray.grid.corpus_options import PERSON
from depool_ray.grid.typed_yaml import as_typed
from depool_ray.problems import Problem, ProblemKind
from depool_ray.study.cohorts import Cohort
from depool_ray.study.ids import NumberedIds, find_numbered_ids, id_as_meant
from depool_ray.study.made_rows import made_rows
from depool_ray.study.members import Member
from depool_ray.study.recordings import short_name
from depool_ray.study.same_people import (
    MAY_LEAK,
    Sets,
    are_distinct,
    how_to_answer,
    how_to_mend_copies,
    share_a_numbering,
    with_labels_compared,
)

# Transcripts round their times, so neighbouring turns may overlap by this much.
ROUNDING_SECONDS = 0.05
# Two people may give the same short answer, and many may read the same passage.
FEWEST_SHARED_WORDS = 12
MOST_IDS_OF_ONE_PERSON = 3
# Two people may have the same few counts or ratings, but not this many measurements.
FEWEST_SHARED_VALUES = 5
# Of a table with more rows, each example's first are searched for copies and blends.
MOST_ROWS = 5000


def find_leaks(members: Sequence[Member], distinct: Sets) -> list[Problem]:
    """The problems that put one person, or one stretch of audio, into a cohort twice."""
    shared_rows = list(_shared_rows(members))
    problems = [
        *_overlapping_turns(members),
        *_look_alike_ids(members, distinct),
        *_shared_texts(members),
        *shared_rows,
        *_made_rows(members, [*distinct, *(problem.speakers for problem in shared_rows)]),
    ]
    examples = [member.example for member in members]
    return [with_labels_compared(problem, examples) for problem in problems]


def overlaps(spans: Sequence[tuple[str, Span]]) -> Iterator[tuple[str, str, Span]]:
    """For each owner's span that overlaps an earlier one: that one's owner, its own, and itself.

    Spans are compared by the recording's content, so a copy of a file is the same recording. A
    span is reported at most twice: against its own owner, and against one other.
    """
    by_recording = defaultdict(list)
    for owner, span in spans:
        if span.clips:
            by_recording[span.digest].append((owner, span))
    for turns in by_recording.values():
        # Per channel, how far each owner's turns reach. None stands for all channels mixed.
        reach: dict[int | None, dict[str, int]] = defaultdict(dict)
        for owner, span in sorted(turns, key=lambda turn: turn[1].first):
            earlier = set()
            for channel, ends in reach.items():
                if None in (channel, span.channel) or channel == span.channel:
                    earlier |= _still_speaking(ends, owner, span)
            for other in sorted(earlier):
                yield other, owner, span
            ends = reach[span.channel]
            ends[owner] = max(ends.get(owner, 0), span.first + span.frames)


def _still_speaking(ends: dict[str, int], owner: str, span: Span) -> set[str]:
    """Of the owners whose turns reach into `span`: its own, and the first other one."""
    start = span.first + ROUNDING_SECONDS * span.rate
    found = {owner} if ends.get(owner, 0) > start else set()
    finished = []
    for other, end in ends.items():
        if end <= start:
            finished.append(other)
        elif other != owner:
            found.add(other)
            break
    for other in finished:  # spans come in order of time, so these can overlap no later one
        del ends[other]
    return found


def _overlapping_turns(members: Sequence[Member]) -> Iterator[Problem]:
    spans = []
    for member in members:
        spans += [(member.example.speaker, span) for span in member.measured_spans]
    first_overlap: dict[tuple[str, ...], Span] = {}
    for earlier, later, span in overlaps(spans):
        first_overlap.setdefault(tuple(sorted({earlier, later})), span)
    for speakers, span in first_overlap.items():
        where, start = short_name(span.audio), span.first / span.rate
        if len(speakers) == 1:
            what = f"turns of speaker {speakers[0]} overlap, first at {start:.1f} s"
            yield Problem(where, what, "kept; that audio is used twice", ProblemKind.NOTE)
        else:
            what = f"speakers {some(speakers)} have identical audio, from {start:.1f} s"
            yield Problem(where, what, MAY_LEAK, ProblemKind.SHARED_AUDIO, speakers)


def _look_alike_ids(members: Sequence[Member], distinct: Sets) -> Iterator[Problem]:
    marks = [(id_as_meant(member.example.speaker), member) for member in members]
    for speakers in _speakers_sharing(marks):
        if are_distinct(speakers, distinct):
            continue
        # repr shows a character that the eye cannot see.
        what = f"the ids {some(map(repr, speakers))} look like one speaker's"
        action = f"{MAY_LEAK}; {how_to_answer(speakers)}"
        yield Problem(f"speaker {speakers[0]}", what, action, ProblemKind.LOOK_ALIKE_IDS, speakers)


def numbered_ids(members: Sequence[Member], distinct: Sets) -> NumberedIds | None:
    """The sets of ids such as `S01_1` and `S01_2` that `distinct` leaves unanswered."""
    targets = defaultdict(set)
    for member in members:
        example = member.example
        targets[example.speaker].add(example.score if example.label is None else example.label)
    numbered = find_numbered_ids({speaker: frozenset(own) for speaker, own in targets.items()})
    if numbered is None:
        return None
    sets = [ids for ids in numbered.sets if not are_distinct(ids, distinct)]
    return replace(numbered, sets=sets) if sets else None


def numbered_leak(numbered: NumberedIds, person: str | None) -> Problem:
    """The leak that such ids are. `person` is the option that has cut them already, if any."""
    speakers = tuple(speaker for ids in numbered.sets for speaker in ids)
    what = (
        f"{len(speakers)} ids such as {some(numbered.sets[0][:2])} seem to number the recordings "
        f"of {len(numbered.sets)} people"
    )
    joining = f"same: {as_typed(numbered.sets)}"
    if numbered.pattern:
        joining = f"person: {as_typed((person or PERSON).replace(PERSON, numbered.pattern))}"
    parting = f"distinct: {as_typed(numbered.sets)}" if person else f"person: {as_typed(PERSON)}"
    action = (
        f"{MAY_LEAK}; if so, add `{joining}` to the corpus; if each is another person, `{parting}`"
    )
    return Problem(f"speaker {speakers[0]}", what, action, ProblemKind.NUMBERED_IDS, speakers)


def _shared_texts(members: Sequence[Member]) -> Iterator[Problem]:
    # A machine rightly writes one text for two people who read one passage.
    given = [member for member in members if not member.transcriber]
    long_enough = [member for member in given if member.words >= FEWEST_SHARED_WORDS]
    marks = [(member.example.text.casefold(), member) for member in long_enough]
    for speakers in _speakers_sharing(marks):
        where, what = f"speaker {speakers[0]}", f"speakers {some(speakers)} have identical text"
        if len(speakers) > MOST_IDS_OF_ONE_PERSON:
            yield Problem(where, what, "kept, as a passage that many read", ProblemKind.NOTE)
        else:
            yield Problem(where, what, MAY_LEAK, ProblemKind.SHARED_TEXT, speakers)


def row_marks(member: Member) -> list[bytes]:
    """The member's rows of features that are too detailed for two recordings to share."""
    marks = []
    for rows in member.rows.values():
        for row in rows:
            fractions = row[np.isfinite(row) & (row != row.round())]
            if len(np.unique(fractions)) >= FEWEST_SHARED_VALUES:
                marks.append(row.tobytes())
    return marks


def _shared_rows(members: Sequence[Member]) -> Iterator[Problem]:
    marks = []
    for member in members:
        marks += [(mark, member) for mark in row_marks(member)]
    for speakers in dict.fromkeys(_speakers_sharing(marks)):
        what = f"speakers {some(speakers)} have an identical row of features"
        yield Problem(f"speaker {speakers[0]}", what, MAY_LEAK, ProblemKind.SHARED_AUDIO, speakers)


def _made_rows(members: Sequence[Member], settled: Sets) -> Iterator[Problem]:
    """The rows of features that are copies or blends, unless their speakers are in one set."""
    rows_each = max(1, MOST_ROWS // max(len(members), 1))
    tables: dict[Hashable, list[tuple[str, np.ndarray]]] = defaultdict(list)
    for member in members:
        for modality, rows in member.rows.items():
            owned = [(member.example.speaker, row) for row in rows[:rows_each]]
            tables[modality, rows.shape[1]] += owned
    found: dict[tuple[str, ...], str] = {}
    for table in filter(None, tables.values()):
        owners = [speaker for speaker, _ in table]
        _, numbers = np.unique(owners, return_inverse=True)
        for made in made_rows(np.array([row for _, row in table]), numbers):
            own, *sources = (owners[at] for at in (made.row, *made.sources))
            what = f"speakers {some(sorted([own, *sources]))} have nearly the same row of features"
            if len(sources) == 2:
                what = f"the features of speaker {own} are a blend of those of {some(sources)}"
                what += ", as oversampling with SMOTE makes"
            found.setdefault(tuple(sorted({own, *sources})), what)
    for speakers, what in found.items():
        if not are_distinct(speakers, settled):
            action, kind = how_to_mend_copies(speakers), ProblemKind.MADE_FROM_OTHERS
            yield Problem(f"speaker {speakers[0]}", what, action, kind, speakers)


def _speakers_sharing(marks: Sequence[tuple[Hashable, Member]]) -> list[tuple[str, ...]]:
    """Each group of two or more speakers who have the same mark."""
    groups = defaultdict(set)
    for mark, member in marks:
        groups[mark].add(member.example.speaker)
    return [tuple(sorted(group)) for group in groups.values() if len(group) > 1]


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
        for span in member.measured_spans:
            recordings[span.digest].append(("earlier", span))
    for member in later:
        spans = [("later", span) for span in member.measured_spans]
        for digest in {span.digest for span in member.spans}:
            spans += recordings.get(digest, [])
        has_their_audio = any(one != other for one, other, _ in overlaps(spans))
        if has_their_audio or not known.isdisjoint(_marks(member)):
            shared.add(member.example.speaker)
    return shared


def _marks(member: Member) -> set[Hashable]:
    """What, apart from audio, recognises a person in another corpus."""
    marks: set[Hashable] = set(row_marks(member))
    if member.transcriber:
        return marks
    if member.words >= FEWEST_SHARED_WORDS:
        marks.add(member.example.text)
    elif member.words:
        marks.add((member.example.speaker, member.example.text))
    return marks


def _members(cohorts: Sequence[Cohort]) -> list[Member]:
    return [member for cohort in cohorts for member in cohort.members]


def _speakers(cohorts: Sequence[Cohort]) -> set[str]:
    return set().union(*(cohort.speakers for cohort in cohorts))
