"""A recording in which a call dropped out. The reference is the same one with every packet."""

import io

import av
import numpy as np
import pytest

from depool_ray.audio.windows import Decoder
from depool_ray.problems import ProblemKind
from tests.audio.files import planned, samples_of, sweep


def call(container, codec, lost):
    file = io.BytesIO()
    frame = av.AudioFrame.from_ndarray(sweep(8)[None].astype(np.float32), "flt", "mono")
    frame.sample_rate, frame.pts = 16_000, 0
    with av.open(file, "w", format=container) as writer:
        track = writer.add_stream(codec, rate=16_000, layout="mono")
        for packet in track.encode(frame) + track.encode():
            if not lost[0] <= packet.pts * packet.time_base < lost[1]:
                writer.mux(packet)
    return file.getvalue()


@pytest.mark.parametrize(
    ("container", "codec"), [("webm", "libopus"), ("mp4", "aac"), ("ogg", "libopus")]
)
def test_a_turn_after_a_gap_keeps_its_time(tmp_path, container, codec):
    turns = [{"start": 6.0, "end": 7.0}]
    whole, none = planned(tmp_path / f"a.{container}", call(container, codec, (0, 0)), turns)
    gappy, listed = planned(tmp_path / f"b.{container}", call(container, codec, (1, 3.5)), turns)
    assert none == []
    assert [problem.kind for problem in listed] == [ProblemKind.REPAIRED]
    assert gappy[0].decoder is Decoder.FFMPEG_WITH_GAPS is not whole[0].decoder

    def pitch(spans):
        samples = samples_of(spans)
        return np.average(np.arange(8001), weights=np.abs(np.fft.rfft(samples, 16_000)) ** 2)

    assert pitch(gappy) == pytest.approx(pitch(whole), rel=0.01)
