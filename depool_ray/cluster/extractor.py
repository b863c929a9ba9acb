"""The actor that holds one frozen model, and turns blocks of speakers into stored features."""

import math
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import numpy as np
import ray

from depool_ray.audio.decode import Undecodable
from depool_ray.audio.windows import Span
from depool_ray.cluster.sizing import Request
from depool_ray.cluster.worker import TRIES, WorkerContext, end_if_device_is_lost
from depool_ray.errors import BadInput, StorageUnavailable, describe
from depool_ray.plan.expand import Extraction, Source
from depool_ray.store.features import FeatureRef


@dataclass
class BlockReport:
    units: int
    stored: list[FeatureRef] = field(default_factory=list)
    given_up: dict[str, str] = field(default_factory=dict)
    """Recordings, by digest, on which the worker failed every time."""
    failure: str | None = None
    """Why this model cannot go on."""
    fatal: Exception | None = None
    """Why nothing can."""


class GaveUp(Exception):
    pass


def _cause(error: Exception) -> str:
    return str(error) if isinstance(error, GaveUp) else describe(error)


class Extractor:
    """Ray retries a crashed block without limit. So a second try goes one recording at a time,
    telling the ledger of each, and leaves out any that has killed three workers."""

    def __init__(self, site: WorkerContext, extraction: Extraction, request: Request) -> None:
        # The model loads with the first block: an error here would end the job without a cause.
        self.site, self.extraction, self.request = site, extraction, request
        self.embedder: Any = None

    def __call__(self, batch: dict[str, np.ndarray]) -> dict[str, list[bytes]]:
        return {
            "report": [pickle.dumps(self._run(pickle.loads(block))) for block in batch["block"]]
        }

    def _run(self, sources: list[Source]) -> BlockReport:
        report = BlockReport(sum(source.units for source in sources))
        block = "/".join(sources[0].ref)
        try:
            if self.embedder is None:
                with self._watched(f"load/{block}"):
                    self._load()
            attempt = ray.get(self.site.ledger.attempt.remote(f"{self.site.id}/{block}"))
            recordings = sum(len({span.digest for span in s.spans}) or 1 for s in sources)
            if attempt > (TRIES + 1) * (1 + recordings):  # it dies outside any one recording
                raise GaveUp("it killed its worker every time")
            if attempt > 1 or not self._store_together(sources, report):
                for source in sources:
                    self._store_alone(source, report)
            ray.get(self.site.ledger.survived.remote(f"{self.site.id}/{block}"))
        except (BadInput, StorageUnavailable) as error:
            report.fatal = error
        except Exception as error:
            report.failure = _cause(error)
        return report

    def _load(self) -> None:
        from depool_ray.backbones.embedder import SpeechEmbedder, TextEmbedder

        job, device = self.extraction, self.site.enter(self.request)
        if job.encoder.kind == "text":
            self.embedder = TextEmbedder(job.encoder, job.max_tokens, job.precision, device)
        else:
            self.embedder = SpeechEmbedder(job.encoder, job.precision, device, self.request.gpus)

    def _store_together(self, sources: list[Source], report: BlockReport) -> bool:
        """Whether it went without an error that has to be traced to a recording."""
        from depool_ray.backbones.stream import embed_speakers

        if self.extraction.encoder.kind == "text":
            return False
        speakers = [source.spans for source in sources]
        try:
            for position, result in embed_speakers(
                self.embedder, speakers, math.ceil(self.request.cpus)
            ):
                if isinstance(result, Undecodable):
                    self.site.store.mark_undecodable(result.span.digest, result.cause)
                else:
                    self._write(sources[position], result, report)
        except (BadInput, StorageUnavailable):
            raise
        except Exception as error:
            end_if_device_is_lost(error)
            return False
        return True

    def _store_alone(self, source: Source, report: BlockReport) -> None:
        if self.site.store.file(source.ref).stamp():
            report.stored.append(source.ref)
        elif source.text:
            states, cut = self.embedder(source.text)
            self._write(source, states, report, cut=cut)
        else:
            recordings = groupby(source.spans, lambda span: span.digest)
            parts = [self._embed_recording(list(spans), report) for _, spans in recordings]
            if len(whole := [part for part in parts if part is not None]) == len(parts):
                self._write(source, np.concatenate(whole, axis=1), report)

    def _embed_recording(self, spans: list[Span], report: BlockReport) -> np.ndarray | None:
        from depool_ray.backbones.stream import embed_speakers

        digest, name = spans[0].digest, self.extraction.encoder.name
        try:
            with self._watched(f"{self.extraction.key}/{digest}"):
                (_, result), *_ = embed_speakers(self.embedder, [spans])
        except (BadInput, StorageUnavailable):
            raise
        except Exception as error:
            end_if_device_is_lost(error)
            report.given_up[digest] = f"given up in '{name}': {_cause(error)}"
            return None
        if isinstance(result, Undecodable):
            self.site.store.mark_undecodable(digest, result.cause)
            return None
        return result

    def _write(
        self, source: Source, features: np.ndarray, report: BlockReport, **note: Any
    ) -> None:
        self.site.store.write(source.ref, features, **note)
        report.stored.append(source.ref)

    @contextmanager
    def _watched(self, name: str) -> Iterator[None]:
        if ray.get(self.site.ledger.attempt.remote(name)) > TRIES:
            raise GaveUp(f"it killed its worker {TRIES} times")
        try:
            yield
        finally:
            ray.get(self.site.ledger.survived.remote(name))
