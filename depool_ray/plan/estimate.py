"""How long the missing work may take. This is arithmetic, never a measurement of the job."""

import math
from dataclasses import dataclass

from depool_ray.audio.windows import RATE
from depool_ray.backbones.encoder import Encoder
from depool_ray.backbones.spec import FLOAT_BYTES, TOKENS_PER_WORD, Extraction
from depool_ray.plan.work import PROJECTION_WIDTH, MissingWork, head_weights
from depool_ray.training.trial import Trial

FRAMES_PER_SECOND = 50
WHISPER_FRAMES = 1500
FRONT_END_FLOP_PER_SECOND = 5.4e9
# Seconds of one core for a second of audio: decoding and measuring it, and openSMILE.
DECODING_COST = 0.004
EGEMAPS_COST = 0.03
# A training step is a forward and a backward pass; scoring is a forward pass.
PASSES_PER_STEP = 3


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
class Estimate:
    """The missing work on CPUs alone, and the same work with a GPU."""

    extraction_core_hours: float
    training_core_hours: float
    gpu_hours: float
    basis: str = BASIS


def estimate(work: MissingWork, gpu_precision: str) -> Estimate:
    """Estimate the work's time. `gpu_precision` is the one in which a GPU would extract."""
    flop = sum(map(_extraction_flop, work.extractions))
    cpu_seconds = flop / CPU_CORE.flop_per_second + sum(map(_cpu_only_seconds, work.extractions))
    gpu_seconds = flop / GPU_EXTRACTION_FLOP[gpu_precision]
    gpu_seconds += sum(_trial_seconds(trial, GPU) for trial in work.trials)
    training_seconds = sum(_trial_seconds(trial, CPU_CORE) for trial in work.trials)
    return Estimate(cpu_seconds / 3600, training_seconds / 3600, gpu_seconds / 3600)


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
        if source.text:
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
    if trial.head.is_linear or trial.trained_by:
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
    if first.kind == "speech":
        row_bytes *= first.layers or 1
        weights += (first.dim or 0) * PROJECTION_WIDTH
    rows = len(inputs.speakers) if _averages_clips_once(trial) else inputs.size / row_bytes
    for text in inputs.texts:  # there are texts only when fine-tuning
        tokens = min(trial.recipe.max_tokens, TOKENS_PER_WORD * (text.count(" ") + 1))
        flop += sum(transformer_flop(encoder, tokens) for encoder in inputs.backbone.encoders)
    return flop + 2 * weights * rows
