import numpy as np
import pytest
from scipy.signal import fftconvolve

from depool_ray.audio.copies import copied_pairs, fingerprint

TIME = np.arange(4 * 16_000) / 16_000


def utterance(seed):
    """One voice, with another melody for each seed."""
    melody = np.random.default_rng(seed).uniform(100, 160, 20)
    phase = 2 * np.pi * np.cumsum(np.interp(TIME, np.linspace(0, 4, 20), melody)) / 16_000
    return sum(np.sin(harmonic * phase) for harmonic in range(1, 12)) * np.hanning(len(TIME))


def noisy(sound, share, seed=0):
    return sound + np.random.default_rng(seed).normal(0, share * sound.std(), len(sound))


def pairs(sounds):
    prints = {f"p{n:02}": fingerprint(sound) for n, sound in enumerate(sounds)}
    return copied_pairs({name: [own] if own else [] for name, own in prints.items()})


@pytest.mark.parametrize(
    "change",
    [lambda x: noisy(x, 0.5), lambda x: -0.1 * noisy(x[777:], 0.1), lambda x: np.pad(x, 9000)],
)
def test_a_changed_copy_is_found_among_takes_of_one_voice(change):
    sounds = [utterance(seed) for seed in range(9)]
    assert pairs([*sounds, change(sounds[3])]) == {("p03", "p09")}


def test_a_shared_room_hum_tone_click_or_prompt_is_no_copy():
    room = np.random.default_rng(0).normal(size=8000) * np.logspace(0, -3, 8000)
    hum = sum(np.sin(2 * np.pi * 50 * harmonic * TIME) for harmonic in range(1, 25)) / 5
    sounds = [fftconvolve(utterance(seed) + hum, room) for seed in range(6)]
    sounds += [noisy(np.sin(2 * np.pi * 440 * TIME), 0.01, seed) for seed in range(2)]
    sounds += [np.pad(utterance(seed)[30_000:30_400], 9000) for seed in range(4)]
    sounds += [utterance(99) + utterance(seed) / 4 for seed in range(10, 24)]
    assert pairs(sounds) == set()
