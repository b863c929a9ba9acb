"""From recordings to normalized clips, a minute or so at a time."""

import math
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

import numpy as np
import soundfile

from depool_ray.audio.windows import RATE, STRIDE, WINDOW, Span
from depool_ray.errors import BadInput
from depool_ray.store.place import Place
from depool_ray.store.sealed import file_digest

MAX_HOURS = 12
MAX_FILE_BYTES = 16 * 10**9
CLIPS_PER_READ = 32
TAIL_FRAMES = 4096
SILENCE = 1e-12
# libsndfile's code for a fault of the disk or of permissions, which says nothing of the content.
SYSTEM_ERROR = 2


class Undecodable(Exception):
    def __init__(self, span: Span, cause: str) -> None:
        super().__init__(span, cause)
        self.span, self.cause = span, cause


def examine_recording(audio: Place) -> dict[str, Any]:
    """Its digest, rate and frames; or, under `unreadable`, why it has none."""
    if (stamp := audio.stamp()) and stamp.size > MAX_FILE_BYTES:
        raise BadInput(
            f"{audio} is over the limit of {MAX_FILE_BYTES // 10**9} GB for a recording. Split it."
        )
    try:
        with soundfile.SoundFile(audio.for_decoder()) as file:
            rate, frames = file.samplerate, file.frames
            if frames == 0:
                return {"unreadable": "it holds no samples"}
            # Reading the end finds most truncated files now, before a model is loaded.
            tail = min(frames, TAIL_FRAMES)
            file.seek(frames - tail)
            if len(file.read(tail)) < tail:  # the header's length was a guess, as in some MP3s
                file.seek(0)
                frames = sum(iter(lambda: len(file.read(1 << 20, dtype="float32")), 0))
    except soundfile.LibsndfileError as error:
        return {"unreadable": _cause(error), "passing": error.code == SYSTEM_ERROR}
    except TypeError:  # soundfile's answer to a .raw file
        return {"unreadable": "it has no header"}
    if frames / rate > MAX_HOURS * 3600:
        raise BadInput(f"{audio} is over the limit of {MAX_HOURS} hours for a recording. Split it.")
    return {"digest": file_digest(audio), "rate": rate, "frames": frames}


def read_clips(spans: Iterable[Span]) -> Iterator[np.ndarray]:
    """The spans' clips in order, as float32 blocks of `[clips, 48000]`."""
    for audio, group in groupby(spans, lambda span: span.audio):
        turns = list(group)
        try:
            with soundfile.SoundFile(audio.for_decoder()) as file:
                for span in turns:
                    for done in range(0, span.clips, CLIPS_PER_READ):
                        clips = min(CLIPS_PER_READ, span.clips - done)
                        samples = _read(file, span, done * STRIDE, WINDOW + (clips - 1) * STRIDE)
                        yield _normalized_windows(samples)
        except soundfile.LibsndfileError as error:
            if error.code == SYSTEM_ERROR:
                raise OSError(f"{audio.name} could not be opened or read") from error
            raise Undecodable(turns[0], _cause(error)) from error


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
    samples = file.read(lead + last - first, dtype="float32", always_2d=True)[lead:].mean(axis=1)
    if len(samples) < last - first:
        raise Undecodable(span, "it ends before its header says")
    if not np.isfinite(samples).all():
        raise Undecodable(span, "it holds samples that are not numbers")
    if up != down:
        # Polyphase, since a dense kernel takes gigabytes at a rate such as 44,101 Hz.
        from scipy.signal import resample_poly

        samples = resample_poly(samples, up, down)
    return samples[offset - periods * up :][:length]


def _normalized_windows(samples: np.ndarray) -> np.ndarray:
    clips = np.lib.stride_tricks.sliding_window_view(samples, WINDOW)[::STRIDE].astype(np.float64)
    clips -= clips.mean(axis=1, keepdims=True)
    deviation = np.sqrt(np.einsum("ns,ns->n", clips, clips) / WINDOW)[:, None]
    clips /= np.where(deviation > SILENCE, deviation, np.inf)
    return clips.astype(np.float32)


def _cause(error: soundfile.LibsndfileError) -> str:
    return error.error_string.rstrip(". ") or "it is damaged"
