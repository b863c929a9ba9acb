"""What is still missing from a plan, whether the disks can hold it, and how long it may take.

The times are arithmetic, never a measurement of the job.
"""

import math
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

from rich.filesize import decimal

from depool_ray.audio.windows import RATE
from depool_ray.backbones.encoder import Encoder
from depool_ray.backbones.spec import FLOAT_BYTES, TOKENS_PER_WORD, Extraction
from depool_ray.errors import BadInput
from depool_ray.plan.trials import Axes, Plan
from depool_ray.store.features import FeatureRef, FeatureStore
from depool_ray.store.location import Location
from depool_ray.training.trial import Trial

RESULT_BYTES = 30_000
PROJECTION_WIDTH = 256
TERMS = 4000
# A head's own weights at its default sizes, without the projection or the encoders.
HEAD_WEIGHTS = {"bigru-attention": 670_000, "b": 5_000, "ba": 1_000_000, "bla": 5_700_000}
OTHER_HEAD_WEIGHTS = 100_000
FRAMES_PER_SECOND = 50
WINDOW_TOKENS = 512
WHISPER_FRAMES = 1500
FRONT_END_FLOP_PER_SECOND = 5.4e9
# Seconds of one core for a second of audio: decoding and measuring it, and openSMILE.
DECODING_COST = 0.004
EGEMAPS_COST = 0.03
# A training step is a forward and a backward pass; scoring is a forward pass.
PASSES_PER_STEP = 3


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
    nodes: list[dict[str, Any]] = field(default_factory=list)
    """The resources of the cluster's nodes, for run.json."""


def find_work(
    plan: Plan,
    store: FeatureStore,
    done: Collection[str] = (),
    failed: Collection[str] = (),
) -> MissingWork:
    """The trials whose keys are neither `done` nor `failed`, and the features that those lack."""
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
    if not trial.head.is_network:
        columns = sum((one.dim or TERMS) * (one.layers or 1) for one in backbone.encoders)
        # One of scikit-learn's models holds its training examples.
        rows = 6 if trial.head.builtin == "linear" else 6 + len(trial.train_examples)
        return FLOAT_BYTES * rows * columns
    weights = head_weights(trial)
    if backbone.strategy == "average":
        weights *= len(backbone.encoders)
    if backbone.gives == "clips":
        weights += dim * PROJECTION_WIDTH
    if recipe.standardize:
        weights += 2 * dim * layers
    kept_encoders = backbone.encoders if recipe.keep_encoders else ()
    return FLOAT_BYTES * weights + sum(kept.weight_bytes for kept in kept_encoders)


@dataclass(frozen=True)
class Device:
    """The rates that an estimate assumes."""

    flop_per_second: float
    bytes_per_second: float
    seconds_per_step: float
    """What a training step costs however small it is."""


CPU_CORE = Device(flop_per_second=75e9, bytes_per_second=15e9, seconds_per_step=2e-3)
# Fitted to stacks of 25 trials on one H100. Of the rates of extraction, only bf16's was measured.
GPU = Device(flop_per_second=20e12, bytes_per_second=2.4e12, seconds_per_step=5e-5)
GPU_EXTRACTION_FLOP = {"fp32": 20e12, "tf32": 140e12, "bf16": 275e12}
BASIS = (
    "These count the arithmetic in each model. They assume "
    f"{CPU_CORE.flop_per_second / 1e9:.0f} GFLOP/s a core, as measured on one server, and an H100 "
    "as measured in training and in bf16; its fp32 and tf32 extraction have never been measured. "
    "Start-up, downloads and your own classes are left out. Expect them to be off by a factor of "
    "two."
)


@dataclass(frozen=True)
class TimeEstimate:
    """The missing work on CPUs alone, and the same work with a GPU."""

    extraction_core_hours: float
    training_core_hours: float
    gpu_hours: float
    basis: str = BASIS


def estimate(work: MissingWork, gpu_precision: str) -> TimeEstimate:
    """Estimate the work's time. `gpu_precision` is the one in which a GPU would extract."""
    flop = sum(map(_extraction_flop, work.extractions))
    cpu_seconds = flop / CPU_CORE.flop_per_second + sum(map(_cpu_only_seconds, work.extractions))
    gpu_seconds = flop / GPU_EXTRACTION_FLOP[gpu_precision]
    gpu_seconds += sum(_trial_seconds(trial, GPU) for trial in work.trials)
    training_seconds = sum(_trial_seconds(trial, CPU_CORE) for trial in work.trials)
    return TimeEstimate(cpu_seconds / 3600, training_seconds / 3600, gpu_seconds / 3600)


def transformer_flop(encoder: Encoder, positions: float) -> float:
    """One forward pass over this many frames or tokens: its matrix products, and its attention."""
    blocks, dim = (encoder.layers or 1) - 1, encoder.dim or 0
    return blocks * positions * (24 * dim**2 + 4 * positions * dim)


def _extraction_flop(extraction: Extraction) -> float:
    encoder = extraction.encoder
    if not encoder.location:
        return 0.0  # it is no transformer, or a user's class whose cost is unknown
    flop = 0.0
    for source in extraction.sources.values():
        if source.text and extraction.spec.max_tokens is None:
            tokens = TOKENS_PER_WORD * (source.text.count(" ") + 1)
            windows = math.ceil(tokens / WINDOW_TOKENS)
            flop += windows * transformer_flop(encoder, tokens / windows)
        elif source.text:
            flop += transformer_flop(encoder, source.size / (FLOAT_BYTES * (encoder.dim or 1)))
        for span in source.spans:
            seconds = span.clip_samples / RATE
            if encoder.family == "whisper":
                flop += span.clips * transformer_flop(encoder, WHISPER_FRAMES)
            else:
                per_clip = transformer_flop(encoder, seconds * FRAMES_PER_SECOND)
                flop += span.clips * (per_clip + seconds * FRONT_END_FLOP_PER_SECOND)
    return flop


def _cpu_only_seconds(extraction: Extraction) -> float:
    seconds = 0.0
    for source in extraction.sources.values():
        seconds += sum(span.clips * span.clip_samples for span in source.spans) / RATE
    return seconds * (EGEMAPS_COST if extraction.encoder.family == "egemaps" else DECODING_COST)


def _trial_seconds(trial: Trial, device: Device) -> float:
    inputs, recipe = trial.inputs, trial.recipe
    if not trial.head.is_network or trial.trained_by:
        return inputs.size / device.bytes_per_second + device.seconds_per_step
    train_share = len(trial.train_examples) / len(inputs.speakers)
    passes = 1 + (PASSES_PER_STEP - 1) * train_share
    steps = math.ceil(len(trial.train_examples) / recipe.batch_size)
    seconds = _forward_flop(trial) * passes / device.flop_per_second
    seconds += steps * device.seconds_per_step
    if not _averages_clips_once(trial):
        seconds += inputs.size * (1 + train_share) / device.bytes_per_second
    return recipe.epochs * seconds


def _averages_clips_once(trial: Trial) -> bool:
    return trial.head.builtin == "mean"


def _forward_flop(trial: Trial) -> float:
    """One forward pass over all the trial's examples."""
    inputs, flop = trial.inputs, 0.0
    first = inputs.backbone.encoders[0]
    row_bytes = FLOAT_BYTES * (first.dim or 1)
    weights = head_weights(trial)
    if first.gives == "clips":
        row_bytes *= first.layers or 1
        weights += (first.dim or 0) * PROJECTION_WIDTH
    rows = len(inputs.speakers) if _averages_clips_once(trial) else inputs.size / row_bytes
    for text in inputs.texts:  # there are texts only when fine-tuning
        tokens = min(trial.recipe.max_tokens, TOKENS_PER_WORD * (text.count(" ") + 1))
        flop += sum(transformer_flop(encoder, tokens) for encoder in inputs.backbone.encoders)
    return flop + 2 * weights * rows
