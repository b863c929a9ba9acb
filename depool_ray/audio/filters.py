"""Marks that a filter leaves in the spectrum: a cut-off, a notch, or the ripple of a short echo.

A voice has cliffs, dips and ripples of its own. But it leaves none in the pauses, so a mark counts
only as far as the background noise has it too.
"""

import numpy as np
from scipy import fft

from depool_ray.audio.excerpts import band, decibels
from depool_ray.audio.windows import RATE

CLIFF_DB = 20
# Hardly more than the rounding of 16-bit samples.
EMPTY_DB = -90
# What ordinary rooms and microphones reach.
ORDINARY_NOTCH_DB = 10
ORDINARY_RIPPLE_DB = 1.5
SHORTEST_ECHO_SECONDS = 0.0006


def cutoff(overall: np.ndarray, quiet: np.ndarray) -> float:
    """The frequency above which a filter leaves nothing, from the mean and the quiet spectrum."""
    levels = _in_bands(overall, 8)
    in_pauses = _in_bands(quiet, 8)
    for edge in range(10, len(levels) - 1):
        above = levels[edge:].max()
        is_cliff = levels[edge - 3 : edge - 1].min() - above > CLIFF_DB
        cuts_noise = above < EMPTY_DB or in_pauses[edge - 3] - in_pauses[edge:].max() > CLIFF_DB / 2
        if is_cliff and cuts_noise:
            return edge * RATE / 2 / len(levels)
    return RATE / 2


def notch(overall: np.ndarray, quiet: np.ndarray) -> float:
    """The depth in dB of the deepest dip that both spectra have, beyond what is ordinary."""
    depths = np.minimum(dip_depths(_in_bands(overall, 4)), dip_depths(_in_bands(quiet, 4)))
    return max(0.0, depths.max() - ORDINARY_NOTCH_DB)


def ripple(overall: np.ndarray, quiet: np.ndarray) -> float:
    """The height in dB of the strongest even ripple in both spectra, beyond what is ordinary."""
    heights = np.minimum(_ripple_heights(overall), _ripple_heights(quiet))
    return max(0.0, heights.max() - ORDINARY_RIPPLE_DB)


def dip_depths(levels: np.ndarray) -> np.ndarray:
    """How far each level on the last axis lies below the lower of the peaks on its two sides."""
    from_below = np.maximum.accumulate(levels, axis=-1)
    from_above = np.maximum.accumulate(levels[..., ::-1], axis=-1)[..., ::-1]
    return np.minimum(from_below, from_above) - levels


def _in_bands(spectrum: np.ndarray, bins: int) -> np.ndarray:
    """The median in dB of each so many bins."""
    return decibels(np.median(spectrum[1:].reshape(-1, bins), axis=1))


def _ripple_heights(spectrum: np.ndarray) -> np.ndarray:
    """For each delay of an echo, the amplitude in dB of the ripple that it would leave."""
    levels = decibels(band(spectrum, 200, 7000))
    position = np.linspace(-1, 1, len(levels))
    trend = np.polyval(np.polyfit(position, levels, 5), position)
    # Clipped, so that one tall tone is no ripple.
    wiggles = np.clip(levels - trend, -8, 8)
    size = 2 * (len(spectrum) - 1)  # which makes each bin of the result one sample of delay
    heights = 2 * np.abs(fft.rfft(wiggles, size)) / len(wiggles)
    return heights[round(SHORTEST_ECHO_SECONDS * RATE) :]
