"""Retrain a cheap classifier through the real rotations, and count how often the statistics err.

`python -m tests.analysis.simulation [STUDIES] [SEED]` prints the table in docs/report.md.
"""

import sys
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from scipy.special import expit

from depool_ray.analysis.bootstrap import ALPHA, RESAMPLED_METRICS, Bootstrap
from depool_ray.training.splits import rotations

FEATURES = 8


@dataclass(frozen=True)
class Scenario:
    """Two models, each on features of its own. A distance is between the classes' centres."""

    distance: float
    rival_distance: float | None = None
    positives: int = 22
    speakers: int = 50
    folds: int = 5
    seeds: int = 1
    backbones: int = 1
    collapse: float = 0.0
    by_seed: bool = False
    """Whether the first weights decide a collapse, and so all of a seed's folds alike."""


SCENARIOS = {
    "no signal": Scenario(0.0),
    "weak signal": Scenario(1.0),
    "strong signal": Scenario(2.2),
    "weak, 28% positive": Scenario(1.0, positives=14),
    "weak, 3 seeds": Scenario(1.0, seeds=3),
    "weak, 10 folds": Scenario(1.0, folds=10),
    "weak, 1 fold": Scenario(1.0, folds=1),
    "strong, 3 seeds, 30% collapse": Scenario(2.2, seeds=3, collapse=0.3),
    "strong, 6 backbones, 1 fold, 30% collapse": Scenario(2.2, folds=1, backbones=6, collapse=0.3),
    "strong, 3 seeds, 1 fold, 30% collapse": Scenario(2.2, folds=1, seeds=3, collapse=0.3),
    "strong, 3 seeds, 30% of seeds collapse": Scenario(2.2, seeds=3, collapse=0.3, by_seed=True),
    "strong, 5 seeds, all seeds collapse": Scenario(2.2, seeds=5, collapse=1, by_seed=True),
    "no signal, 1 fold": Scenario(0.0, folds=1),
    "strong against none": Scenario(2.2, rival_distance=0.0),
}


@cache
def _splits(scenario):
    # Speakers are drawn afresh for each study, so one partition of their numbers serves all.
    labels = (np.arange(scenario.speakers) < scenario.positives).astype(int)
    roles = rotations(dict(enumerate(labels)), scenario.folds, 0)
    return labels, [np.array([fold[one] for one in range(len(labels))]) for fold in roles]


def _push(scenario, random):
    return random.choice([-8, 8]) if random.random() < scenario.collapse else 0


def _train(scenario, distance, backbone, random):
    """Nearest class centre, with the number of features picked on the validation speakers as an
    epoch would be."""
    labels, folds = _splits(scenario)
    shift = np.full(FEATURES, distance / np.sqrt(FEATURES))
    features = random.normal(size=(len(labels), FEATURES)) + np.outer(labels - 0.5, shift)
    pushes = [_push(scenario, random) for _ in range(scenario.seeds * scenario.by_seed)]
    for fold, roles in enumerate(folds):
        train, held, test = (roles == role for role in ("train", "validation", "test"))
        ill, well = (features[train & (labels == label)].mean(0) for label in (1, 0))
        for seed in range(scenario.seeds):
            direction = ill - well + random.normal(0, 0.15, FEATURES)
            candidates = np.tri(FEATURES)[FEATURES // 2 :] * direction
            called = (features[held] - (ill + well) / 2) @ candidates.T > 0
            weights = candidates[(called == labels[held, None]).sum(0).argmax()]
            weights = weights / np.linalg.norm(weights)
            offset = -weights @ (ill + well) / 2
            offset += pushes[seed] if scenario.by_seed else _push(scenario, random)
            answer = {"speakers": np.flatnonzero(test), "labels": labels[test]}
            probabilities = expit(features[test] @ weights + offset)
            axes = {"backbone": backbone, "fold": fold, "seed": seed}
            yield {**axes, **answer, "probabilities": probabilities}


def simulate(scenario, studies, seed, resamples=300):
    """Per metric: how often the interval covers the mean score of all studies, and how often
    the two models are declared different."""
    random = np.random.default_rng(seed)
    rival = scenario.distance if scenario.rival_distance is None else scenario.rival_distance
    found = {metric: [] for metric in RESAMPLED_METRICS}
    signals = 0
    for _ in range(studies):
        rows = [
            row
            for distance in (scenario.distance, rival)
            for backbone in range(scenario.backbones)
            for row in _train(scenario, distance, backbone, random)
        ]
        bootstrap = Bootstrap(pd.DataFrame(rows), scenario.speakers, resamples)
        first, second = bootstrap.rows[: len(rows) // 2], bootstrap.rows[len(rows) // 2 :]
        for metric, outcomes in found.items():
            p = bootstrap.difference(metric, first, second, ["backbone", "fold", "seed"]).p
            outcomes.append((*bootstrap.estimate(metric, first), p))
        signals += found["auc"][-1][0] > 0.5 and bootstrap.chance_p(first) < ALPHA
    rates = {"above chance": signals / studies}
    for metric, outcomes in found.items():
        value, low, high, p = np.transpose(outcomes)
        rates[f"{metric} mean"] = value.mean()
        rates[f"{metric} covered"] = np.mean((low <= value.mean()) & (value.mean() <= high))
        rates[f"{metric} different"] = np.mean(p < ALPHA)
    return rates


if __name__ == "__main__":
    studies, seed = [*map(int, sys.argv[1:]), *(1000, 2025)[len(sys.argv) - 1 :]]
    table = {name: simulate(one, studies, seed) for name, one in SCENARIOS.items()}
    print(pd.DataFrame(table).T.round(3).to_string())
