import json

import numpy as np
import pytest
from scipy.signal import resample_poly

from depool_ray.audio.familiar import differences, profile_of, readings, why_unfamiliar
from tests.audio.sounds import measured, noise, sine, speech, tone_voice


def tone(seed):
    return 0.3 * sine(200 + 15 * seed) + 0.05 * noise(seed)


def talk(seed):
    return speech(seed, pitch=100 + 12 * seed)


def music():
    notes = []
    for step in np.random.default_rng(0).integers(0, 12, 12):
        pitches = 220 * 2 ** (step / 12) * np.outer([1, 1.26, 1.5], [1, 2, 3, 4]).ravel()
        notes.append(sum(sine(pitch, 0.4) for pitch in pitches) * np.logspace(-1.5, -2.7, 6400))
    return np.concatenate(notes)


@pytest.fixture(scope="module")
def profiles():
    profiles = {}
    for voice in (tone, talk):
        profile = profile_of(measured(voice(seed)) for seed in range(10))
        profiles[voice] = json.loads(json.dumps(profile))
    return profiles


@pytest.mark.parametrize("voice", [tone, talk])
def test_the_same_kind_of_sound_is_familiar_however_it_was_recorded(profiles, voice):
    new = voice(14)
    for samples in [
        *map(voice, range(10)),
        new / 10,
        new[:16_000],
        np.tile(new, 5) * np.linspace(0, 1, 320_000),
        new + noise(99) * new.std() / 10**0.5,
        resample_poly(resample_poly(new, 1, 2), 2, 1),
    ]:
        assert why_unfamiliar(profiles[voice], measured(samples)) is None


@pytest.mark.parametrize(
    ("voice", "samples", "words"),
    [
        (talk, np.zeros(48_000), "silent"),
        (talk, 0.1 * noise(0), "noise"),
        (talk, 0.3 * sine(440), "tone"),
        (talk, tone(0), "than any"),
        (talk, music(), "music"),
        (tone, 0.1 * noise(0), "noise"),
        (tone, talk(0), "than any"),
    ],
)
def test_another_kind_of_sound_is_named_as_unfamiliar(profiles, voice, samples, words):
    assert words in why_unfamiliar(profiles[voice], measured(samples))


def narrowband(samples):
    return resample_poly(resample_poly(samples, 1, 2), 2, 1)


def differences_from(corpus, samples):
    rows = [readings(one.statistics, 4) for one in corpus]
    return "; ".join(differences(rows, profile_of(corpus), measured(samples), len(samples) / 16e3))


def test_each_way_of_being_recorded_otherwise_is_named_and_a_new_speaker_is_not():
    corpus, new = [measured(talk(seed)) for seed in range(10)], talk(11)
    assert differences_from(corpus, new) == ""
    for samples, name in [
        (narrowband(new), "bandwidth"),
        (new / 10, "level -"),
        (new + noise(99) * new.std() / 2, "above the noise"),
        (np.clip(new, -0.05, 0.05), "clipped"),
        (np.tile(new, 10), "length 40 s (training: 4 s)"),
    ]:
        assert name in differences_from(corpus, samples)


def test_a_wideband_sentence_differs_from_narrowband_vowels_despite_one_odd_recording():
    vowels = [tone_voice(seed, 110 + 10 * seed, 1 / np.arange(1, 12)) for seed in range(14)]
    corpus = [measured(vowels[0]), *(measured(narrowband(vowel)) for vowel in vowels[1:])]
    found = differences_from(corpus, talk(15))
    assert "bandwidth 8000 Hz" in found
    assert "steadiness" in found
