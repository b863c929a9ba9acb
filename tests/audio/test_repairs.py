"""No audio is lost, doubled or replaced by silence without a problem that says so."""

import numpy as np
import pytest
import soundfile

from depool_ray.audio.windows import Clipping, spans_key
from depool_ray.errors import BadInput
from depool_ray.keys import key_of
from depool_ray.problems import ProblemKind
from tests.audio.files import encoded, encoded_by_ffmpeg, planned, samples_of, sweep
from tests.audio.fuzz import check_case

SOUND = sweep(8)
LIST = b"LIST" + (2004).to_bytes(4, "little") + b"INFO" + b"about this take " * 125


def assert_listed(problems, kind, words):
    assert [problem.kind for problem in problems] == [kind]
    assert words in problems[0].what


def with_length(content, chunk, length):
    at = content.index(chunk) + len(chunk)
    return content[:at] + length + content[at + len(length) :]


def wav_stating(data_bytes, wav):
    wav = with_length(wav, b"RIFF", (data_bytes and data_bytes + 36).to_bytes(4, "little"))
    return with_length(wav, b"data", data_bytes.to_bytes(4, "little"))


@pytest.mark.parametrize("gain", [-1, -0.8])
def test_stereo_in_opposite_phase_keeps_its_speech_under_a_new_key(tmp_path, gain):
    content = encoded(np.stack([gain * SOUND, SOUND], 1), subtype="FLOAT")
    (span,), problems = planned(tmp_path / "a.wav", content, clipping=Clipping(8, 8))
    np.testing.assert_allclose(abs(samples_of([span])), abs(SOUND), atol=1e-6)
    assert_listed(problems, ProblemKind.REPAIRED, "opposite phase")
    assert spans_key([span]) != key_of(16_000, 128_000, 128_000, [(span.digest, 0, 1, 128_000)])


def test_stereo_that_cancels_only_for_a_while_keeps_that_speech_too(tmp_path):
    right = np.concatenate([SOUND[:80_000], -SOUND[80_000:]])
    spans, problems = planned(tmp_path / "a.wav", encoded(np.stack([SOUND, right], 1)))
    assert samples_of(spans)[80_000:].std() > 0.2
    assert_listed(problems, ProblemKind.REPAIRED, "opposite phase")


@pytest.mark.parametrize(
    "content",
    [
        encoded(np.zeros(64_000)),
        encoded(np.full((64_123, 2), [0.25, 0]), "FLAC"),
        encoded(np.zeros(64_000), subtype="ALAW"),
        encoded(np.zeros(64_000), "MP3"),
        encoded_by_ffmpeg(np.zeros(64_000), "webm", "libopus", 48_000),
    ],
    ids=["zeros", "constant", "a-law", "mp3", "webm"],
)
def test_a_silent_file_is_skipped_and_listed(tmp_path, content):
    spans, problems = planned(tmp_path / "a", content)
    assert spans == ()
    assert_listed(problems, ProblemKind.SKIPPED, "silent")


def test_a_silent_turn_or_channel_is_skipped_and_listed(tmp_path):
    left = SOUND.copy()
    left[16_077:80_077] = 0
    content = encoded(np.stack([left, 0 * left], 1))
    for silent in ({"start": 16_077, "end": 80_077, "in_samples": True}, {"channel": 1}):
        spans, problems = planned(tmp_path / "a.wav", content, [silent, {"start": 4.9}])
        assert [span.first for span in spans] == [78_400]
        assert_listed(problems, ProblemKind.SKIPPED, "silent")
    spans, problems = planned(tmp_path / "a.wav", clipping=Clipping())
    assert spans[0].clips == 4
    assert_listed(problems, ProblemKind.NOTE, "4.0 s")


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "FLOAT", "ULAW", "PCM_U8"])
@pytest.mark.parametrize(("stated", "trailer"), [(0, b""), (0, LIST), (48_000, b""), (4_800, LIST)])
def test_a_wav_that_understates_its_length_is_read_whole(tmp_path, subtype, stated, trailer):
    wav = encoded(np.stack([SOUND, SOUND / 2], 1), subtype=subtype)
    expected = samples_of(planned(tmp_path / "whole.wav", wav)[0])
    spans, problems = planned(tmp_path / "a.wav", wav_stating(stated, wav) + trailer)
    np.testing.assert_array_equal(samples_of(spans), expected)
    assert_listed(problems, ProblemKind.REPAIRED, "goes on past")


@pytest.mark.parametrize(
    "content",
    [
        with_length(encoded(SOUND, "RF64"), b"ds64\x1c\0\0\0", bytes(24)),
        with_length(encoded(SOUND, "AIFF"), b"SSND", (1008).to_bytes(4)),
        with_length(encoded(SOUND, "AIFF"), b"SSND", bytes(4)),
        with_length(encoded(SOUND, "CAF"), b"data", (1004).to_bytes(8)),
        with_length(encoded(SOUND, "AU"), b".snd\0\0\0\x18", (1000).to_bytes(4)),
        with_length(encoded(SOUND, "WAV", endian="BIG"), b"data", bytes(4)),
        wav_stating(1024, encoded(SOUND, subtype="IMA_ADPCM")),
    ],
    ids=["rf64", "aiff", "aiff-zero", "caf", "au", "rifx", "adpcm"],
)
def test_other_files_that_understate_their_length_are_read_whole(tmp_path, content):
    spans, problems = planned(tmp_path / "a", content)
    assert np.std(samples_of(spans)[:128_000] - SOUND) < 0.01
    assert_listed(problems, ProblemKind.REPAIRED, "goes on past")


@pytest.mark.parametrize(
    "change",
    [
        lambda wav: wav + LIST,
        lambda wav: wav + b"Zoom" + LIST[4:] + LIST[:900],
        lambda wav: wav + bytes(50_000),
        lambda wav: wav + b"ID3\x03\x00" + LIST,
        lambda wav: with_length(wav, b"data", b"\xff" * 4),
    ],
    ids=["list", "unknown-chunk", "padding", "tag", "pipe"],
)
def test_what_follows_the_samples_of_a_sound_wav_is_not_audio(tmp_path, change):
    (span,), problems = planned(tmp_path / "a.wav", change(encoded(SOUND)))
    assert (span.frames, problems) == (128_000, [])


@pytest.mark.parametrize(
    "format", ["WAV", "RF64", "W64", "AIFF", "CAF", "AU", "NIST", "FLAC", "OGG", "MP3"]
)
def test_a_cut_file_is_used_as_far_as_it_goes_and_listed(tmp_path, format):
    content = encoded(sweep(20), format)
    whole, problems = planned(tmp_path / "whole", content)
    assert problems == []
    spans, problems = planned(tmp_path / "cut", content[: len(content) * 6 // 10])
    samples = samples_of(spans)
    assert 9 < len(samples) / 16_000 < 13
    np.testing.assert_allclose(samples, samples_of(whole)[: len(samples)], atol=1e-4)
    assert_listed(problems, ProblemKind.REPAIRED, "cut off")


@pytest.mark.parametrize("format", ["FLAC", "OGG"])
def test_damage_in_the_middle_of_a_file_is_listed(tmp_path, format):
    content = bytearray(encoded(sweep(20), format))
    content[len(content) // 2 : len(content) // 2 + 6000] = bytes(6000)
    spans, problems = planned(tmp_path / "a", content)
    assert 12 < len(samples_of(spans)) / 16_000 <= 20
    assert [problem.kind for problem in problems] == [ProblemKind.REPAIRED]


@pytest.mark.parametrize(
    ("format", "subtype"),
    [("OGG", "VORBIS"), ("OGG", "OPUS"), ("MP3", None), ("FLAC", None), ("WAV", None)],
)
@pytest.mark.parametrize("second_rate", [16_000, 24_000])
def test_files_joined_end_to_end_are_read_whole_and_listed(tmp_path, format, subtype, second_rate):
    second = encoded(sweep(5, second_rate) / 4, format, subtype, second_rate)
    spans, problems = planned(tmp_path / "a", encoded(SOUND, format, subtype) + second)
    samples = samples_of(spans)
    assert len(samples) / 16_000 == pytest.approx(13, abs=0.25)
    assert samples[-64_000:].std() == pytest.approx(SOUND.std() / 4, rel=0.1)
    assert_listed(problems, ProblemKind.REPAIRED, "goes on past")


def test_an_mp3_without_a_length_is_read_whole_and_tags_are_not_audio(tmp_path):
    # Noise, then near silence: the bit rate starts high, so a guessed length is short.
    samples = np.concatenate([np.random.default_rng(0).normal(0, 0.2, 44_100), sweep(20) / 999])
    mp3 = encoded(samples, "MP3", rate=44_100)
    tags = b"APETAGEX" + bytes(9000) + b"TAG" + bytes(125)
    (span,), problems = planned(tmp_path / "tagged.mp3", mp3 + tags)
    assert (span.frames, problems) == (len(samples), [])
    (span,), problems = planned(tmp_path / "piped.mp3", mp3[mp3.index(mp3[:2], 200) :])
    assert span.frames >= len(samples)
    assert_listed(problems, ProblemKind.REPAIRED, "goes on past")


def test_a_flac_written_to_a_pipe_is_read_whole(tmp_path):
    flac = encoded(SOUND, "FLAC")
    spans, _ = planned(tmp_path / "a.flac", flac[:22] + bytes(4) + flac[26:])  # no count of samples
    np.testing.assert_allclose(samples_of(spans), SOUND, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("text.wav", b"not audio"),
        ("empty.wav", b""),
        ("header.wav", encoded(np.zeros(0))),
        ("a.raw", bytes(range(256)) * 99),
        ("noise.m4a", np.random.default_rng(0).bytes(200_000)),
        ("slow.wav", encoded(SOUND, rate=50)),
        ("missing.wav", None),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_not_audio_is_skipped_and_listed(tmp_path, name, content):
    spans, problems = planned(tmp_path / name, content)
    assert spans == ()
    assert_listed(problems, ProblemKind.SKIPPED, "unreadable")


def test_a_recording_past_a_limit_is_refused(tmp_path):
    soundfile.write(tmp_path / "long.wav", np.zeros(13 * 3600), 1)
    with pytest.raises(BadInput, match="12 hours"):
        planned(tmp_path / "long.wav")
    with open(tmp_path / "large.wav", "wb") as file:
        file.truncate(17 * 10**9)
    with pytest.raises(BadInput, match="16 GB"):
        planned(tmp_path / "large.wav")


def test_a_file_damaged_at_random_is_unreadable_or_decodes_to_its_examined_length(tmp_path):
    decoded = [check_case(seed, tmp_path) for seed in range(16)]
    assert 0 < sum(decoded) < 16
