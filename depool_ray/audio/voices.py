"""The same-voice screen: ids whose voices lie closer together than distinct people's would.

Distances are between mean MFCCs, in units of how much one voice varies. No fixed threshold suits
both real and generated voices, so a pair is judged against the speakers around it. If ten others
lie within a distance R, and voices differ in D ways, about 9 (r / R)^D of them lie within r by
chance. Pairs for which that number is very small are reported.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from depool_ray.audio.measure import Measurement

HIT_RATE = 0.0
FALSE_ALARM_RATE = 0.0
MEASURED_ON = ""

NEIGHBOURS = 10
FEWEST_SPEAKERS = 6
# The share of reported pairs that may be expected to be chance.
FALSE_DISCOVERIES = 0.02
# Every voice is taken to vary by at least this many dB, as a steady tone hardly varies at all.
LEAST_VARIATION_DB = 1.0
# Mean prints this close, against the spread of their own excerpts, come from the same utterances.
COPY_DISTANCE = 0.05


@dataclass(frozen=True)
class VoicePair:
    """Two speaker ids that are probably one person."""

    first: str
    second: str
    score: float
    """From 0 to 1: how much nearer they are to each other than to the speakers around them."""
    identical: bool = False
    """Whether they hold the same audio, in whatever file format, and not just the same voice."""


def same_voice_pairs(
    measurements: Mapping[str, Measurement], speaker_of: Mapping[str, str]
) -> list[VoicePair]:
    """The pairs of speakers who sound like one person, the most alike first.

    `measurements` and `speaker_of` are both by example id. A speaker's visits are pooled.
    """
    prints: dict[str, list[list[float]]] = defaultdict(list)
    holders: dict[str, set[str]] = defaultdict(set)
    for example in sorted(measurements):
        speaker = speaker_of[example]
        prints[speaker] += measurements[example].voice_prints
        for digest in measurements[example].sample_digests:
            holders[digest].add(speaker)

    prints_of = {speaker: np.array(rows) for speaker, rows in sorted(prints.items()) if rows}
    pairs = {(pair.first, pair.second): pair for pair in _close_pairs(prints_of)}
    for speakers in holders.values():
        for first, second in pairwise(sorted(speakers)):
            pairs[first, second] = VoicePair(first, second, 1.0, identical=True)
    return sorted(pairs.values(), key=lambda pair: (-pair.score, pair.first, pair.second))


def _close_pairs(prints_of: dict[str, np.ndarray]) -> list[VoicePair]:
    if len(prints_of) < FEWEST_SPEAKERS:
        return []
    speakers = list(prints_of)
    prints = list(prints_of.values())
    distances, neighbours = _nearest_neighbours(_whitened_means(prints))
    radius = distances[:, -1]
    ratios = {}
    for one in range(len(speakers)):
        for distance, other in zip(distances[one, :-1], neighbours[one, :-1], strict=True):
            ratios[min(one, other), max(one, other)] = distance / min(radius[one], radius[other])
    ranked = sorted(ratios, key=ratios.__getitem__)

    # Benjamini and Hochberg's rule: the more close pairs there are, the less each has to prove.
    dimension = _dimension(distances)
    pairs_within_radius = len(ratios)
    found = 0
    for rank, pair in enumerate(ranked, start=1):
        by_chance = pairs_within_radius * min(ratios[pair], 1) ** dimension
        if by_chance <= FALSE_DISCOVERIES * rank:
            found = rank
    pairs = []
    for one, other in ranked[:found]:
        score = round(float(1 - ratios[one, other]), 3)
        identical = _is_copy(prints[one], prints[other])
        pairs.append(VoicePair(speakers[one], speakers[other], score, identical))
    return pairs


def _whitened_means(prints: list[np.ndarray]) -> np.ndarray:
    """Each speaker's mean print, scaled so that one voice varies equally in every direction."""
    size = prints[0].shape[1]
    scatter = np.zeros((size, size))
    degrees = 0
    for rows in prints:
        deviations = rows - rows.mean(axis=0)
        scatter += deviations.T @ deviations
        degrees += len(rows) - 1
    covariance = scatter / max(degrees, 1)
    # Few prints give a poor estimate, so it is drawn towards equal variation in all directions.
    shrinkage = size / (size + degrees) * np.trace(covariance) / size
    covariance += (shrinkage + LEAST_VARIATION_DB**2) * np.eye(size)
    means = np.array([rows.mean(axis=0) for rows in prints])
    return np.linalg.solve(np.linalg.cholesky(covariance), (means - means.mean(axis=0)).T).T


def _nearest_neighbours(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distances and indices of each point's nearest others, as `[points, neighbours]`."""
    from scipy.spatial import KDTree

    count = min(NEIGHBOURS, len(points) - 1)
    distances, indices = KDTree(points).query(points, count + 1)
    # Among equal points, a point need not be its own first neighbour.
    order = np.argsort(indices == np.arange(len(points))[:, None], axis=1, kind="stable")[:, :count]
    distances = np.take_along_axis(distances, order, axis=1)
    return np.maximum(distances, 1e-9), np.take_along_axis(indices, order, axis=1)


def _dimension(distances: np.ndarray) -> float:
    """In how many ways the voices differ, from how quickly neighbours grow more distant.

    This is Levina and Bickel's estimate, without the nearest two, which may be the same person.
    """
    count = distances.shape[1]
    expected = 0.0
    for rank in range(3, count):
        expected += sum(1 / later for later in range(rank, count))
    observed = np.log(distances[:, -1:] / distances[:, 2:-1]).sum(axis=1).mean()
    return float(expected / max(observed, 1e-9))


def _is_copy(one: np.ndarray, other: np.ndarray) -> bool:
    spread = min(np.linalg.norm(one.std(axis=0)), np.linalg.norm(other.std(axis=0)))
    return bool(np.linalg.norm(one.mean(axis=0) - other.mean(axis=0)) <= COPY_DISTANCE * spread)
