"""Each degradation does what the manual says, as measured with scipy."""

from dataclasses import replace

import numpy as np
import pytest
import soundfile
from scipy.signal import welch

from depool_ray.audio.decode import read_pieces
from depool_ray.audio.windows import RATE, Span, spans_key, uncut
from depool_ray.problems import Degradation
from depool_ray.store.location import Location


def heard(folder, samples, degradation, digest="ab"):
    soundfile.write(folder / "a.wav", samples, RATE, "FLOAT")
    span = Span(Location.parse(folder / "a.wav"), digest, RATE, 0, len(samples))
    spans = uncut([replace(span, degradation=degradation)])
    return np.concatenate([piece.samples for piece in read_pieces(spans)])


def white(seconds):
    return np.random.default_rng(0).normal(0, 0.1, int(seconds * RATE))


def test_a_phone_keeps_only_the_telephone_band(tmp_path):
    clean = white(5)
    hertz, before = welch(clean, RATE)
    gain = 10 * np.log10(welch(heard(tmp_path, clean, Degradation.PHONE), RATE)[1] / before)
    assert abs(gain[(hertz > 700) & (hertz < 2000)]).max() < 1.5
    assert gain[hertz > 4300].max() < -60
    assert gain[(hertz > 0) & (hertz < 100)].max() < -20


def test_a_phones_codec_adds_the_noise_of_g711(tmp_path):
    tone = 0.3 * np.sin(2 * np.pi * 1010 * np.arange(2 * RATE) / RATE)
    hertz, power = welch(heard(tmp_path, tone, Degradation.PHONE), RATE, "blackmanharris", 2048)
    is_tone = abs(hertz - 1010) < 50
    assert 33 < 10 * np.log10(power[is_tone].sum() / power[~is_tone].sum()) < 42


def test_noise_lies_15_db_below_the_speech(tmp_path):
    clean = white(3)
    noise = heard(tmp_path, clean, Degradation.NOISE) - clean
    assert 10 * np.log10(clean.var() / np.mean(noise**2)) == pytest.approx(15, abs=0.1)


def test_a_rooms_echo_dies_by_60_db_in_its_reverberation_time(tmp_path):
    echo = heard(tmp_path, np.eye(1, RATE)[0], Degradation.ROOM)
    remaining = 10 * np.log10(np.cumsum(echo[::-1] ** 2)[::-1][1 : RATE // 3])  # Schroeder's curve
    assert np.polyfit(np.arange(len(remaining)) / RATE, remaining, 1)[0] == pytest.approx(-100, 0.1)


@pytest.mark.parametrize("degradation", Degradation)
def test_any_turn_keeps_its_length_and_repeats_by_its_recording(tmp_path, degradation):
    for samples in (white(48 + 1 / RATE), np.zeros(101)):
        first = heard(tmp_path, samples, degradation)
        assert first.shape == samples.shape
        assert np.isfinite(first).all()
        assert np.array_equal(first, heard(tmp_path, samples, degradation))
    another = heard(tmp_path, white(1), degradation, digest="cd")
    is_same = np.array_equal(another, heard(tmp_path, white(1), degradation))
    assert is_same == (degradation is Degradation.PHONE)


def test_each_degradation_has_its_own_key():
    span = Span(Location.parse("a.wav"), "ab", RATE, 0, 3 * RATE)
    assert len({spans_key([replace(span, degradation=one)]) for one in (None, *Degradation)}) == 4
