"""Sources in, stored features out. `load_extractor` goes by what an encoder reads."""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import groupby
from typing import Protocol

import numpy as np

from depool_ray.audio.decode import Undecodable, read_pieces
from depool_ray.audio.measure import load_measurements, measure, save_measurement
from depool_ray.audio.windows import Span, measured_spans, spans_key, uncut
from depool_ray.backbones.encoder import TRANSCRIBER, VOICE_MODEL
from depool_ray.backbones.spec import Extracted, Extraction, FeatureSpec, Source
from depool_ray.backbones.yardsticks.yardstick import HeardTurn
from depool_ray.screen import warn
from depool_ray.store.changes import ChangeGuard, FileChanged
from depool_ray.store.features import READERS, FeatureRef, FeatureStore

WRITERS = 4
# A turn up to this long, 19 MB, is held in memory. A longer one is decoded whenever it is read.
LONGEST_HELD_SECONDS = 300


class FeatureExtractor(Protocol):
    """A loaded model that turns sources into features."""

    def extract(
        self, sources: Sequence[Source], to_measure: Collection[FeatureRef] = ()
    ) -> Iterator[Extracted]:
        """Yield one result for each source, in the order in which they are finished.

        The audio of the sources in `to_measure` is also measured, while it is being decoded.
        """


def load_extractor(
    spec: FeatureSpec,
    device: str = "cpu",
    gpu_share: float = 1,
    decoders: int = 1,
    notify: Callable[[str], None] = warn,
) -> FeatureExtractor:
    """Load the spec's model onto the device. `decoders` threads will read audio for it.

    `notify` takes a line for the user, should a fast path on the GPU have to be dropped.
    """
    if spec.encoder.yardstick:
        return WholeExampleExtractor(spec.encoder.yardstick.compute, np.float32)
    if spec.encoder.family == TRANSCRIBER:
        from depool_ray.backbones.transcriber import Transcriber  # imports torch

        return WholeExampleExtractor(Transcriber(spec.encoder, device), np.uint8)
    if spec.encoder.family == VOICE_MODEL:
        from depool_ray.backbones.voice_model import VoiceModel  # imports torch

        return WholeExampleExtractor(VoiceModel(spec.encoder, device), np.float32)
    if spec.encoder.reads == "table":
        return TableExtractor()
    if spec.encoder.reads == "text":
        return TextExtractor(spec, device)
    from depool_ray.backbones.speech import SpeechExtractor  # imports torch

    return SpeechExtractor(spec, device, gpu_share, decoders, notify)


def extract_into(
    store: FeatureStore, extractor: FeatureExtractor, sources: Sequence[Source]
) -> Iterator[Extracted]:
    """Extract the sources, and yield each result once it is stored.

    Audio that the store has no measurement of is measured on the way.
    """
    as_recorded = [one for one in sources if one.spans and not one.spans[0].degradation]
    keys = {source.ref: _measurement_key(source) for source in as_recorded}
    measured = load_measurements(store, keys.values())
    unmeasured = {ref for ref, key in keys.items() if key not in measured}
    # Threads do the writing, so that the model does not wait for a disk or a bucket.
    writing: deque[Future[Extracted]] = deque()
    with ThreadPoolExecutor(WRITERS) as pool:
        for result in extractor.extract(sources, unmeasured):
            writing.append(pool.submit(store_result, store, result))
            while writing and (len(writing) > WRITERS or writing[0].done()):
                yield writing.popleft().result()
        for future in writing:
            yield future.result()


def read_or_missing(
    spec: FeatureSpec, sources: Sequence[Source], store: FeatureStore
) -> list[np.ndarray] | Extraction:
    """The small features of all the sources; or else those that are yet to be extracted."""
    with ThreadPoolExecutor(READERS) as pool:
        stored = list(pool.map(lambda source: store.read(source.ref), sources))
    missing = {one.ref: one for one, rows in zip(sources, stored, strict=True) if rows is None}
    return Extraction(spec, missing) if missing else [rows for rows in stored if rows is not None]


def measure_into(store: FeatureStore, examples: Iterable[Sequence[Span]]) -> bool:
    """Measure each example's spans and store the result, without extracting any features.

    Gives False if a recording did not decode or has changed: the grid needs planning again.
    """
    guard = ChangeGuard()
    all_measured = True
    for spans in examples:
        try:
            with _unchanged(guard, spans):
                measurement = measure(measured_spans(spans))
            save_measurement(store, spans_key(measured_spans(spans)), measurement)
        except Undecodable as failure:
            store.mark_undecodable(failure.span.digest, failure.cause)
            all_measured = False
        except FileChanged:
            all_measured = False
    return all_measured


@contextmanager
def _unchanged(guard: ChangeGuard, spans: Sequence[Span]) -> Iterator[None]:
    """Raise FileChanged unless the spans' recordings are, throughout, those that were planned."""
    with ExitStack() as stack:
        for audio, digest in {span.audio: span.digest for span in spans}.items():
            stack.enter_context(guard.unchanged(audio, digest))
        yield


def store_result(store: FeatureStore, result: Extracted) -> Extracted:
    """Store an example's measurement and features, or else which recordings do not decode."""
    for failure in result.failures:
        if isinstance(failure, Undecodable):
            store.mark_undecodable(failure.span.digest, failure.cause)
    if result.measurement is not None:
        save_measurement(store, _measurement_key(result.source), result.measurement)
    if result.features is not None:
        store.write(result.source.ref, result.features, **result.note)
    return result


def _measurement_key(source: Source) -> str:
    return spans_key(measured_spans(source.spans))


class WholeExampleExtractor:
    """Gives a yardstick, or the transcriber, each example's whole turns and its text."""

    def __init__(
        self, compute: Callable[[Iterable[HeardTurn], str], np.ndarray], dtype: type
    ) -> None:
        self.compute = compute
        self.dtype = dtype
        self.guard = ChangeGuard()

    def extract(
        self, sources: Sequence[Source], to_measure: Collection[FeatureRef] = ()
    ) -> Iterator[Extracted]:
        """Yield `[1, 1, columns]` for each source."""
        for source in sources:
            try:
                yield self._extract(source, source.ref in to_measure)
            except (Undecodable, FileChanged) as failure:
                yield Extracted(source, None, failures=(failure,))

    def _extract(self, source: Source, measured: bool) -> Extracted:
        with _unchanged(self.guard, source.spans):
            values = self.compute(_heard_turns(source), source.text)
            measurement = measure(measured_spans(source.spans)) if measured else None
        features: np.ndarray = np.atleast_2d(values)[None].astype(self.dtype)
        return Extracted(source, features, measurement=measurement)


def _heard_turns(source: Source) -> Iterator[HeardTurn]:
    for span, blocks in _with_blocks(uncut(source.spans)):
        others = [other for other in source.other_spans if other.digest == span.digest]
        yield HeardTurn(span, blocks, others)


def _with_blocks(spans: Sequence[Span]) -> Iterator[tuple[Span, Iterable[np.ndarray]]]:
    for are_long, turns in groupby(spans, lambda span: span.seconds > LONGEST_HELD_SECONDS):
        if are_long:
            yield from ((span, _LongTurn(span)) for span in turns)
            continue
        # Short turns are read together, since some formats decode only from their start. They are
        # told apart by identity, since a manifest may list one turn twice.
        for _, group in groupby(read_pieces(turns), lambda piece: id(piece.span)):
            pieces = [(piece.span, piece.samples) for piece in group]
            yield pieces[0][0], [samples for _, samples in pieces]


@dataclass(frozen=True)
class _LongTurn:
    span: Span

    def __iter__(self) -> Iterator[np.ndarray]:
        return (piece.samples for piece in read_pieces([self.span]))


class TextExtractor:
    """Gives the states of each text's tokens, and notes whether the text was `cut`."""

    def __init__(self, spec: FeatureSpec, device: str) -> None:
        from depool_ray.backbones.embedder import TextEmbedder  # imports torch

        self.embedder = TextEmbedder(
            spec.encoder, spec.max_tokens, spec.precision, device, spec.fp32_stages
        )
        self.gives_the_mean = spec.max_tokens is None

    def extract(
        self, sources: Sequence[Source], to_measure: Collection[FeatureRef] = ()
    ) -> Iterator[Extracted]:
        """Yield `[1, tokens, dim]` for each source, or its mean as `[1, 1, dim]`."""
        for source in sources:
            if self.gives_the_mean:
                yield Extracted(source, self.embedder.mean(source.text))
            else:
                states, cut = self.embedder(source.text)
                yield Extracted(source, states, {"cut": cut})


class TableExtractor:
    """Takes features that were made elsewhere as they are. Each row stands for a clip."""

    def extract(
        self, sources: Sequence[Source], to_measure: Collection[FeatureRef] = ()
    ) -> Iterator[Extracted]:
        """Yield `[1, rows, columns]` for each source."""
        for source in sources:
            assert source.rows is not None
            yield Extracted(source, source.rows[None])
