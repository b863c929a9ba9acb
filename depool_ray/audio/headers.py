"""What the header of a WAV, RF64, W64, AIFF, CAF, AU or SPHERE file says, against what is there.

Decoders trust these headers or quietly overrule them. Either way, audio can be lost unnoticed.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from depool_ray.audio.content import CHUNK_BYTES, Content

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
# Taggers append these to any kind of file.
APPENDED_TAG = re.compile(rb"ID3[\x02-\x04]\x00|APETAGEX|TAG.{125}\Z", re.DOTALL)
WAV_START = re.compile(rb"RIFF....WAVE", re.DOTALL)
SPHERE_FIELD = re.compile(rb"^(sample_count|sample_n_bytes|channel_count) -\w+ (\d{1,18})", re.M)


class Chunk(NamedTuple):
    """A chunk's name, and the offset and stated size of its body."""

    name: bytes
    start: int
    size: int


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

    def chunks(self, content: Content, offset: int) -> Iterator[Chunk]:
        """The chunks from `offset` on, for as long as the bytes look like chunks."""
        header_size = self.name_size + self.length_size
        for _ in range(MAX_CHUNKS):
            offset = self.after_padding(content, offset)
            header = content.at(offset, header_size)
            if len(header) < header_size or not CHUNK_NAME.match(header):
                return
            size = int.from_bytes(header[self.name_size :], self.byte_order)
            if self.length_includes_header:
                size = max(0, size - header_size)
            yield Chunk(header[:4], offset + header_size, size)
            offset += header_size + size

    def after_padding(self, content: Content, offset: int) -> int:
        """Where the next chunk starts. Some writers forget to pad."""
        if CHUNK_NAME.match(content.at(offset, 4)):
            return offset
        return offset + -offset % self.alignment


CHUNK_FORMATS = {
    b"RIFF": ChunkFormat(12, "little"),
    b"RF64": ChunkFormat(12, "little"),
    b"RIFX": ChunkFormat(12, "big"),
    b"riff": ChunkFormat(40, "little", 16, 8, alignment=8, length_includes_header=True),
    b"FORM": ChunkFormat(12, "big", samples_chunk=b"SSND", before_samples=8),
    b"caff": ChunkFormat(8, "big", length_size=8, alignment=1, before_samples=4),
}


@dataclass(frozen=True)
class Samples:
    """Where a file's samples lie, in bytes."""

    start: int
    end: int
    """Where they really end."""
    stated_end: int
    byte_order: ByteOrder

    @property
    def is_cut(self) -> bool:
        """Whether the file ends before its header says."""
        return self.stated_end > self.end + SLACK_BYTES

    @property
    def is_understated(self) -> bool:
        """Whether the samples go on past the length in the header."""
        return self.end > self.stated_end + SLACK_BYTES


def find_samples(content: Content) -> Samples | None:
    """Where the samples lie, or None for a kind of file that does not state it."""
    magic = content.at(0, 4)
    if magic in CHUNK_FORMATS:
        return _in_chunks(content, CHUNK_FORMATS[magic])
    if magic == b"NIST":
        return _in_sphere(content)
    if magic == b".snd":
        start = int.from_bytes(content.at(4, 4))
        size = int.from_bytes(content.at(8, 4))
        stated_end = content.size if _is_placeholder(size) else start + size
        return Samples(start, content.size, stated_end, "big")
    return None


def _in_sphere(content: Content) -> Samples | None:
    header = content.at(0, 1024)
    fields = dict(SPHERE_FIELD.findall(header))
    header_size = header[8:15].strip()
    if len(fields) < 3 or not header_size.isdigit() or b"embedded-" in header:
        return None  # "embedded-" marks compressed samples, whose size is not stated
    start = int(header_size)
    size = int(fields[b"sample_count"]) * int(fields[b"sample_n_bytes"])
    size *= int(fields[b"channel_count"])
    return Samples(start, content.size, start + size, "little")


def _in_chunks(content: Content, format: ChunkFormat) -> Samples | None:
    long_size = None
    for chunk in format.chunks(content, format.first_chunk):
        if chunk.name == b"ds64":  # RF64 keeps its real lengths here
            long_size = int.from_bytes(content.at(chunk.start + 8, 8), "little")
        if chunk.name != format.samples_chunk:
            continue
        size = chunk.size if long_size is None else long_size
        stated_end = chunk.start + size
        if stated_end > content.size and _is_placeholder(size):
            stated_end = content.size
        end = min(stated_end, content.size)
        if not _holds_no_audio(content, format, end):
            end = _start_of_metadata(content, format, end)
        return Samples(chunk.start + format.before_samples, end, stated_end, format.byte_order)
    return None


def _is_placeholder(size: int) -> bool:
    return size >= 2**62 or any(size in sizes for sizes in PLACEHOLDER_BYTES)


def _holds_no_audio(content: Content, format: ChunkFormat, offset: int) -> bool:
    """Whether all from `offset` on is chunks, tags, padding or another file."""
    for chunk in format.chunks(content, offset):
        if METADATA_CHUNK.match(chunk.name) or chunk.name == b"RIFF":
            return True
        if chunk.start + chunk.size > content.size:
            break
        offset = chunk.start + chunk.size
    if content.size - offset <= SLACK_BYTES:
        return True
    for padding in (0, 1):
        if APPENDED_TAG.match(content.at(offset + padding, SLACK_BYTES)):
            return True
    return content.is_zero_from(offset)


def _start_of_metadata(content: Content, format: ChunkFormat, earliest: int) -> int:
    """Where the chunks that close the file begin, or else its end."""
    tail_start = max(earliest, content.size - CHUNK_BYTES)
    candidates = content.part(tail_start, content.size).find_all(METADATA_CHUNK)
    for _, offset in zip(range(MAX_CHUNKS), candidates, strict=False):
        for chunk in format.chunks(content, tail_start + offset):
            if 0 <= content.size - (chunk.start + chunk.size) < format.alignment:
                return tail_start + offset
    return content.size


def is_followed_by_wav(content: Content) -> bool:
    """Whether another WAV file was appended to this one."""
    samples = find_samples(content)
    if samples is None or content.at(0, 4) != b"RIFF":
        return False
    chunks = CHUNK_FORMATS[b"RIFF"].chunks(content, samples.stated_end)
    return any(chunk.name == b"RIFF" for chunk in chunks)
