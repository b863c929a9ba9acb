import numpy as np
import pytest
from scipy import signal

from depool_ray.audio.decode import read_clips, read_pieces
from depool_ray.audio.measure import (
    Meter,
    load_measurements,
    measure,
    save_measurement,
)
from depool_ray.audio.statistics import STATISTICS
from depool_ray.audio.windows import Clipping
from depool_ray.store.features import FeatureStore
from tests.audio.files import encoded, planned
from tests.audio.sounds import measured, noise, sine, speech, tone_voice


def table(recordings):
    """The statistics as `[recordings, statistics]`."""
    return np.array([list(measured(samples).statistics.values()) for samples in recordings])


def telling_statistics(one, other):
    """The statistics in which two tables lie apart by more than a step of rounding."""
    gaps = np.maximum(one.min(0) - other.max(0), other.min(0) - one.max(0))
    return {name for name, gap in zip(STATISTICS, gaps, strict=True) if gap > STATISTICS[name].step}


def filtered(samples, cutoff, kind):
    return signal.sosfilt(signal.butter(4, cutoff, kind, fs=16_000, output="sos"), samples)


def reverberant(samples):
    room = noise(9, 0.6) * np.logspace(0, -3, 9600) / 15
    return signal.fftconvolve(samples, room)[: len(samples)]


FAULTS = {
    "hiss": ("noise", lambda x: x + 0.002 * noise(99)),
    "rumble": ("noise_15_65_hz", lambda x: x + filtered(0.03 * noise(99), 80, "low")),
    "gain": ("level", lambda x: x / 2),
    "telephone": ("cutoff", lambda x: signal.resample_poly(signal.resample_poly(x, 1, 2), 2, 1)),
    "no bass": ("noise_65_300_hz", lambda x: filtered(x, 300, "high")),
    "tilt": ("noise_6000_7400_hz", lambda x: signal.lfilter([1, -0.7], 1, x)),
    "notch": ("notch", lambda x: filtered(x, [1200, 1800], "bandstop")),
    "table top": ("ripple", lambda x: x + 0.6 * np.roll(x, 24)),
    "50 Hz": ("hum_50_hz", lambda x: x + 0.002 * sine(50)),
    "60 Hz": ("hum_60_hz", lambda x: x + 0.002 * sine(60)),
    "whine": ("steady_tone", lambda x: x + 0.003 * sine(5100)),
    "clipping": ("clipping", lambda x: np.clip(x, -0.07, 0.07)),
    "offset": ("dc_offset", lambda x: x + 0.01),
    "8 bits": ("bit_depth", lambda x: np.round(x * 128) / 128),
    "gate": ("digital_silence", lambda x: x * (abs(x) > 0.003)),
    "clicks": ("clicks", lambda x: x + 0.3 * (np.arange(len(x)) % 5003 == 0)),
    "room": ("reverberation", reverberant),
}


@pytest.fixture(scope="module")
def voices():
    return [speech(seed, pitch=100 + 25 * seed, pace=0.15 + 0.02 * seed) for seed in range(6)]


@pytest.fixture(scope="module")
def clean(voices):
    return table(voices)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_of_the_channel_moves_its_statistic(voices, clean, fault):
    statistic, spoil = FAULTS[fault]
    assert statistic in telling_statistics(clean, table(map(spoil, voices[::2])))


@pytest.mark.parametrize(
    "voice",
    [
        lambda seed, group: speech(seed, pitch=110 + 110 * group),
        lambda seed, group: speech(seed, pace=0.15 + 0.2 * group),
        lambda seed, group: speech(seed, tract=0.9 + 0.3 * group),
        lambda seed, group: tone_voice(seed, 200 + 300 * group + seed),
        lambda seed, group: tone_voice(seed, 120 + 100 * group + seed, 1 / np.arange(1, 12)),
        lambda seed, group: tone_voice(seed, 150 + seed, 1 / np.arange(1, 9) ** (1 + group)),
    ],
    ids=["pitch", "tempo", "timbre", "tone pitch", "harmonics' pitch", "harmonics' timbre"],
)
def test_no_statistic_tells_voices_apart(voice):
    one = table(voice(seed, 0) for seed in range(8))
    other = table(voice(seed, 1) for seed in range(8, 16))
    apart = (one.min(0) > other.max(0)) | (other.min(0) > one.max(0))
    assert list(np.array(list(STATISTICS))[apart]) == []


def test_the_rate_and_codec_of_the_file_are_statistics(tmp_path):
    spans, _ = planned(tmp_path / "a.ogg", encoded(speech(0), "OGG", rate=8_000))
    statistics = measure(spans).statistics
    assert (statistics["sample_rate"], statistics["lossy_codec"]) == (-1, 1)


@pytest.mark.parametrize("scale", [0, 1e-9, 1, 1e30])
@pytest.mark.parametrize("seconds", [0.02, 0.1, 0.5, 2])
def test_measurements_are_finite_for_any_audio(tmp_path, scale, seconds):
    samples = np.concatenate([scale * noise(0, seconds), noise(1, 1)])
    content = encoded(samples * (np.arange(len(samples)) % 9000 > 500), subtype="FLOAT")
    spans, _ = planned(tmp_path / "a.wav", content, [{"end": seconds}], Clipping(seconds))
    measurement = measure(spans)
    assert list(measurement.statistics) == list(STATISTICS)
    for values in (
        list(measurement.statistics.values()),
        measurement.voice_prints,
        measurement.traits,
    ):
        assert np.isfinite(values).all()


def test_a_measurement_does_not_depend_on_order_or_normalizing_and_can_be_stored(tmp_path):
    content = encoded(speech(0, seconds=30) * np.linspace(0.1, 1, 480_000))
    turns = [{"start": start, "end": start + 1} for start in range(30)]
    spans, _ = planned(tmp_path / "a.wav", content, turns, Clipping(1, 1))
    while_decoding = Meter()
    assert len(list(read_clips(spans, on_piece=while_decoding.add))) == 30
    backwards = Meter()
    for piece in reversed(list(read_pieces(spans))):
        backwards.add(piece)
    assert while_decoding.result() == backwards.result() == measure(spans)

    store = FeatureStore.at(tmp_path / "store")
    save_measurement(store, "a", backwards.result())
    assert load_measurements(store, ["a", "b"]) == {"a": backwards.result()}
