"""Excerpts of an example's audio, and what each sounds like: its short-time spectra, a print of its
voice, and traits that tell speech from noise."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from scipy import fft

from depool_ray.audio.windows import RATE

FRAME = 512
HOP = 256
TINY = 1e-20
# This many equal samples in a row, 4 ms, are digital silence.
SILENT_RUN = 64
MEL_BANDS = 40
PRINT_SIZE = 39
# Below what MP3 and its kin cut off, so that a re-encoded copy keeps its print.
PRINT_HZ = (0, 7000)
SPEECH_WITHIN_DB = 25


@dataclass(frozen=True)
class Excerpt:
    """A few seconds of one recording, at the recorded level."""

    digest: str
    samples: np.ndarray
    """At 16 kHz."""
    original: np.ndarray
    """At the recording's own rate."""
    rate: int
    is_lossy: bool

    @cached_property
    def is_silent(self) -> np.ndarray:
        """For each run of SILENT_RUN samples, whether it is digital silence."""
        runs = self.samples[: len(self.samples) // SILENT_RUN * SILENT_RUN].reshape(-1, SILENT_RUN)
        return np.ptp(runs, axis=1) <= 1e-6 * np.ptp(self.samples)

    @cached_property
    def spectra(self) -> np.ndarray:
        """The power spectra of its 32 ms frames, as `[frames, bins]`."""
        return self.spectra_of(FRAME, HOP)

    @cached_property
    def sounding_spectra(self) -> np.ndarray:
        """Those of `spectra` that hold no digital silence."""
        return self.spectra[~self.touches_silence(FRAME, HOP)]

    def spectra_of(self, frame: int, hop: int) -> np.ndarray:
        """Its `power_spectra` in frames of this length."""
        return power_spectra(self.samples, frame, hop)

    def touches_silence(self, frame: int, hop: int) -> np.ndarray:
        """For each frame of `spectra_of`, whether it holds any digital silence."""
        starts = np.arange(0, len(self.samples) - frame + 1, hop)
        silent_before = np.concatenate([[0], np.cumsum(self.is_silent)])
        return silent_before[(starts + frame) // SILENT_RUN] > silent_before[starts // SILENT_RUN]


def power_spectra(samples: np.ndarray, frame: int = FRAME, hop: int = HOP) -> np.ndarray:
    """Power spectra as `[frames, bins]`. The mean over bins is the frame's power."""
    if len(samples) < frame:
        return np.empty((0, frame // 2 + 1), np.float32)
    # Clipped so that the wildest float file gives finite powers.
    samples = np.clip(samples, -1e10, 1e10)
    frames = np.lib.stride_tricks.sliding_window_view(samples, frame)[::hop]
    frames = (frames - frames.mean(axis=1, keepdims=True)) * _window(frame)
    return np.square(np.abs(fft.rfft(frames)))


@cache
def _window(frame: int) -> np.ndarray:
    """A Kaiser window of unit energy. Its low side lobes keep a loud voice out of other bands."""
    window = np.kaiser(frame, 12)
    return (window / np.linalg.norm(window)).astype(np.float32)


def decibels(power: np.ndarray | float) -> np.ndarray:
    """Power in dB, where 0 is full scale."""
    return 10 * np.log10(np.maximum(power, TINY))


def band(spectra: np.ndarray, low: float, high: float) -> np.ndarray:
    """The bins of the last axis that lie from `low` to `high` Hz."""
    bins_per_hz = (spectra.shape[-1] - 1) / (RATE / 2)
    return spectra[..., round(low * bins_per_hz) : round(high * bins_per_hz) + 1]


def percentile(values: np.ndarray, percent: float) -> float:
    """The nearest-rank percentile. NumPy's own costs more than the spectra on arrays this small."""
    return float(np.sort(values)[round((len(values) - 1) * percent / 100)])


class Trait(NamedTuple):
    """A property of a sound, with the words for having less or more of it."""

    if_low: str | None
    if_high: str | None
    """None where that direction is no reason for doubt."""
    least_margin: float
    """How far past a corpus's own range a recording may always lie."""


TRAITS = {
    "structure": Trait("it is more like white noise", None, 3.2),
    "purity": Trait("it is less like a single tone", "it is more like a single tone", 7),
    "loudness_range": Trait("its loudness changes less", None, 2),
    "timbre_change": Trait("its timbre changes less", "its timbre changes more", 1),
    "held_notes": Trait(None, "it is more like music", 0.08),
}
# What white noise measures, by chance alone.
NOISE_FLATNESS_DB = -2.2
NOISE_TIMBRE_CHANGE = 3.5


def voice_print(spectra: np.ndarray) -> list[float]:
    """The mean MFCCs of some frames' spectra. It does not depend on the gain."""
    return np.round(_cepstra(spectra).mean(axis=0, dtype=np.float64), 3).tolist()


def traits_of(excerpt: Excerpt) -> list[float]:
    """The excerpt's value for each of TRAITS, in order. None of them depends on the gain."""
    levels = decibels(excerpt.spectra.mean(axis=1))
    loudness_range = min(percentile(levels, 95) - percentile(levels, 10), 40)
    speech = _speech(excerpt.sounding_spectra)
    # The telephone band, so that the sample rate does not matter.
    narrow = band(speech, 60, 3800)
    flatness = np.median(decibels(narrow).mean(axis=1) - decibels(narrow.mean(axis=1)))
    average = narrow.mean(axis=0, dtype=np.float64) + TINY
    in_one_tone = np.convolve(average, np.ones(5)).max() / average.sum()
    timbre_change = _cepstra(speech)[:, :8].std(axis=0).mean()
    values = {
        "structure": np.log2(max(NOISE_FLATNESS_DB - flatness, 0.1)),
        "purity": -decibels(max(1 - in_one_tone, 0.03)),
        "loudness_range": np.log2(loudness_range + 1),
        "timbre_change": np.log2(max(timbre_change, NOISE_TIMBRE_CHANGE) + 1),
        "held_notes": max(_held_notes(excerpt), in_one_tone),
    }
    return [round(float(values[name]), 3) for name in TRAITS]


def _held_notes(excerpt: Excerpt) -> float:
    """How alike the harmonics are from one moment to the next. A speaking voice always glides."""
    spectra = excerpt.spectra_of(2048, 1024)
    if len(spectra) < 2:
        return 0.5
    magnitudes = np.sqrt(band(spectra, 400, 3800), dtype=np.float64)
    norms = np.linalg.norm(magnitudes, axis=1) + TINY
    likeness = (magnitudes[1:] * magnitudes[:-1]).sum(axis=1) / (norms[1:] * norms[:-1])
    loudness = np.minimum(norms[1:], norms[:-1])
    return float(np.median(likeness[loudness >= np.median(loudness)]))


def _speech(spectra: np.ndarray) -> np.ndarray:
    levels = decibels(spectra.mean(axis=1))
    return spectra[levels >= percentile(levels, 95) - SPEECH_WITHIN_DB]


def _cepstra(spectra: np.ndarray) -> np.ndarray:
    """MFCCs in dB as `[frames, PRINT_SIZE]`, without the first, which is the level."""
    levels = decibels(spectra @ _mel_filters())
    levels = np.maximum(levels, levels.max(axis=1, keepdims=True) - 60)
    return fft.dct(levels, norm="ortho")[:, 1 : PRINT_SIZE + 1]


@cache
def _mel_filters() -> np.ndarray:
    """Triangular filters as `[bins, MEL_BANDS]`."""
    mels = np.log1p(np.fft.rfftfreq(FRAME, 1 / RATE) / 700)
    low, high = np.log1p(np.array(PRINT_HZ) / 700)
    edges, width = np.linspace(low, high, MEL_BANDS + 2, retstep=True)
    return np.maximum(0, 1 - np.abs(mels[:, None] - edges[1:-1]) / width).astype(np.float32)
