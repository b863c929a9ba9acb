"""Recordings in many formats, and what planning and decoding make of them."""

import io

import av
import numpy as np
import soundfile

from depool_ray.audio.decode import read_clips
from depool_ray.audio.windows import Clipping
from depool_ray.store.features import FeatureStore
from depool_ray.store.location import Location
from depool_ray.study.recordings import Recordings
from depool_ray.study.records import Example, Turn

PHONE_FORMATS = {
    "m4a": ("ipod", "aac", 44_100),
    "mp4": ("mp4", "aac", 48_000),
    "aac": ("adts", "aac", 16_000),
    "webm": ("webm", "libopus", 48_000),
    "wma": ("asf", "wmav2", 44_100),
}
ONE_CLIP = Clipping(seconds=3600, keep_short=True)


def sweep(seconds, rate=16_000):
    """A rising tone in faint noise, so that no two stretches of it are alike."""
    time = np.arange(round(seconds * rate)) / rate
    tone = 0.3 * np.sin(2 * np.pi * (200 * time + 10 * time**2))
    return tone + np.random.default_rng(0).normal(0, 0.003, len(time))


def encoded(samples, format="WAV", subtype=None, rate=16_000, **options):
    stream = io.BytesIO()
    soundfile.write(stream, samples, rate, subtype, format=format, **options)
    return stream.getvalue()


def encoded_by_ffmpeg(samples, container, codec, rate, tracks=1, title="", **options):
    stream = io.BytesIO()
    with av.open(stream, "w", format=container, options=options) as writer:
        if title:
            writer.metadata["title"] = title
        outputs = [writer.add_stream(codec, rate=rate, layout="mono") for _ in range(tracks)]
        for output in outputs:
            output.bit_rate = 48_000
        for output in outputs:
            frame = av.AudioFrame.from_ndarray(samples[None].astype(np.float32), "flt", "mono")
            frame.sample_rate = 16_000
            frame.pts = 0
            writer.mux(output.encode(frame))
            writer.mux(output.encode())
    return stream.getvalue()


def amr(frames, lost=()):
    """An AMR file of random 20 ms frames, as PyAV has no encoder. Those in `lost` have no data."""
    generator = np.random.default_rng(0)
    content = b"#!AMR\n"
    for number in range(frames):
        content += b"\x7c" if number in lost else b"\x3c" + generator.bytes(31)
    return content


def planned(path, content=None, turns=({},), clipping=ONE_CLIP, channel=None):
    """The spans and problems of one speaker, whose turns lie in one file."""
    if content is not None:
        path.write_bytes(content)
    example = Example("ann", 1, tuple(Turn(Location.parse(path), **turn) for turn in turns))
    store = FeatureStore.at(path.parent / "store")
    recordings = Recordings([example], store, {}, clipping, channel)
    problems = []
    return recordings.spans(example, problems), problems


def samples_of(spans):
    """All that spans of ONE_CLIP hold, at its recorded level."""
    return np.concatenate([block[0] for block in read_clips(spans, normalize=False)])
