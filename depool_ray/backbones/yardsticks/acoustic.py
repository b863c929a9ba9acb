"""`acoustic`: what the voice is like and how it varies, over all the frames of an example.

Pitch is the best peak of a frame's autocorrelation, divided by the window's (Boersma, 1993).
"""

from collections.abc import Iterable
from functools import cache

import numpy as np

from depool_ray.audio.windows import RATE
from depool_ray.backbones.yardsticks.yardstick import HeardTurn, Yardstick

FRAME = 640  # 40 ms, which holds more than two periods of a low voice
HOP = 160
FFT_SIZE = 1024
MEL_BANDS = 64
COEFFICIENTS = 20
# A band counts as at most 80 dB below the frame's strongest, so that an empty band adds no noise.
BAND_FLOOR = 1e-8
# This many equal samples, 4 ms, are digital silence: padding or a cut, and no sound of the room.
SILENT_RUN = 64
LOWEST_HZ, HIGHEST_HZ = 65, 600
# Twice the period fits as well as the period, so each octave down costs this much correlation.
OCTAVE_COST = 0.03
VOICED_CORRELATION = 0.5
VOICED_WITHIN_DB = 30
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


def compute(turns: Iterable[HeardTurn], text: str) -> np.ndarray:
    """Return the value of each column. Those of the voiced frames are NaN if there are too few."""
    measured = [measure_frames(_frames(block)) for turn in turns for block in turn.blocks]
    frames = np.concatenate(measured)
    values = np.full(len(COLUMNS), np.nan)
    if len(frames) < 2:
        return values
    mfcc = frames[:, :COEFFICIENTS]
    energy, pitch, correlation = frames[:, COEFFICIENTS:].T
    is_loud = energy > np.percentile(energy, 95) - VOICED_WITHIN_DB
    is_voiced = is_loud & (correlation > VOICED_CORRELATION)
    found = [*mfcc.mean(0), *mfcc.std(0), energy.mean(), energy.std()]
    found += [np.median(np.abs(np.diff(energy))), is_voiced.mean()]

    stays_voiced = is_voiced[1:] & is_voiced[:-1]
    if stays_voiced.sum() >= FEWEST_VOICED_FRAMES:
        # Medians and quartiles, since a tracker sometimes jumps an octave.
        low, middle, high = np.percentile(pitch[is_voiced], [25, 50, 75])
        change = np.median(np.abs(np.diff(pitch))[stays_voiced])
        periodic = min(np.median(correlation[is_voiced]), 0.9999)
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


def measure_frames(frames: np.ndarray) -> np.ndarray:
    """Return a row a frame: its MFCCs, energy in dB, pitch, and correlation at that pitch."""
    from scipy import fft

    window = np.hanning(FRAME + 2)[1:-1]
    frames = frames - frames.sum() / max(frames.size, 1)  # without a recorder's constant offset
    power = np.abs(fft.rfft(frames * window, FFT_SIZE)) ** 2
    bands = power @ _mel_filters().T
    bands = np.maximum(bands, BAND_FLOOR * bands.max(axis=1, keepdims=True))
    mfcc = fft.dct(10 * np.log10(bands), norm="ortho")[:, :COEFFICIENTS]
    energy = 10 * np.log10(np.mean(frames**2, axis=1))

    lags = RATE // LOWEST_HZ + 2
    of_frames = fft.irfft(power)[:, :lags]
    of_window = np.correlate(window, window, "full")[FRAME - 1 :][:lags]
    correlation = (of_frames / of_frames[:, :1]) / (of_window / of_window[0])
    return np.column_stack([mfcc, energy, *_best_peak(correlation)])


def _best_peak(correlation: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each frame's pitch in semitones above 100 Hz, and the height of its peak, or 0."""
    lags = np.arange(RATE // HIGHEST_HZ, correlation.shape[1] - 1)
    before, at, after = (correlation[:, lags + step] for step in (-1, 0, 1))
    is_peak = (at > before) & (at >= after)
    # A parabola through three lags places the peak between samples.
    shift = (before - after) / np.where(is_peak, 2 * (before - 2 * at + after), np.inf)
    height = np.where(is_peak, at - (before - after) * shift / 4, 0)
    best = np.argmax(np.minimum(height, 1) - OCTAVE_COST * np.log2(lags), axis=1)
    rows = np.arange(len(best))
    hertz = RATE / (lags[best] + shift[rows, best])
    return 12 * np.log2(hertz / 100), height[rows, best]


@cache
def _mel_filters() -> np.ndarray:
    """Return `[bands, bins]`: triangles that are evenly spaced on the mel scale."""
    mels = np.linspace(0, np.log1p(RATE / 2 / 700), MEL_BANDS + 2)
    edges = 700 * np.expm1(mels)
    hertz = np.fft.rfftfreq(FFT_SIZE, 1 / RATE)
    return np.array([np.interp(hertz, edges[n : n + 3], [0, 1, 0]) for n in range(MEL_BANDS)])


ACOUSTIC = Yardstick(
    name="acoustic",
    revision="1",
    reads="audio",
    columns=COLUMNS,
    compute=compute,
    summary="means and deviations of MFCCs, with pitch and energy; no download",
    method="Acoustic features ({names}) were the mean and deviation of 20 mel-frequency cepstral "
    "coefficients over all 40 ms frames of whole turns at their recorded level, with pitch, "
    "energy and voicing.",
)
