"""What is known of a recording once it has been examined."""

from bisect import bisect_right
from dataclasses import dataclass
from enum import StrEnum

from depool_ray.audio.windows import Clipping, Decoder, Span
from depool_ray.store.location import Location

SILENCE = 1e-12
"""Samples that vary by less than this are constant. The quietest real recording is far above it."""
Stretch = tuple[int, int]
"""A first frame, and the frame after the last."""


class Flaw(StrEnum):
    """Something wrong with a recording that is used all the same."""

    CUT = "cut"
    DAMAGED = "damaged"
    GAPS = "gaps"
    UNDERSTATED = "understated"
    JOINED = "joined"
    SEVERAL_TRACKS = "several-tracks"
    OPPOSITE_PHASE = "opposite-phase"


class NotAudio(Exception):
    """A file cannot be decoded. The message says why, in words that follow the file's name."""


@dataclass(frozen=True)
class Unreadable:
    """A file that gives no sound, and why."""

    cause: str
    passing: bool = False
    """Whether the fault is the disk's or a permission's, so that the file is tried again."""


@dataclass(frozen=True)
class Recording:
    """A readable recording. A frame is one sample of each channel."""

    digest: str
    rate: int
    frames: int
    decoder: Decoder
    flaws: tuple[Flaw, ...]
    silences: tuple[tuple[Stretch, ...], ...]
    """For each channel, the stretches in which its samples do not change, in order."""
    mix_silences: tuple[Stretch, ...]
    """The stretches in which no channel changes."""
    default_channel: int | None
    """The channel that stands in for the mix, where mixing would cancel the sound."""

    @property
    def channels(self) -> int:
        """How many channels it has."""
        return len(self.silences)

    @property
    def seconds(self) -> float:
        """Its length."""
        return self.frames / self.rate

    def span(
        self, audio: Location, first: int, frames: int, channel: int | None, clipping: Clipping
    ) -> Span:
        """A turn of this recording, which lies at `audio`. A `channel` of None mixes all."""
        # The only channel is also the mix, and should share its stored features.
        if channel is None or self.channels == 1:
            channel = self.default_channel
        return Span(audio, self.digest, self.rate, first, frames, channel, clipping, self.decoder)

    def whole(self, audio: Location, clipping: Clipping) -> Span:
        """The whole recording as one turn."""
        return self.span(audio, 0, self.frames, None, clipping)

    def longest_silence(self, first: int, frames: int, channel: int | None) -> int:
        """The length in frames of the longest digital silence within a stretch."""
        silences = self.mix_silences if channel is None else self.silences[channel]
        longest = 0
        index = bisect_right(silences, first, key=lambda silence: silence[1])
        while index < len(silences) and silences[index][0] < first + frames:
            start, end = silences[index]
            longest = max(longest, min(end, first + frames) - max(start, first))
            index += 1
        return longest

    def described(self, flaw: Flaw) -> tuple[str, str]:
        """One of its flaws in words, and what is done about it."""
        used = f"used {self.seconds:.1f} s"
        return {
            Flaw.CUT: ("it lacks its ending, and may have been cut off", used),
            Flaw.DAMAGED: ("parts of it cannot be decoded, and are silent or missing", used),
            Flaw.UNDERSTATED: ("it goes on past the length that its header gives", used),
            Flaw.JOINED: ("it goes on past its first part: files were joined end to end", used),
            Flaw.SEVERAL_TRACKS: ("it has several audio tracks", "used the first track"),
            Flaw.GAPS: (
                "its timestamps have gaps, as where a call dropped out",
                "filled them with silence, so that later turns keep their times",
            ),
            Flaw.OPPOSITE_PHASE: (
                "its channels are in opposite phase, so their mix cancels the speech",
                f"used channel {self.default_channel} alone",
            ),
        }[flaw]
