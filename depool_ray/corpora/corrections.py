"""The known per-speaker corrections to DAIC-WOZ. `corrections: false` switches them all off."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Correction:
    """What is known to be wrong with one speaker's transcript."""

    shift: float = 0.0
    """Seconds to add to the transcript's times."""
    interruption: tuple[float, float] | None = None
    """When a third person is in the room, in seconds of audio."""


CORRECTIONS = {
    "318": Correction(shift=34.32),
    "321": Correction(shift=3.838),
    "341": Correction(shift=6.189),
    "362": Correction(shift=16.858),
    "373": Correction(interruption=(352, 428)),
    "444": Correction(interruption=(286, 387)),
}
