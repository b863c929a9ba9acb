"""From recordings to clips at 16 kHz, a minute or so at a time."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from depool_ray.audio.containers import Content, open_content
from depool_ray.audio.held import Held, held
from depool_ray.audio.readers import Reader, SndfileReader
from depool_ray.audio.recording import SILENCE, NotAudio
from depool_ray.audio.windows import RATE, Decoder, Span

SAMPLES_PER_READ = 48 * RATE
SAMPLES_PER_BLOCK = 96 * RATE
# Resampling reads this much on either side, which covers its filter.
MARGIN_SAMPLES = RATE // 4


class Undecodable(Exception):
    """A turn's samples cannot be read, although its recording's header could."""

    def __init__(self, span: Span, cause: str) -> None:
        super().__init__(span, cause)
        self.span = span
        self.cause = cause


@dataclass(frozen=True)
class Piece:
    """A decoded stretch of a turn that holds a whole number of clips."""

    span: Span
    offset: int
    """Where in the turn it starts, at 16 kHz."""
    samples: np.ndarray
    """Mono, at 16 kHz and at the recorded level."""
    original: np.ndarray
    """The same stretch before it was resampled."""
    is_lossy: bool
    """Whether the file's codec discards detail."""


def read_clips(
    spans: Iterable[Span], normalize: bool = True, on_piece: Callable[[Piece], None] | None = None
) -> Iterator[np.ndarray]:
    """The spans' clips in order, as float32 blocks of `[clips, samples]`.

    A block's clips come from one turn, so they have one length. With `normalize`, each has zero
    mean and unit variance. `on_piece` is given the audio at its recorded level either way.
    Raises Undecodable for damage, and OSError for a file that cannot be read just now.
    """
    for piece in read_pieces(spans):
        if on_piece:
            on_piece(piece)
        length = piece.span.clip_samples
        windows = np.lib.stride_tricks.sliding_window_view(piece.samples, length)
        clips = windows[:: piece.span.clipping.stride_samples]
        per_block = max(1, SAMPLES_PER_BLOCK // length)
        for start in range(0, len(clips), per_block):
            block = clips[start : start + per_block]
            yield _normalized(block) if normalize else block.astype(np.float32)


def read_pieces(spans: Iterable[Span]) -> Iterator[Piece]:
    """The audio that the spans' clips cover, in order. Raises as `read_clips` does."""
    for audio, group in groupby(spans, lambda span: span.audio):
        turns = list(group)
        try:
            in_memory = held(turns[0], _opened)
            with nullcontext(in_memory) if in_memory else _opened(turns[0]) as reader:
                for span in turns:
                    yield from _pieces_of(reader, span)
        except NotAudio as error:
            raise Undecodable(turns[0], str(error)) from error
        except OSError as error:
            raise OSError(f"{audio.name} could not be opened or read") from error


@contextmanager
def _opened(span: Span) -> Iterator[Reader]:
    with open_content(span.audio) as content, closing(open_reader(content, span.decoder)) as reader:
        yield reader


def open_reader(content: Content, decoder: Decoder) -> Reader:
    """Open a recording with one of the decoders. Raises NotAudio if that one cannot read it."""
    if decoder in (Decoder.FFMPEG, Decoder.FFMPEG_WITH_GAPS):
        # Imported late: it takes a while, and most corpora never need it.
        from depool_ray.audio.ffmpeg import FfmpegReader

        return FfmpegReader(content)
    if decoder is Decoder.RAW:
        return SndfileReader.ignoring_length(content)
    return SndfileReader(content)


def _pieces_of(reader: Reader | Held, span: Span) -> Iterator[Piece]:
    stride = span.clipping.stride_samples
    clips_per_read = max(1, SAMPLES_PER_READ // stride)
    for done in range(0, span.clips, clips_per_read):
        clips = min(clips_per_read, span.clips - done)
        yield _read(reader, span, done * stride, span.clip_samples + (clips - 1) * stride)


def _read(reader: Reader | Held, span: Span, offset: int, length: int) -> Piece:
    """`length` samples from `offset`, equal to those of the whole turn resampled at once."""
    common = math.gcd(RATE, span.rate)
    up = RATE // common
    down = span.rate // common
    # The margin starts on the filter's phase, and never leaves the turn.
    periods = max(0, offset - MARGIN_SAMPLES) // up
    first = periods * down
    last = min(span.frames, math.ceil((offset + length + MARGIN_SAMPLES) * down / up))
    original = _mono(reader.read(span.first + first, last - first), span.channel)
    if len(original) < last - first:
        raise NotAudio("it ends before its header says")
    if not np.isfinite(original).all():
        raise NotAudio("it holds samples that are not numbers")
    samples = original
    if up != down:
        # Polyphase, since a dense kernel takes gigabytes at a rate such as 44,101 Hz.
        from scipy.signal import resample_poly

        samples = resample_poly(original, up, down)
    margin = offset - periods * up
    samples = samples[margin:][:length]
    if span.degradation:
        from depool_ray.audio.degrade import degraded  # imports torch

        samples = degraded(samples, span, offset)
    original = original[margin * down // up :][: length * down // up]
    return Piece(span, offset, samples, original, reader.is_lossy)


def _mono(frames: np.ndarray, channel: int | None) -> np.ndarray:
    if channel is None:
        with np.errstate(invalid="ignore", over="ignore"):  # the caller reports those
            return frames.mean(axis=1)
    if channel >= frames.shape[1]:
        raise NotAudio(f"it has no channel {channel}")
    return np.ascontiguousarray(frames[:, channel])


def _normalized(clips: np.ndarray) -> np.ndarray:
    """Each clip at zero mean and unit variance. Digital silence stays zero."""
    clips = clips.astype(np.float64)
    clips -= clips.mean(axis=1, keepdims=True)
    deviation = np.sqrt(np.einsum("ns,ns->n", clips, clips) / clips.shape[1])[:, None]
    clips /= np.where(deviation > SILENCE, deviation, np.inf)
    return clips.astype(np.float32)
