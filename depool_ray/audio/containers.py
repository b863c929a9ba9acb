"""A recording's bytes, and what its container says of them against what is there.

Decoders trust the headers of WAV, RF64, W64, AIFF, CAF, AU and SPHERE files or quietly overrule
them, and say nothing of files that were joined end to end or stop early. Audio is lost unnoticed.
PyAV cannot stand in for this: it gives no packet, and so no place, where a header states zero.
"""

import io
import math
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import BinaryIO, Literal, NamedTuple

from depool_ray.audio.recording import Flaw
from depool_ray.store.location import Location

CHUNK_BYTES = 1 << 20
LONGEST_MARKER = 64
ByteOrder = Literal["little", "big"]
# Writers disagree by a few bytes on what a length includes. This is 16 ms of 16 kHz audio.
SLACK_BYTES = 512
# A program that writes to a pipe cannot know the length, and states about 2 or 4 GB.
PLACEHOLDER_BYTES = range(2**31 - 2**24 - 2**12, 2**31 + 2**12), range(2**32 - 2**12, 2**32)
MAX_CHUNKS = 1000
CHUNK_NAME = re.compile(rb"[ -~]{4}")
METADATA_CHUNK = re.compile(
    rb"LIST|id3 |ID3 |cue |bext|iXML|axml|smpl|_PMX|PEAK|JUNK|MARK|COMT|ANNO|NAME|APPL|info"
)
# Taggers append these to any kind of file, perhaps after a byte of padding.
APPENDED_TAG = re.compile(rb".?(?:ID3[\x02-\x04]\x00|APETAGEX|TAG.{125}\Z)", re.DOTALL)
WAV_START = re.compile(rb"RIFF....WAVE", re.DOTALL)
SPHERE_FIELD = re.compile(rb"^(sample_count|sample_n_bytes|channel_count) -\w+ (\d{1,18})", re.M)
MAX_PARTS = 10_000
FLAC_START = re.compile(rb"fLaC[\x00\x80]\x00\x00\x22")
OGG_PAGE = re.compile(rb"OggS\x00")
OGG_FIRST_PAGE = re.compile(rb"OggS\x00\x02")
OGG_LAST_PAGE_FLAG = 4
OGG_HEADER_BYTES = 27
LONGEST_OGG_PAGE = 65_307
ASF_START = bytes.fromhex("3026b2758e66cf11")
ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")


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

    def find_all(self, marker: re.Pattern[bytes], start: int = 0) -> Iterator[int]:
        """The offset of each match of a short pattern, from `start` on."""
        for offset in range(start, self.size, CHUNK_BYTES):
            for match in marker.finditer(self.at(offset, CHUNK_BYTES + LONGEST_MARKER)):
                if match.start() < CHUNK_BYTES:
                    yield offset + match.start()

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


@dataclass(frozen=True)
class ChunkFormat:
    """How a kind of file lays out its chunks. All sizes are in bytes."""

    first_chunk: int
    byte_order: ByteOrder
    name_size: int = 4
    length_size: int = 4
    alignment: int = 2
    length_includes_header: bool = False
    samples_chunk: bytes = b"data"
    before_samples: int = 0
    """What comes before the samples inside their chunk."""

    def chunks(self, content: Content, offset: int) -> Iterator[tuple[bytes, int, int]]:
        """Each chunk's name, with its body's start and stated end, while bytes look like chunks."""
        header_size = self.name_size + self.length_size
        for _ in range(MAX_CHUNKS):
            if not CHUNK_NAME.match(content.at(offset, 4)):  # some writers forget to pad
                offset += -offset % self.alignment
            header = content.at(offset, header_size)
            if len(header) < header_size or not CHUNK_NAME.match(header):
                return
            start = offset + header_size
            size = int.from_bytes(header[self.name_size :], self.byte_order)
            offset = max(start, offset + size) if self.length_includes_header else start + size
            yield header[:4], start, offset


CHUNK_FORMATS = {
    b"RIFF": ChunkFormat(12, "little"),
    b"RF64": ChunkFormat(12, "little"),
    b"RIFX": ChunkFormat(12, "big"),
    b"riff": ChunkFormat(40, "little", 16, 8, alignment=8, length_includes_header=True),
    b"FORM": ChunkFormat(12, "big", samples_chunk=b"SSND", before_samples=8),
    b"caff": ChunkFormat(8, "big", length_size=8, alignment=1, before_samples=4),
}


class Samples(NamedTuple):
    """Where a file's samples lie, in bytes."""

    start: int
    end: int
    stated_end: int
    byte_order: ByteOrder


def flaws_in_layout(content: Content) -> set[Flaw]:
    """Whether files were joined to make this one, and whether they end where they say."""
    parts = parts_of(content)
    flaws = {Flaw.JOINED} if len(parts) > 1 else set()
    for part in parts:
        samples = find_samples(part)
        if samples and samples.end > samples.stated_end + SLACK_BYTES:
            flaws.add(Flaw.UNDERSTATED)
        elif (samples and samples.stated_end > samples.end + SLACK_BYTES) or _stops_early(part):
            flaws.add(Flaw.CUT)
    return flaws


def parts_of(content: Content) -> list[Content]:
    """The WAV, FLAC or Ogg files that were joined to make this one. Mostly there is just one."""
    magic = content.at(0, 4)
    starts: Iterable[int] = ()
    if magic == b"OggS":
        starts = _ogg_links(content)
    elif magic == b"fLaC":
        starts = content.find_all(FLAC_START)
    elif magic == b"RIFF":
        chunks = CHUNK_FORMATS[magic].chunks(content, 12)
        if any(name == magic for name, _, _ in chunks):
            starts = content.find_all(WAV_START)
    borders = sorted({0, *islice(starts, MAX_PARTS), content.size})
    return [content.part(start, end) for start, end in pairwise(borders)]


def find_samples(content: Content) -> Samples | None:
    """Where the samples lie, or None for a kind of file that does not state it."""
    head = content.at(0, 1024)
    if head[:4] in CHUNK_FORMATS:
        return _in_chunks(content, CHUNK_FORMATS[head[:4]])
    if head[:4] == b".snd":
        start, size = int.from_bytes(head[4:8]), int.from_bytes(head[8:12])
        stated_end = content.size if _is_placeholder(size) else start + size
        return Samples(start, content.size, stated_end, "big")
    # "embedded-" marks compressed samples, whose size is not stated.
    if head[:4] == b"NIST" and head[8:15].strip().isdigit() and b"embedded-" not in head:
        start, factors = int(head[8:15]), dict(SPHERE_FIELD.findall(head)).values()
        if len(factors) == 3:
            return Samples(start, content.size, start + math.prod(map(int, factors)), "little")
    return None


def _in_chunks(content: Content, format: ChunkFormat) -> Samples | None:
    long_size = None
    for name, start, stated_end in format.chunks(content, format.first_chunk):
        if name == b"ds64":  # RF64 keeps its real lengths here
            long_size = int.from_bytes(content.at(start + 8, 8), "little")
        elif name == format.samples_chunk:
            if long_size is not None:
                stated_end = start + long_size
            if stated_end > content.size and _is_placeholder(stated_end - start):
                stated_end = content.size
            end = min(stated_end, content.size)
            if not _holds_no_audio(content, format, end):
                end = _start_of_metadata(content, format, end)
            return Samples(start + format.before_samples, end, stated_end, format.byte_order)
    return None


def _is_placeholder(size: int) -> bool:
    return size >= 2**62 or any(size in sizes for sizes in PLACEHOLDER_BYTES)


def _holds_no_audio(content: Content, format: ChunkFormat, offset: int) -> bool:
    """Whether all from `offset` on is chunks, tags, padding or another file."""
    for name, _, end in format.chunks(content, offset):
        if METADATA_CHUNK.match(name) or name == b"RIFF":
            return True
        if end <= content.size:
            offset = end
    if content.size - offset <= SLACK_BYTES or APPENDED_TAG.match(content.at(offset, SLACK_BYTES)):
        return True
    rest = range(offset, content.size, CHUNK_BYTES)
    return not any(content.at(start, CHUNK_BYTES).strip(b"\0") for start in rest)


def _start_of_metadata(content: Content, format: ChunkFormat, earliest: int) -> int:
    """Where the chunks that close the file begin, or else its end."""
    tail_start = max(earliest, content.size - CHUNK_BYTES)
    for offset in islice(content.find_all(METADATA_CHUNK, tail_start), MAX_CHUNKS):
        for _, _, end in format.chunks(content, offset):
            if 0 <= content.size - end < format.alignment:
                return offset
    return content.size


def _stops_early(content: Content) -> bool:
    """Whether an Ogg file lacks its closing page, or a WMA file is smaller than it states."""
    head = content.at(0, 1 << 16)
    if head.startswith(b"OggS"):
        tail_start = max(0, content.size - 2 * LONGEST_OGG_PAGE)
        page = max(content.find_all(OGG_PAGE, tail_start), default=content.size)
        is_whole = _page_end(content, page) <= content.size
        return not (is_whole and content.at(page + 5, 1)[0] & OGG_LAST_PAGE_FLAG)
    if head.startswith(ASF_START) and ASF_FILE_PROPERTIES in head:
        size_field = head.index(ASF_FILE_PROPERTIES) + 40
        return int.from_bytes(content.at(size_field, 8), "little") > content.size + SLACK_BYTES
    return False


def _ogg_links(content: Content) -> Iterator[int]:
    previous_end = None
    for offset in content.find_all(OGG_FIRST_PAGE):
        # First pages in a row open streams that play together, such as sound and video.
        if offset != previous_end:
            yield offset
        previous_end = _page_end(content, offset)


def _page_end(content: Content, page: int) -> int:
    segment_count = int.from_bytes(content.at(page + OGG_HEADER_BYTES - 1, 1))
    segment_sizes = content.at(page + OGG_HEADER_BYTES, segment_count)
    return page + OGG_HEADER_BYTES + segment_count + sum(segment_sizes)
