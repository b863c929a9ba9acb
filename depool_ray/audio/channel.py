"""Statistics of the recording channel: the microphone, room, line and codec, but not the voice.

A baseline that heard the voice would explain away true results. So the spectrum is read only where
the voice is not, between words and between harmonics. Most other statistics are held at one value
over the range that clean speech covers, and move only when there is a fault.
"""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from depool_ray.audio import filters
from depool_ray.audio.excerpts import Excerpt, band, decibels, percentile
from depool_ray.audio.noise import hum_statistics, noise_floors, quiet_spectrum
from depool_ray.audio.statistics import NOISE_BANDS, STATISTICS, TELEPHONE_BANDS, noise_band_name
from depool_ray.audio.windows import RATE

# A noise floor further than this below the speech is only the rounding of the voice itself.
DEEPEST_FLOOR_DB = 80
HOLE_DB = 25
# Speech starts faster than it stops even in a dry room, by about this much.
DRY_SPEECH = 0.6
CLICK_CELL = 32
CLICK_DB = 15


def channel_statistics(excerpts: Sequence[Excerpt]) -> dict[str, float]:
    """Each of STATISTICS: taken per recording, averaged by length, and rounded to its step."""
    by_recording = defaultdict(list)
    for excerpt in excerpts:
        by_recording[excerpt.digest].append(excerpt)
    totals = dict.fromkeys(STATISTICS, 0.0)
    length = sum(len(excerpt.samples) for excerpt in excerpts)
    for recording in by_recording.values():
        weight = sum(len(excerpt.samples) for excerpt in recording) / length
        for name, value in _of_recording(recording).items():
            totals[name] += weight * float(value)
    rounded = {}
    for name, statistic in STATISTICS.items():
        rounded[name] = round(round(totals[name] / statistic.step) * float(statistic.step), 2)
    return rounded


def _of_recording(excerpts: list[Excerpt]) -> dict[str, float]:
    spectra = np.concatenate([excerpt.sounding_spectra for excerpt in excerpts])
    if not len(spectra):
        spectra = np.concatenate([excerpt.spectra for excerpt in excerpts])
    if not len(spectra):
        return {}
    frame_levels = decibels(spectra.mean(axis=1))
    level = percentile(frame_levels, 95)
    quiet = quiet_spectrum(spectra)
    floors, voice_fills_pauses = noise_floors(excerpts, quiet, level)
    floors = np.maximum(floors, level - DEEPEST_FLOOR_DB)
    noise = float(floors[TELEPHONE_BANDS].mean())
    statistics = {"level": level, "noise": noise}
    for (low, high), floor in zip(NOISE_BANDS, floors, strict=True):
        statistics[noise_band_name(low, high)] = floor - noise
    overall = spectra.mean(axis=0)
    statistics["cutoff"] = filters.cutoff(overall, quiet)
    if not voice_fills_pauses:
        statistics["notch"] = filters.notch(overall, quiet)
        statistics["ripple"] = filters.ripple(overall, quiet)
    statistics |= hum_statistics(excerpts, quiet)
    statistics |= _of_samples(excerpts, level)
    statistics["spectral_holes"] = _spectral_holes(spectra, frame_levels)
    statistics["clicks"] = _clicks(excerpts)
    statistics["reverberation"] = _reverberation(excerpts)
    return statistics


def _of_samples(excerpts: list[Excerpt], level: float) -> dict[str, float]:
    """What shows in the samples as they are stored."""
    original = np.concatenate([excerpt.original for excerpt in excerpts])
    magnitudes = np.abs(original)
    # A few samples lie near the peak in any recording.
    at_peak = np.count_nonzero(magnitudes >= 0.98 * magnitudes.max()) - 8
    steps = np.diff(np.unique(original[: 4 * RATE]).astype(np.float64))
    step = percentile(steps, 10) if len(steps) else 0.0
    offset = float(decibels(original.mean(dtype=np.float64) ** 2)) - level
    silent_share = np.concatenate([excerpt.is_silent for excerpt in excerpts]).mean()
    return {
        "sample_rate": math.log2(excerpts[0].rate / RATE),
        "lossy_codec": float(excerpts[0].is_lossy),
        "bit_depth": 1 - math.log2(max(step, 2**-15)),
        "clipping": math.log10(max(at_peak / len(original), 2e-4)),
        "dc_offset": float(np.clip(offset, -45, 20)),
        "digital_silence": min(1.0, silent_share / 0.02),
    }


def _spectral_holes(spectra: np.ndarray, frame_levels: np.ndarray) -> float:
    """A lossy codec leaves out bands that it thinks are masked, even in loud frames."""
    loud = spectra[frame_levels >= np.median(frame_levels)]
    treble = band(loud, 2000, 7000)[:, :160]
    levels = decibels(treble.reshape(len(loud), -1, 8).mean(axis=2))
    return math.log10(max(float(np.mean(filters.dip_depths(levels) > HOLE_DB)), 0.01))


def _clicks(excerpts: list[Excerpt]) -> float:
    """A click is 2 ms of treble that towers over the 20 ms on either side."""
    clicks = 0
    seconds = 0.0
    for excerpt in excerpts:
        treble = np.abs(np.diff(excerpt.samples, 3))
        peaks = treble[: len(treble) // CLICK_CELL * CLICK_CELL].reshape(-1, CLICK_CELL).max(axis=1)
        if len(peaks) < 23:
            continue
        # Ten cells before, the click with a cell to spare on each side, and ten cells after.
        around = np.lib.stride_tricks.sliding_window_view(peaks, 23)
        beside = np.maximum(around[:, :10].max(axis=1), around[:, 13:].max(axis=1))
        clicks += int(np.count_nonzero(around[:, 11] > beside * 10 ** (CLICK_DB / 20)))
        seconds += len(excerpt.samples) / RATE
    return math.log10(max(clicks / max(seconds, 1), 0.5))


def _reverberation(excerpts: list[Excerpt]) -> float:
    """A room lets sound start at once but not stop. The ratio of the two does not follow tempo."""
    changes = []
    for excerpt in excerpts:
        levels = decibels(band(excerpt.spectra, 100, 7000)[:, ::2]).mean(axis=1)
        changes.append(levels[2:] - levels[:-2])
    if not sum(map(len, changes)):
        return DRY_SPEECH
    rise = percentile(np.concatenate(changes), 98)
    fall = percentile(np.concatenate(changes), 2)
    return max(DRY_SPEECH, math.log2((max(rise, 0) + 2) / (max(-fall, 0) + 2)))
