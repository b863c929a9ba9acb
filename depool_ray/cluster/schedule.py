"""Doing the missing work: extraction in the background, and trials as their features arrive."""

import logging
import uuid
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict
from typing import Any

from depool_ray.backbones.checkpoints import local_folder
from depool_ray.cluster.extraction import BOUNDED_AUTOSCALING, ExtractionThread
from depool_ray.cluster.monitor import ClusterMonitor
from depool_ray.cluster.nodes import alive_nodes, size_workers
from depool_ray.cluster.process import environment, signals_held
from depool_ray.cluster.trial_queue import Ending, TrialQueue
from depool_ray.cluster.tune import Wave, run_wave
from depool_ray.cluster.worker import WorkerContext
from depool_ray.errors import Outdated
from depool_ray.grid.schema import Resources
from depool_ray.plan.work import MissingWork, WorkSummary
from depool_ray.screen import Bar, progress_bars
from depool_ray.store.features import FeatureStore
from depool_ray.store.location import PARTIAL_SUFFIX, Location
from depool_ray.store.runs import RunFolder

POLL_SECONDS = 0.2
REPORT_SECONDS = 1


def execute(
    work: MissingWork,
    resources: Resources,
    store: FeatureStore,
    run: RunFolder | None,
    summary: WorkSummary,
    callbacks: Sequence[Any] = (),
    only_meanwhile: bool = False,
) -> None:
    """Compute `work` on the connected Ray, and count in `summary` what came of it.

    `callbacks` are Ray Tune's. With any, each trial is reported to them by itself, and Tune's logs
    are kept in the run's tune/ folder. With `only_meanwhile`, no trial starts after the last
    features are stored. Raises Outdated once all is done that damage has left possible.
    """
    with ExitStack() as stack:
        stack.enter_context(_without_ray_noise())
        stack.enter_context(environment(BOUNDED_AUTOSCALING))
        requests = size_workers(work, resources)
        job_id = uuid.uuid4().hex
        landmarks = _fetch_checkpoints(work)
        if not requests.capacity.private:
            landmarks |= _folder_landmarks(work, store, run, job_id, stack)

        signal = stack.enter_context(signals_held())
        monitor = stack.enter_context(closing(ClusterMonitor(requests.capacity, signal)))
        context = WorkerContext(store, run, job_id, monitor.ledger, landmarks)
        bars = stack.enter_context(progress_bars())
        extraction = ExtractionThread(work.extractions, requests, context, monitor, summary, bars)
        extraction.start()
        stack.callback(extraction.stop)

        if not requests.can_overlap():
            _wait_for(extraction, monitor)
        met_damage = False
        if run and work.trials:
            queue = TrialQueue(work, requests.trials, run, summary, by_condition=bool(callbacks))
            _train_all(queue, extraction, callbacks, only_meanwhile)
            met_damage = queue.met_damage
        _wait_for(extraction, monitor)
        if monitor.error:
            raise monitor.error
        if not monitor.stopping:
            summary.nodes = [asdict(node) for node in alive_nodes()]
            # Trials that still wait lost a recording, and so have another key in the next plan.
            if met_damage or extraction.lost_a_recording():
                raise Outdated


def _wait_for(extraction: ExtractionThread, monitor: ClusterMonitor) -> None:
    while extraction.is_alive() and not monitor.stopping:
        extraction.join(POLL_SECONDS)


def _train_all(
    queue: TrialQueue, extraction: ExtractionThread, callbacks: Sequence[Any], only_meanwhile: bool
) -> None:
    """Run the queue's trials wave by wave, as the extraction thread stores their features."""
    monitor = extraction.monitor
    total = len(queue.waiting)
    bar: Bar | None = None

    def on_ending(key: str, ending: Ending) -> None:
        queue.ended(key, ending)
        if bar:
            bar.advance()

    while not monitor.stopping:
        more_features_to_come = extraction.is_alive()
        groups = queue.next_wave(extraction.has_stored)
        if groups and (more_features_to_come or not only_meanwhile):
            bar = bar or Bar(extraction.bars, "trials", total)
            axes = {trial.key: queue.axes[trial.key] for group in groups for trial in group}
            request = queue.requests[groups[0][0].key]
            wave = Wave(groups, axes, request, 0 if callbacks else REPORT_SECONDS)
            with monitor.wanting(request):
                run_wave(wave, extraction.context, monitor, on_ending, callbacks)
            if not monitor.stopping:
                waiting = len(queue.waiting)
                queue.recover(groups)
                bar.advance(waiting - len(queue.waiting))
        elif more_features_to_come:
            extraction.join(POLL_SECONDS)
        else:
            for trial in list(queue.waiting.values()):
                cause = extraction.failure_of(trial.inputs)
                if cause:
                    queue.fail(trial, cause)
            return


def _fetch_checkpoints(work: MissingWork) -> dict[str, Location]:
    """Download hub models once, before workers start. Returns a landmark in each local folder."""
    encoders = [extraction.encoder for extraction in work.extractions]
    for trial in work.trials:
        if trial.recipe.finetune:
            encoders += trial.inputs.backbone.encoders
    checkpoints = dict.fromkeys((encoder.location, encoder.revision) for encoder in encoders)
    landmarks = {}
    for location, revision in checkpoints:
        if location and local_folder(location, revision) == location:
            landmarks[f"the checkpoint {location}"] = Location(location) / "config.json"
    return landmarks


def _folder_landmarks(
    work: MissingWork, store: FeatureStore, run: RunFolder | None, job_id: str, stack: ExitStack
) -> dict[str, Location]:
    """Return a file in the store and one in the run, for workers on other nodes to look for."""

    def leave_mark(folder: Location) -> Location:
        mark = folder / f"{job_id}{PARTIAL_SUFFIX}"
        mark.write(b"")
        stack.callback(mark.delete)
        return mark

    landmarks = {}
    if work.extractions:
        landmarks["the store"] = leave_mark(store.location)
    else:  # a store that has all features may be read-only
        stored = [trial.inputs.features[0][0] for trial in work.trials if trial.inputs.features]
        if stored:
            landmarks["the store"] = store.file(stored[0])
    if run:
        landmarks["the run's folder"] = leave_mark(run.location)
    return landmarks


@contextmanager
def _without_ray_noise() -> Iterator[None]:
    """Keep Ray's logging and warnings off the terminal. Its log files are still written."""
    levels = {}
    for name in ("ray", "ray.data", "ray.tune", "ray.train"):
        for handler in logging.getLogger(name).handlers:
            if "File" not in type(handler).__name__:
                levels[handler] = handler.level
    for handler in levels:
        handler.setLevel(logging.CRITICAL + 1)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        for handler, level in levels.items():
            handler.setLevel(level)
