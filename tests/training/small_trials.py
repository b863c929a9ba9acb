"""Thirty examples with random features, and trials on them. No store and no Ray."""

from dataclasses import replace

import numpy as np

from depool_ray.backbones.encoder import Backbone, Encoder
from depool_ray.heads.registry import BUILTIN, Head
from depool_ray.tasks import task_named
from depool_ray.training.run import run_trials
from depool_ray.training.trial import FROZEN_TEXT, Inputs, Recipe, Split, Trial

NAMES = tuple(map(str, range(30)))
ROLES = ("train",) * 18 + ("validation",) * 6 + ("test",) * 6
LABELS = tuple(int(number % 3 == 0) for number in range(30))
SCORES = tuple(100.0 + 10 * label + number % 4 for number, label in enumerate(LABELS))
TARGETS = {"binary": LABELS, "severity": SCORES, "classes": tuple(n % 3 for n in range(30))}
SPLIT = Split(LABELS, ROLES)


def features(test_shift=0.0, signal=0.25, layers=3, dim=12, seed=0):
    generator = np.random.default_rng(seed)
    stored = []
    for label, role in zip(LABELS, ROLES, strict=True):
        array = generator.normal(signal * label, 1, (layers, generator.integers(1, 9), dim))
        if role == "test":
            array += test_shift
        stored.append((array.astype(np.float32), {"cut": False}))
    return [stored]


def trial_of(head="mean", seed=0, task="binary", family="user", **options):
    if isinstance(head, str):
        head = Head(head, head, {"attention": 8, "hops": 2} if head in ("ba", "bla") else {})
    recipe = Recipe()
    if head.builtin and BUILTIN[head.builtin].kind == "text":
        recipe, family = FROZEN_TEXT, "text"
    options = {"epochs": 6, "task": task, "select": task_named(task).default_selection, **options}
    inputs = Inputs(Backbone("random", (Encoder("random", family, dim=12),)), NAMES)
    return Trial(inputs, Split(TARGETS[task], ROLES), head, replace(recipe, **options), seed)


def with_other_test_targets(trial):
    targets = trial.split.targets
    highest = max(len(trial.task.classes) - 1, 1)
    changed = targets[:24] + tuple(highest - target for target in targets[24:])
    return replace(trial, split=replace(trial.split, targets=changed))


def run(trial, stored=None, **options):
    """The trial's result and model. It must not fail."""
    ((_, result, model),) = run_trials([trial], stored or features(), **options)
    assert result.status == "done", result.cause
    return result, model
