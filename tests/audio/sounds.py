"""Generated voices, and their measurement without a file."""

import numpy as np
from scipy.signal import lfilter

from depool_ray.audio.decode import Piece
from depool_ray.audio.measure import Meter
from depool_ray.audio.windows import RATE, Span
from depool_ray.store.location import Location


def measured(*recordings):
    """The measurement of one example, whose recordings are stored in 16 bits."""
    meter = Meter()
    for number, samples in enumerate(recordings):
        samples = (np.round(np.clip(samples, -1, 1) * 2**15) / 2**15).astype(np.float32)
        span = Span(Location("a"), str(number), RATE, 0, len(samples))
        meter.add(Piece(span, 0, samples, samples, is_lossy=False))
    return meter.result()


def sine(frequency, seconds=4):
    return np.sin(2 * np.pi * frequency * np.arange(round(seconds * RATE)) / RATE)


def noise(seed, seconds=4):
    return np.random.default_rng(seed).normal(size=round(seconds * RATE))


def speech(seed, pitch=150, pace=0.2, tract=1.0, seconds=4):
    """Gliding vowels, hisses and pauses at a fixed level, over faint noise."""
    generator = np.random.default_rng(seed)
    pieces = []
    while sum(map(len, pieces)) < seconds * RATE:
        time = np.linspace(0, 1, int(RATE * pace * generator.uniform(0.7, 1.3)))
        glide = pitch * np.exp(np.interp(time, [0, 1], generator.normal(0, 0.15, 2)))
        vowel = np.diff(np.cumsum(glide) / RATE % 1, prepend=0)
        for formant in tract * generator.uniform([300, 900, 2300], [750, 2200, 3000]):
            pole = 0.97 * np.exp(2j * np.pi * formant / RATE)
            vowel = lfilter([1], np.poly([pole, pole.conjugate()]).real, vowel)
        pieces.append(0.05 * np.sin(np.pi * time) * vowel / vowel.std())
        pieces.append(generator.normal(0, 0.01, 600))
        pieces.append(np.zeros(int(RATE * pace * generator.uniform(0.2, 0.8))))
    return np.concatenate(pieces)[: round(seconds * RATE)] + 0.0005 * noise(seed, seconds)


def tone_voice(seed, pitch, harmonics=(1,)):
    """A held, throbbing tone in noise. It never pauses."""
    tone = sum(gain * sine(number * pitch) for number, gain in enumerate(harmonics, start=1))
    return 0.1 * tone / tone.std() * (1 + 0.5 * sine(3)) + 0.005 * noise(seed)
