"""One trial as a pure function: its features in, its record and model out."""

import time
from collections.abc import Sequence

import numpy as np
import safetensors.torch
import torch

from depool_ray.backbones.embedder import computing_in, is_out_of_memory
from depool_ray.store.node_cache import Mapped
from depool_ray.store.runs import Record
from depool_ray.training.loop import Learner, fit
from depool_ray.training.metrics import score
from depool_ray.training.speech import SpeechLearner
from depool_ray.training.text import TextLearner
from depool_ray.training.trial import RESIDENT_SHARE, Trial
from depool_ray.usercode import seeded

Features = Sequence[Sequence[Mapped]]
"""Per encoder and speaker."""


def run_trial(
    trial: Trial, features: Features, device: str = "cpu", gpu_share: float = 1
) -> tuple[Record, bytes | None]:
    """Features stay on the card when they fit. If it fills all the same, the trial starts again
    and streams them, which gives the same result."""
    try:
        if _fits(features, device, gpu_share):
            try:
                return _train(trial, features, device, resident=True)
            except RuntimeError as error:  # leaving the handler frees the attempt's tensors
                if not is_out_of_memory(error):
                    raise
        return _train(trial, features, device, resident=False)
    finally:
        torch.cuda.empty_cache()


def make_learner(
    trial: Trial, features: Features, device: str = "cpu", resident: bool = True
) -> Learner:
    inputs = trial.inputs
    if trial.recipe.kind == "text":
        return TextLearner(
            features, inputs.texts, inputs.backbone, trial.head, trial.recipe, device
        )
    arrays = [array for array, _ in features[0]]
    return SpeechLearner(
        arrays, inputs.speakers, trial.head, trial.recipe, trial.seed, device, resident
    )


def _fits(features: Features, device: str, gpu_share: float) -> bool:
    if device == "cpu":
        return True
    free, total = torch.cuda.mem_get_info()
    size = sum(array.nbytes for part in features for array, _ in part)
    return size <= RESIDENT_SHARE * min(free, total * gpu_share)


def _train(
    trial: Trial, features: Features, device: str, resident: bool
) -> tuple[Record, bytes | None]:
    split, labels = trial.split, np.array(trial.split.labels)
    if trial.recipe.protocol == "paper":
        train, scored = split.having("train", "validation"), {"test": split.having("test")}
    else:
        train = split.having("train")
        scored = {"validation": split.having("validation"), "test": split.having("test")}
    with seeded(trial.seed), computing_in("fp32", torch.device(device)):
        learner = make_learner(trial, features, device, resident)
        started = time.perf_counter()
        result = fit(learner, labels, train, scored, trial.recipe, trial.seed)
    record = {
        "status": "done",
        "epoch": result.epoch,
        "seconds": time.perf_counter() - started,
        "history": dict(result.history),
        "parameters": sum(w.numel() for w in learner.model.parameters() if w.requires_grad),
        **learner.describe(train),
    }
    for role, speakers in scored.items():
        record[role] = {
            "speakers": [trial.inputs.speakers[i] for i in speakers],
            "labels": labels[speakers].tolist(),
            "probabilities": result.probabilities[role].tolist(),
            "scores": score(labels[speakers], result.probabilities[role]),
        }
    if not trial.keep_model:
        return record, None
    # Copies, since safetensors refuses tensors that share memory, as cuDNN's GRU weights do.
    state = {
        name: value.cpu().clone(memory_format=torch.contiguous_format)
        for name, value in learner.state().items()
    }
    return record, safetensors.torch.save(state)
