"""Doing the missing work: extraction in the background, and trials as their features arrive."""

import logging
import threading
import uuid
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, replace
from itertools import chain

from rich.progress import Progress

from depool_ray.backbones.checkpoints import local_folder
from depool_ray.cluster.extract import Pool
from depool_ray.cluster.monitor import ClusterMonitor, alive_nodes
from depool_ray.cluster.sizing import Request
from depool_ray.cluster.tune import CRASHED, DAMAGED, DONE, FAILED, run_wave
from depool_ray.cluster.worker import TRIES, WorkerContext
from depool_ray.grid.schema import Resources
from depool_ray.plan.expand import Extraction
from depool_ray.plan.work import MissingWork, WorkSummary
from depool_ray.screen import Bar, progress_bars, warn
from depool_ray.store.features import FeatureStore
from depool_ray.store.location import PARTIAL_SUFFIX, Location
from depool_ray.store.runs import RunFolder
from depool_ray.training.trial import Trial

# Tune keeps every trial of a wave in memory, and each wave starts its actors afresh.
WAVE_TRIALS = 400
# Past this many, the fault is taken to be the model's and not the recordings'.
MAX_GIVEN_UP = 5


def execute(
    work: MissingWork,
    resources: Resources,
    store: FeatureStore,
    run: RunFolder | None,
    outcome: WorkSummary,
) -> None:
    with ExitStack() as stack:
        stack.enter_context(_without_ray_noise())
        watch = stack.enter_context(closing(ClusterMonitor()))
        site = WorkerContext(store, run, uuid.uuid4().hex, watch.ledger, {})
        scheduler = _Scheduler(work, resources, site, watch, outcome)
        site.landmarks.update(_fetch_checkpoints(work))
        for what, location in (
            ("the store", store.location),
            ("the run's folder", run and run.location),
        ):
            if location and not watch.private:
                site.landmarks[what] = location / f"{site.id}{PARTIAL_SUFFIX}"
                site.landmarks[what].write(b"")
                stack.callback(site.landmarks[what].delete)
        scheduler.run(stack.enter_context(progress_bars()))


def _fetch_checkpoints(work: MissingWork) -> dict[str, Location]:
    """Downloads hub models once, before any pool starts. Gives a landmark in each local folder."""
    tuned = (trial.inputs.backbone.encoders for trial in work.trials if trial.recipe.finetune)
    encoders = chain((extraction.encoder for extraction in work.extractions), *tuned)
    checkpoints = dict.fromkeys((e.location, e.revision) for e in encoders if e.location)
    return {
        f"the checkpoint {location}": Location(location) / "config.json"
        for location, revision in checkpoints
        if local_folder(location, revision) == location
    }


@contextmanager
def _without_ray_noise() -> Iterator[None]:
    loggers = [logging.getLogger(name) for name in ("ray", "ray.data", "ray.tune", "ray.train")]
    handlers = [
        (handler, handler.level)
        for logger in loggers
        for handler in logger.handlers
        if "File" not in type(handler).__name__  # its log files are kept
    ]
    for handler, _ in handlers:
        handler.setLevel(logging.CRITICAL + 1)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        for handler, level in handlers:
            handler.setLevel(level)


class _Scheduler:
    def __init__(
        self,
        work: MissingWork,
        resources: Resources,
        site: WorkerContext,
        watch: ClusterMonitor,
        outcome: WorkSummary,
    ) -> None:
        self.work, self.site, self.watch = work, site, watch
        # Every request is sized first, so that an impossible one stops the job before it starts.
        self.capacity = watch.capacity()
        self.pools = {
            e.key: self.capacity.for_extraction(e.encoder, resources.extract)
            for e in work.extractions
        }
        self.requests = {t.key: self.capacity.for_trial(t, resources.trial) for t in work.trials}
        self.waiting = {trial.key: trial for trial in work.trials}
        self.outcome = outcome
        self.crashes: Counter[str] = Counter()
        # Shared with the extraction thread, under `changed`.
        self.changed = threading.Condition()
        self.unextracted = {ref for extraction in work.extractions for ref in extraction.sources}
        self.broken: dict[str, str] = {}
        self.extracting, self.cancelled = True, False
        self.error: BaseException | None = None
        self.pool: Pool | None = None

    def run(self, bars: Progress) -> None:
        thread = threading.Thread(target=self._extract_all, args=(bars,), daemon=True)
        thread.start()
        try:
            sizes = set(self.requests.values())
            if not all(
                self.capacity.has_room_for_both(p, t) for p in self.pools.values() for t in sizes
            ):
                thread.join()
            self._train_all(bars)
        finally:
            # The pool has to stop before Ray does.
            self.cancelled = True
            if self.pool:
                self.pool.stop()
            thread.join(5)

    def _extract_all(self, bars: Progress) -> None:
        try:
            for extraction in self.work.extractions:
                if not self.cancelled:
                    self._extract(extraction, bars)
        except BaseException as error:
            self.error = error
        with self.changed:
            self.extracting = False
            self.changed.notify()

    def _extract(self, extraction: Extraction, bars: Progress) -> None:
        encoder, request, sources = (
            extraction.encoder,
            self.pools[extraction.key],
            extraction.sources,
        )
        unit = "clips" if encoder.kind == "speech" else "texts"
        bar = Bar(bars, f"{encoder.name} {unit}", sum(source.units for source in sources.values()))
        # One recording from each place that may be a mount or bucket of its own.
        audio = {
            (s.audio.bucket, *s.audio.path.split("/")[:3]): s.audio
            for x in sources.values()
            for s in x.spans
        }
        landmarks = {
            f"the recording {location.name}": location for location in list(audio.values())[:20]
        }
        site = replace(self.site, landmarks=self.site.landmarks | landmarks)
        given_up: dict[str, str] = {}
        self.pool = Pool(site, extraction, request, self.capacity.room_for(request))
        with self.watch.wanting(request), closing(self.pool.reports()) as reports:
            for report in reports:
                if report.fatal:
                    raise report.fatal
                given_up |= report.given_up
                if report.failure or len(given_up) > MAX_GIVEN_UP:
                    cause = f"extraction failed: {report.failure or next(iter(given_up.values()))}"
                    warn(f"{encoder.name}: {cause}")
                    self.broken[extraction.key] = cause
                    self.outcome.failed_models.add(extraction.key)
                    return
                if self.cancelled:
                    return
                bar.advance(report.units)
                self.outcome.extracted += len(report.stored)
                with self.changed:
                    self.unextracted.difference_update(report.stored)
                    self.changed.notify()
        self.outcome.given_up |= given_up
        recordings = {span.digest: span.audio for x in sources.values() for span in x.spans}
        for digest, cause in given_up.items():
            warn(f"{recordings[digest]} was {cause}")

    def _train_all(self, bars: Progress) -> None:
        bar = None
        while wave := self._next_wave():
            bar = bar or Bar(bars, "trials", len(self.waiting))
            self._train(wave, bar)
        self.outcome.nodes = [asdict(node) for node in alive_nodes()]
        for trial in list(self.waiting.values()):
            if causes := [
                self.broken[refs[0].model]
                for refs in trial.inputs.features
                if refs[0].model in self.broken
            ]:
                self._fail(trial, causes[0])
        # What still waits lost a recording, and so has another key in the next plan.
        lost = any(ref.model not in self.broken for ref in self.unextracted)
        self.outcome.plan_again |= lost

    def _next_wave(self) -> list[Trial]:
        """Waits for trials whose features are stored. Those of one feature set stay together."""
        with self.changed:
            while True:
                if self.error:
                    raise self.error
                inputs = {trial.inputs.key: trial.inputs for trial in self.waiting.values()}
                ready = {
                    key
                    for key, each in inputs.items()
                    if all(map(self.unextracted.isdisjoint, each.features))
                }
                if ready or not self.extracting:
                    break
                self.changed.wait()
        trials = [trial for trial in self.waiting.values() if trial.inputs.key in ready]
        return [t for t in trials if self.requests[t.key] == self.requests[trials[0].key]][
            :WAVE_TRIALS
        ]

    def _train(self, wave: list[Trial], bar: Bar) -> None:
        unreported = {trial.key: trial for trial in wave}

        def finished(trial: Trial, status: str) -> None:
            if unreported.pop(trial.key, None) is None:
                return
            if status == CRASHED:
                self.crashes[trial.key] += 1
                if self.crashes[trial.key] < TRIES:
                    return
                self._fail(trial, f"it killed its worker {TRIES} times")
            del self.waiting[trial.key]
            self.outcome.plan_again |= status == DAMAGED
            self.outcome.trained += status == DONE
            if status == FAILED:
                self.outcome.failed_trials.add(trial.key)
            bar.advance()

        request: Request = self.requests[wave[0].key]
        with self.watch.wanting(request):
            run_wave(self.site, wave, request, finished)
        for trial in list(unreported.values()):
            finished(trial, CRASHED)

    def _fail(self, trial: Trial, cause: str) -> None:
        assert self.site.run
        self.site.run.save(trial.key, {"status": FAILED, "cause": cause})
        self.outcome.failed_trials.add(trial.key)
