"""A recording's bytes, opened once and shared by the header checks and the decoders."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from depool_ray.store.location import Location

CHUNK_BYTES = 1 << 20
LONGEST_MARKER = 64


class Content(io.RawIOBase):
    """A read-only file of the bytes of `file` from `start` to `end`.

    It has no name, so a decoder that is given it can neither go by a suffix nor find other files.
    `path` is the file on this machine, where the content is the whole of one.
    """

    def __init__(self, file: BinaryIO, start: int, end: int, path: str | None = None) -> None:
        self.size = max(0, end - start)
        self.path = path
        self._file = file
        self._start = start
        self._position = 0

    def part(self, start: int, end: int) -> "Content":
        """A stretch of this content, as a file with its own position."""
        return Content(self._file, self._start + start, self._start + min(end, self.size))

    def at(self, offset: int, count: int) -> bytes:
        """Up to `count` bytes from `offset`. The position does not move."""
        if not 0 <= offset < self.size:
            return b""
        self._file.seek(self._start + offset)
        return self._file.read(min(count, self.size - offset))

    def find_all(self, marker: re.Pattern[bytes]) -> Iterator[int]:
        """The offset of each match of a short pattern."""
        for offset in range(0, self.size, CHUNK_BYTES):
            for match in marker.finditer(self.at(offset, CHUNK_BYTES + LONGEST_MARKER)):
                if match.start() < CHUNK_BYTES:
                    yield offset + match.start()

    def is_zero_from(self, offset: int) -> bool:
        """Whether all bytes from `offset` to the end are zero."""
        for start in range(offset, self.size, CHUNK_BYTES):
            if self.at(start, CHUNK_BYTES).strip(b"\0"):
                return False
        return True

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        data = self.at(self._position, len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origin = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self.size}[whence]
        # A damaged header can ask for any offset, and decoders cannot take an exception here.
        self._position = min(max(0, origin + offset), 2**62)
        return self._position


@contextmanager
def open_content(audio: Location) -> Iterator[Content]:
    """Open a recording. One in a bucket is fetched into memory."""
    source = audio.for_decoder()
    path = source if isinstance(source, str) else None
    with open(source, "rb") if isinstance(source, str) else source as file:
        yield Content(file, 0, file.seek(0, os.SEEK_END), path)
