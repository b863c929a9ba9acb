"""Turns, measured against the recordings that they lie in."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from depool_ray.audio.examine import examine_recording
from depool_ray.audio.windows import Clipping, Span
from depool_ray.corpora.records import Example, Turn
from depool_ray.errors import some
from depool_ray.problems import Problem, ProblemKind
from depool_ray.store.features import READERS, FeatureStore
from depool_ray.store.location import Location

# Transcripts round their times, so a turn may pass the end by this much without being a repair.
ROUNDING_SECONDS = 0.05
DEFAULT_CLIPPING = Clipping()


class Recordings:
    """The header and digest of every recording that some speakers' turns name."""

    def __init__(
        self,
        speakers: Iterable[Example],
        store: FeatureStore,
        given_up: Mapping[str, str],
        clipping: Clipping = DEFAULT_CLIPPING,
    ) -> None:
        self.clipping = clipping
        locations = sorted({turn.audio for speaker in speakers for turn in speaker.turns})
        with ThreadPoolExecutor(READERS) as pool:
            stamps = dict(zip(locations, pool.map(Location.stamp, locations), strict=True))
        present = {location: stamp for location, stamp in stamps.items() if stamp}
        self.facts: dict[Location, dict[str, Any]] = store.facts(present, examine_recording)
        failed = {**store.undecodable(), **given_up} if locations else {}
        self.unreadable = {
            location: cause
            for location in locations
            for fact in [self.facts.get(location, {"unreadable": "it is not a file"})]
            if (cause := fact.get("unreadable") or failed.get(fact["digest"]))
        }

    def spans(self, speaker: Example, problems: list[Problem]) -> tuple[Span, ...]:
        """The speaker's readable turns, trimmed to the audio. Each repair joins `problems`."""
        for audio in dict.fromkeys(turn.audio for turn in speaker.turns):
            if cause := self.unreadable.get(audio):
                what = f"unreadable recording of speaker {speaker.id}: {cause}"
                problems.append(
                    Problem(short_name(audio), what, "skipped the recording", ProblemKind.SKIPPED)
                )
            elif cause := self.facts[audio].get("partial"):
                seconds = self.facts[audio]["frames"] / self.facts[audio]["rate"]
                what = f"incomplete recording of speaker {speaker.id}: {cause}"
                problems.append(Problem(short_name(audio), what, f"used its first {seconds:.1f} s"))
        readable = (turn for turn in speaker.turns if turn.audio not in self.unreadable)
        return tuple(span for turn in readable if (span := self._span(turn, problems)))

    def _span(self, turn: Turn, problems: list[Problem]) -> Span | None:
        fact = self.facts[turn.audio]
        rate, frames = fact["rate"], fact["frames"]
        where, duration = turn.where or short_name(turn.audio), frames / rate
        start, end = max(0.0, turn.start), duration if turn.end is None else turn.end
        if start >= duration:
            what = f"the turn starts at {start:g} s, after the recording's {duration:.2f} s"
            problems.append(Problem(where, what, "skipped the turn", ProblemKind.SKIPPED))
            return None
        if end > duration + ROUNDING_SECONDS:
            what = f"the turn ends at {end:g} s, after the recording's {duration:.2f} s"
            problems.append(Problem(where, what, "trimmed it to the recording"))
        first = round(start * rate)
        length = min(round((min(end, duration + 1) - start) * rate), frames - first)
        if length <= 0:
            return None
        return Span(turn.audio, fact["digest"], rate, first, length, turn.channel, self.clipping)


def identical_audio(spans_of: Mapping[str, Sequence[Span]]) -> Iterator[Problem]:
    """Speakers who share audio. Two may share a file, so long as they mostly take turns in it."""
    turns = [(span, speaker) for speaker, spans in spans_of.items() for span in spans]
    furthest: dict[str, tuple[int, str]] = {}
    shared = {}
    for span, speaker in sorted(turns, key=lambda turn: turn[0].first):
        reached, other = furthest.get(span.digest, (0, speaker))
        end = span.first + span.frames
        if other != speaker and span.clips and min(reached, end) - span.first > span.frames / 2:
            shared[other, speaker] = span.audio
        if end > reached:
            furthest[span.digest] = end, speaker
    for speakers, audio in shared.items():
        what = f"speakers {some(speakers)} have identical audio"
        yield Problem(short_name(audio), what, "kept, but it may leak between folds")


def short_name(audio: Location) -> str:
    """Enough to find the file, and the same wherever the corpus is moved."""
    return f"{audio.parent.name}/{audio.name}"
