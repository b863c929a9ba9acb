"""Turns, measured against the recordings that they lie in, and the unit in which they would fit."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from statistics import median

from depool_ray.audio.examine import cell_frames, examine
from depool_ray.audio.recording import FLAW_TEXT, Flaw, Recording, Unreadable
from depool_ray.audio.sides import Sides, compare_sides
from depool_ray.audio.windows import RATE, Clipping, Span
from depool_ray.errors import BadInput, some
from depool_ray.grid.corpus_options import MIX, channel_named
from depool_ray.grid.schema import ClipOptions
from depool_ray.problems import Problem, ProblemKind
from depool_ray.store.features import FeatureStore
from depool_ray.store.location import Location
from depool_ray.study.members import Member
from depool_ray.study.records import Example, Turn

# Transcripts round their times, so a turn may pass the end by this much without being a repair.
ROUNDING_SECONDS = 0.05
DEFAULT_CLIPPING = Clipping()
# A turn that starts inside its recording lies "past" it when it ends this many lengths in.
FAR_PAST = 2
# Among turns that mostly have no times, this many past their recordings are more than slips.
MANY_TURNS = 5
SHARE_THAT_MUST_FIT = 0.8
SLACK_SECONDS = 1.0
# A unit in which most turns would end sooner than this is not believed.
SHORTEST_REACH_SECONDS = 1.0


class TwoSides(BadInput):
    """Channels that carry different sound would be mixed unasked."""


class Recordings:
    """Every recording that some examples' turns name, examined once.

    `given_up` holds the recordings, by digest, on which workers failed. `channel` is the corpus's,
    for turns that name none. Raises BadInput when the turns' times or channels do not fit the
    recordings.
    """

    def __init__(
        self,
        examples: Iterable[Example],
        store: FeatureStore,
        given_up: Mapping[str, str],
        clipping: Clipping = DEFAULT_CLIPPING,
        channel: str | None = None,
    ) -> None:
        self.clipping = clipping
        self.channel = None if channel is None else channel_named(channel)
        self.readable: dict[Location, Recording] = {}
        self.unreadable: dict[Location, str] = {}
        """The recordings that are missing, damaged or silent, each with its cause."""

        turns: list[Turn] = []
        for example in examples:
            turns += self._turns_of(example)
        if turns:
            self._examine(sorted({turn.audio for turn in turns}), store, given_up)
        readable_turns = [turn for turn in turns if turn.audio in self.readable]
        self._refuse_missing_channels(readable_turns)
        self._refuse_two_sides(readable_turns, store)
        refuse_wrong_unit(readable_turns, self.readable)

    def member(self, example: Example, problems: list[Problem]) -> Member:
        """The example as a backbone hears it, in training and in `predict` alike."""
        return Member(example, self.spans(example, problems), other_spans=self.other_spans(example))

    def spans(self, example: Example, problems: list[Problem]) -> tuple[Span, ...]:
        """The example's usable turns, trimmed to the audio. Each repair joins `problems`."""
        channels_of: dict[Location, set[int | None]] = {}
        turns = self._turns_of(example)
        for turn in turns:
            channels_of.setdefault(turn.audio, set()).add(_number_of(turn))
        for audio, channels in channels_of.items():
            problems += self._problems_of_file(audio, channels, example)
        spans = []
        for turn in turns:
            if turn.audio in self.unreadable:
                continue
            span = self._trimmed(turn, problems)
            if span is not None and self._has_sound(turn, span, example, problems):
                spans.append(span)
        return tuple(spans)

    def other_spans(self, example: Example) -> tuple[Span, ...]:
        """The other voices' turns in the example's usable recordings, trimmed to the audio."""
        turns = [turn for turn in example.other_turns if turn.audio in self.readable]
        return tuple(filter(None, (self._trimmed(turn, []) for turn in turns)))

    def _turns_of(self, example: Example) -> list[Turn]:
        """The example's turns, in the corpus's channel unless they name their own."""
        return [
            replace(turn, channel=self.channel) if turn.channel is None else turn
            for turn in example.turns
        ]

    def _examine(
        self, files: list[Location], store: FeatureStore, given_up: Mapping[str, str]
    ) -> None:
        examined: dict[Location, Recording | Unreadable]
        examined = store.remembered(files, examine, Recording | Unreadable)
        failed = {**store.undecodable(), **given_up}
        for audio in files:
            found = examined.get(audio, Unreadable("it is not a file"))
            if isinstance(found, Unreadable):
                self.unreadable[audio] = found.cause
            elif found.digest in failed:
                self.unreadable[audio] = failed[found.digest]
            else:
                self.readable[audio] = found

    def _refuse_missing_channels(self, turns: list[Turn]) -> None:
        causes = []
        for turn in turns:
            channel, channels = _number_of(turn), self.readable[turn.audio].channels
            # A mono file may be one side that was split off already. That is only listed.
            if channel is None or channel < channels or channels == 1:
                continue
            causes.append(
                f"{short_name(turn.audio)} has only channels 0 to {channels - 1}, but channel "
                f"{channel} is asked for. Channels count from 0: left or A is 0, and right or "
                "B is 1. If a column `channel` means something else, write `ignore: [channel]`."
            )
        if causes:
            raise BadInput(*dict.fromkeys(causes))

    def _refuse_two_sides(self, turns: list[Turn], store: FeatureStore) -> None:
        def sides_of(audio: Location) -> Sides:
            return compare_sides(audio, self.readable[audio])

        unchosen = {turn.audio for turn in turns if turn.channel is None}
        files = sorted(audio for audio in unchosen if self.readable[audio].channels > 1)
        compared = store.remembered(files, sides_of, Sides)
        calls = [audio for audio, sides in compared.items() if sides.differ]
        if not calls:
            return
        channels = max(self.readable[audio].channels for audio in calls)
        choices = "`channel: left` or `channel: right`"
        if channels > 2:
            choices = f"`channel: 0` to `channel: {channels - 1}`"
        raise TwoSides(
            f"the channels of {some(map(short_name, calls), 3)} carry different sound, as the "
            "sides of a call do, and an interviewer's side can give the label away. Name the "
            f"participant's with {choices}, or with a manifest's column `channel` where it varies. "
            f"`channel: {MIX}` mixes them all the same."
        )

    def _problems_of_file(
        self, audio: Location, channels: set[int | None], example: Example
    ) -> list[Problem]:
        """What is wrong with a recording, of which the example uses these channels."""
        where = short_name(audio)
        if audio in self.unreadable:
            what = f"unreadable recording of speaker {example.id}: {self.unreadable[audio]}"
            return [Problem(where, what, "skipped the recording", ProblemKind.SKIPPED)]
        recording = self.readable[audio]
        problems = []
        if recording.channels == 1 and not channels <= {None, 0}:
            what = f"the recording of speaker {example.id} is mono, and lacks the `channel` named"
            problems.append(Problem(where, what, "used its only channel", ProblemKind.NOTE))
        for flaw in recording.flaws:
            if flaw is Flaw.OPPOSITE_PHASE and None not in channels:
                continue
            what = f"faulty recording of speaker {example.id}: {FLAW_TEXT[flaw]}"
            problems.append(Problem(where, what, recording.remedy(flaw), ProblemKind.REPAIRED))
        return problems

    def _trimmed(self, turn: Turn, problems: list[Problem]) -> Span | None:
        """The part of the turn that lies in its recording, if any."""
        recording = self.readable[turn.audio]
        where = turn.where or short_name(turn.audio)
        length = recording.seconds
        start, end = seconds_of(turn, recording)
        if start >= length:
            what = f"the turn starts at {start:g} s, after the recording's {length:.2f} s"
            problems.append(Problem(where, what, "skipped the turn", ProblemKind.SKIPPED))
            return None
        if end > length + ROUNDING_SECONDS:
            what = f"the turn ends at {end:g} s, after the recording's {length:.2f} s"
            action = "trimmed it to the recording"
            problems.append(Problem(where, what, action, ProblemKind.REPAIRED))
        first = round(start * recording.rate)
        frames = round((min(end, length + 1) - start) * recording.rate)
        frames = min(frames, recording.frames - first)
        if frames <= 0:
            return None
        return recording.span(turn.audio, first, frames, _number_of(turn), self.clipping)

    def _has_sound(self, turn: Turn, span: Span, example: Example, problems: list[Problem]) -> bool:
        """Whether the turn's clips hold more than digital silence. Long silences are listed."""
        recording = self.readable[turn.audio]
        covered = span.frames
        if span.clips:
            last_clip = (span.clips - 1) * self.clipping.stride_samples
            covered = (last_clip + span.clip_samples) * span.rate // RATE
        silence = recording.longest_silence(span.first, covered, span.channel)
        if not silence:
            return True
        where = turn.where or short_name(turn.audio)
        subject = f"the turn of speaker {example.id} at {span.first / span.rate:.1f} s"
        if span.channel is not None:
            subject += f" in channel {span.channel}"
        if silence >= covered - 2 * cell_frames(span.rate):
            what = f"{subject} is silent: its samples never change"
            problems.append(Problem(where, what, "skipped the turn", ProblemKind.SKIPPED))
            return False
        if silence >= max(self.clipping.seconds, 1.0) * span.rate:
            what = f"{subject} holds {silence / span.rate:.1f} s of digital silence"
            problems.append(Problem(where, what, "kept, so clips may be silent", ProblemKind.NOTE))
        return True


def _number_of(turn: Turn) -> int | None:
    """The one channel that a turn is heard in, or None for the mix."""
    return turn.channel if isinstance(turn.channel, int) else None


def short_name(audio: Location) -> str:
    """Enough to find the file, and the same wherever the corpus is moved."""
    return f"{audio.parent.name}/{audio.name}"


def clipping_of(clips: ClipOptions) -> Clipping:
    """The grid's `clips` key, as the audio code takes it."""
    return Clipping(clips.seconds, clips.stride, keep_short=clips.short == "keep")


def seconds_of(turn: Turn, recording: Recording) -> tuple[float, float]:
    """A turn's start and end in seconds, before any trimming."""
    per_second = recording.rate if turn.in_samples else 1
    start = max(0.0, turn.start / per_second)
    end = recording.seconds if turn.end is None else turn.end / per_second
    return start, end


def refuse_wrong_unit(turns: Sequence[Turn], recordings: Mapping[Location, Recording]) -> None:
    """Raise BadInput, naming the likely `time_unit`, if most turns lie past their recordings."""
    timed = [turn for turn in turns if turn.start > 0 or turn.end is not None]
    past = [turn for turn in timed if _lies_past(turn, recordings[turn.audio])]
    if 2 * len(past) <= len(timed):
        return
    if 2 * len(past) <= len(turns) and len(past) < MANY_TURNS:
        return
    advice = _advice_on_unit(past, recordings)
    if advice is None:
        if _only_a_common_end_is_past(past, recordings):
            return
        advice = (
            "Check that the times belong to these recordings, and give their unit with "
            "`time_unit`: s, ms or samples."
        )
    example = past[0]
    recording = recordings[example.audio]
    latest = max(seconds_of(example, recording))
    raise BadInput(
        f"{len(past)} of {len(timed)} turns lie past the end of their recordings. For example, "
        f"{example.where or 'one'} reaches {latest:.10g} s, and {example.audio.name} lasts "
        f"{recording.seconds:.1f} s. {advice}"
    )


def _lies_past(turn: Turn, recording: Recording) -> bool:
    start, end = seconds_of(turn, recording)
    return start >= recording.seconds or end > FAR_PAST * recording.seconds


def _only_a_common_end_is_past(past: list[Turn], recordings: Mapping[Location, Recording]) -> bool:
    """One large `end` for all, such as 600, means "up to ten minutes", and trimming is right."""
    for turn in past:
        start, _ = seconds_of(turn, recordings[turn.audio])
        if start >= recordings[turn.audio].seconds or turn.end != past[0].end:
            return False
    return True


def _advice_on_unit(past: list[Turn], recordings: Mapping[Location, Recording]) -> str | None:
    """The unit in which the turns would fit, as a sentence. Where two fit, the larger is named."""
    rates = [recordings[turn.audio].rate for turn in past]
    candidates = [
        ("milliseconds", "ms", [1000.0] * len(past)),
        ("samples", "samples", [float(rate) for rate in rates]),
    ]
    if not _only_a_common_end_is_past(past, recordings):
        # Samples that were taken for milliseconds have already been divided by 1,000.
        candidates.append(("samples", "samples", [rate / 1000 for rate in rates]))
    for name, option, divisors in candidates:
        if _fit(past, recordings, divisors):
            return f"The times look like {name}: set `time_unit: {option}` for this corpus."
    return None


def _fit(turns: list[Turn], recordings: Mapping[Location, Recording], by: list[float]) -> bool:
    """Whether the turns, with their times divided, lie in their recordings and reach well in."""
    reaches = []
    fitting = 0
    for turn, divisor in zip(turns, by, strict=True):
        recording = recordings[turn.audio]
        reach = max(seconds_of(turn, recording)) / divisor
        reaches.append(reach)
        if reach <= recording.seconds + SLACK_SECONDS:
            fitting += 1
    return fitting >= SHARE_THAT_MUST_FIT * len(turns) and median(reaches) >= SHORTEST_REACH_SECONDS
