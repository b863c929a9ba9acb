import numpy as np
import pytest

from depool_ray.audio.measure import Measurement, measure
from depool_ray.voices.doubles import same_voice_pairs
from tests.audio.files import encoded, planned
from tests.audio.sounds import measured, speech, tone_voice


def pairs_in(measurements):
    """The screen's pairs, where an example `ann@2` is a visit of the speaker `ann`."""
    speaker_of = {example: example.partition("@")[0] for example in measurements}
    pairs = same_voice_pairs(measurements, speaker_of)
    return {(pair.first, pair.second): pair for pair in pairs}


def lifelike(person, session):
    """Prints as real voices give them: people differ in many ways, and vary nearly as much."""
    voice = np.random.default_rng(person).normal(0, 12 / np.arange(1, 40) ** 0.5)
    prints = voice + np.random.default_rng([person, session]).normal(0, 2, (3, 39))
    return Measurement({}, prints.tolist())


def tone_like(person, session):
    generator = np.random.default_rng(person)
    pitch = generator.uniform(100, 300)
    return measured(tone_voice([person, session], pitch, generator.uniform(0.1, 1, 5)))


@pytest.mark.parametrize(
    ("voice", "doubled"), [(lifelike, 1), (lifelike, 20), (tone_like, 8), (tone_like, 20)]
)
def test_people_under_two_ids_are_found(voice, doubled):
    measurements = {f"{person}a": voice(person, 0) for person in range(20)}
    assert pairs_in(measurements) == {}
    measurements |= {f"{person}b": voice(person, 1) for person in range(doubled)}
    pairs = pairs_in(measurements)
    assert set(pairs) == {(f"{person}a", f"{person}b") for person in range(doubled)}
    assert not any(pair.identical for pair in pairs.values())


def test_visits_of_one_speaker_are_no_pair():
    visits = {f"{n // 2}@{n % 2}": lifelike(n // 2, n % 2) for n in range(40)}
    assert pairs_in(visits) == {}


@pytest.mark.parametrize(
    "voice",
    [
        lambda seed, pitch: tone_voice(seed, pitch),
        lambda seed, pitch: tone_voice(seed, pitch, 1 / np.arange(1, 20)),
        lambda seed, pitch: speech(seed, pitch),
    ],
    ids=["tones", "harmonics", "speech"],
)
def test_distinct_generated_voices_are_no_pair_however_alike(voice):
    generator = np.random.default_rng(0)
    pool = [measured(voice(seed, generator.normal(200, 40))) for seed in range(30)]
    for size in (1, 2, 6, 12, 12, 20, 20, 30):
        assert pairs_in({str(n): pool[n] for n in generator.permutation(30)[:size]}) == {}


def test_a_copy_at_another_gain_is_identical_audio():
    measurements = {str(n): measured(speech(n, 100 + 10 * n)) for n in range(12)}
    measurements["copy"] = measured(0.7 * speech(3, 130))
    assert [(key, pair.identical) for key, pair in pairs_in(measurements).items()] == [
        (("3", "copy"), True)
    ]


def test_one_recording_in_two_file_formats_is_identical_audio(tmp_path):
    shared = (speech(0) * 2**15).astype(np.int16)
    wav, _ = planned(tmp_path / "a.wav", encoded(shared))
    flac, _ = planned(tmp_path / "a.flac", encoded(shared, "FLAC"))
    other, _ = planned(tmp_path / "b.wav", encoded(speech(1)))
    assert pairs_in({"ann": measure(wav), "bo": measure(other + flac)})["ann", "bo"].identical
