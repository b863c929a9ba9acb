import io

import numpy as np
import pytest
import soundfile
from scipy.signal import resample_poly

from depool_ray.audio.decode import Undecodable, read_clips
from depool_ray.audio.examine import examine_recording
from depool_ray.audio.windows import Span
from depool_ray.errors import BadInput
from depool_ray.store.location import Location
from tests.tiny import voice


def span_of(path, start=0.0, seconds=None):
    facts = examine_recording(Location.parse(path))
    rate = facts["rate"]
    frames = facts["frames"] if seconds is None else round(seconds * rate)
    return Span(Location.parse(path), facts["digest"], rate, round(start * rate), frames)


def clips_of(span):
    return np.concatenate(list(read_clips([span])))


def plain_clips(path, span):
    """The whole file decoded, the turn cut out and resampled at once, and a loop over windows."""
    samples, rate = soundfile.read(path, always_2d=True)
    turn = resample_poly(samples.mean(1)[span.first : span.first + span.frames], 16_000, rate)
    turn = turn[: span.frames * 16_000 // rate]
    windows = [turn[at : at + 48_000] for at in range(0, len(turn) - 47_999, 24_000)]
    return np.array([(window - window.mean()) / window.std() for window in windows])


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
def test_a_long_turn_read_by_span_equals_the_whole_turn_at_once(
    tmp_path, name, rate, channels, subtype
):
    samples = np.stack([voice(channel, 60, rate=rate) for channel in range(channels)], 1)
    soundfile.write(tmp_path / name, samples, rate, subtype)
    span = span_of(tmp_path / name, 2.37, 55.2)
    assert span.clips == 35
    np.testing.assert_allclose(clips_of(span), plain_clips(tmp_path / name, span), atol=2e-4)


def test_clip_counts_follow_the_formula():
    generator = np.random.default_rng(0)
    for _ in range(500):
        rate, tenths = generator.choice([8_000, 16_000, 44_100, 48_000]), generator.integers(200)
        expected = (tenths - 30) // 15 + 1 if tenths >= 30 else 0
        assert Span(Location("a"), "", rate, 0, tenths * rate // 10).clips == expected


def test_quiet_audio_reaches_unit_variance_and_silence_stays_zero(tmp_path):
    samples = np.concatenate([voice(0, 3) * 1e-7, np.zeros(48_000)])
    soundfile.write(tmp_path / "a.wav", samples, 16_000, "FLOAT")
    quiet, _, silent = clips_of(span_of(tmp_path / "a.wav"))
    assert (quiet.mean(), quiet.std()) == pytest.approx((0, 1), abs=1e-5)
    assert not silent.any()


def test_damaged_recordings_are_named_as_such(tmp_path):
    soundfile.write(tmp_path / "whole.flac", voice(0, 6), 16_000)
    (tmp_path / "cut.flac").write_bytes((tmp_path / "whole.flac").read_bytes()[:40_000])
    (tmp_path / "text.wav").write_text("not audio")
    soundfile.write(tmp_path / "empty.wav", np.zeros(0), 16_000)
    for name in ("cut.flac", "text.wav", "empty.wav"):
        assert "unreadable" in examine_recording(Location.parse(tmp_path / name))
    soundfile.write(tmp_path / "nan.wav", np.full(48_000, np.nan), 16_000, "FLOAT")
    with pytest.raises(Undecodable, match="not numbers"):
        clips_of(span_of(tmp_path / "nan.wav"))


def encoded(format, **options):
    """Noise, then near silence: a variable bit rate starts high, so a guessed length is short."""
    samples = np.concatenate([np.random.default_rng(0).normal(0, 0.2, 44_100), voice(0, 20) / 999])
    soundfile.write(stream := io.BytesIO(), samples, 44_100, format=format, **options)
    return stream.getvalue()


def without_length_header(mp3):
    assert b"Xing" in mp3[:40]
    return mp3[mp3.index(mp3[:2], 200) :]


@pytest.mark.parametrize(
    ("format", "change", "cause"),
    [
        ("WAV", lambda wav: wav, None),
        ("WAV", lambda wav: wav[:40] + b"\xff" * 4 + wav[44:], None),
        ("WAV", lambda wav: wav[: len(wav) // 2], "shorter than its header"),
        ("MP3", lambda mp3: mp3, None),
        ("MP3", lambda mp3: mp3 + b"APETAGEX" + bytes(9000) + b"TAG" + bytes(125), None),
        ("MP3", lambda mp3: mp3[: len(mp3) // 2], "shorter than its header"),
        ("MP3", lambda mp3: mp3 + mp3, "goes on past"),
        ("MP3", without_length_header, "goes on past"),
    ],
)
def test_a_recording_that_is_used_only_in_part_is_a_listed_problem(study, format, change, cause):
    name = f"odd.{format.lower()}"
    (study.folder / name).write_bytes(change(encoded(format)))
    study.rows.append(study.rows[0] | {"audio": name})
    study.save_manifest()
    listed = [problem.what for problem in study.plan().cohorts[0].problems]
    assert [cause in what for what in listed] == ([True] if cause else [])


def test_a_flac_written_to_a_pipe_is_named_as_such(tmp_path):
    flac = encoded("FLAC")
    (tmp_path / "a.flac").write_bytes(flac[:22] + bytes(4) + flac[26:])  # no count of samples
    assert "no length" in examine_recording(Location.parse(tmp_path / "a.flac"))["unreadable"]


def test_a_recording_past_the_limit_is_refused(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.zeros(13 * 3600), 1)
    with pytest.raises(BadInput, match="12 hours"):
        examine_recording(Location.parse(tmp_path / "a.wav"))
