"""From the segments of all voices to the participant's. Only the option `voice` says who it is."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from depool_ray.errors import BadInput, some
from depool_ray.importers.turn_files.labels import with_voices_in_labels, with_words_of
from depool_ray.importers.turn_files.segments import (
    INTERVIEWER,
    Segment,
    fold_name,
    is_short,
    joined,
    overlapping,
    seconds_in,
    without,
)
from depool_ray.problems import Problem, ProblemKind

LONGEST_PAUSE = 1.0
"""Seconds of pause that a turn may hold, in a file that marks when the others speak."""
LONGEST_UNMARKED_GAP = 0.1
"""The same in a file that marks one voice only, where any longer gap may hold an interviewer."""
LISTED_VOICES = 20
WHY_IT_MATTERS = "An interviewer's speech can give the label away."


class SeveralVoices(BadInput):
    """A turn file holds a voice that may not be the participant's, and no `voice` was given."""


def split_by_voice(
    segments: Sequence[Segment], voices: Sequence[str], where: str
) -> tuple[list[Segment], list[Segment]]:
    """Return the participant's segments and everybody else's, from the file that `where` names.

    `voices` are the participant's names. With none, the file must hold one voice at most, and
    that not an interviewer's: otherwise this raises SeveralVoices.
    """
    wanted = {fold_name(voice) for voice in voices}
    if not wanted:
        present = voices_in(segments)
        wanted = {fold_name(one.voice or "") for one in present}
        if len(wanted) > 1 or any(map(INTERVIEWER.fullmatch, wanted)):
            raise SeveralVoices(
                f"{where} has the voices: {listed(present)}. Name the participant's in the grid, "
                f"as `voice: NAME`, and in `ignore` any tier that marks no voice. {WHY_IT_MATTERS}"
            )
    own: list[Segment] = []
    others: list[Segment] = []
    for segment in _with_speakers(segments, wanted):
        (own if not wanted or segment.answers_to(wanted) else others).append(segment)
    return own, others


def participant_turns(
    own: Sequence[Segment], others: Sequence[Segment], where: str, problems: list[Problem]
) -> list[Segment]:
    """Return the stretches in which the participant speaks alone. What is left out is listed."""
    timed = [segment for segment in own if segment.is_timed]
    if len(timed) < len(own):
        what = f"{len(own) - len(timed)} of the participant's {len(own)} segments have no times"
        problems.append(Problem(where, what, "left out their audio", ProblemKind.SKIPPED))
    unsure = sum(other.voice is None or other.voice_may_be_speech for other in others)
    if unsure:
        what = f"{unsure} of its segments name no voice, or none that is clearly another person's"
        problems.append(Problem(where, what, "left them out", ProblemKind.SKIPPED))

    interruptions = joined(others)
    marks_others = any(other.voice is not None and other.is_timed for other in others)
    longest_gap = LONGEST_PAUSE if marks_others else LONGEST_UNMARKED_GAP
    stretches = joined(timed, longest_gap, barriers=interruptions)
    turns = [turn for stretch in stretches for turn in without(stretch, interruptions)]

    lost = seconds_in(stretches) - seconds_in(turns)
    if lost > 0.001:
        over = [other for other in others if overlap(other, stretches) > 0]
        share = lost / seconds_in(stretches)
        what = f"other voices overlap {share:.1%} of the participant's speech: {listed(over)}"
        action = "cut the overlap from the audio; name in `ignore` a tier that marks no voice"
        kind = ProblemKind.REPAIRED if turns else ProblemKind.SKIPPED
        problems.append(Problem(where, what, action, kind))
    return turns


def overlap(segment: Segment, stretches: Sequence[Segment]) -> float:
    """Return how much of a segment lies within some stretches, which are in order and apart."""
    within = overlapping(stretches, segment.start, segment.end)
    return sum(min(one.end, segment.end) - max(one.start, segment.start) for one in within)


def voices_in(segments: Sequence[Segment]) -> list[Segment]:
    """Return a segment of each voice that `voice` could name: tiers, and speakers in labels."""
    choices = [segment for segment in segments if not segment.is_tier]
    tiers = _tiers(segments)
    for tier in tiers:
        speakers = _speakers_in(tier)
        sure = [speaker for speaker in speakers if may_be_shown(speaker)]
        if len(tiers) > 1:
            choices += tier + sure
        else:
            choices += speakers if sure else tier + speakers
    named = {(one.voice, may_be_shown(one)): one for one in choices if one.voice is not None}
    return list(named.values())


def may_be_shown(segment: Segment) -> bool:
    """Whether a segment has a voice whose name is surely not speech."""
    return bool(segment.voice and is_short(segment.voice) and not segment.voice_may_be_speech)


def shown_voices(segments: Sequence[Segment]) -> list[str]:
    """Return the names in a file that `voice` could have, and that a message may show."""
    return [one.voice or "" for one in voices_in(segments) if may_be_shown(one)]


def listed(segments: Sequence[Segment]) -> str:
    """Return the segments' voices as a message may show them."""
    shown = {segment.voice or "" for segment in segments if may_be_shown(segment)}
    hidden = {segment.voice for segment in segments} - shown - {None}
    parts = [some(sorted(shown), LISTED_VOICES)] if shown else []
    if hidden:
        parts.append(f"{len(hidden)} not shown here, since the file's labels may be spoken words")
    return " and ".join(parts) or "none named"


def _with_speakers(segments: Sequence[Segment], wanted: Collection[str]) -> Sequence[Segment]:
    """Where `wanted` is no tier but a speaker in a tier's labels, return that tier's speakers.

    The other tiers then only give their words. All other segments come back as they are.
    """
    if not wanted or any(segment.answers_to(wanted) for segment in segments):
        return segments
    tiers = _tiers(segments)
    for tier in tiers:
        speakers = _speakers_in(tier)
        if any(segment.answers_to(wanted) for segment in speakers):
            return with_words_of(speakers, [other for other in tiers if other is not tier])
    return segments


def _tiers(segments: Sequence[Segment]) -> list[list[Segment]]:
    by_name = defaultdict(list)
    for segment in segments:
        if segment.is_tier:
            by_name[segment.voice].append(segment)
    return list(by_name.values())


def _speakers_in(tier: Sequence[Segment]) -> list[Segment]:
    """Return a tier's intervals with the voices that its labels name, if they name any."""
    return with_voices_in_labels(
        [Segment(one.start, one.end, None, one.text, one.where) for one in tier]
    )
