"""Finding one recording in two files, though noise was added or it was shifted or re-encoded.

Seen at half a hertz, the spectrum of a few seconds of speech rises and falls at random, and no
other utterance repeats it. A voice, a microphone or a room shapes only far broader features.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import fft

from depool_ray.audio.windows import RATE

PERIOD = 2 * RATE
FIRST_BIN = 400
BINS = 2048
"""Bins of half a hertz from 200 Hz, where speech is loudest."""
BINS_PER_BAND = 16
QUIETEST_BAND_DB = 25
# A tone or a hum fills fewer bins than this, and may be the same in any two recordings.
FEWEST_BINS = 400
# A click or a cough is too short for such fine detail: few of its peaks are one bin wide.
FEWEST_CHANGES = 0.3
LEAST_AGREEMENT = 0.4
# A sound that more ids share, or over half of all, is a prompt or a beep.
MOST_COPIES = 20
BLOCK = 512


def fingerprint(samples: np.ndarray) -> str:
    """For each bin, `+` if it is louder than its neighbours, `-` if not, and `.` if it is faint.

    It is empty where the sound is too narrow or too short to be known again.
    """
    # Adding up stretches of one period gives the spectrum of the whole at these bins.
    padded = np.pad(samples.astype(np.float64), (0, -len(samples) % PERIOD))
    spectrum = fft.rfft(padded.reshape(-1, PERIOD).sum(axis=0))
    power = np.abs(spectrum[FIRST_BIN - 1 : FIRST_BIN + BINS + 1]) ** 2
    is_peak = power[1:-1] > np.sqrt(power[:-2] * power[2:])
    bands = power[1:-1].reshape(-1, BINS_PER_BAND).mean(axis=1)
    faintest = max(np.median(bands), bands.max() / 10 ** (QUIETEST_BAND_DB / 10))
    is_loud = np.repeat(bands > faintest, BINS_PER_BAND)
    if is_loud.sum() < FEWEST_BINS or np.diff(is_peak[is_loud]).mean() < FEWEST_CHANGES:
        return ""
    return "".join(np.where(is_loud, np.where(is_peak, "+", "-"), "."))


def copied_pairs(fingerprints: Mapping[str, Sequence[str]]) -> set[tuple[str, str]]:
    """The pairs of ids, each in order, that have a stretch of sound in common."""
    owners = np.array([name for name, own in fingerprints.items() for _ in own])
    text = "".join(one for own in fingerprints.values() for one in own)
    marks = np.frombuffer(text.encode(), np.uint8).reshape(-1, BINS)
    signs = (marks == ord("+")).astype(np.float32) - (marks == ord("-"))
    signs /= np.linalg.norm(signs, axis=1, keepdims=True)
    most = min(MOST_COPIES, max(2, len(fingerprints) // 2))
    pairs = set()
    for first in range(0, len(signs), BLOCK):
        agreements = signs[first : first + BLOCK] @ signs.T
        for owner, agreement in zip(owners[first:], agreements, strict=False):
            holders = set(owners[agreement > LEAST_AGREEMENT].tolist())
            if len(holders) <= most:
                pairs |= {(str(owner), other) for other in holders if owner < other}
    return pairs
