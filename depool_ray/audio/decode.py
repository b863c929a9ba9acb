"""From recordings to normalized clips, a minute or so at a time."""

import io
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np
import soundfile

from depool_ray.audio.windows import RATE, Span
from depool_ray.store.location import Location

if TYPE_CHECKING:
    from depool_ray.audio.measure import Meter

CLIPS_PER_READ = 32
SILENCE = 1e-12
# libsndfile's code for a fault of the disk or of permissions, which says nothing of the content.
SYSTEM_ERROR = 2


class Undecodable(Exception):
    def __init__(self, span: Span, cause: str) -> None:
        super().__init__(span, cause)
        self.span, self.cause = span, cause


@dataclass(frozen=True)
class Piece:
    span: Span
    samples: np.ndarray


def read_clips(
    spans: Iterable[Span], normalize: bool = True, meter: "Meter | None" = None
) -> Iterator[np.ndarray]:
    """The spans' clips in order, as float32 blocks of `[clips, samples]`."""
    for piece in read_pieces(spans):
        if meter is not None:
            meter.add(piece)
        windows = np.lib.stride_tricks.sliding_window_view(piece.samples, piece.span.clip_samples)
        clips = windows[:: piece.span.clipping.stride_samples]
        yield _normalized(clips) if normalize else clips.astype(np.float32)


def read_pieces(spans: Iterable[Span]) -> Iterator[Piece]:
    for audio, group in groupby(spans, lambda span: span.audio):
        turns = list(group)
        try:
            with _seekable(audio) as file:
                for span in turns:
                    stride = span.clipping.stride_samples
                    for done in range(0, span.clips, CLIPS_PER_READ):
                        clips = min(CLIPS_PER_READ, span.clips - done)
                        length = span.clip_samples + (clips - 1) * stride
                        yield Piece(span, _read(file, span, done * stride, length))
        except soundfile.LibsndfileError as error:
            if error.code == SYSTEM_ERROR:
                raise OSError(f"{audio.name} could not be opened or read") from error
            raise Undecodable(turns[0], cause_of(error)) from error


def _seekable(audio: Location) -> soundfile.SoundFile:
    """Telephone codecs such as GSM decode only from the start, so those are decoded whole."""
    file = soundfile.SoundFile(audio.for_decoder())
    if file.seekable():
        return file
    with file:
        samples = file.read(file.frames, dtype="int16")
        soundfile.write(decoded := io.BytesIO(), samples, file.samplerate, format="WAV")
    decoded.seek(0)
    return soundfile.SoundFile(decoded)


def _read(file: soundfile.SoundFile, span: Span, offset: int, length: int) -> np.ndarray:
    """`length` mono 16 kHz samples from `offset`: those of the whole turn resampled at once."""
    common = math.gcd(RATE, span.rate)
    up, down = RATE // common, span.rate // common
    # The margin covers the filter, starts on its phase, and never leaves the turn.
    margin = RATE // 4
    periods = max(0, offset - margin) // up
    first = periods * down
    last = min(span.frames, math.ceil((offset + length + margin) * down / up))
    # An MP3 frame draws on earlier ones, so decoding starts a little early.
    lead = min(span.first + first, span.rate // 2) if file.format == "MP3" else 0
    file.seek(span.first + first - lead)
    samples = file.read(lead + last - first, dtype="float32", always_2d=True)[lead:]
    samples = samples.mean(axis=1) if span.channel is None else samples[:, span.channel]
    if len(samples) < last - first:
        raise Undecodable(span, "it ends before its header says")
    if not np.isfinite(samples).all():
        raise Undecodable(span, "it holds samples that are not numbers")
    if up != down:
        # Polyphase, since a dense kernel takes gigabytes at a rate such as 44,101 Hz.
        from scipy.signal import resample_poly

        samples = resample_poly(samples, up, down)
    return samples[offset - periods * up :][:length]


def _normalized(clips: np.ndarray) -> np.ndarray:
    clips = clips.astype(np.float64)
    clips -= clips.mean(axis=1, keepdims=True)
    deviation = np.sqrt(np.einsum("ns,ns->n", clips, clips) / clips.shape[1])[:, None]
    clips /= np.where(deviation > SILENCE, deviation, np.inf)
    return clips.astype(np.float32)


def cause_of(error: soundfile.LibsndfileError) -> str:
    return error.error_string.rstrip(". ") or "it is damaged"
