"""Recordings in, features out: decoding runs ahead of the model, and batches fill across examples.

Padding would change a clip's features, so a batch only ever holds clips of one length.
"""

from collections import defaultdict
from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

import numpy as np
from torch import Tensor

from depool_ray.audio.decode import Undecodable, read_clips
from depool_ray.audio.measure import Measurement, Meter
from depool_ray.audio.windows import Span
from depool_ray.backbones.embedder import SpeechEmbedder
from depool_ray.backbones.fast.extraction import Notify, prefetched
from depool_ray.backbones.spec import Extracted, FeatureSpec, Source
from depool_ray.store.changes import ChangeGuard, FileChanged
from depool_ray.store.features import FeatureRef

# Each decoder runs this many blocks ahead. A block is at most 32 clips, or 6 MB at 3 s.
BLOCKS_AHEAD = 16
# Half a second of work for a fast card, which covers the measuring of one example.
BATCHES_AHEAD = 8
# Clips wait for others of their length until this many batches' worth are waiting in all.
WAITING_BATCHES = 4


@dataclass(eq=False)
class _Progress:
    """One example on its way through the model."""

    source: Source
    features: np.ndarray | None = None
    embedded_clips: int = 0
    failures: list[Undecodable | FileChanged] = field(default_factory=list)
    measurement: Measurement | None = None


class _Clips(NamedTuple):
    """Consecutive clips of one example, `[clips, samples]`, from its clip number `first`."""

    example: _Progress
    first: int
    samples: np.ndarray


class _Batch(NamedTuple):
    """Clips of one length for the model, and the examples whose decoding has ended before it."""

    parts: list[_Clips]
    samples: Tensor | None
    decoded: list[_Progress]


class _Result(NamedTuple):
    """A batch after the model, with `rows[clips, layers, dim]` in place of its samples."""

    parts: list[_Clips]
    rows: np.ndarray | None
    decoded: list[_Progress]


class SpeechExtractor:
    """Extracts features from audio, with `decoders` examples being decoded at once."""

    def __init__(
        self, spec: FeatureSpec, device: str, gpu_share: float, decoders: int, notify: Notify
    ) -> None:
        self.embedder = SpeechEmbedder(
            spec.encoder, spec.precision, device, gpu_share, notify, spec.fp32_stages
        )
        self.normalize = spec.encoder.normalize
        self.decoders = decoders
        self.guard = ChangeGuard()

    def extract(
        self, sources: Sequence[Source], to_measure: Collection[FeatureRef] = ()
    ) -> Iterator[Extracted]:
        """Yield each source's result as it is finished, and measure those in `to_measure`."""
        streams = (self._decode(source, source.ref in to_measure) for source in sources)
        batches = self._batches(prefetched(streams, self.decoders, BLOCKS_AHEAD))
        embedded = self._embedded(prefetched([batches], threads=1, depth=BATCHES_AHEAD))
        if self.embedder.device.type == "cuda":  # the card goes on while its results are shared out
            embedded = prefetched([embedded], threads=1, depth=BATCHES_AHEAD)
        decoded: list[_Progress] = []
        with closing(embedded):
            for result in embedded:
                decoded += result.decoded
                if result.rows is not None:
                    _share_out(result.rows, result.parts)
                yield from _take_finished(decoded)

    def _embedded(self, batches: Generator[_Batch, None, None]) -> Generator[_Result, None, None]:
        """Pass each batch through the model. Examples that are complete do not wait for that."""
        with closing(batches):
            for batch in batches:
                yield _Result([], None, batch.decoded)
                if batch.samples is not None:
                    yield _Result(batch.parts, self.embedder(batch.samples), [])

    def _decode(self, source: Source, measured: bool) -> Generator[_Clips | _Progress, None, None]:
        """Yield the example's clips, and then the example itself, to say that there are no more."""
        example = _Progress(source)
        meter = Meter() if measured else None
        first = 0
        for _, spans in groupby(source.spans, lambda span: span.audio):
            try:
                for block in self._read_recording(list(spans), meter):
                    # After a failure the rest is still decoded, to find all bad recordings at once.
                    if not example.failures:
                        yield _Clips(example, first, block)
                    first += len(block)
            except (Undecodable, FileChanged) as failure:
                example.failures.append(failure)
        if meter and not example.failures:
            example.measurement = meter.result()
        yield example

    def _read_recording(self, spans: list[Span], meter: Meter | None) -> Iterator[np.ndarray]:
        with self.guard.unchanged(spans[0].audio, spans[0].digest):
            yield from read_clips(spans, self.normalize, meter.add if meter else None)

    def _batches(
        self, items: Generator[_Clips | _Progress, None, None]
    ) -> Generator[_Batch, None, None]:
        """Sort clips by length into full batches. What is left over goes in smaller ones."""
        waiting: dict[int, list[_Clips]] = defaultdict(list)
        decoded: list[_Progress] = []
        with closing(items):
            for item in items:
                if isinstance(item, _Progress):
                    decoded.append(item)
                    continue
                for parts in self._add_clips(waiting, item):
                    yield self._joined(parts, decoded)
                    decoded = []
        yield _Batch([], None, decoded)
        for parts in waiting.values():
            yield self._joined(parts, [])

    def _add_clips(self, waiting: dict[int, list[_Clips]], clips: _Clips) -> Iterator[list[_Clips]]:
        """Add the clips to those of their length, and yield the parts of each batch that is due."""
        example, first, samples = clips
        length = samples.shape[1]
        while len(samples):
            room = max(1, self.embedder.batch_at(length) - _count(waiting[length]))
            waiting[length].append(_Clips(example, first, samples[:room]))
            if len(samples) >= room:
                yield waiting.pop(length)
            first += room
            samples = samples[room:]
        while sum(map(_count, waiting.values())) > WAITING_BATCHES * self.embedder.batch:
            # The shortest go first, so that full-length clips still fill their batch.
            yield waiting.pop(min(waiting))

    def _joined(self, parts: list[_Clips], decoded: list[_Progress]) -> _Batch:
        return _Batch(parts, self.embedder.prepare([part.samples for part in parts]), decoded)


def _take_finished(decoded: list[_Progress]) -> Iterator[Extracted]:
    """Remove the examples that need no more from the model, and yield their results."""
    for example in list(decoded):
        if example.failures:
            decoded.remove(example)
            yield Extracted(example.source, None, failures=tuple(example.failures))
        elif example.embedded_clips == example.source.units:
            decoded.remove(example)
            yield Extracted(example.source, example.features, measurement=example.measurement)


def _count(parts: Iterable[_Clips]) -> int:
    return sum(len(part.samples) for part in parts)


def _share_out(rows: np.ndarray, parts: list[_Clips]) -> None:
    """Put a batch's `[clips, layers, dim]` into each example's `[layers, clips, dim]`."""
    _, layers, dim = rows.shape
    for example, first, samples in parts:
        if example.features is None:
            example.features = np.empty((layers, example.source.units, dim), np.float32)
        count = len(samples)
        example.features[:, first : first + count] = rows[:count].swapaxes(0, 1)
        example.embedded_clips += count
        rows = rows[count:]
