"""What the control `silence` is given: one second of the sound between the words.

Everyone gives the same amount, since the length of pauses is a symptom.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from depool_ray.audio import speech_detector
from depool_ray.audio.windows import RATE, Span
from depool_ray.backbones.yardsticks import acoustic, pitch
from depool_ray.backbones.yardsticks.acoustic import COEFFICIENTS
from depool_ray.backbones.yardsticks.pitch import FRAME
from depool_ray.backbones.yardsticks.yardstick import HeardTurn, Yardstick

SECONDS = 1
FRAMES = SECONDS * RATE // FRAME
# The detector's frames are 32 ms long, so this keeps at least 0.1 s from the speech itself.
MARGIN = round(0.14 * RATE)
# Far under the detector's usual 0.5: losing some silence costs less than letting a voice in.
MAYBE_SPEECH = 0.2
SPEECH = 0.5
# The detector passes over a held vowel: frames in a row that are periodic and among the loudest.
VOWEL_FRAMES = 3
VOWEL_WITHIN_DB = 15
# A frame this much louder than the typical one is a breath, a click or the echo of a word.
LOUDEST_DB = 6

COLUMNS = tuple(
    f"{name} {statistic}"
    for statistic in ("mean", "deviation")
    for name in (*(f"MFCC {number}" for number in range(COEFFICIENTS)), "energy")
)


def compute(turns: Iterable[HeardTurn], text: str) -> np.ndarray:
    """Return the value of each column, or NaN for all if there is too little silence."""
    found = [np.empty((0, COEFFICIENTS + 1))]
    for turn in turns:
        start = turn.span.start
        for block in turn.blocks:
            found.append(_silent_frames(block, start, turn.others))
            start += len(block) / RATE
    frames = np.concatenate(found)
    if len(frames) < FRAMES:
        return np.full(len(COLUMNS), np.nan)
    evenly_spread = frames[np.linspace(0, len(frames) - 1, FRAMES).round().astype(int)]
    return np.concatenate([evenly_spread.mean(axis=0), evenly_spread.std(axis=0)])


def _silent_frames(samples: np.ndarray, start: float, others: Sequence[Span]) -> np.ndarray:
    """Return the MFCCs and energy of each frame of silence. `start` places it in its recording."""
    samples = samples[: len(samples) // FRAME * FRAME]
    frames = samples.reshape(-1, FRAME).astype(float)
    sounding = np.flatnonzero(~acoustic.holds_digital_silence(frames))
    if not len(sounding):
        return np.empty((0, COEFFICIENTS + 1))
    power, mfcc, energy = acoustic.measure_frames(frames[sounding])

    is_voice = _is_speech(samples, MAYBE_SPEECH)
    for other in others:
        first = round((other.start - start) * RATE)
        is_voice[max(first, 0) : max(first + other.samples, 0)] = True
    is_voice.reshape(-1, FRAME)[sounding[_is_vowel(energy, pitch.periodicity(power))]] = True
    # A word may lie just outside these samples.
    is_voice[0] |= start > 0
    is_voice[-1] = True
    # A distant voice shows only once the near one is gone, and the rest is made louder.
    rest = np.flatnonzero(~_with_margin(is_voice))
    if len(rest):
        is_voice[rest] = _is_speech(samples[rest], SPEECH)

    is_silent = ~_with_margin(is_voice).reshape(-1, FRAME)[sounding].any(axis=1)
    if is_silent.any():
        is_silent &= energy <= np.median(energy[is_silent]) + LOUDEST_DB
    return np.column_stack([mfcc, energy])[is_silent]


def _is_speech(samples: np.ndarray, probability: float) -> np.ndarray:
    """For each sample, whether the detector gives speech at least this probability."""
    by_frame = speech_detector.speech_at_any_level([samples], len(samples)) >= probability
    return by_frame.repeat(speech_detector.FRAME)[: len(samples)]


def _is_vowel(energy: np.ndarray, correlation: np.ndarray) -> np.ndarray:
    from scipy.ndimage import binary_opening

    is_loud = energy > np.percentile(energy, 95) - VOWEL_WITHIN_DB
    is_periodic = correlation > pitch.VOICED_CORRELATION
    return binary_opening(is_loud & is_periodic, np.ones(VOWEL_FRAMES))


def _with_margin(is_voice: np.ndarray) -> np.ndarray:
    from scipy.ndimage import maximum_filter1d

    return maximum_filter1d(is_voice, 2 * MARGIN + 1)


SILENCE = Yardstick(
    name="silence",
    revision=f"1.{speech_detector.REVISION}.1",  # the last is that of `acoustic.measure_frames`
    reads="audio",
    columns=COLUMNS,
    compute=compute,
    also_reads_other_turns=True,
)
