"""What is still missing from a plan, and whether the disks can hold it."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

from rich.filesize import decimal

from depool_ray.errors import BadInput
from depool_ray.plan.expand import Extraction, Plan
from depool_ray.store.features import FeatureStore
from depool_ray.store.location import Location
from depool_ray.training.trial import Trial

RECORD_BYTES = 30_000
# Weights beside the projection or the encoders, at the default sizes.
HEAD_WEIGHTS = {"bigru-attention": 670_000, "b": 5_000, "ba": 1_000_000, "bla": 5_700_000}
OTHER_HEAD_WEIGHTS = 100_000


@dataclass(frozen=True)
class MissingWork:
    extractions: list[Extraction]
    trials: list[Trial]
    """In the plan's order, which keeps each feature set's together."""

    def __bool__(self) -> bool:
        return bool(self.extractions or self.trials)

    @property
    def feature_bytes(self) -> int:
        return sum(s.size for extraction in self.extractions for s in extraction.sources.values())

    @property
    def result_bytes(self) -> int:
        return sum(RECORD_BYTES + _model_bytes(trial) * trial.keep_model for trial in self.trials)


@dataclass
class WorkSummary:
    """What has come of an invocation's work so far."""

    extracted: int = 0
    trained: int = 0
    failed_trials: set[str] = field(default_factory=set)
    failed_models: set[str] = field(default_factory=set)
    given_up: dict[str, str] = field(default_factory=dict)
    """Recordings, by digest, on which workers failed every time."""
    plan_again: bool = False
    """A recording or stored features proved damaged, so more work is missing than was planned."""
    nodes: list[dict[str, Any]] = field(default_factory=list)


def find_work(
    plan: Plan, store: FeatureStore, settled: Collection[str] = (), train: bool = True
) -> MissingWork:
    """The trials whose keys are not `settled`, and only the features that those need."""
    trials = {trial.key: trial for trial in plan.trials.values() if trial.key not in settled}
    inputs = {trial.inputs.key: trial.inputs for trial in trials.values()}
    needed = {ref for each in inputs.values() for refs in each.features for ref in refs}
    extractions = []
    for key, extraction in plan.extractions.items():
        if wanted := needed & extraction.sources.keys():
            wanted -= store.stored(key)
        if wanted:
            sources = {ref: source for ref, source in extraction.sources.items() if ref in wanted}
            extractions.append(replace(extraction, sources=sources))
    return MissingWork(extractions, list(trials.values()) if train else [])


def check_disk(work: MissingWork, store: FeatureStore, run: Location | None) -> None:
    needs: dict[int | None, list[tuple[Location, int]]] = defaultdict(list)
    for location, size in ((store.location, work.feature_bytes), (run, work.result_bytes)):
        if location and size:
            needs[location.device()].append((location, size))
    for sharing in needs.values():
        needed, free = sum(size for _, size in sharing), sharing[0][0].free_bytes()
        if free is not None and needed > free:
            raise BadInput(
                f"the job needs {decimal(needed)} in {' and '.join(str(p) for p, _ in sharing)}, "
                f"and that disk has {decimal(free)} free. Choose another with --store or --out, "
                "or free some with `depool-ray store prune`."
            )


def _model_bytes(trial: Trial) -> int:
    backbone, recipe = trial.inputs.backbone, trial.recipe
    head = HEAD_WEIGHTS.get(trial.head.builtin or "", OTHER_HEAD_WEIGHTS)
    if recipe.kind == "text":
        copies = len(backbone.encoders) if backbone.strategy == "average" else 1
        return 4 * head * copies + recipe.keep_encoders * sum(
            e.weight_bytes for e in backbone.encoders
        )
    encoder = backbone.encoders[0]
    return 4 * (head + (encoder.dim or 0) * (256 + 2 * recipe.standardize * (encoder.layers or 0)))
