"""Extraction with Ray Data: blocks of examples stream through a pool of actors.

A thread of the driver runs one pool after another, so that trials can run meanwhile.
"""

import pickle
import threading
import time
from collections.abc import Generator, Iterable
from contextlib import closing
from dataclasses import replace

import ray.data
from rich.progress import Progress

from depool_ray.backbones.spec import Extraction
from depool_ray.cluster.blocks import into_blocks
from depool_ray.cluster.extractor import BlockReport, Extractor
from depool_ray.cluster.monitor import ClusterMonitor
from depool_ray.cluster.nodes import Requests
from depool_ray.cluster.ray_internals import stop_dataset
from depool_ray.cluster.sizing import Request
from depool_ray.cluster.worker import WorkerContext
from depool_ray.plan.work import WorkSummary
from depool_ray.screen import Bar, warn
from depool_ray.store.location import Location
from depool_ray.training.trial import Inputs

# Ray Data's default policy asks for one worker more than it has, whatever its limits. This one
# keeps to them.
BOUNDED_AUTOSCALING = {"RAY_DATA_CLUSTER_AUTOSCALER": "V2"}
# Past this many recordings, the fault is taken to be the model's.
MAX_GIVEN_UP = 5
MAX_AUDIO_LANDMARKS = 20
STOP_SECONDS = 15


class Pool:
    """The actors that extract these models' features.

    Only descriptions of work pass through Ray. Actors read audio and write features themselves.
    The pool starts with `start_with` actors, and grows to `request.workers`.
    """

    def __init__(
        self,
        context: WorkerContext,
        extractions: list[Extraction],
        request: Request,
        start_with: int,
    ) -> None:
        rows = [{"block": pickle.dumps(block)} for block in into_blocks(extractions, request)]
        workers = min(request.workers, len(rows))
        source = ray.data.from_items(rows, override_num_blocks=len(rows))

        settings = source.context
        settings.enable_progress_bars = False
        settings.enable_operator_progress_bars = False
        settings.print_on_execution_start = False
        settings.execution_no_progress_timeout_s = -1  # a spot node may be long in coming
        settings.op_resource_reservation_enabled = False  # with one stage, none needs shielding
        settings.actor_init_retry_on_errors = True
        # The pool's size does not bound the nodes that Ray Data asks the autoscaler for. This does.
        settings.execution_options.resource_limits = ray.data.ExecutionResources.for_limits(
            cpu=workers * request.cpus, gpu=workers * request.gpus
        )

        self.dataset = source.map_batches(
            Extractor,
            batch_size=1,
            compute=ray.data.ActorPoolStrategy(
                min_size=1,
                max_size=workers,
                initial_size=max(1, min(workers, start_with)),
                max_tasks_in_flight_per_actor=2,
            ),
            fn_constructor_args=(context, request),
            num_cpus=request.cpus,
            num_gpus=request.gpus,
            memory=request.memory or None,
        )

    def reports(self) -> Generator[BlockReport, None, None]:
        """Run the pool, and yield each block's report as the block ends."""
        for batch in self.dataset.iter_batches(batch_size=None, prefetch_batches=0):
            for report in batch["report"]:
                yield pickle.loads(report)

    def stop(self) -> None:
        """End the pool, from another thread than the one that reads the reports."""
        stop_dataset(self.dataset)


class ExtractionThread(threading.Thread):
    """Runs the extractions in order, and keeps track of which features are still missing."""

    def __init__(
        self,
        extractions: list[Extraction],
        requests: Requests,
        context: WorkerContext,
        monitor: ClusterMonitor,
        summary: WorkSummary,
        bars: Progress,
    ) -> None:
        super().__init__(daemon=True)
        self.extractions = extractions
        self.requests = requests
        self.context = context
        self.monitor = monitor
        self.summary = summary
        self.bars = bars
        self.failures: dict[str, str] = {}
        """Why a model cannot be run, by the key of its extraction."""
        self._missing = {ref for extraction in extractions for ref in extraction.sources}
        self._lock = threading.Lock()
        self._pool: Pool | None = None
        self._bars: dict[str, Bar] = {}
        self._changed: set[Location] = set()
        self._cancelled = False

    def has_stored(self, inputs: Inputs) -> bool:
        """Whether all features of these inputs are in the store."""
        with self._lock:
            return all(self._missing.isdisjoint(refs) for refs in inputs.features)

    def failure_of(self, inputs: Inputs) -> str | None:
        """Return why these inputs will have no features, if one of their models has failed."""
        for refs in inputs.features:
            if refs[0].model in self.failures:
                return self.failures[refs[0].model]
        return None

    def lost_a_recording(self) -> bool:
        """Whether a working model left features out, because a recording proved unusable."""
        return any(ref.model not in self.failures for ref in self._missing)

    def stop(self) -> None:
        """Cancel what is left and wait for the thread, which has to end before Ray does."""
        self._cancelled = True
        deadline = time.monotonic() + STOP_SECONDS
        while self.is_alive() and time.monotonic() < deadline:
            if self._pool:  # one that is still starting cannot be stopped yet, hence the loop
                self._pool.stop()
            self.join(0.1)

    def run(self) -> None:
        """Extract each model's features. An error ends the job."""
        try:
            waiting = self.extractions
            while waiting and not self._cancelled:
                together = self._sharing_a_pool(waiting)
                others = [one for one in waiting if one not in together]
                waiting = self._extract(together) + others
        except BaseException as error:
            if not self._cancelled:
                self.monitor.fail(error)

    def _sharing_a_pool(self, waiting: list[Extraction]) -> list[Extraction]:
        """Return the first extraction, and those after it that need the same workers.

        A worker takes many seconds to start. Users' classes still get their own, since they may
        change torch's settings.
        """
        first, requests = waiting[0], self.requests.extractions
        if first.encoder.code:
            return [first]
        alike = [one for one in waiting if requests[one.key] == requests[first.key]]
        return [one for one in alike if not one.encoder.code]

    def _extract(self, extractions: list[Extraction]) -> list[Extraction]:
        """Run one pool. If a model fails, end it and return what is left of the other models."""
        request = self.requests.extractions[extractions[0].key]
        recordings = _recordings(extractions)
        landmarks = self.context.landmarks | _audio_landmarks(list(recordings.values()))
        context = replace(self.context, landmarks=landmarks)
        self._pool = Pool(context, extractions, request, self.requests.capacity.room_for(request))

        by_key = {extraction.key: extraction for extraction in extractions}
        given_up: dict[str, dict[str, str]] = {key: {} for key in by_key}
        self._bar(extractions[0])  # shown while the workers start
        unfinished = []
        with self.monitor.wanting(request), closing(self._pool.reports()) as reports:
            for report in reports:
                if report.fatal:
                    raise report.fatal
                causes = given_up[report.model]
                causes |= report.given_up
                if report.failure or len(causes) > MAX_GIVEN_UP:
                    del given_up[report.model]
                    failed = by_key.pop(report.model)
                    self._fail(failed, report.failure or next(iter(causes.values())))
                    unfinished = self._left_of(by_key.values())
                    break
                if self._cancelled:
                    return []
                self._count(report, by_key[report.model])
        for causes in given_up.values():
            self.summary.given_up |= causes
            for digest, cause in causes.items():
                warn(f"{recordings[digest]} was {cause}")
        return unfinished

    def _count(self, report: BlockReport, extraction: Extraction) -> None:
        for recording in report.changed - self._changed:  # several models may have met it
            self._changed.add(recording)
            warn(f"{recording} changed while the job ran, and will be read again.")
        self._bar(extraction).advance(report.units)
        self.summary.extracted += len(report.stored)
        with self._lock:
            self._missing.difference_update(report.stored)

    def _bar(self, extraction: Extraction) -> Bar:
        if extraction.key not in self._bars:
            units = sum(source.units for source in extraction.sources.values())
            title = f"{extraction.encoder.name} {extraction.unit}"
            self._bars[extraction.key] = Bar(self.bars, title, units)
        return self._bars[extraction.key]

    def _left_of(self, extractions: Iterable[Extraction]) -> list[Extraction]:
        """Return the extractions with only their missing examples, and none that is complete."""
        left = []
        for extraction in extractions:
            missing = {
                ref: each for ref, each in extraction.sources.items() if ref in self._missing
            }
            if missing:
                left.append(replace(extraction, sources=missing))
        return left

    def _fail(self, extraction: Extraction, cause: str) -> None:
        self.failures[extraction.key] = f"extraction failed: {cause}"
        self.summary.failed_models.add(extraction.key)
        warn(f"{extraction.encoder.name}: extraction failed: {cause}")


def _recordings(extractions: list[Extraction]) -> dict[str, Location]:
    """Return the recordings that these extractions read, by digest."""
    recordings = {}
    for extraction in extractions:
        for source in extraction.sources.values():
            for span in source.spans:
                recordings[span.digest] = span.audio
    return recordings


def _audio_landmarks(recordings: list[Location]) -> dict[str, Location]:
    """Pick one recording from each place that may be a mount or a bucket of its own."""
    by_place = {}
    for recording in recordings:
        top_folders = tuple(recording.path.split("/")[:3])
        by_place[recording.bucket, top_folders] = recording
    picked = list(by_place.values())[:MAX_AUDIO_LANDMARKS]
    return {f"the recording {recording.name}": recording for recording in picked}
