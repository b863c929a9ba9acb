"""Turns, measured against the recordings that they lie in, and the unit in which they would fit."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from statistics import median

from depool_ray.audio.examine import cell_frames, examine
from depool_ray.audio.recording import Flaw, Recording, Unreadable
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
        self.causes: dict[Location, str] = {}
        """Why each of the other files, if it exists, gives no sound."""
        turns = [turn for example in examples for turn in self._turns_of(example)]
        failed = {**store.undecodable(), **given_up} if turns else {}
        files = sorted({turn.audio for turn in turns})
        for audio, found in store.remembered(files, examine, Recording | Unreadable).items():
            if isinstance(found, Unreadable):
                self.causes[audio] = found.cause
            elif found.digest in failed:
                self.causes[audio] = failed[found.digest]
            else:
                self.readable[audio] = found
        turns = [turn for turn in turns if turn.audio in self.readable]
        self._refuse_wrong_channels(turns, store)
        self._refuse_wrong_unit(turns)

    def member(self, example: Example, problems: list[Problem]) -> Member:
        """The example as a backbone hears it, in training and in `predict` alike."""
        others = [turn for turn in example.other_turns if turn.audio in self.readable]
        other_spans = tuple(filter(None, (self._trimmed(turn, []) for turn in others)))
        return Member(example, self.spans(example, problems), other_spans=other_spans)

    def spans(self, example: Example, problems: list[Problem]) -> tuple[Span, ...]:
        """The example's usable turns, trimmed to the audio. Each repair joins `problems`."""
        turns = self._turns_of(example)
        faults = (fault for turn in turns for fault in self._faults_of_file(turn, example))
        problems += dict.fromkeys(faults)
        spans = []
        for turn in turns:
            span = self._trimmed(turn, problems) if turn.audio in self.readable else None
            if span is not None and self._has_sound(turn, span, example, problems):
                spans.append(span)
        return tuple(spans)

    def _turns_of(self, example: Example) -> list[Turn]:
        """The example's turns, in the corpus's channel unless they name their own."""
        return [
            replace(turn, channel=self.channel) if turn.channel is None else turn
            for turn in example.turns
        ]

    def _refuse_wrong_channels(self, turns: list[Turn], store: FeatureStore) -> None:
        """Refuse a channel that a file lacks, and sides that would be mixed unasked."""
        # A mono file may be one side that was split off already. That is only listed.
        turns = [turn for turn in turns if self.readable[turn.audio].channels > 1]
        for turn in turns:
            last = self.readable[turn.audio].channels - 1
            if (_number_of(turn) or 0) > last:
                raise BadInput(
                    f"{short_name(turn.audio)} has only channels 0 to {last}, but channel "
                    f"{turn.channel} is asked for. Channels count from 0: left or A is 0. If a "
                    "column `channel` means something else, write `ignore: [channel]`."
                )

        def sides_of(audio: Location) -> Sides:
            return compare_sides(audio, self.readable[audio])

        unchosen = sorted({turn.audio for turn in turns if turn.channel is None})
        compared = store.remembered(unchosen, sides_of, Sides)
        if calls := [short_name(audio) for audio, sides in compared.items() if sides.differ]:
            raise TwoSides(
                f"the channels of {some(calls, 3)} carry different sound, as the sides of a call "
                "do, and an interviewer's side can give the label away. Name the participant's "
                "with `channel: left`, `channel: right` or a number from 0, or with a manifest's "
                f"column `channel` where it varies. `channel: {MIX}` mixes them all the same."
            )

    def _refuse_wrong_unit(self, turns: list[Turn]) -> None:
        """Refuse turns that mostly lie past their recordings, and name the likely `time_unit`."""
        timed = [turn for turn in turns if turn.start > 0 or turn.end is not None]
        past = []
        for turn in timed:
            start, end, length = self._seconds_of(turn)
            if start >= length or end > FAR_PAST * length:
                past.append(turn)
        if 2 * len(past) <= len(timed) or (2 * len(past) <= len(turns) and len(past) < MANY_TURNS):
            return
        times = [self._seconds_of(turn) for turn in past]
        reach = median(max(start, end) for start, end, _ in times)
        overshoot = median(max(start, end) / (length + 1) for start, end, length in times)
        # Under 1,000, turns in milliseconds would not last a second: they are samples taken for ms.
        unit = "ms" if reach >= 1000 and overshoot <= 1000 else "samples"
        fits_a_unit = reach >= 1000 and overshoot <= self.readable[past[0].audio].rate
        # One large `end` for all, such as 600, means "up to ten minutes", and trimming is right.
        has_one_end = all(start < length and end == reach for start, end, length in times)
        if fits_a_unit or not has_one_end:
            raise BadInput(
                f"{len(past)} of {len(timed)} turns lie past the end of their recordings. For "
                f"example, {past[0].where or 'one'} reaches {max(times[0][:2]):.10g} s, and "
                f"{past[0].audio.name} lasts {times[0][2]:.1f} s. If the times do belong to these "
                f"recordings, set `time_unit: {unit}` for this corpus."
            )

    def _faults_of_file(self, turn: Turn, example: Example) -> list[Problem]:
        """What is wrong with a turn's recording, as it is used there."""
        where, whose = short_name(turn.audio), f"recording of speaker {example.id}"
        if turn.audio not in self.readable:
            what = f"unreadable {whose}: {self.causes.get(turn.audio, 'it is not a file')}"
            return [Problem(where, what, "skipped the recording", ProblemKind.SKIPPED)]
        recording = self.readable[turn.audio]
        problems = []
        if recording.channels == 1 and _number_of(turn):
            what = f"the {whose} is mono, and lacks the `channel` named"
            problems.append(Problem(where, what, "used its only channel"))
        for flaw in recording.flaws:
            if flaw is not Flaw.OPPOSITE_PHASE or _number_of(turn) is None:
                what, action = recording.described(flaw)
                what = f"faulty {whose}: {what}"
                problems.append(Problem(where, what, action, ProblemKind.REPAIRED))
        return problems

    def _seconds_of(self, turn: Turn) -> tuple[float, float, float]:
        """A turn's start and end before any trimming, and the length of its recording."""
        recording = self.readable[turn.audio]
        per_second = recording.rate if turn.in_samples else 1
        end = recording.seconds if turn.end is None else turn.end / per_second
        return max(0.0, turn.start / per_second), end, recording.seconds

    def _trimmed(self, turn: Turn, problems: list[Problem]) -> Span | None:
        """The part of the turn that lies in its recording, if any."""
        recording = self.readable[turn.audio]
        where = turn.where or short_name(turn.audio)
        start, end, length = self._seconds_of(turn)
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
        covered = span.frames
        if span.clips:
            last_clip = (span.clips - 1) * self.clipping.stride_samples
            covered = (last_clip + span.clip_samples) * span.rate // RATE
        silence = self.readable[turn.audio].longest_silence(span.first, covered, span.channel)
        where = turn.where or short_name(turn.audio)
        subject = f"the turn of speaker {example.id} at {span.start:.1f} s"
        if span.channel is not None:
            subject += f" in channel {span.channel}"
        if silence and silence >= covered - 2 * cell_frames(span.rate):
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
