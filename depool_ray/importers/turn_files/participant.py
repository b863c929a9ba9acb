"""From the segments of all voices to the participant's voice, turns and words."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from depool_ray.errors import BadInput, some
from depool_ray.grid.typed_yaml import as_typed
from depool_ray.importers.turn_files.segments import INTERVIEWER, Segment, fold_name, is_short
from depool_ray.importers.turn_files.tiers import to_choose_from, with_speakers
from depool_ray.problems import Problem, ProblemKind

LONGEST_PAUSE = 1.0
"""Seconds of pause that a turn may hold, in a file that marks when the others speak."""
LONGEST_UNMARKED_GAP = 0.1
"""The same in a file that marks one voice only, where any longer gap may hold an interviewer."""
ROUNDING = 1e-6

# Nobody talks over another person this much.
MOST_OVERLAP = 0.8
LISTED_VOICES = 20
WHY_IT_MATTERS = "An interviewer's speech can give the label away."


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
    _note_overlap(stretches, turns, others, where, problems)
    return turns


def other_voices(segments: Sequence[Segment], voices: Sequence[str], where: str) -> list[Segment]:
    """Return the timed segments that name another voice than the participant's."""
    _, others = split_by_voice(segments, voices, where)
    return [other for other in others if other.voice is not None and other.is_timed]


def participant_text(segments: Sequence[Segment], voices: Sequence[str], where: str) -> str:
    """Return the participant's words in order, even those spoken over or given without times."""
    own, _ = split_by_voice(segments, voices, where)
    return _words(sorted(own, key=lambda segment: segment.start))


def other_text(segments: Sequence[Segment], voices: Sequence[str], where: str) -> str:
    """Return the words of the segments that name another voice than the participant's."""
    _, others = split_by_voice(segments, voices, where)
    return _words([other for other in others if other.voice is not None])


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
    stretches: Sequence[_Stretch],
    turns: Sequence[Segment],
    others: Sequence[Segment],
    where: str,
    problems: list[Problem],
) -> None:
    spoken = sum(stretch.end - stretch.start for stretch in stretches)
    kept = sum(turn.end - turn.start for turn in turns)
    if spoken - kept > 0.001:
        over = [replace(other, text="") for other in others if _overlap(other, stretches) > 0]
        overlapping = VoiceList(over)
        what = f"other voices or tiers overlap {1 - kept / spoken:.1%} of the participant's speech"
        if overlapping:
            what += f": {overlapping}"
        kind = ProblemKind.REPAIRED if turns else ProblemKind.SKIPPED
        action = "cut the overlap from the audio"
        if any(other.is_tier for other in others):
            action += "; name in `ignore` a tier that marks no voice"
        problems.append(Problem(where, what, action, kind))


def _overlap(segment: Segment, stretches: Sequence[_Stretch]) -> float:
    """How much of a segment lies within some stretches, which are in order."""
    first = bisect_right(stretches, segment.start, key=lambda stretch: stretch.end)
    last = bisect_left(stretches, segment.end, key=lambda stretch: stretch.start)
    within = stretches[first:last]
    return sum(min(one.end, segment.end) - max(one.start, segment.start) for one in within)


class SeveralVoices(BadInput):
    """A turn file holds a voice that may not be the participant's, and no `voice` was given."""


class VoiceList:
    """The voices of one or more files, as a message may show them."""

    def __init__(self, segments: Sequence[Segment] = ()) -> None:
        self.shown: dict[str, str] = {}
        """The names that are surely not speech, by folded name."""
        self.names: set[str] = set()
        """All the folded names."""
        self._aliases: dict[str, tuple[str, ...]] = {}
        self.add(segments)

    def add(self, segments: Sequence[Segment]) -> None:
        """Take in the voices of more segments."""
        for segment in to_choose_from(segments):
            if segment.voice is None:
                continue
            name = fold_name(segment.voice)
            self.names.add(name)
            if not segment.voice_may_be_speech and is_short(segment.voice):
                self.shown.setdefault(name, segment.voice)
                self._aliases.setdefault(name, segment.aliases)

    def __len__(self) -> int:
        return len(self.names)

    def __str__(self) -> str:
        names = []
        for name in sorted(self.shown):
            aliases = [alias for alias in self._aliases[name] if is_short(alias)]
            if aliases:
                names.append(f"{self.shown[name]} (or {some(aliases, 3)})")
            else:
                names.append(self.shown[name])
        hidden = len(self.names) - len(self.shown)
        if not hidden:
            return some(names, LISTED_VOICES) or "none"
        not_shown = f"{hidden} not shown here, since the file's labels may be spoken words"
        if not names:
            return not_shown
        return f"{some(names, LISTED_VOICES)} and {not_shown}"


def split_by_voice(
    segments: Sequence[Segment], voices: Sequence[str], where: str
) -> tuple[list[Segment], list[Segment]]:
    """Return the participant's segments, and everybody else's.

    `voices` are the participant's names. With none, the file must hold one voice at most, and
    that not an interviewer's: otherwise this raises SeveralVoices.
    """
    wanted = {fold_name(voice) for voice in voices}
    if not wanted:
        wanted = _only_voice(segments, where)
        if not wanted:
            return list(segments), []
    own: list[Segment] = []
    others: list[Segment] = []
    for segment in with_speakers(segments, wanted):
        (own if segment.answers_to(wanted) else others).append(segment)
    return own, others


def _only_voice(segments: Sequence[Segment], where: str) -> set[str]:
    present = VoiceList(segments)
    fix = "Name the participant's in the grid, as `voice: NAME`."
    if any(segment.is_tier for segment in segments):
        fix += " Name in `ignore` the tiers that mark no voice."
    if len(present) > 1:
        raise SeveralVoices(f"{where} has {len(present)} voices: {present}. {fix} {WHY_IT_MATTERS}")
    if any(INTERVIEWER.fullmatch(name) for name in present.shown):
        raise SeveralVoices(f"{where} has only the voice {present}. {fix} {WHY_IT_MATTERS}")
    return present.names


class VoiceCensus:
    """Follows the voices through all of a corpus's turn files, for what no single file shows."""

    def __init__(self) -> None:
        self._present = VoiceList()
        self._sought: dict[str, str] = {}
        self._found_any = False
        self._files_without_voices = 0
        self._spoken = 0.0
        self._overlap_by: dict[str, float] = defaultdict(float)

    def add(self, segments: Sequence[Segment], voices: Sequence[str]) -> None:
        """Count one file, in which the participant goes by one of the names in `voices`."""
        self._present.add(segments)
        wanted = {fold_name(voice): voice for voice in voices}
        self._sought.update(wanted)
        own, others = split_by_voice(segments, voices, "") if voices else ([], [])
        self._found_any = self._found_any or bool(own)
        stretches = _joined([segment for segment in own if segment.is_timed], 0.0, barriers=[])
        self._spoken += sum(stretch.end - stretch.start for stretch in stretches)
        for other in others:
            if other.voice is not None:
                self._overlap_by[fold_name(other.voice)] += _overlap(other, stretches)
        if segments and not voices and all(one.voice is None or one.is_tier for one in segments):
            self._files_without_voices += 1

    def refuse_covering_tiers(self) -> None:
        """Raise BadInput for a voice that overlaps most of the participant's speech in all."""
        limit = MOST_OVERLAP * self._spoken
        covering = [name for name, seconds in self._overlap_by.items() if seconds > limit]
        tiers = [self._present.shown[name] for name in covering if name in self._present.shown]
        if tiers:
            raise BadInput(
                f"In the turn files, over {MOST_OVERLAP:.0%} of the participant's speech would be "
                f"cut, since it lies under {some(map(repr, tiers))}. If that marks no voice, write "
                f"`ignore: {as_typed(tiers)}`. If it is the participant's, add it to `voice`."
            )

    def check(self, problems: list[Problem]) -> None:
        """Refuse a `voice` that is in no file, and note the files that do not say who speaks."""
        if self._sought and not self._found_any:
            fix = f"Their voices are: {self._present}. Set `voice` to the participant's."
            if not self._present:
                fix = "They do not say who speaks. Remove `voice` to use all of their segments."
            raise BadInput(f"no turn file has the voice {some(self._sought.values())}. {fix}")
        if self._files_without_voices:
            what = f"{self._files_without_voices} have one tier, or do not say who speaks."
            what += f" {WHY_IT_MATTERS}"
            action = "took all of their segments for the participant's"
            problems.append(Problem("turn files", what, action, ProblemKind.NOTE))
