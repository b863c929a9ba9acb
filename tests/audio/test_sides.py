"""Channels that carry different sound are never mixed unasked, and ordinary stereo always is."""

import numpy as np
import pytest
import soundfile
from scipy.signal import fftconvolve

from depool_ray.audio.examine import examine
from depool_ray.audio.sides import compare_sides
from depool_ray.audio.windows import RATE, spans_key
from depool_ray.errors import BadInput
from depool_ray.keys import key_of
from depool_ray.store.location import Location
from tests.audio.files import encoded, planned, samples_of
from tests.audio.sounds import noise, sine, speech

SECONDS = 12
VOICE, OTHER = speech(0, seconds=SECONDS), speech(1, pitch=220, seconds=SECONDS)
HISS, OTHER_HISS = 0.003 * noise(2, SECONDS), 0.003 * noise(3, SECONDS)
ASKING = np.arange(len(VOICE)) < 3 * RATE
QUESTION, ANSWER = OTHER * ASKING + HISS, VOICE * ~ASKING + OTHER_HISS


def in_a_room(samples, seed):
    echoes = noise(seed, 0.5) * np.logspace(0, -3, RATE // 2)
    return samples + fftconvolve(samples, echoes / np.linalg.norm(echoes))[: len(samples)]


ONE_SOUND = {
    "dual mono": [VOICE, VOICE],
    "another gain": [VOICE, 0.05 * VOICE],
    "a delay of 20 ms": [VOICE, np.roll(VOICE, 320)],
    "their own noise": [VOICE + HISS, 0.2 * VOICE + OTHER_HISS],
    "two microphones in a room": [in_a_room(VOICE, 4), in_a_room(VOICE, 5)],
    "a silent side": [0 * VOICE, VOICE],
    "a side of hiss and hum": [VOICE, HISS + 0.02 * sine(50, SECONDS)],
    "a side of clicks": [VOICE, HISS / 30 + (np.arange(len(VOICE)) % (5 * RATE) == 999) / 4],
    "one remark amid noise": [VOICE * ASKING + 2 * HISS, 2 * OTHER_HISS],
    "surround sound": [VOICE / 2, VOICE / 2, VOICE, 0 * VOICE, HISS, HISS],
}
TWO_SOUNDS = {
    "a call": [QUESTION, ANSWER],
    "a quiet interviewer": [0.05 * QUESTION, ANSWER],
    "each heard faintly by the other": [QUESTION + ANSWER / 4, ANSWER + QUESTION / 4],
    "one side and the mix": [QUESTION, QUESTION + ANSWER],
    "both at once": [VOICE, OTHER],
    "two steady tones": [0.2 * sine(200, SECONDS) + HISS, 0.2 * sine(310, SECONDS) + OTHER_HISS],
    "the third of four": [ANSWER, ANSWER, QUESTION, 0 * VOICE],
}
CALL = encoded(np.stack(TWO_SOUNDS["a call"], 1), subtype="FLOAT")


@pytest.mark.parametrize("name", [*ONE_SOUND, *TWO_SOUNDS])
def test_only_different_sound_makes_two_sides(tmp_path, name):
    channels = (ONE_SOUND | TWO_SOUNDS)[name]
    for suffix in ("flac", "ogg"):
        soundfile.write(tmp_path / f"a.{suffix}", np.stack(channels, 1), RATE)
        audio = Location.parse(tmp_path / f"a.{suffix}")
        assert compare_sides(audio, examine(audio)).differ == (name in TWO_SOUNDS)


@pytest.mark.parametrize("turn", [{}, {"start": 3.0, "end": 12.0}], ids=["whole", "timed"])
def test_a_call_is_refused_with_the_choices_though_the_store_knows_it(tmp_path, turn):
    right, _ = planned(tmp_path / "a.wav", CALL, channel="right")
    np.testing.assert_allclose(samples_of(right), ANSWER, atol=1e-6)
    for _ in ("compared", "remembered"):
        with pytest.raises(BadInput, match=r"a\.wav.*channel: left.*channel: right.*channel: mix"):
            planned(tmp_path / "a.wav", turns=[turn])


def test_a_mix_that_was_asked_for_has_the_key_that_a_mix_always_had(tmp_path):
    (span,), problems = planned(tmp_path / "a.wav", CALL, channel="mix")
    assert spans_key([span]) == key_of(RATE, 3600 * RATE, 24_000, [(span.digest, 0, 1, len(VOICE))])
    np.testing.assert_allclose(samples_of([span]), (QUESTION + ANSWER) / 2, atol=1e-6)
    assert problems == []


def test_a_turns_own_channel_comes_before_the_corpuss(tmp_path):
    turns = [{"channel": 0}, {"channel": "mix"}, {}]
    spans, _ = planned(tmp_path / "a.wav", CALL, turns, channel="right")
    assert [span.channel for span in spans] == [0, None, 1]
