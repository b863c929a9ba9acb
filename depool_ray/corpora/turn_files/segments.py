"""What every format of turn file is read into."""

import math
from dataclasses import dataclass

from depool_ray.errors import BadInput

LARGEST_TIME = 1e12


@dataclass(frozen=True, slots=True)
class Segment:
    """One stretch of one voice, with its times in seconds."""

    start: float
    end: float
    """Equal to `start` for an utterance that the file gives no times for."""
    voice: str | None
    """None where the file does not say who speaks."""
    text: str
    where: str
    """The file and the line, row or tier."""
    aliases: tuple[str, ...] = ()
    """Other names that the option `voice` may use, such as an ELAN tier's participant."""
    voice_may_be_speech: bool = False
    """The voice's name stood where words stand too, so no message may show it."""
    in_samples: bool = False
    """The times count samples at the recording's own rate, not seconds."""

    @property
    def is_timed(self) -> bool:
        """Whether the segment covers any audio."""
        return self.end > self.start


SegmentsByRecording = dict[str, list[Segment]]
"""A file's segments under the recording that each names. The name is empty where it names none."""


def checked_time(value: str | float, where: str) -> float:
    """Return a file's plain number as a float, or refuse it without quoting it."""
    try:
        time = float(value)
    except (ValueError, OverflowError):
        time = math.nan
    if not abs(time) < LARGEST_TIME:
        raise BadInput(f"{where}: a time cannot be read. Correct it, or export the file again.")
    return time
