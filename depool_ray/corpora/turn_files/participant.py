"""From the segments of all voices to the participant's turns and words."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace

from depool_ray.corpora.turn_files.segments import Segment
from depool_ray.corpora.turn_files.voices import VoiceList, split_by_voice
from depool_ray.errors import some
from depool_ray.problems import Problem, ProblemKind

LONGEST_PAUSE = 1.0
"""Seconds of pause that a turn may hold, in a file that marks when the others speak."""
LONGEST_UNMARKED_GAP = 0.1
"""The same in a file that marks one voice only, where any longer gap may hold an interviewer."""
ROUNDING = 1e-6


@dataclass
class _Stretch:
    """Neighbouring segments, joined."""

    start: float
    end: float
    segments: list[Segment]


def participant_turns(
    segments: Sequence[Segment], voices: Sequence[str], where: str, problems: list[Problem]
) -> list[Segment]:
    """Return the stretches of a recording in which the participant speaks alone, in order.

    `segments` are those of one recording, from the file that `where` names. `voices` are the
    participant's names, and may be empty if the file has one voice. What is left out is added
    to `problems`. Raises SeveralVoices where `voices` is empty and should not be.
    """
    own, others = split_by_voice(segments, voices, where)
    if not own:
        what = "it marks no speech in this recording"
        if segments:
            what = f"it lacks the voice {some(voices)}; its voices are: {VoiceList(segments)}"
        problems.append(Problem(where, what, "skipped the file", ProblemKind.SKIPPED))
        return []
    _note_unused(own, others, where, problems)

    interruptions = _joined(others, 0.0, barriers=[])
    marks_others = any(other.voice is not None and other.is_timed for other in others)
    longest_gap = LONGEST_PAUSE if marks_others else LONGEST_UNMARKED_GAP
    timed = [segment for segment in own if segment.is_timed]
    stretches = _joined(timed, longest_gap, barriers=interruptions)

    spoken_over = [stretch for stretch in interruptions if stretch.end > stretch.start]
    turns = []
    for stretch in stretches:
        turns += _without_overlap(stretch, spoken_over)
    _note_overlap(stretches, turns, where, problems)
    return turns


def participant_text(segments: Sequence[Segment], voices: Sequence[str], where: str) -> str:
    """Return the participant's words in order, even those spoken over or given without times."""
    own, _ = split_by_voice(segments, voices, where)
    return _words(sorted(own, key=lambda segment: segment.start))


def _joined(
    segments: Sequence[Segment], longest_gap: float, barriers: Sequence[_Stretch]
) -> list[_Stretch]:
    """Join the segments that overlap, or that have only a short gap with no barrier in it."""
    stretches: list[_Stretch] = []
    for segment in sorted(segments, key=lambda segment: segment.start):
        if stretches and _continues(stretches[-1], segment, longest_gap, barriers):
            stretches[-1].end = max(stretches[-1].end, segment.end)
            stretches[-1].segments.append(segment)
        else:
            stretches.append(_Stretch(segment.start, segment.end, [segment]))
    return stretches


def _continues(
    stretch: _Stretch, segment: Segment, longest_gap: float, barriers: Sequence[_Stretch]
) -> bool:
    gap = segment.start - stretch.end
    if gap < -ROUNDING:
        return True
    if gap > longest_gap + ROUNDING:
        return False
    next_barrier = bisect_left(barriers, stretch.end - ROUNDING, key=lambda barrier: barrier.end)
    return next_barrier == len(barriers) or barriers[next_barrier].start > segment.start + ROUNDING


def _without_overlap(stretch: _Stretch, others: Sequence[_Stretch]) -> list[Segment]:
    """Cut the other voices out of a stretch. Its words go with the first piece that is left."""
    spans = []
    start = stretch.start
    position = bisect_right(others, start, key=lambda other: other.end)
    while position < len(others) and others[position].start < stretch.end - ROUNDING:
        spans.append((start, others[position].start))
        start = others[position].end
        position += 1
    spans.append((start, stretch.end))

    pieces: list[Segment] = []
    for start, end in spans:
        if end - start > ROUNDING:
            text = "" if pieces else _words(stretch.segments)
            pieces.append(replace(stretch.segments[0], start=start, end=end, text=text))
    return pieces


def _words(segments: Sequence[Segment]) -> str:
    return " ".join(segment.text for segment in segments if segment.text)


def _note_unused(
    own: Sequence[Segment], others: Sequence[Segment], where: str, problems: list[Problem]
) -> None:
    untimed = sum(not segment.is_timed for segment in own)
    if untimed:
        what = f"{untimed} of the participant's {len(own)} segments have no usable start and end"
        problems.append(Problem(where, what, "left out their audio", ProblemKind.SKIPPED))
    unsure = sum(other.voice is None or other.voice_may_be_speech for other in others)
    if unsure:
        what = f"{unsure} of its segments name no voice, or none that is clearly another person's"
        problems.append(Problem(where, what, "left them out", ProblemKind.SKIPPED))


def _note_overlap(
    stretches: Sequence[_Stretch], turns: Sequence[Segment], where: str, problems: list[Problem]
) -> None:
    spoken = sum(stretch.end - stretch.start for stretch in stretches)
    kept = sum(turn.end - turn.start for turn in turns)
    if spoken - kept > 0.001:
        what = f"other voices or tiers overlap {1 - kept / spoken:.1%} of the participant's speech"
        kind = ProblemKind.REPAIRED if turns else ProblemKind.SKIPPED
        problems.append(Problem(where, what, "cut the overlap from the audio", kind))
