"""Where the clips of a recording lie. Plain arithmetic, so a job is sized without decoding."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from depool_ray.keys import key_of
from depool_ray.problems import Degradation
from depool_ray.store.location import Location

RATE = 16_000
# The default clip and stride, in samples.
WINDOW = 48_000
STRIDE = 24_000
SHORTEST_CLIP_SECONDS = 0.5
DEGRADATION_REVISION = 1


class Decoder(StrEnum):
    """How a recording's samples are read."""

    LIBSNDFILE = "libsndfile"
    RAW = "raw"
    """Uncompressed samples, read on past the length that the header gives."""
    FFMPEG = "ffmpeg"
    FFMPEG_WITH_GAPS = "ffmpeg-with-gaps"
    """FFmpeg, where it fills gaps in the timestamps. Releases that did not stored other clips."""


@dataclass(frozen=True)
class Clipping:
    """How turns are cut into clips: one of `seconds` starts every `stride` seconds."""

    seconds: float = 3.0
    stride: float = 1.5
    keep_short: bool = False
    """Whether a turn shorter than a clip is one clip of its own length."""

    @property
    def window_samples(self) -> int:
        """The length of a full clip at 16 kHz."""
        return round(self.seconds * RATE)

    @property
    def stride_samples(self) -> int:
        """The distance between the starts of two clips at 16 kHz."""
        return max(1, round(self.stride * RATE))

    @property
    def shortest_seconds(self) -> float:
        """The length of the shortest turn that gives a clip."""
        if self.keep_short:
            return min(self.seconds, SHORTEST_CLIP_SECONDS)
        return self.seconds


@dataclass(frozen=True)
class Span:
    """One turn: `frames` samples from `first`, at the recording's own rate."""

    audio: Location
    digest: str
    rate: int
    first: int
    frames: int
    channel: int | None = None
    """The channel to use, counted from 0. None mixes them all."""
    clipping: Clipping = Clipping()
    decoder: Decoder = Decoder.LIBSNDFILE
    degradation: Degradation | None = None

    @property
    def samples(self) -> int:
        """The turn's length at 16 kHz."""
        return self.frames * RATE // self.rate

    @property
    def clip_samples(self) -> int:
        """The length of each of the turn's clips at 16 kHz."""
        return min(self.samples, self.clipping.window_samples)

    @property
    def clips(self) -> int:
        """How many clips the turn gives."""
        if self.samples < round(self.clipping.shortest_seconds * RATE):
            return 0
        return (self.samples - self.clip_samples) // self.clipping.stride_samples + 1

    @property
    def start(self) -> float:
        """Where the turn starts in its recording, in seconds."""
        return self.first / self.rate

    @property
    def seconds(self) -> float:
        """The turn's length."""
        return self.frames / self.rate

    @property
    def seconds_in_clips(self) -> float:
        """How much of the turn lies in at least one clip."""
        if not self.clips:
            return 0.0
        new_in_each = min(self.clipping.stride_samples, self.clip_samples)
        return (self.clip_samples + (self.clips - 1) * new_in_each) / RATE


def uncut(spans: Iterable[Span]) -> list[Span]:
    """The turns with every sample as a clip, so that all of each is decoded, and keyed."""
    every_sample = Clipping(seconds=1 / RATE, stride=1 / RATE)
    return [replace(span, clipping=every_sample) for span in spans if span.samples]


def measured_spans(spans: Sequence[Span]) -> list[Span]:
    """What is measured of an example's audio: its clips, or its whole turns if it has no clip."""
    return [span for span in spans if span.clips] or uncut(spans)


def spans_key(spans: Iterable[Span]) -> str:
    """The key of an example's clips. It covers all that determines their samples."""
    clipping = Clipping()
    turns = []
    for span in spans:
        clipping = span.clipping
        if not span.clips:
            continue
        turn: list[object] = [span.digest, span.first, span.clips, span.frames]
        # Format 1 had none of these, so its keys stand wherever they are not needed.
        if span.channel is not None:
            turn.append({"channel": span.channel})
        if span.decoder in (Decoder.FFMPEG, Decoder.FFMPEG_WITH_GAPS):
            turn.append({"decoder": span.decoder.value})
        if span.degradation:
            turn.append({span.degradation.value: DEGRADATION_REVISION})
        turns.append(turn)
    return key_of(RATE, clipping.window_samples, clipping.stride_samples, turns)
