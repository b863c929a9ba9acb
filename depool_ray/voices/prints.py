"""Voice prints: a few numbers for each short stretch of a recording's speech."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from depool_ray.audio.sound import FRAME, PRINT_SIZE, power_spectra, voice_print
from depool_ray.audio.speech_detector import speech_in
from depool_ray.audio.windows import RATE

STRETCH_SECONDS = 0.25


@dataclass(frozen=True)
class Prints:
    """The speech of one recording, as short stretches in order."""

    starts: np.ndarray
    ends: np.ndarray
    """In seconds."""
    values: np.ndarray
    """As `[stretches, numbers]`."""

    @classmethod
    def from_rows(cls, rows: np.ndarray) -> "Prints":
        """Read what `print_rows` gave."""
        rows = rows[rows[:, 1] > rows[:, 0]]
        return cls(rows[:, 0], rows[:, 1], rows[:, 2:])

    @property
    def seconds(self) -> np.ndarray:
        """The length of each stretch."""
        return self.ends - self.starts

    @property
    def pauses(self) -> np.ndarray:
        """The seconds between each stretch and the next."""
        return self.starts[1:] - self.ends[:-1]

    def runs(self) -> list[np.ndarray]:
        """The numbers of the stretches between one pause and the next."""
        if not len(self.starts):
            return []
        return np.split(np.arange(len(self.starts)), np.flatnonzero(self.pauses > 0) + 1)


def cepstral_print(samples: np.ndarray) -> list[float]:
    """The print that needs no model: the mean MFCCs."""
    return voice_print(power_spectra(samples))


def print_rows(
    blocks: Iterable[np.ndarray],
    print_of: Callable[[np.ndarray], Iterable[float]] = cepstral_print,
    size: int = PRINT_SIZE,
    stretch_seconds: float = STRETCH_SECONDS,
) -> np.ndarray:
    """A row for each stretch of speech in the blocks, heard end to end: start, end and print.

    Only one block of 16 kHz samples is held at a time. The first row is an empty stretch, so that
    a recording without speech has something to store.
    """
    parts = [np.zeros((1, 2 + size), np.float32)]
    offset = 0
    for block in blocks:
        rows = []
        for first, last in speech_in([block], len(block)):
            if last - first < 2 * FRAME:
                continue
            count = max(1, round((last - first) / RATE / stretch_seconds))
            for start, end in pairwise(np.linspace(first, last, count + 1, dtype=int)):
                times = (offset + start) / RATE, (offset + end) / RATE
                rows.append([*times, *print_of(block[start:end])])
        parts.append(np.array(rows, np.float32).reshape(-1, 2 + size))
        offset += len(block)
    return np.concatenate(parts)
