"""What lies under the voice: the noise floor by band, and steady tones such as mains hum."""

import numpy as np

from depool_ray.audio.excerpts import FRAME, Excerpt, band, decibels, percentile
from depool_ray.audio.statistics import NOISE_BANDS, TELEPHONE_BANDS
from depool_ray.audio.windows import RATE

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
