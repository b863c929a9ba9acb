"""The actor that turns blocks of examples into stored features."""

import math
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import groupby

import numpy as np
import ray

from depool_ray.audio.held import decoding_once
from depool_ray.audio.windows import Span
from depool_ray.backbones.extraction import (
    FeatureExtractor,
    extract_into,
    load_extractor,
    measure_into,
    store_result,
)
from depool_ray.backbones.spec import Extracted, Extraction, FeatureSpec, Source
from depool_ray.cluster.sizing import Request
from depool_ray.cluster.worker import TRIES, WorkerContext, free_memory
from depool_ray.errors import BadInput, Unavailable, describe
from depool_ray.store.changes import FileChanged
from depool_ray.store.features import FeatureRef
from depool_ray.store.location import Location

FATAL_ERRORS = (BadInput, Unavailable)

Block = list[Extraction]
"""Some examples, for each of the models that a worker holds at one time."""


@dataclass
class BlockReport:
    """What a worker tells the driver about one model's part of a block."""

    model: str
    """The key of its spec."""
    units: int
    stored: set[FeatureRef] = field(default_factory=set)
    changed: set[Location] = field(default_factory=set)
    """Recordings that are no longer the files that were planned."""
    given_up: dict[str, str] = field(default_factory=dict)
    """Why the worker failed every time on each of these recordings, by digest."""
    failure: str | None = None
    """Why this model cannot go on."""
    fatal: Exception | None = None
    """Why the whole job cannot go on."""

    def add(self, result: Extracted) -> None:
        """Enter an example whose result has been stored."""
        if result.features is not None:
            self.stored.add(result.source.ref)
        for failure in result.failures:
            if isinstance(failure, FileChanged):
                self.changed.add(failure.location)


class GaveUp(Exception):
    """A piece of work has killed its worker too often to be tried again."""


class Extractor:
    """Extracts and stores the features of each block that Ray Data hands it.

    Ray retries a crashed block without limit. So a second try goes one recording at a time, tells
    the ledger of each, and leaves out any recording that has killed three workers.
    """

    def __init__(self, context: WorkerContext, request: Request) -> None:
        self.context = context
        self.request = request
        # Models load with their first block: an error here would end the job without a cause.
        self.models: dict[str, FeatureExtractor] = {}

    def __call__(self, batch: dict[str, np.ndarray]) -> dict[str, list[bytes]]:
        """Turn pickled blocks into pickled reports."""
        reports = [report for block in batch["block"] for report in self.run(pickle.loads(block))]
        return {"report": [pickle.dumps(report) for report in reports]}

    def run(self, block: Block) -> list[BlockReport]:
        """Pass the block's examples through each of its models, and drop any other model."""
        if not self.models.keys() <= {part.key for part in block}:
            self.models.clear()
            free_memory()
        spans = []
        # A lone network reads each turn once, and is quicker if it need not wait for them all.
        if len(block) > 1 or block[0].encoder.takes_whole_examples:
            spans = [span for part in block for one in part.sources.values() for span in one.spans]
        with decoding_once(spans):
            return [
                self._run(part.spec, [*part.sources.values()]) for part in block if part.sources
            ]

    def _run(self, spec: FeatureSpec, sources: list[Source]) -> BlockReport:
        self.spec = spec
        report = BlockReport(spec.key, sum(source.units for source in sources))
        block = "/".join(sources[0].ref)
        report.failure = self.context.why_hopeless(spec.key) if self.request.gpus else None
        if report.failure:
            return report
        try:
            model = self._loaded_model(spec, block)
            attempt = self._begin(f"{self.context.id}/{block}")
            if attempt > (TRIES + 1) * (1 + _count_recordings(sources)):
                raise GaveUp("it killed its worker every time")  # and not in any one recording
            if attempt > 1 or not self._store_together(model, sources, report):
                for source in sources:
                    self._store_alone(model, source, report)
            self._end(f"{self.context.id}/{block}")
            if not report.given_up:
                self.context.ledger.note_success.remote(spec.key)
        except FATAL_ERRORS as error:
            report.fatal = error
        except Exception as error:
            report.failure = _cause(error)
        return report

    def _loaded_model(self, spec: FeatureSpec, block: str) -> FeatureExtractor:
        if spec.key not in self.models:
            with self._counting_crashes(f"load/{block}"):
                device = self.context.enter(self.request)
                decoders, notify = math.ceil(self.request.cpus), self.context.ledger.notify.remote
                model = load_extractor(spec, device, self.request.gpus, decoders, notify)
                self.models[spec.key] = model
        return self.models[spec.key]

    def _store_together(
        self, model: FeatureExtractor, sources: list[Source], report: BlockReport
    ) -> bool:
        """Store the block in one pass. Gives False after an error that is yet to be traced."""
        try:
            for result in extract_into(self.context.store, model, sources):
                report.add(result)
        except FATAL_ERRORS:
            raise
        except Exception as error:
            self.context.end_if_device_is_lost(error, self.spec.key, sources[0].ref.source)
            return False
        return True

    def _store_alone(self, model: FeatureExtractor, source: Source, report: BlockReport) -> None:
        """Store one example, a recording at a time, so that a crash can be laid to one of them."""
        store = self.context.store
        if store.file(source.ref).stamp():
            report.stored.add(source.ref)
            return
        if not source.spans:
            for result in extract_into(store, model, [source]):
                report.add(result)
            return

        parts = []
        for _, spans in groupby(source.spans, lambda span: span.audio):
            parts.append(self._extract_recording(model, source, tuple(spans), report))
        extracted = [part for part in parts if part is not None]
        if len(extracted) < len(parts):
            return
        if self.spec.encoder.takes_whole_examples:
            for result in extract_into(store, model, [source]):
                report.add(result)
        else:
            measure_into(store, [source.spans])
            store.write(source.ref, np.concatenate(extracted, axis=1))
            report.stored.add(source.ref)

    def _extract_recording(
        self, model: FeatureExtractor, source: Source, spans: tuple[Span, ...], report: BlockReport
    ) -> np.ndarray | None:
        """The features of these spans of one recording, or None if it failed."""
        digest = spans[0].digest
        try:
            with self._counting_crashes(f"{self.spec.key}/{digest}"), self._on_the_card(digest):
                (result,) = model.extract([replace(source, spans=spans)])
        except FATAL_ERRORS:
            raise
        except Exception as error:
            report.given_up[digest] = f"given up in '{self.spec.encoder.name}': {_cause(error)}"
            return None
        if result.failures:
            store_result(self.context.store, result)
            report.add(result)
        return result.features

    @contextmanager
    def _counting_crashes(self, name: str) -> Iterator[None]:
        """Raise GaveUp if workers have begun this work, and never ended it, too many times."""
        if self._begin(name) > TRIES:
            raise GaveUp(f"it killed its worker {TRIES} times")
        try:
            yield
        finally:
            self._end(name)

    @contextmanager
    def _on_the_card(self, piece: str) -> Iterator[None]:
        """End the worker at a CUDA error, before the ledger is told that the work has ended."""
        try:
            yield
        except Exception as error:
            self.context.end_if_device_is_lost(error, self.spec.key, piece)
            raise

    def _begin(self, name: str) -> int:
        """Tell the ledger that this work begins. Gives the number of the attempt, from 1."""
        return ray.get(self.context.ledger.attempt.remote(name))

    def _end(self, name: str) -> None:
        ray.get(self.context.ledger.survived.remote(name))


def _count_recordings(sources: list[Source]) -> int:
    """A source without audio counts as one."""
    total = 0
    for source in sources:
        total += max(1, len({span.digest for span in source.spans}))
    return total


def _cause(error: Exception) -> str:
    return str(error) if isinstance(error, GaveUp) else describe(error)
