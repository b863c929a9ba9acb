"""What is still missing from a plan, and whether the disks can hold it."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

from rich.filesize import decimal

from depool_ray.backbones.spec import FLOAT_BYTES, Extraction
from depool_ray.errors import BadInput
from depool_ray.plan.expand import Axes, Plan
from depool_ray.store.features import FeatureRef, FeatureStore
from depool_ray.store.location import Location
from depool_ray.training.trial import Trial

RESULT_BYTES = 30_000
PROJECTION_WIDTH = 256
# A head's own weights at its default sizes, without the projection or the encoders.
HEAD_WEIGHTS = {"bigru-attention": 670_000, "b": 5_000, "ba": 1_000_000, "bla": 5_700_000}
OTHER_HEAD_WEIGHTS = 100_000


@dataclass(frozen=True)
class MissingWork:
    """The features and trials that a plan asks for and that are not stored."""

    extractions: list[Extraction]
    trials: list[Trial]
    """Those that can run now, in the plan's order, which keeps each feature set's together."""
    axes: dict[str, Axes] = field(default_factory=dict)
    """Where each trial lies in the grid, by its key."""
    waiting_transfers: int = 0
    """How many more trials can run once the models that they score with are stored."""

    def __bool__(self) -> bool:
        return bool(self.extractions or self.trials)

    @property
    def feature_files(self) -> int:
        """How many feature files are missing."""
        return sum(len(extraction.sources) for extraction in self.extractions)

    @property
    def feature_bytes(self) -> int:
        """The disk that the missing features will take in the store."""
        total = 0
        for extraction in self.extractions:
            total += sum(source.size for source in extraction.sources.values())
        return total

    @property
    def result_bytes(self) -> int:
        """About how much disk the trials will take in the run."""
        return sum(RESULT_BYTES + _model_bytes(trial) for trial in self.trials)


@dataclass
class WorkSummary:
    """Counts of what one command has finished, and what has failed."""

    extracted: int = 0
    trained: int = 0
    failed_trials: set[str] = field(default_factory=set)
    failed_models: set[str] = field(default_factory=set)
    given_up: dict[str, str] = field(default_factory=dict)
    """Recordings, by digest, on which workers failed every time, and why."""
    plan_again: bool = False
    """A recording or stored features proved damaged, so more work is missing than was planned."""
    nodes: list[dict[str, Any]] = field(default_factory=list)
    """The resources of the cluster's nodes, for run.json."""


def find_work(
    plan: Plan,
    store: FeatureStore,
    done: Collection[str] = (),
    failed: Collection[str] = (),
    train: bool = True,
) -> MissingWork:
    """The trials whose keys are neither `done` nor `failed`, and the features that those lack.

    Without `train`, only the features.
    """
    ready, axes_of, waiting = {}, {}, set()
    inputs = {}
    for axes, trial in plan.trials.items():
        trained_by = trial.trained_by
        if trial.key in done or trial.key in failed or (trained_by and trained_by.key in failed):
            continue
        inputs[trial.inputs.key] = trial.inputs
        if trained_by is not None and trained_by.key not in done:
            waiting.add(trial.key)
        elif trial.key not in ready:
            ready[trial.key] = trial
            axes_of[trial.key] = axes

    needed: set[FeatureRef] = set()
    for feature_set in inputs.values():
        needed.update(*feature_set.features)
    extractions = _missing_extractions(plan, store, needed)
    if not train:
        return MissingWork(extractions, [])
    return MissingWork(extractions, list(ready.values()), axes_of, len(waiting))


def _missing_extractions(
    plan: Plan, store: FeatureStore, needed: set[FeatureRef]
) -> list[Extraction]:
    extractions = []
    for extraction in plan.extractions.values():
        missing = needed & extraction.sources.keys()
        if missing:  # a finished grid does not even list the store
            missing -= store.stored(extraction.key)
        if missing:
            sources = {ref: source for ref, source in extraction.sources.items() if ref in missing}
            extractions.append(replace(extraction, sources=sources))
    return extractions


def check_disk(work: MissingWork, store: FeatureStore, run: Location | None) -> None:
    """Raise BadInput if the store's disk or the run's cannot hold what the work will write."""
    needs_by_disk: dict[int | None, dict[Location, int]] = defaultdict(lambda: defaultdict(int))
    for location, size in ((store.location, work.feature_bytes), (run, work.result_bytes)):
        if location and size:
            needs_by_disk[location.device()][location] += size
    for needs in needs_by_disk.values():
        needed = sum(needs.values())
        free = next(iter(needs)).free_bytes()
        if free is not None and needed > free:
            raise BadInput(
                f"the job needs {decimal(needed)} in {' and '.join(map(str, needs))}, "
                f"and that disk has {decimal(free)} free. Choose another with --store or --out, "
                "or free some with `depool-ray store prune`."
            )


def head_weights(trial: Trial) -> int:
    """About how many weights the trial's head has."""
    return HEAD_WEIGHTS.get(trial.head.builtin or "", OTHER_HEAD_WEIGHTS)


def _model_bytes(trial: Trial) -> int:
    """About how large the trial's stored model will be."""
    if not trial.keep_model:
        return 0
    backbone, recipe = trial.inputs.backbone, trial.recipe
    encoder = backbone.encoders[0]
    dim, layers = encoder.dim or 0, encoder.layers or 0
    if trial.head.is_linear:
        return 2 * FLOAT_BYTES * 3 * dim * layers
    weights = head_weights(trial)
    if backbone.strategy == "average":
        weights *= len(backbone.encoders)
    if recipe.kind == "speech":
        weights += dim * PROJECTION_WIDTH
    if recipe.standardize:
        weights += 2 * dim * layers
    kept_encoders = backbone.encoders if recipe.keep_encoders else ()
    return FLOAT_BYTES * weights + sum(kept.weight_bytes for kept in kept_encoders)
