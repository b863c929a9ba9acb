"""What the control `silence` is given."""

import numpy as np
import pytest

from depool_ray.audio.windows import RATE, Span
from depool_ray.backbones.yardsticks import silence
from depool_ray.backbones.yardsticks.yardstick import HeardTurn
from tests.spoken import needs_espeak, recording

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
