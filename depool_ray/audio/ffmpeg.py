"""Phone and browser formats, and damaged files, decoded by the FFmpeg inside PyAV."""

import math
from collections.abc import Iterator
from itertools import chain, groupby
from typing import Any

import av
import numpy as np

from depool_ray.audio.containers import Content, flaws_in_layout, parts_of
from depool_ray.audio.readers import RATES, Blocks, Reader
from depool_ray.audio.recording import Flaw, NotAudio

PYAV_VERSION = int(av.__version__.split(".")[0])
# Only containers that hold their own audio, and no protocol: a playlist or a concat script that is
# named like a recording can open neither a file nor an address.
LOCAL_ONLY = {
    "format_whitelist": "mov,matroska,aac,amr,asf,mp3,ogg,flac,wav,w64,aiff,caf,au,nistsphere",
    "protocol_whitelist": "none",
}
# Before version 19, PyAV refuses a title that is not UTF-8 unless it is told otherwise.
ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if PYAV_VERSION < 19 else {}
# In the others FFmpeg only guesses the length, from the bit rate.
STATES_ITS_LENGTH = {"mov", "matroska", "flac"}
LENGTH_SLACK_SECONDS = 0.25
LONGEST_GAP_SECONDS = 120
# Their packets carry the recorder's own times. A step back or a small jump is its clock's jitter.
HAS_TIMESTAMPS = {"mov", "matroska", "ogg", "asf"}
SHORTEST_GAP_SECONDS = 0.25
LONGEST_PAUSE_SECONDS = 3600
BLOCK_FRAMES = 1 << 15


class FfmpegReader(Reader):
    """Reads the first audio track of each of a file's parts, at the rate of the first."""

    def __init__(self, content: Content) -> None:
        super().__init__()
        self._parts = parts_of(content)
        first = next(self._frames(), None)
        if first is None:
            raise NotAudio("it holds no audio that can be decoded")
        self.rate = first.sample_rate
        self.channels = first.layout.nb_channels
        self._layout = first.layout

    def blocks(self, any_scale: bool = False) -> Blocks:
        try:
            for _, frames in groupby(self._frames(), _sample_format):
                converter = av.AudioResampler("flt", self._layout, self.rate, BLOCK_FRAMES)
                for frame in chain(frames, [None]):  # None flushes it
                    for block in converter.resample(frame):
                        yield block.to_ndarray().reshape(-1, self.channels).astype(np.float32)
        except av.FFmpegError as error:
            raise NotAudio("its sample format is damaged") from error

    def _frames(self) -> Iterator[av.AudioFrame]:
        for part in self._parts:
            options = dict(LOCAL_ONLY)
            if Flaw.UNDERSTATED in flaws_in_layout(part):
                options["ignore_length"] = "1"
            try:
                source = part.part(0, part.size)
                with av.open(source, "r", container_options=options, **ANY_TAGS) as container:
                    yield from self._frames_in(container)
            except av.FFmpegError:
                self.flaws.add(Flaw.DAMAGED)

    def _frames_in(self, container: av.container.InputContainer) -> Iterator[av.AudioFrame]:
        tracks = container.streams.audio
        if not tracks or tracks[0].codec_context is None:
            self.flaws.add(Flaw.DAMAGED)
            return
        if len(tracks) > 1:
            self.flaws.add(Flaw.SEVERAL_TRACKS)
        self.is_lossy = not tracks[0].codec_context.codec.lossless
        seconds = 0.0
        lost_seconds = 0.0
        kind = container.format.name.split(",")[0]
        origin = None  # the timestamp at which the decoded audio starts
        for packet in container.demux(tracks[0]):
            try:
                frames = packet.decode()
            except av.FFmpegError:
                self.flaws.add(Flaw.DAMAGED)
                lost_seconds += float((packet.duration or 0) * (packet.time_base or 0))
                continue
            for frame in frames:
                if frame.sample_rate not in RATES or not frame.layout.nb_channels:
                    self.flaws.add(Flaw.DAMAGED)
                    continue
                # Silence stands in for lost packets, so that later turns keep their times.
                if 0 < lost_seconds < LONGEST_GAP_SECONDS:
                    yield _silence(lost_seconds, frame.sample_rate)
                seconds += lost_seconds
                lost_seconds = 0.0
                if kind in HAS_TIMESTAMPS and frame.time is not None:
                    origin = frame.time - seconds if origin is None else origin
                    gap = frame.time - origin - seconds
                    if gap > LONGEST_PAUSE_SECONDS:
                        self.flaws.add(Flaw.DAMAGED)
                        origin += gap
                    elif gap > SHORTEST_GAP_SECONDS:
                        self.flaws.add(Flaw.GAPS)
                        seconds += gap
                        for done in range(math.ceil(gap)):
                            yield _silence(min(1, gap - done), frame.sample_rate)
                seconds += frame.samples / frame.sample_rate
                frame.pts = None  # so that the converter never pads or drops to follow them
                yield frame
        stated = (tracks[0].duration or 0) * (tracks[0].time_base or 0)
        stated_seconds = float(stated or (container.duration or 0) / av.time_base)
        if kind in STATES_ITS_LENGTH and seconds < stated_seconds - LENGTH_SLACK_SECONDS:
            self.flaws.add(Flaw.CUT)


def _silence(seconds: float, rate: int) -> av.AudioFrame:
    samples = np.zeros((1, max(1, round(seconds * rate))), np.float32)
    frame = av.AudioFrame.from_ndarray(samples, "flt", "mono")
    frame.sample_rate = rate
    return frame


def _sample_format(frame: av.AudioFrame) -> tuple[str, str, int]:
    return frame.format.name, frame.layout.name, frame.sample_rate
