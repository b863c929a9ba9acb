"""Trials with Ray Tune: one bounded wave at a time, on reused actors that store each result."""

import math
import pickle
import tempfile
import time
import uuid
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby
from statistics import fmean
from typing import Any

import ray
from ray import tune

from depool_ray.cluster.monitor import ClusterMonitor
from depool_ray.cluster.process import environment
from depool_ray.cluster.sizing import Request
from depool_ray.cluster.trial_queue import Ending, Group
from depool_ray.cluster.worker import WorkerContext, card_name, use_threads
from depool_ray.errors import BadInput, Unavailable, describe
from depool_ray.plan.trials import Axes
from depool_ray.store.features import FeatureRef
from depool_ray.store.node_cache import DamagedFeatures, Mapped, NodeCache
from depool_ray.store.records import Status, TrialResult, Worker
from depool_ray.training.estimator import Features, Finished
from depool_ray.training.run import TrialRunner
from depool_ray.training.trial import Inputs, Trial

# The settings of the recipe that Tune shows beside a trial's axes.
SHOWN_SETTINGS = ("learning_rate", "weight_decay", "batch_size", "epochs", "layers", "standardize")
# One connection to a bucket carries far less than a node's network can.
FETCHES_AT_ONCE = 8


@dataclass(frozen=True)
class Wave:
    """The trials of one call to Tune."""

    groups: list[Group]
    axes: dict[str, Axes]
    """By the trial's key."""
    request: Request
    report_seconds: float
    """Trials that end within this time share one report to Tune, since each report costs time."""


class TrialWorker(tune.Trainable):
    """Runs the group that its config names. Each of Tune's iterations reports on its next trials.

    A report holds axes and validation metrics. Test results and speakers go only to the
    run's folder, so they are in none of Tune's logs.
    """

    def setup(self, config: dict[str, Any], context: WorkerContext, wave: Wave) -> None:
        """Called by Tune once per actor. What may fail waits for `step`, which can say why."""
        self.context = context
        self.wave = wave
        self.node = ray.get_runtime_context().get_node_id()[-12:]
        self.runner: TrialRunner | None = None
        self.opened: dict[str, Features] = {}
        """The last group's features, by the key of its inputs."""
        context.ledger.enlist.remote(pickle.dumps(ray.get_runtime_context().current_actor))
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        """Called by Tune to hand this actor another group."""
        group = self.wave.groups[new_config["group"]]
        self.left = len(group)
        self.running = self._run_group(group)
        self.metrics: dict[str, list[float]] = defaultdict(list)
        return True

    def step(self) -> dict[str, Any]:
        """Run trials until the next report is due, and return that report."""
        due = time.monotonic() + self.wave.report_seconds
        endings = []
        report: dict[str, Any] = {"done": True}
        try:
            for trial, result in self.running:
                self.left -= 1
                endings.append((trial.key, _ending(result)))
                report |= self._describe(trial, result)
                if self.left and time.monotonic() >= due:
                    report["done"] = False
                    break
        except (BadInput, Unavailable) as error:
            report["fatal"] = self._end_job(error)
        except OSError as error:
            cause = f"a worker cannot write to the run's folder or to DEPOOL_RAY_CACHE: {error}"
            report["fatal"] = self._end_job(BadInput(cause))
        for metric, values in self.metrics.items():
            report[f"mean_validation_{metric}"] = fmean(values)
        return report | {"endings": tuple(endings)}

    def _end_job(self, error: Exception) -> bool:
        ray.get(self.context.ledger.report_fatal.remote(error))
        return True

    def _describe(self, trial: Trial, result: TrialResult | None) -> dict[str, Any]:
        axes = self.wave.axes[trial.key]
        report = {"condition": axes.condition, "seed": axes.seed, "fold": axes.fold}
        report |= {"permutation": axes.permutation, "status": _ending(result).value}
        if result and result.validation:
            for metric, value in result.validation.scores.items():
                report[f"validation_{metric}"] = value
                if axes.is_reported and math.isfinite(value):
                    self.metrics[metric].append(value)
        return report

    def _run_group(self, group: Group) -> Iterator[tuple[Trial, TrialResult | None]]:
        """Yield each trial once its result is stored, or with None if its features are damaged."""
        context = self.context
        assert context.run
        if self.runner is None:
            self.cache = NodeCache(context.store, context.id, self.node)
            self.runner = TrialRunner(
                context.enter(self.wave.request),
                gpu_share=self.wave.request.gpus,
                load_model=context.run.load_model,
                notify=context.ledger.notify.remote,
            )
        threads = math.ceil(self.wave.request.cpus)
        use_threads(threads)  # an earlier trial's head may have changed them
        worker = Worker(node=self.node, device=card_name(self.runner.device), threads=threads)
        try:
            features = self._open(group[0].inputs)
        except DamagedFeatures:
            for trial in group:
                yield trial, None
            return
        for _, trials in groupby(group, lambda trial: trial.head.key):
            for trial, result, model in train(context, self.runner, list(trials), features):
                context.run.save(trial.key, result.model_copy(update={"worker": worker}), model)
                yield trial, result

    def _open(self, inputs: Inputs) -> Features:
        """Return the very features of the last group if they are the same, with their caches."""
        if inputs.key not in self.opened:
            self.opened = {inputs.key: [fetch(self.cache, refs) for refs in inputs.features]}
        return self.opened[inputs.key]


def fetch(cache: NodeCache, refs: Sequence[FeatureRef]) -> list[Mapped]:
    """Open these features. A bucket's are fetched several at a time."""
    if not cache.store.location.bucket:
        return cache.open(refs)
    with ThreadPoolExecutor(FETCHES_AT_ONCE) as threads:
        fetches = [threads.submit(cache.open, [ref]) for ref in refs]
    return [each.result()[0] for each in fetches]


def train(
    context: WorkerContext, runner: TrialRunner, trials: list[Trial], features: Features
) -> Iterator[Finished]:
    """Yield these trials of one head as they end.

    An error that is no one trial's fault ends them all. They then come back in smaller groups.
    """
    model = f"{trials[0].inputs.key}/{trials[0].head.key}"
    cause = context.why_hopeless(model) if trials[0].uses_gpu else None
    if cause:
        for trial in trials:
            yield Finished(trial, TrialResult.failure(cause))
        return
    try:
        yield from runner.run(trials, features)
        context.ledger.note_success.remote(model)
    except (BadInput, Unavailable):
        raise
    except Exception as error:
        context.end_if_device_is_lost(error, model, trials[0].key)
        if len(trials) == 1:
            yield Finished(trials[0], TrialResult.failure(describe(error)))


def _ending(result: TrialResult | None) -> Ending:
    if result is None:
        return Ending.DAMAGED
    return Ending.DONE if result.status is Status.DONE else Ending.FAILED


def run_wave(
    wave: Wave,
    context: WorkerContext,
    monitor: ClusterMonitor,
    on_ending: Callable[[str, Ending], None],
    callbacks: Sequence[tune.Callback] = (),
) -> None:
    """Run a wave's groups in order, and call `on_ending` with each trial's key as it ends.

    It returns early when the monitor is stopping. A trial whose worker dies gets no call.
    """
    request = wave.request
    bundle = {"CPU": request.cpus, "GPU": request.gpus, "memory": request.memory}
    trainable = tune.with_resources(
        tune.with_parameters(TrialWorker, context=context, wave=wave),
        tune.PlacementGroupFactory([{name: amount for name, amount in bundle.items() if amount}]),
    )
    settings = {
        "TUNE_DISABLE_SIGINT_HANDLER": "1",
        "TUNE_GLOBAL_CHECKPOINT_S": "86400",  # we resume from our own records
        "TUNE_MAX_PENDING_TRIALS_PG": str(request.workers),
        "RAY_AIR_NEW_OUTPUT": "0",  # the new output prints even when told not to
        "RAY_CHDIR_TO_TRIAL_DIR": "0",
    }
    if not callbacks:
        settings["TUNE_DISABLE_AUTO_CALLBACK_LOGGERS"] = "1"
    with _log_folder(context, keep=bool(callbacks)) as folder, environment(settings):
        tune.Tuner(
            trainable,
            tune_config=tune.TuneConfig(
                search_alg=_EachGroup(wave),
                num_samples=len(wave.groups),
                reuse_actors=True,
                max_concurrent_trials=request.workers,
                trial_name_creator=_name,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name=f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_{uuid.uuid4().hex[:4]}",
                storage_path=folder,
                verbose=0,
                callbacks=[_Listener(monitor, on_ending), *callbacks],
                stop=_StopWithMonitor(monitor),
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        ).fit()


def configuration(group: Group, wave: Wave) -> dict[str, Any]:
    """Return what Tune shows of a group: each axis and setting, as a list where trials differ."""
    values: dict[str, list[Any]] = {}
    for trial in group:
        settings = {name: getattr(trial.recipe, name) for name in SHOWN_SETTINGS}
        for name, value in (wave.axes[trial.key]._asdict() | settings).items():
            seen = values.setdefault(name, [])
            if value not in seen:
                seen.append(value)
    config = {name: seen[0] if len(seen) == 1 else seen for name, seen in values.items()}
    return config | {"trials": len(group)}


class _EachGroup(tune.search.Searcher):
    """Gives Tune one trial for each group of the wave, in order."""

    def __init__(self, wave: Wave) -> None:
        super().__init__()
        self.configs: deque[dict[str, Any]] = deque()
        for position, group in enumerate(wave.groups):
            self.configs.append(configuration(group, wave) | {"group": position})

    def suggest(self, trial_id: str) -> Any:
        return self.configs.popleft() if self.configs else self.FINISHED

    def on_trial_complete(self, trial_id: str, *args: Any, **info: Any) -> None:
        """Nothing is learned from a result: the grid has already fixed every trial."""


def _name(trial: Any) -> str:
    cell = " x ".join(str(trial.config[axis]) for axis in ("corpus", "backbone", "head"))
    return f"{cell} ({trial.trial_id})"


@contextmanager
def _log_folder(context: WorkerContext, keep: bool) -> Iterator[str]:
    """Yield where Tune's logs go: the run's tune/ folder if they are kept, else a temporary one."""
    if keep:
        assert context.run
        yield str(context.run.location / "tune")
        return
    rays_folder = ray.get_runtime_context().get_temp_dir()
    with tempfile.TemporaryDirectory(dir=rays_folder, ignore_cleanup_errors=True) as folder:
        yield folder


class _Listener(tune.Callback):
    """Passes on what workers report."""

    def __init__(self, monitor: ClusterMonitor, on_ending: Callable[[str, Ending], None]) -> None:
        self.monitor = monitor
        self.on_ending = on_ending

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its callbacks for a restore, which is never asked of it

    def on_trial_result(self, result: dict[str, Any], **info: Any) -> None:
        for key, ending in result["endings"]:
            self.on_ending(key, ending)
        if result.get("fatal"):
            error = ray.get(self.monitor.ledger.fatal_error.remote())
            if error:
                self.monitor.fail(error)


class _StopWithMonitor(tune.Stopper):
    """Ends the wave when the job is stopping."""

    def __init__(self, monitor: ClusterMonitor) -> None:
        self.monitor = monitor

    def __getstate__(self) -> dict[str, Any]:
        return {}

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        if self.monitor.stopping:
            self.monitor.kill_trial_workers()
        return self.monitor.stopping
