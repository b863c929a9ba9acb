"""What the control `silence` is given, and what the second-voice screen finds."""

import numpy as np
import pytest

from depool_ray.audio.windows import RATE, Span
from depool_ray.backbones.yardsticks import second_voice, silence
from depool_ray.backbones.yardsticks.yardstick import HeardTurn
from tests.spoken import needs_espeak, recording, said

ROOM_DB = -60  # that of `recording`


def span(start, seconds):
    return Span(None, "recording", RATE, round(start * RATE), round(seconds * RATE))


def silence_of(samples, others=()):
    turn = HeardTurn(span(0, len(samples) / RATE), iter([samples]), others)
    return dict(zip(silence.COLUMNS, silence.compute([turn], ""), strict=True))


@needs_espeak
@pytest.mark.parametrize("pause", [2, 8])
def test_silence_is_the_room_however_long_the_pauses_are(pause):
    found = silence_of(recording("good morning", pause, "very well", 0.3, "thank you")[0])
    assert found["energy mean"] == pytest.approx(ROOM_DB, abs=0.3)
    assert found["energy deviation"] < 0.4  # one frame of speech would make it several dB


@needs_espeak
def test_digital_silence_is_no_sound_of_the_room():
    samples, _ = recording("good morning", 0.6, "very well")
    padded = np.concatenate([samples, np.zeros(5 * RATE, np.float32)])
    for too_little in (samples, padded, np.zeros(3 * RATE, np.float32), samples[:100]):
        assert np.isnan(list(silence_of(too_little).values())).all()
    enough = np.concatenate([recording("good morning", 2, "very well")[0], padded])
    assert silence_of(enough)["energy mean"] == pytest.approx(ROOM_DB, abs=0.3)


@needs_espeak
def test_silence_leaves_out_another_voices_turn_that_the_detector_would_miss():
    samples, [(_, end), _] = recording("good morning", 5, "very well")
    first = round((end + 1) * RATE)
    samples[first : first + 2 * RATE] *= 1.8
    assert silence_of(samples)["energy mean"] > ROOM_DB + 1
    assert silence_of(samples, [span(end + 1, 2)])["energy mean"] == pytest.approx(ROOM_DB, abs=0.3)


@pytest.mark.parametrize("seed", range(20))
def test_the_screens_windows_cover_the_audio_however_it_comes_in_blocks(seed):
    random = np.random.default_rng(seed)
    samples = np.arange(random.integers(2 * RATE, 40 * RATE), dtype=np.float32)
    blocks = np.split(samples, np.sort(random.integers(len(samples), size=random.integers(5))))
    last = max(len(samples) - second_voice.WINDOW, 0)
    windows = list(second_voice.windows(blocks))
    assert [start for start, _ in windows] == [*range(0, last, second_voice.HOP), last]
    for start, window in windows:
        assert np.array_equal(window, samples[start : start + second_voice.WINDOW])


@needs_espeak
def test_the_screen_finds_a_second_voice_and_says_where():
    """It downloads the model once."""
    pause = np.zeros(RATE // 2)
    before = [said("I have not been sleeping well since the winter"), pause]
    after = [pause, said("mostly I lie awake and think about work")]
    found = {}
    for voice in ("en-us", "en-us+f3"):
        parts = [*before, said("and what keeps you from sleeping", 50, voice), *after]
        room = np.random.default_rng(0)
        found[voice] = second_voice.screen(one + room.normal(0, 0.001, len(one)) for one in parts)
    assert second_voice.share_of([found["en-us"]]) < second_voice.THRESHOLD
    assert second_voice.THRESHOLD < second_voice.share_of([found["en-us+f3"]]) < 0.35
    assert 0 <= found["en-us+f3"].clearest_at - sum(map(len, before)) / RATE < 1
    assert second_voice.share_of([second_voice.screen([np.zeros(3 * RATE)])]) == 0
