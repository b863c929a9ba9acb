"""Statistics of the recording conditions: the microphone, room, line and codec, but not the voice.

A baseline that heard the voice would explain away true results. So the spectrum is read only where
the voice is not, between words and between harmonics, and a filter's mark (a cut-off, notch or
ripple) counts only as far as the background noise has it too. Most other statistics are held at one
value over the range that clean speech covers, and move only when there is a fault.
"""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy import fft

from depool_ray.audio.sound import FRAME, Excerpt, band, decibels, percentile
from depool_ray.audio.statistics import NOISE_BANDS, STATISTICS, TELEPHONE_BANDS, noise_band_name
from depool_ray.audio.windows import RATE

# A noise floor further than this below the speech is only the rounding of the voice itself.
DEEPEST_FLOOR_DB = 80
HOLE_DB = 25
# Speech starts faster than it stops even in a dry room, by about this much.
DRY_SPEECH = 0.6
CLICK_CELL = 32
CLICK_DB = 15
# A quarter of a second, which tells harmonics apart.
LONG_FRAME = 4096
HUM_FRAME = 8000
HUM_HZ_PER_BIN = 2
HUM_NEIGHBOURS = 40
QUIET_WITHIN_DB = 1.5
# Where the quietest frames are this close to the loudest, the voice may never pause.
PAUSE_DEPTH_DB = 20
# A band is full of voice if harmonics fill this share of it.
CROWDED_SHARE = 0.3
# Peaks up to these heights occur by chance.
CHANCE_HUM_DB = 8
CHANCE_TONE_DB = 16
# A steady tone with this share of all the power is the voice itself, as in a held vowel.
VOICE_SHARE = 0.02
CLIFF_DB = 20
# Hardly more than the rounding of 16-bit samples.
EMPTY_DB = -90
# What ordinary rooms and microphones reach.
ORDINARY_NOTCH_DB = 10
ORDINARY_RIPPLE_DB = 1.5
SHORTEST_ECHO_SECONDS = 0.0006


def recording_statistics(excerpts: Sequence[Excerpt]) -> dict[str, float]:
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
    statistics["cutoff"] = cutoff(overall, quiet)
    if not voice_fills_pauses:
        statistics["notch"] = notch(overall, quiet)
        statistics["ripple"] = ripple(overall, quiet)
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
    return math.log10(max(float(np.mean(dip_depths(levels) > HOLE_DB)), 0.01))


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


def quiet_spectrum(spectra: np.ndarray) -> np.ndarray:
    """The mean power spectrum of the quietest frames, however few or many the pauses are."""
    across_bins = decibels(spectra[:, ::4]).mean(axis=1)
    quiet = spectra[across_bins <= percentile(across_bins, 2) + QUIET_WITHIN_DB]
    # The end of a vowel is quiet in most bins, but still loud in a few.
    in_total = decibels(quiet.mean(axis=1))
    return quiet[in_total <= percentile(in_total, 10) + QUIET_WITHIN_DB].mean(axis=0)


def noise_floors(
    excerpts: list[Excerpt], quiet: np.ndarray, level: float
) -> tuple[np.ndarray, bool]:
    """One recording's noise floor in dB in each of NOISE_BANDS, and whether even its `quiet`
    spectrum is full of harmonics.

    The floor is read from that spectrum where the voice pauses, and otherwise between harmonics.
    """
    floors, _ = _floors(quiet)
    if level - decibels(quiet.mean()) > PAUSE_DEPTH_DB:
        return floors, False
    long_spectra = []
    for excerpt in excerpts:
        is_sounding = ~excerpt.touches_silence(LONG_FRAME, LONG_FRAME // 2)
        long_spectra.append(excerpt.spectra_of(LONG_FRAME, LONG_FRAME // 2)[is_sounding])
    if not any(map(len, long_spectra)):
        return floors, False
    between_harmonics, is_crowded = _floors(quiet_spectrum(np.concatenate(long_spectra)))
    # Where harmonics hide the floor, that of the next band up is the best guess.
    for number in reversed(range(1, len(floors) - 1)):
        if is_crowded[number] and floors[number] > between_harmonics[number] + 3:
            between_harmonics[number] = between_harmonics[number : number + 2].min()
    excess = (floors - between_harmonics)[TELEPHONE_BANDS].max()
    has_harmonics = any(is_crowded[TELEPHONE_BANDS.start :]) or bool(excess > 4)
    # Long frames are the more exact, so short ones count only where they read clearly lower.
    return np.minimum(floors + 1, between_harmonics), has_harmonics


def _floors(spectrum: np.ndarray) -> tuple[np.ndarray, list[bool]]:
    """For each band, the mean in dB of the bins that hold no tone, and whether tones crowd it."""
    floors = []
    is_crowded = []
    for low, high in NOISE_BANDS:
        powers = band(spectrum, low, high)
        floor = np.sort(powers)[len(powers) // 5]
        for _ in range(2):
            floor = powers[powers <= 4 * floor].mean()
        floors.append(floor)
        is_crowded.append(bool(np.mean(powers > 4 * floor) > CROWDED_SHARE))
    return decibels(np.array(floors)), is_crowded


def hum_statistics(excerpts: list[Excerpt], quiet: np.ndarray) -> dict[str, float]:
    """How far steady tones stand out from the spectrum around them, beyond chance."""
    spectra = np.concatenate([each.spectra_of(HUM_FRAME, HUM_FRAME) for each in excerpts])
    if len(spectra) < 3:
        return {}
    frequencies = np.arange(spectra.shape[1]) * HUM_HZ_PER_BIN
    # A steady tone is in nearly every frame, pauses included. A tone's power grows with the frame.
    steady = np.sort(spectra, axis=0)[len(spectra) // 4]
    in_pauses = np.interp(frequencies, np.linspace(0, RATE / 2, len(quiet)), quiet)
    tones = decibels(np.minimum(steady, in_pauses * HUM_FRAME / FRAME))
    around = np.median(decibels(steady[:-1]).reshape(-1, HUM_NEIGHBOURS), axis=1)
    # The higher of two neighbouring stretches, so that the edge of a filter is not a peak.
    around = np.maximum(around, np.concatenate([around[:1], around[:-1]]))
    around = np.maximum(around, np.concatenate([around[1:], around[-1:]]))
    heights = tones[:-1] - np.repeat(np.maximum(around, tones.max() - 70), HUM_NEIGHBOURS)

    statistics = {}
    bass = np.median(decibels(band(steady, 20, 90)))
    for mains in (50, 60):
        height = tones[mains // HUM_HZ_PER_BIN] - max(bass, tones.max() - 70)
        statistics[f"hum_{mains}_hz"] = max(0, height - CHANCE_HUM_DB)
    above_mains = frequencies[:-1] > 70
    strongest = 10 ** (tones[:-1][above_mains].max() / 10)
    if strongest < VOICE_SHARE * spectra.mean(axis=0).sum() / 3:  # a tone spreads over three bins
        statistics["steady_tone"] = max(0, heights[above_mains].max() - CHANCE_TONE_DB)
    return statistics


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
