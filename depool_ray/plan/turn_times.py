"""Whether a corpus's turn times fit its recordings, and in which unit they would."""

from collections.abc import Mapping, Sequence
from statistics import median

from depool_ray.audio.recording import Recording
from depool_ray.corpora.records import Turn
from depool_ray.errors import BadInput
from depool_ray.store.location import Location

# A turn that starts inside its recording lies "past" it when it ends this many lengths in.
FAR_PAST = 2
# Among turns that mostly have no times, this many past their recordings are more than slips.
MANY_TURNS = 5
SHARE_THAT_MUST_FIT = 0.8
SLACK_SECONDS = 1.0
# A unit in which most turns would end sooner than this is not believed.
SHORTEST_REACH_SECONDS = 1.0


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
