"""Excerpts of an example's audio, and their short-time spectra."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy import fft

from depool_ray.audio.windows import RATE

FRAME = 512
HOP = 256
TINY = 1e-20
# This many equal samples in a row, 4 ms, are digital silence.
SILENT_RUN = 64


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
        """Power spectra as `[frames, bins]`. The mean over bins is the frame's power."""
        if len(self.samples) < frame:
            return np.empty((0, frame // 2 + 1), np.float32)
        # Clipped so that the wildest float file gives finite powers.
        samples = np.clip(self.samples, -1e10, 1e10)
        frames = np.lib.stride_tricks.sliding_window_view(samples, frame)[::hop]
        frames = (frames - frames.mean(axis=1, keepdims=True)) * _window(frame)
        return np.square(np.abs(fft.rfft(frames)))

    def touches_silence(self, frame: int, hop: int) -> np.ndarray:
        """For each frame of `spectra_of`, whether it holds any digital silence."""
        starts = np.arange(0, len(self.samples) - frame + 1, hop)
        silent_before = np.concatenate([[0], np.cumsum(self.is_silent)])
        return silent_before[(starts + frame) // SILENT_RUN] > silent_before[starts // SILENT_RUN]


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
