"""Recordings that are kept in memory while several models hear them, and so are decoded once."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import NamedTuple

import numpy as np

from depool_ray.audio.readers import Reader
from depool_ray.audio.recording import NotAudio, Stretch
from depool_ray.audio.windows import Decoder, Span
from depool_ray.store.location import Location

# 256 MB: 70 minutes of one channel at 16 kHz. What does not fit is decoded for each model.
MOST_SAMPLES = 2**26


class Held(NamedTuple):
    """A stretch of a recording, which answers as its Reader would."""

    first: int
    frames: np.ndarray
    is_lossy: bool

    def read(self, first: int, frames: int) -> np.ndarray:
        """Up to `frames` frames from `first`."""
        return self.frames[first - self.first :][:frames].copy()


_wanted: dict[Location, Stretch] = {}
_held: dict[Location, Held] = {}
_lock = threading.Lock()


@contextmanager
def decoding_once(spans: Iterable[Span]) -> Iterator[None]:
    """Keep these turns' recordings in memory for the block, which must read no other turns."""
    for span in spans:
        end = span.first + span.frames
        first, last = _wanted.get(span.audio, (span.first, end))
        _wanted[span.audio] = min(first, span.first), max(last, end)
    try:
        yield
    finally:
        with _lock:
            _wanted.clear()
            _held.clear()


def held(span: Span, opened: Callable[[Span], AbstractContextManager[Reader]]) -> Held | None:
    """The turn's recording from memory, decoded now if it is wanted. None if it is not kept."""
    with _lock:
        if span.audio in _wanted:
            first, last = _wanted.pop(span.audio)
            room = MOST_SAMPLES - sum(one.frames.size for one in _held.values())
            # Damage may lie between the turns, where it does no harm.
            with suppress(NotAudio), opened(span) as reader:
                # The samples of an MP3 or an Ogg depend a little on where libsndfile starts.
                is_exact = not (reader.is_lossy and span.decoder is Decoder.LIBSNDFILE)
                if is_exact and (last - first) * reader.channels <= room:
                    frames = reader.read(first, last - first)
                    _held[span.audio] = Held(first, frames, reader.is_lossy)
        return _held.get(span.audio)
