"""Pitch, by the autocorrelation of each frame and the best path through them (Boersma, 1993).

A path alone would follow mains hum through every pause, since hum is the steadiest pitch of all.
So the spectrum of the pauses is first taken out of every frame.
"""

from functools import cache

import numpy as np

from depool_ray.audio.windows import RATE

FRAME = 640  # 40 ms, which holds more than two periods of a low voice
WINDOW = np.hanning(FRAME + 2)[1:-1]
LOWEST_HZ, HIGHEST_HZ = 65, 600
LAGS = np.arange(RATE // HIGHEST_HZ, RATE // LOWEST_HZ + 1)
CANDIDATES = 6
# The path's gains and costs are in units of correlation. A frame without a voice gains this much.
VOICED_CORRELATION = 0.5
# Twice the period fits as well as the period, so each octave down costs a little.
OCTAVE_COST = 0.03
OCTAVE_JUMP_COST = 0.35
VOICING_CHANGE_COST = 0.14
# The quietest frames are pauses, unless they are nearly as loud as the rest, as in a held vowel.
PAUSE_PERCENTILE, LOUD_PERCENTILE = 10, 95
PAUSES_BELOW_DB = 10
# Hum's spectrum varies from frame to frame with its phase, so more than its mean is taken out.
OVERSUBTRACTION = 2


def track(power: np.ndarray) -> np.ndarray:
    """From the spectra of successive frames to their pitch, in semitones above 100 Hz, or NaN."""
    if not len(power):
        return np.empty(0)
    background = _background(power)
    voice = np.maximum(power - OVERSUBTRACTION * background, 0)
    # What was taken out counts against a frame, so that the remains of a hum are not voiced.
    hertz, heights = _peaks(voice, background.sum())
    strengths = np.minimum(heights, 1) - OCTAVE_COST * np.log2(HIGHEST_HZ / hertz)
    strongest = np.argsort(-strengths, axis=1)[:, :CANDIDATES]
    octaves = np.log2(np.take_along_axis(hertz, strongest, axis=1) / 100)
    return 12 * _best_path(octaves, np.take_along_axis(strengths, strongest, axis=1))


def periodicity(power: np.ndarray) -> np.ndarray:
    """The height of each frame's best peak of autocorrelation, or 0."""
    _, heights = _peaks(power)
    best = np.argmax(np.minimum(heights, 1) - OCTAVE_COST * np.log2(LAGS), axis=1)
    return heights[np.arange(len(best)), best]


def level_of_pauses(levels: np.ndarray) -> float:
    """From frames' levels in dB, the level up to which they are pauses. -inf if none is."""
    quiet, loud = np.percentile(levels, [PAUSE_PERCENTILE, LOUD_PERCENTILE])
    return float(quiet) if loud > quiet + PAUSES_BELOW_DB else -np.inf


def _background(power: np.ndarray) -> np.ndarray:
    """The mean spectrum of the pauses, or zeros if there are none."""
    levels = 10 * np.log10(power.sum(axis=1))
    pauses = power[levels <= level_of_pauses(levels)]
    return pauses.mean(axis=0) if len(pauses) else np.zeros(power.shape[1])


def _peaks(power: np.ndarray, noise: float = 0) -> tuple[np.ndarray, np.ndarray]:
    """For each frame and lag, the frequency and height of a peak of autocorrelation there, or 0.

    The heights are as if each spectrum also held white noise, with this sum over its bins.
    """
    from scipy import fft

    of_frames = fft.irfft(power)[:, : LAGS[-1] + 2]
    at_lag_0 = of_frames[:, :1] + noise / (power.shape[1] - 1)
    correlation = (of_frames / at_lag_0) / _of_window()
    before, at, after = (correlation[:, LAGS + step] for step in (-1, 0, 1))
    is_peak = (at > before) & (at >= after)
    # A parabola through three lags places the peak between samples.
    shift = (before - after) / np.where(is_peak, 2 * (before - 2 * at + after), np.inf)
    return RATE / (LAGS + shift), np.where(is_peak, at - (before - after) * shift / 4, 0)


@cache
def _of_window() -> np.ndarray:
    correlation = np.correlate(WINDOW, WINDOW, "full")[FRAME - 1 :][: LAGS[-1] + 2]
    return correlation / correlation[0]


def _best_path(octaves: np.ndarray, strengths: np.ndarray) -> np.ndarray:
    """One of each frame's candidates, or NaN for no voice, with the most strength less costs."""
    frames = len(octaves)
    octaves = np.column_stack([octaves, np.full(frames, np.nan)])
    strengths = np.column_stack([strengths, np.full(frames, VOICED_CORRELATION)])
    costs = OCTAVE_JUMP_COST * np.abs(octaves[1:, :, None] - octaves[:-1, None, :])
    costs[:, -1, :] = costs[:, :, -1] = VOICING_CHANGE_COST
    costs[:, -1, -1] = 0

    scores = strengths[0]
    came_from = []
    for step_costs, step_strengths in zip(costs, strengths[1:], strict=True):
        ways = scores - step_costs
        came_from.append(ways.argmax(axis=1))
        scores = ways.max(axis=1) + step_strengths
    path = [scores.argmax()]
    for choices in reversed(came_from):
        path.append(choices[path[-1]])
    return octaves[np.arange(frames), path[::-1]]
