"""`acoustic`: what the voice is like and how it varies, over all the frames of an example."""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import numpy as np

from depool_ray.audio.windows import RATE
from depool_ray.backbones.yardsticks import pitch
from depool_ray.backbones.yardsticks.pitch import FRAME, WINDOW
from depool_ray.backbones.yardsticks.yardstick import HeardTurn, Yardstick

HOP = 160
FFT_SIZE = 1024
MEL_BANDS = 64
COEFFICIENTS = 20
# A band counts as at most 80 dB below the frame's strongest, so that an empty band adds no noise.
BAND_FLOOR = 1e-8
# This many equal samples, 4 ms, are digital silence: padding or a cut, and no sound of the room.
SILENT_RUN = 64
VOICED_WITHIN_DB = 30
VOICED_ABOVE_PAUSES_DB = 3
FEWEST_VOICED_FRAMES = 5

COLUMNS = (
    *(f"MFCC {number} mean" for number in range(COEFFICIENTS)),
    *(f"MFCC {number} deviation" for number in range(COEFFICIENTS)),
    "energy mean",
    "energy deviation",
    "energy change",
    "voiced share",
    "pitch median",
    "pitch spread",
    "pitch change",
    "voiced energy deviation",
    "harmonics-to-noise ratio",
)


class Frames(NamedTuple):
    """What is measured of some frames, with a row for each."""

    power: np.ndarray
    """The spectrum."""
    mfcc: np.ndarray
    energy: np.ndarray
    """In dB."""


def compute(turns: Iterable[HeardTurn], text: str) -> np.ndarray:
    """Return the value of each column. Those of the voiced frames are NaN if there are too few."""
    # MFCCs are summed as they come, so that only three numbers are kept of each frame.
    sums, squares = np.zeros(COEFFICIENTS), np.zeros(COEFFICIENTS)
    kept = []
    for turn in turns:
        for block in turn.blocks:
            power, mfcc, energy = measure_frames(_frames(block))
            sums += mfcc.sum(axis=0)
            squares += np.square(mfcc).sum(axis=0)
            kept.append(
                np.array([energy, pitch.track(power), pitch.periodicity(power)], np.float32)
            )
    energy, semitones, periodicity = np.concatenate(kept, axis=1)

    values = np.full(len(COLUMNS), np.nan)
    if len(energy) < 2:
        return values
    means = sums / len(energy)
    deviations = np.sqrt(np.maximum(squares / len(energy) - means**2, 0))
    is_voiced = ~np.isnan(semitones)
    is_voiced &= energy > np.percentile(energy, 95) - VOICED_WITHIN_DB
    # A block in which nobody speaks has no quieter frames by which to know its hum.
    is_voiced &= energy > pitch.level_of_pauses(energy) + VOICED_ABOVE_PAUSES_DB
    found = [*means, *deviations, energy.mean(), energy.std()]
    found += [np.median(np.abs(np.diff(energy))), is_voiced.mean()]

    stays_voiced = is_voiced[1:] & is_voiced[:-1]
    if stays_voiced.sum() >= FEWEST_VOICED_FRAMES:
        # Medians and quartiles, since a creaky voice drops an octave.
        low, middle, high = np.percentile(semitones[is_voiced], [25, 50, 75])
        change = np.median(np.abs(np.diff(semitones))[stays_voiced])
        periodic = np.clip(np.median(periodicity[is_voiced]), 0.0001, 0.9999)
        harmonics_to_noise = 10 * np.log10(periodic / (1 - periodic))
        found += [middle, high - low, change, energy[is_voiced].std(), harmonics_to_noise]
    values[: len(found)] = found
    return values


def _frames(samples: np.ndarray) -> np.ndarray:
    """Return `[frames, FRAME]`, without those that hold digital silence."""
    if len(samples) < FRAME:
        return np.empty((0, FRAME))
    frames = np.lib.stride_tricks.sliding_window_view(samples, FRAME)[::HOP].astype(float)
    return frames[~holds_digital_silence(frames)]


def holds_digital_silence(frames: np.ndarray) -> np.ndarray:
    """Return, for each frame, whether some of it is padding or a cut."""
    runs = frames.reshape(len(frames), FRAME // SILENT_RUN, SILENT_RUN)
    # A clipped peak is flat too, but far from zero.
    is_silent = ((np.ptp(runs, axis=2) == 0) & (np.abs(runs[:, :, 0]) < 0.01)).any(axis=1)
    return is_silent | (np.ptp(frames, axis=1) == 0)


def measure_frames(frames: np.ndarray) -> Frames:
    """Measure `[frames, FRAME]` samples."""
    from scipy import fft

    frames = frames - frames.sum() / max(frames.size, 1)  # without a recorder's constant offset
    power = np.abs(fft.rfft(frames * WINDOW, FFT_SIZE)) ** 2
    bands = power @ _mel_filters().T
    bands = np.maximum(bands, BAND_FLOOR * bands.max(axis=1, keepdims=True))
    mfcc = fft.dct(10 * np.log10(bands), norm="ortho")[:, :COEFFICIENTS]
    return Frames(power, mfcc, energy=10 * np.log10(np.mean(frames**2, axis=1)))


@cache
def _mel_filters() -> np.ndarray:
    """Return `[bands, bins]`: triangles that are evenly spaced on the mel scale."""
    mels = np.linspace(0, np.log1p(RATE / 2 / 700), MEL_BANDS + 2)
    edges = 700 * np.expm1(mels)
    hertz = np.fft.rfftfreq(FFT_SIZE, 1 / RATE)
    return np.array([np.interp(hertz, edges[n : n + 3], [0, 1, 0]) for n in range(MEL_BANDS)])


ACOUSTIC = Yardstick(
    name="acoustic",
    revision="2",
    reads="audio",
    columns=COLUMNS,
    compute=compute,
    summary="means and deviations of MFCCs, with pitch and energy; no download",
    method="Acoustic features ({names}) were the mean and deviation of 20 mel-frequency cepstral "
    "coefficients over all 40 ms frames of whole turns at their recorded level, with pitch, "
    "energy and voicing.",
)
