"""Speakers in, features out: decoding runs ahead of the model, and batches fill across speakers."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby, islice
from typing import TypeVar

import numpy as np

from depool_ray.audio.decode import Undecodable, read_clips
from depool_ray.audio.windows import Span
from depool_ray.backbones.embedder import SpeechEmbedder

T = TypeVar("T")
Piece = tuple[int, np.ndarray | Undecodable]
"""A speaker's position, and some of their clips or the reason that they stop short."""


def embed_speakers(
    embedder: SpeechEmbedder, speakers: Sequence[Sequence[Span]], decoders: int = 1
) -> Iterator[tuple[int, np.ndarray | Undecodable]]:
    """Each speaker's position and `[layers, clips, dim]`, or their recordings that failed."""
    recordings = (
        _decode(position, list(spans))
        for position, speaker in enumerate(speakers)
        for _, spans in groupby(speaker, lambda span: span.audio)
    )
    current, filled, features = -1, 0, np.empty((0, 0, 0))
    for batch in _ahead([_batches(_ahead(recordings, decoders), embedder)], 1):
        blocks = [block for _, block in batch if isinstance(block, np.ndarray)]
        rows = embedder(np.concatenate(blocks)) if blocks else np.empty((0, 0, 0))
        for position, block in batch:
            if isinstance(block, Undecodable):
                yield position, block
                continue
            if position != current:
                clips = sum(span.clips for span in speakers[position])
                current, filled = position, 0
                features = np.empty((rows.shape[1], clips, rows.shape[2]), np.float32)
            features[:, filled : filled + len(block)] = rows[: len(block)].swapaxes(0, 1)
            filled, rows = filled + len(block), rows[len(block) :]
            if filled == features.shape[1]:
                yield position, features


def _decode(position: int, spans: list[Span]) -> Iterator[Piece]:
    try:
        for block in read_clips(spans):
            yield position, block
    except Undecodable as error:
        yield position, error


def _batches(pieces: Iterable[Piece], embedder: SpeechEmbedder) -> Iterator[list[Piece]]:
    batch: list[Piece] = []
    room = embedder.batch
    for position, block in pieces:
        if isinstance(block, Undecodable):
            batch.append((position, block))
            continue
        while len(block):
            taken, block = block[:room], block[room:]
            batch.append((position, taken))
            room -= len(taken)
            if room == 0:
                yield batch
                batch, room = [], embedder.batch
    if batch:
        yield batch


def _ahead(streams: Iterable[Iterator[T]], threads: int) -> Iterator[T]:
    """The streams' items in order, with the next of up to `threads` streams made meanwhile."""
    streams = iter(streams)
    with ThreadPoolExecutor(threads) as pool:
        pending = deque((s, pool.submit(next, s, None)) for s in islice(streams, threads))
        while pending:
            stream, future = pending.popleft()
            if (item := future.result()) is None:
                pending.extend((s, pool.submit(next, s, None)) for s in islice(streams, 1))
            else:
                pending.appendleft((stream, pool.submit(next, stream, None)))
                yield item
