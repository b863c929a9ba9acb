"""Checksummed files, so that a truncated or altered one is noticed and made again.

A sealed array is an ordinary .npy file followed by a JSON note, the note's length and a digest of
all that came before. A sealed record is a JSON object that holds the digest of its content.
"""

import io
import json
import os
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
import xxhash

from depool_ray.keys import key_of
from depool_ray.store.location import CHUNK_BYTES, Location

LENGTH_BYTES, DIGEST_BYTES = 4, 16


class Damaged(Exception):
    """A stored file is missing, truncated or altered."""


def write_array(location: Location, array: np.ndarray, note: dict[str, Any]) -> None:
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
    digest = xxhash.xxh3_128()
    remaining = file.seek(0, os.SEEK_END) - DIGEST_BYTES
    file.seek(0)
    while remaining > 0 and (chunk := file.read(min(remaining, CHUNK_BYTES))):
        digest.update(chunk)
        remaining -= len(chunk)
    if file.read() != digest.digest():
        raise Damaged("the checksum does not match")


def map_array(path: str) -> tuple[np.ndarray, dict[str, Any]]:
    """A verified file's array and note. Processes that map one file share its memory."""
    with open(path, "rb") as file:
        file.seek(-LENGTH_BYTES - DIGEST_BYTES, os.SEEK_END)
        length = int.from_bytes(file.read(LENGTH_BYTES), "little")
        file.seek(-LENGTH_BYTES - length, os.SEEK_CUR)
        note = json.loads(file.read(length))
    # Copy-on-write, since torch refuses read-only memory. Nothing writes to it.
    return np.load(path, mmap_mode="c"), note


def write_record(location: Location, content: dict[str, Any]) -> None:
    record = {"digest": key_of(content), "content": content}
    location.write(json.dumps(record, separators=(",", ":")).encode())


def read_record(location: Location) -> dict[str, Any]:
    try:
        record = json.loads(location.read())
        if record["digest"] == key_of(record["content"]):
            return record["content"]
    except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
        raise Damaged(str(location)) from error
    raise Damaged(str(location))


def file_digest(location: Location) -> str:
    def digest(chunks: Iterator[bytes]) -> str:
        state = xxhash.xxh3_128()
        for chunk in chunks:
            state.update(chunk)
        return state.hexdigest()

    return location.scan(digest)
