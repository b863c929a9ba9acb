import socket

import numpy as np
import pytest
from scipy.signal import correlate

from depool_ray.audio.decode import read_clips
from depool_ray.audio.windows import Clipping
from depool_ray.problems import ProblemKind
from tests.audio.files import (
    PHONE_FORMATS,
    amr,
    encoded,
    encoded_by_ffmpeg,
    planned,
    samples_of,
    sweep,
)

SOUND = sweep(6)


@pytest.mark.parametrize("suffix", PHONE_FORMATS)
@pytest.mark.parametrize("misnamed", [False, True])
def test_phone_and_browser_audio_decodes_to_what_was_recorded(tmp_path, suffix, misnamed):
    path = tmp_path / ("a.mp3" if misnamed else f"a.{suffix}")
    spans, problems = planned(path, encoded_by_ffmpeg(SOUND, *PHONE_FORMATS[suffix]))
    samples = samples_of(spans)
    assert problems == []
    assert len(samples) / 16_000 == pytest.approx(6, abs=0.15)
    likeness = correlate(samples, SOUND).max() / np.linalg.norm(samples) / np.linalg.norm(SOUND)
    assert likeness > 0.7


def test_a_title_that_is_not_utf_8_does_no_harm(tmp_path):
    content = encoded_by_ffmpeg(SOUND, *PHONE_FORMATS["m4a"], title="Jos# talks")
    assert b"Jos#" in content
    spans, problems = planned(tmp_path / "a.m4a", content.replace(b"Jos#", b"Jos\xe9"))
    assert problems == []
    assert len(samples_of(spans)) / 16_000 == pytest.approx(6, abs=0.15)


def test_amr_keeps_its_length_when_frames_were_not_sent(tmp_path):
    spans, problems = planned(tmp_path / "a.amr", amr(200))
    assert (len(samples_of(spans)), problems) == (64_000, [])
    spans, _ = planned(tmp_path / "b.amr", amr(200, lost=range(50, 100)))
    assert len(samples_of(spans)) == 64_000


def test_turns_in_any_order_equal_the_same_stretches_of_the_whole(tmp_path):
    path = tmp_path / "a.m4a"
    whole = samples_of(planned(path, encoded_by_ffmpeg(sweep(20), "ipod", "aac", 16_000))[0])
    starts = np.random.default_rng(0).integers(0, 270_000, 15).tolist()
    turns = [{"start": start, "end": start + 48_000, "in_samples": True} for start in starts]
    spans, _ = planned(path, turns=turns, clipping=Clipping())
    for start, block in zip(starts, read_clips(spans, normalize=False), strict=True):
        np.testing.assert_array_equal(block[0], whole[start : start + 48_000])


@pytest.mark.parametrize(
    ("suffix", "options"), [("webm", {}), ("wma", {}), ("m4a", {"movflags": "frag_keyframe"})]
)
def test_a_cut_phone_recording_is_used_as_far_as_it_goes_and_listed(tmp_path, suffix, options):
    content = encoded_by_ffmpeg(SOUND, *PHONE_FORMATS[suffix], **options)
    spans, problems = planned(tmp_path / f"a.{suffix}", content[: len(content) // 2])
    assert 2 < len(samples_of(spans)) / 16_000 < 4
    assert ["cut off" in problem.what for problem in problems] == [True]


def test_further_tracks_are_listed(tmp_path):
    content = encoded_by_ffmpeg(SOUND, "mp4", "aac", 16_000, tracks=2)
    _, problems = planned(tmp_path / "a.mp4", content)
    assert [problem.action for problem in problems] == ["used the first track"]


@pytest.mark.parametrize("name", ["a.m4a", "a.m3u8", "a.ffconcat", "a.wav"])
@pytest.mark.parametrize(
    "script",
    [
        "#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXTINF:6,\n{target}\n#EXT-X-ENDLIST\n",
        "ffconcat version 1.0\nfile {target}\n",
    ],
    ids=["playlist", "concat"],
)
def test_a_playlist_named_like_audio_opens_nothing_else(tmp_path, monkeypatch, name, script):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other.wav").write_bytes(encoded(SOUND))
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}/other.wav"
        for target in ("other.wav", tmp_path / "other.wav", address):
            spans, problems = planned(tmp_path / name, script.format(target=target).encode())
            assert spans == ()
            assert [problem.kind for problem in problems] == [ProblemKind.SKIPPED]
        server.setblocking(False)
        with pytest.raises(BlockingIOError):  # no connection is waiting
            server.accept()
