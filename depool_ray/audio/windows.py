"""Where the clips of a recording lie. Plain arithmetic, so a job is sized without decoding."""

from dataclasses import dataclass

from depool_ray.store.location import Location

RATE = 16_000
WINDOW = 48_000
STRIDE = 24_000


@dataclass(frozen=True)
class Span:
    """One turn: `frames` samples from `first`, at the recording's own rate."""

    audio: Location
    digest: str
    rate: int
    first: int
    frames: int

    @property
    def clips(self) -> int:
        return max(0, (self.frames * RATE // self.rate - WINDOW) // STRIDE + 1)

    @property
    def seconds(self) -> float:
        return self.frames / self.rate

    @property
    def seconds_in_clips(self) -> float:
        return (WINDOW + (self.clips - 1) * STRIDE) / RATE if self.clips else 0.0
