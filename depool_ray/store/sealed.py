"""Checksummed files, so that a truncated or altered one is noticed and made again.

A sealed array is an ordinary .npy file followed by a JSON note, the note's length and a digest of
all that came before. A sealed record is a JSON object that holds the digest of its content.
"""

import io
import json
import os
from collections.abc import Iterator
from typing import Any, BinaryIO, TypedDict

import numpy as np
import xxhash

from depool_ray.keys import key_of
from depool_ray.store.location import CHUNK_BYTES, Location

LENGTH_BYTES = 4
DIGEST_BYTES = 16
MAX_NOTE_BYTES = 4096


class FileNote(TypedDict, total=False):
    """What a feature file says of itself. `model` and `source` are the keys that name it."""

    format: int
    model: str
    source: str
    cut: bool
    """For a text, whether it was longer than the limit on tokens."""


class Damaged(Exception):
    """A stored file is missing, truncated or altered."""


def write_array(location: Location, array: np.ndarray, note: FileNote) -> None:
    """Write the array as a .npy file, followed by the note and the checksum."""
    array = np.ascontiguousarray(array)
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, np.lib.format.header_data_from_array_1_0(array))
    encoded = json.dumps(note).encode()
    length = len(encoded).to_bytes(LENGTH_BYTES, "little")
    parts = (header.getvalue(), array.data.cast("B"), encoded, length)
    digest = xxhash.xxh3_128()
    for part in parts:
        digest.update(part)
    location.write(*parts, digest.digest())


def verify_array(file: BinaryIO) -> None:
    """Read the whole file, and raise Damaged unless it matches its checksum."""
    digest = xxhash.xxh3_128()
    remaining = file.seek(0, os.SEEK_END) - DIGEST_BYTES
    file.seek(0)
    while remaining > 0:
        chunk = file.read(min(remaining, CHUNK_BYTES))
        if not chunk:
            break
        digest.update(chunk)
        remaining -= len(chunk)
    if file.read() != digest.digest():
        raise Damaged("the checksum does not match")


def read_note(file: BinaryIO) -> FileNote:
    """The note at the end of a sealed array. Raises Damaged if the file has none."""
    size = file.seek(0, os.SEEK_END)
    file.seek(max(0, size - MAX_NOTE_BYTES))
    tail = file.read()[:-DIGEST_BYTES]
    length = int.from_bytes(tail[-LENGTH_BYTES:], "little")
    try:
        note: FileNote = json.loads(tail[-LENGTH_BYTES - length : -LENGTH_BYTES])
    except ValueError as error:
        raise Damaged("it has no note") from error
    if not isinstance(note, dict):
        raise Damaged("it has no note")
    return note


def map_array(path: str) -> tuple[np.ndarray, FileNote]:
    """A verified file's array and note. Processes that map one file share its memory."""
    with open(path, "rb") as file:
        note = read_note(file)
    # Copy-on-write, since torch refuses read-only memory. Nothing writes to it.
    return np.load(path, mmap_mode="c"), note


def write_record(location: Location, content: dict[str, Any]) -> None:
    """Write `content` as JSON, together with its digest."""
    record = {"digest": key_of(content), "content": content}
    location.write(json.dumps(record, separators=(",", ":")).encode())


def read_record(location: Location) -> dict[str, Any]:
    """The content of a sealed record. Raises Damaged if it is missing or was altered."""
    try:
        record = json.loads(location.read())
        if record["digest"] == key_of(record["content"]):
            return record["content"]
    except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
        raise Damaged(str(location)) from error
    raise Damaged(str(location))


def file_digest(location: Location) -> str:
    """The digest of a file's whole content."""

    def digest(chunks: Iterator[bytes]) -> str:
        state = xxhash.xxh3_128()
        for chunk in chunks:
            state.update(chunk)
        return state.hexdigest()

    return location.scan(digest)
