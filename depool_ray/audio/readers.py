"""Readers: a recording's samples as float32 `[frames, channels]`, whichever library decodes it."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import soundfile

from depool_ray.audio.containers import Content, find_samples
from depool_ray.audio.recording import Flaw, NotAudio

BLOCK_SAMPLES = 1 << 19
RATES = range(1_000, 384_001)
UNKNOWN_LENGTH = 2**63 - 1
# libsndfile's code for a fault of the disk or of permissions, which says nothing of the content.
SYSTEM_ERROR = 2
# An MP3 may end in tags and padding, and its stated length may be a guess.
MP3_PADDING_BYTES = 4096
MP3_SLACK_SECONDS = 1.0
UNCOMPRESSED = {"PCM_S8", "PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW", "ALAW"}

Blocks = Generator[np.ndarray, None, None]


class Reader(ABC):
    """A recording that is open for reading. Damage raises NotAudio, and a disk's fault OSError."""

    rate: int
    channels: int
    is_lossy: bool
    stated_frames = 0
    """The length in the header, where that is exact."""

    def __init__(self) -> None:
        self.flaws: set[Flaw] = set()
        """What decoding has found wrong so far."""
        self._blocks: Blocks | None = None
        self._held: list[np.ndarray] = []
        self._held_from = 0
        self._held_to = 0

    @abstractmethod
    def blocks(self, any_scale: bool = False) -> Blocks:
        """All the samples from the start, a block at a time. With `any_scale`, perhaps as ints."""

    def read(self, first: int, frames: int) -> np.ndarray:
        """Up to `frames` frames from `first`, for codecs that decode exactly only from the start.

        Only the last stretch is held in memory. To go back before it, decoding starts again.
        """
        if self._blocks is None or first < self._held_from:
            self._blocks = self.blocks()
            self._held = []
            self._held_from = self._held_to = 0
        while True:
            while self._held and self._held_from + len(self._held[0]) <= first:
                self._held_from += len(self._held.pop(0))
            if self._held_to >= first + frames:
                break
            block = next(self._blocks, None)
            if block is None:
                break
            self._held.append(block)
            self._held_to += len(block)
        held = np.concatenate([np.empty((0, self.channels), np.float32), *self._held])
        return held[first - self._held_from :][:frames]

    def close(self) -> None:
        """Release the decoder."""
        if self._blocks is not None:
            self._blocks.close()


class _ForwardOnly(soundfile.SoundFile):
    """soundfile seeks after each read of a seekable file, which is slow in compressed ones."""

    def seekable(self) -> bool:
        return False


class SndfileReader(Reader):
    """Reads with libsndfile. `layout` describes samples that have no header."""

    def __init__(self, content: Content, **layout: Any) -> None:
        super().__init__()
        self._content = content
        self._layout = layout
        self.file = self._open(soundfile.SoundFile)
        self.rate = self.file.samplerate
        self.channels = self.file.channels
        self.is_lossy = self.file.subtype not in UNCOMPRESSED and "ALAC" not in self.file.subtype
        if self.file.frames == UNKNOWN_LENGTH:
            raise NotAudio("its header gives no length")
        if self.file.format != "MP3":
            self.stated_frames = self.file.frames

    @classmethod
    def ignoring_length(cls, content: Content) -> "SndfileReader":
        """A reader of all the uncompressed samples in a file, whatever length its header gives."""
        header = cls(content).file
        header.close()
        samples = find_samples(content)
        if samples is None or header.subtype not in UNCOMPRESSED:
            raise NotAudio("its header gives a wrong length")
        return cls(
            content.part(samples.start, samples.end),
            format="RAW",
            subtype=header.subtype,
            samplerate=header.samplerate,
            channels=header.channels,
            endian=samples.byte_order.upper() if header.endian == "FILE" else header.endian,
        )

    def blocks(self, any_scale: bool = False) -> Blocks:
        # Converting 16-bit samples takes several times as long as reading them.
        dtype = "int16" if any_scale and self.file.subtype == "PCM_16" else "float32"
        frames = 0
        with _translating_errors(), self._open(_ForwardOnly) as file:
            while len(block := file.read(BLOCK_SAMPLES // self.channels, dtype, always_2d=True)):
                frames += len(block)
                yield block
        if frames < self.stated_frames:
            self.flaws.add(Flaw.DAMAGED)
        elif frames < self.file.frames - MP3_SLACK_SECONDS * self.rate:
            self.flaws.add(Flaw.CUT)

    def read(self, first: int, frames: int) -> np.ndarray:
        if not self.file.seekable():  # telephone codecs such as GSM
            return super().read(first, frames)
        # An MP3 frame draws on earlier ones, so decoding starts a little early.
        lead = min(first, self.rate // 2) if self.file.format == "MP3" else 0
        with _translating_errors():
            self.file.seek(first - lead)
            return self.file.read(lead + frames, "float32", always_2d=True)[lead:]

    def may_go_on(self) -> bool:
        """Whether this is an MP3 with much data past the point at which libsndfile stops."""
        if self.file.format != "MP3":
            return False
        stream = self._content.part(0, self._content.size)
        with suppress(soundfile.LibsndfileError), soundfile.SoundFile(stream) as file:
            file.seek(max(0, file.frames - 4096))
            file.read(4096)
            return stream.size - stream.tell() > MP3_PADDING_BYTES
        return True

    def close(self) -> None:
        super().close()
        self.file.close()

    def _open(self, opener: type[soundfile.SoundFile]) -> soundfile.SoundFile:
        source = self._content.path or self._content.part(0, self._content.size)
        with _translating_errors():
            return opener(source, **self._layout)


@contextmanager
def _translating_errors() -> Iterator[None]:
    try:
        yield
    except soundfile.LibsndfileError as error:
        kind = OSError if error.code == SYSTEM_ERROR else NotAudio
        raise kind(error.error_string.rstrip(". ") or "it is damaged") from error
    except TypeError as error:  # soundfile's answer to a .raw file
        raise NotAudio("it has no header") from error
