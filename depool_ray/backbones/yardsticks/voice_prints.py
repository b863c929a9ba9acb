"""Voice prints as features, so that they are computed on Ray and kept in the store."""

from collections.abc import Iterable

import numpy as np

from depool_ray.audio import speech_detector
from depool_ray.audio.sound import PRINT_SIZE
from depool_ray.backbones.yardsticks.yardstick import HeardTurn, Yardstick
from depool_ray.voices.prints import print_rows

# A change to voices/prints.py needs a new number, or stored prints would pass for new ones.
REVISION = f"1.{speech_detector.REVISION}"


def compute(turns: Iterable[HeardTurn], text: str) -> np.ndarray:
    """Return a row for each stretch of speech in the turns, heard end to end."""
    return print_rows(block for turn in turns for block in turn.blocks)


VOICE_PRINTS = Yardstick(
    name="voice-prints",
    revision=REVISION,
    reads="audio",
    columns=("start", "end", *(f"mfcc {number}" for number in range(1, PRINT_SIZE + 1))),
    compute=compute,
)
