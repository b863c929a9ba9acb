"""Trials with Ray Tune: one bounded wave at a time, on actors that are reused."""

import math
import tempfile
from collections.abc import Callable
from typing import Any

import ray
from ray import tune

from depool_ray.cluster.connect import environment
from depool_ray.cluster.sizing import Request
from depool_ray.cluster.worker import WorkerContext, end_if_device_is_lost
from depool_ray.errors import BadInput, StorageUnavailable, describe
from depool_ray.store.node_cache import DamagedFeatures, NodeCache
from depool_ray.training.trial import Trial

DONE, FAILED, DAMAGED, CRASHED = "done", "failed", "damaged", "crashed"
FATAL = {error.__name__: error for error in (BadInput, StorageUnavailable)}


class TrialActor(tune.Trainable):
    """Tune sees a position in the wave and a status. Results go straight to the run's folder,
    so Tune's own logs hold no speaker, text or score."""

    def setup(
        self, config: dict[str, int], site: WorkerContext, wave: list[Trial], request: Request
    ) -> None:
        self.site, self.wave, self.request = site, wave, request
        self.device: str | None = None

    def reset_config(self, new_config: dict[str, int]) -> bool:
        return True

    def step(self) -> dict[str, Any]:
        try:
            return {"done": True, "status": self._run(self.wave[self.config["position"]])}
        except (BadInput, StorageUnavailable) as error:
            return {"done": True, "status": type(error).__name__, "cause": str(error)}
        except OSError as error:
            cause = f"a worker cannot write to the run's folder or to DEPOOL_RAY_CACHE: {error}"
            return {"done": True, "status": BadInput.__name__, "cause": cause}

    def _run(self, trial: Trial) -> str:
        import torch

        from depool_ray.training.run import run_trial

        assert self.site.run
        node = ray.get_runtime_context().get_node_id()[-12:]
        if self.device is None:
            self.cache = NodeCache(self.site.store, self.site.id, node)
            self.device = self.site.enter(self.request)
        threads = math.ceil(self.request.cpus)
        torch.set_num_threads(threads)  # an earlier trial's head may have changed it
        try:
            features = [self.cache.open(refs) for refs in trial.inputs.features]
            record, model = run_trial(trial, features, self.device, self.request.gpus)
        except DamagedFeatures:
            return DAMAGED
        except (BadInput, StorageUnavailable):
            raise
        except Exception as error:
            end_if_device_is_lost(error)
            record, model = {"status": FAILED, "cause": describe(error)}, None
        card = torch.cuda.get_device_name() if self.device == "cuda" else "cpu"
        worker = {"node": node, "device": card, "threads": threads}
        self.site.run.save(trial.key, {**record, "worker": worker}, model)
        return record["status"]


class _Listener(tune.Callback):
    fatal: Exception | None = None

    def __init__(self, wave: list[Trial], finished: Callable[[Trial, str], None]) -> None:
        self.wave, self.finished = wave, finished

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its callbacks for a restore, which is never asked of it

    def on_trial_result(self, trial: Any, result: dict[str, Any], **info: Any) -> None:
        if error := FATAL.get(result["status"]):
            self.fatal = error(result["cause"])
        else:
            self.finished(self.wave[trial.config["position"]], result["status"])

    def on_trial_error(self, trial: Any, **info: Any) -> None:
        self.finished(self.wave[trial.config["position"]], CRASHED)


class _StopIfFatal(tune.Stopper):
    def __init__(self, listener: _Listener) -> None:
        self.listener = listener

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return self.listener.fatal is not None


def run_wave(
    site: WorkerContext, wave: list[Trial], request: Request, finished: Callable[[Trial, str], None]
) -> None:
    """Calls `finished` with each trial and its status. Workers take the trials in order."""
    listener = _Listener(wave, finished)
    bundle = {"CPU": request.cpus, "GPU": request.gpus, "memory": request.memory}
    trainable = tune.with_resources(
        tune.with_parameters(TrialActor, site=site, wave=wave, request=request),
        tune.PlacementGroupFactory([{name: amount for name, amount in bundle.items() if amount}]),
    )
    settings = {
        "TUNE_DISABLE_SIGINT_HANDLER": "1",
        "TUNE_GLOBAL_CHECKPOINT_S": "86400",  # we resume from our own records
        "TUNE_MAX_PENDING_TRIALS_PG": str(request.workers),
        "RAY_AIR_NEW_OUTPUT": "0",  # the new output prints even when told not to
        "RAY_CHDIR_TO_TRIAL_DIR": "0",
    }
    with tempfile.TemporaryDirectory(prefix="depool-ray-") as scratch, environment(settings):
        tune.Tuner(
            trainable,
            param_space={"position": tune.grid_search(range(len(wave)))},
            tune_config=tune.TuneConfig(reuse_actors=True, max_concurrent_trials=request.workers),
            run_config=tune.RunConfig(
                name="wave",
                storage_path=scratch,
                verbose=0,
                callbacks=[listener],
                stop=_StopIfFatal(listener),
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        ).fit()
    if listener.fatal:
        raise listener.fatal
