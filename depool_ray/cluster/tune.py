"""Trials with Ray Tune: one bounded wave at a time, on actors that are reused."""

import tempfile
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import ray
from ray import tune

from depool_ray.cluster.connect import environment
from depool_ray.cluster.monitor import ClusterMonitor
from depool_ray.cluster.trial_queue import Ending, Group
from depool_ray.cluster.trial_worker import TrialWorker, Wave
from depool_ray.cluster.worker import WorkerContext

# The settings of the recipe that Tune shows beside a trial's axes.
SHOWN_SETTINGS = ("learning_rate", "weight_decay", "batch_size", "epochs", "layers", "standardize")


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
    cell = " x ".join(trial.config[axis] for axis in ("corpus", "backbone", "head"))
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
