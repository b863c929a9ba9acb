import numpy as np
import pytest
import soundfile
from scipy.signal import resample_poly

from depool_ray.audio.decode import Undecodable, read_clips
from depool_ray.audio.windows import Clipping, Span, spans_key
from depool_ray.keys import key_of
from depool_ray.store.location import Location
from depool_ray.store.sealed import file_digest
from tests.audio.files import encoded, planned, sweep


def clips_of(spans, **options):
    return np.concatenate(list(read_clips(spans, **options)))


def plain_clips(path, span, window=48_000, stride=24_000):
    """The whole file decoded, the turn cut out and resampled at once, and a loop over windows."""
    samples, rate = soundfile.read(path, always_2d=True)
    turn = resample_poly(samples.mean(1)[span.first : span.first + span.frames], 16_000, rate)
    turn = turn[: span.frames * 16_000 // rate]
    return np.array([turn[at : at + window] for at in range(0, len(turn) - window + 1, stride)])


@pytest.mark.parametrize(
    ("name", "rate", "channels", "subtype"),
    [
        ("a.wav", 16_000, 1, "PCM_16"),
        ("a.wav", 44_100, 2, "PCM_24"),
        ("a.wav", 8_000, 1, "PCM_U8"),
        ("a.wav", 44_101, 3, "FLOAT"),
        ("a.wav", 8_000, 1, "GSM610"),
        ("a.flac", 22_050, 2, "PCM_16"),
        ("a.ogg", 16_000, 1, "VORBIS"),
        ("a.mp3", 22_050, 2, "MPEG_LAYER_III"),
    ],
)
def test_a_long_turn_read_in_pieces_equals_the_whole_turn_at_once(
    tmp_path, name, rate, channels, subtype
):
    path = tmp_path / name
    samples = np.random.default_rng(0).normal(0, 0.1, (60 * rate, channels))
    soundfile.write(path, samples, rate, subtype)
    turns = [{"start": 2.37, "end": 57.57}]
    (span,), problems = planned(path, turns=turns, clipping=Clipping(), channel="mix")
    expected = plain_clips(path, span)
    expected = (expected - expected.mean(1, keepdims=True)) / expected.std(1, keepdims=True)
    np.testing.assert_allclose(clips_of([span]), expected, atol=2e-4)
    assert problems == []
    turn = (file_digest(span.audio), round(2.37 * rate), 35, round(55.2 * rate))
    assert spans_key([span]) == key_of(16_000, 48_000, 24_000, [turn])  # as in format 1


def test_clips_of_any_length_and_stride_equal_a_plain_loop(tmp_path):
    path = tmp_path / "a.wav"
    soundfile.write(path, sweep(60, 12_000), 12_000)
    generator = np.random.default_rng(0)
    for _ in range(8):
        seconds, stride = np.exp(generator.uniform(np.log([0.3, 0.5]), np.log([10, 60])))
        clipping = Clipping(seconds, stride)
        (span,), _ = planned(path, turns=[{"start": generator.uniform(0, 9)}], clipping=clipping)
        expected = plain_clips(path, span, round(seconds * 16_000), round(stride * 16_000))
        assert span.clips == len(expected)
        assert abs(clips_of([span], normalize=False) - expected).max() < 1e-5


def test_clip_counts_follow_the_formula():
    generator = np.random.default_rng(0)
    for _ in range(500):
        rate = generator.choice([8_000, 16_000, 44_100, 48_000])
        tenths = generator.integers(200)
        expected = (tenths - 30) // 15 + 1 if tenths >= 30 else 0
        assert Span(Location("a"), "", rate, 0, tenths * rate // 10).clips == expected


def test_a_short_turn_is_kept_as_one_clip_of_its_own_length(tmp_path):
    turns = [{"start": 0, "end": end} for end in (0.49, 0.5, 2.2, 4.6)]
    content = encoded(sweep(5))
    spans, _ = planned(tmp_path / "a.wav", content, turns, Clipping(keep_short=True))
    blocks = list(read_clips(spans))
    assert [block.shape for block in blocks] == [(1, 8_000), (1, 35_200), (2, 48_000)]
    assert [span.seconds_in_clips for span in spans] == [0, 0.5, 2.2, 4.5]
    assert blocks[1].std() == pytest.approx(1, abs=1e-5)


def test_the_key_changes_with_the_clips_and_only_with_them(tmp_path):
    def key(clipping, *ends):
        turns = [{"end": end} for end in ends]
        return spans_key(planned(tmp_path / "a.wav", encoded(sweep(5)), turns, clipping)[0])

    keep = Clipping(keep_short=True)
    assert key(Clipping(), 4) == key(Clipping(), 4, 2) == key(keep, 4)
    others = [key(keep, 4, 2), key(Clipping(2.9), 4), key(Clipping(stride=2), 4)]
    assert len({key(Clipping(), 4), *others}) == 4


def test_quiet_audio_reaches_unit_variance_and_silence_stays_zero(tmp_path):
    content = encoded(np.concatenate([sweep(3) * 1e-7, np.zeros(48_000)]), subtype="FLOAT")
    spans, _ = planned(tmp_path / "a.wav", content, clipping=Clipping())
    quiet, _, silent = clips_of(spans)
    assert (quiet.mean(), quiet.std()) == pytest.approx((0, 1), abs=1e-5)
    assert not silent.any()


def test_samples_that_are_not_numbers_are_undecodable(tmp_path):
    spans, _ = planned(tmp_path / "a.wav", encoded(np.full((48_000, 2), np.nan), subtype="FLOAT"))
    with pytest.raises(Undecodable, match="not numbers"):
        clips_of(spans)
