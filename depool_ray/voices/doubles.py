"""The same-voice screen: ids whose voices lie closer together than distinct people's would.

Distances are on the study's `Scale`. Among so many pairs no fixed threshold suits both real and
generated voices, so a pair is judged against the speakers around it. If ten others
lie within a distance R, and voices differ in D ways, about 9 (r / R)^D of them lie within r by
chance. Pairs for which that number is very small are reported. So are all close couples, when there
are many more of them than chance would form.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from depool_ray.audio.measure import Measurement
from depool_ray.voices.scale import Scale

# From benchmarks/same_voice.py; see docs/audio.md.
HIT_RATE = 0.60
"""How often a single person under two ids is found."""
FALSE_ALARM_RATE = 0.0
"""How often a corpus of distinct people gets any pair."""
MEASURED_ON = "200 draws from 49 speakers of speechocean762, with about 12 s of speech for each id"

NEIGHBOURS = 10
FEWEST_SPEAKERS = 6
# The share of reported pairs that may be expected to be chance.
FALSE_DISCOVERIES = 0.05
# From a few dozen speakers, the estimate of D runs low, and the more so the higher D is.
DIMENSION_CORRECTION = 1.22
# Closer pairs count as no closer than this. Among real voices it is enough. Generated ones may
# differ in pitch alone, and then two can be as close as chance puts them.
CLOSEST_RATIO = 0.3
COUPLE_FACTORS = (1.2, 1.5, 2, 3, 6, 12)
COUPLES_P_VALUE = 0.01
# Mean prints this close, against their standard error, come from the same utterances.
COPY_DISTANCE = 0.15

Pair = tuple[int, int]


@dataclass(frozen=True)
class VoicePair:
    """Two speaker ids that are probably one person."""

    first: str
    second: str
    closeness: float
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
    return sorted(pairs.values(), key=lambda pair: (-pair.closeness, pair.first, pair.second))


def _close_pairs(prints_of: dict[str, np.ndarray]) -> list[VoicePair]:
    if len(prints_of) < FEWEST_SPEAKERS:
        return []
    speakers = list(prints_of)
    prints = list(prints_of.values())
    distances, neighbours = _nearest_neighbours(_places(prints))
    radius = distances[:, -1]
    ratios: dict[Pair, float] = {}
    for one in range(len(speakers)):
        for distance, other in zip(distances[one, :-1], neighbours[one, :-1], strict=True):
            ratios[min(one, other), max(one, other)] = distance / min(radius[one], radius[other])
    copies = set()
    for (one, other), ratio in ratios.items():
        if ratio < CLOSEST_RATIO and _is_copy(prints[one], prints[other]):
            copies.add((one, other))
    dimension = min(_dimension(distances), _dimension(distances[:, :5]))
    found = (
        copies
        | _unlikely_pairs(ratios, dimension)
        | _surplus_of_couples(distances, neighbours, dimension)
    )
    pairs = []
    for one, other in found:
        closeness = round(float(1 - ratios[one, other]), 3)
        pairs.append(VoicePair(speakers[one], speakers[other], closeness, (one, other) in copies))
    return pairs


def _unlikely_pairs(ratios: dict[Pair, float], dimension: float) -> set[Pair]:
    """The pairs that are too close for chance, by Benjamini and Hochberg's rule.

    `ratios` holds each near pair's distance as a share of that to their tenth neighbour.
    """
    ranked = sorted(ratios, key=ratios.__getitem__)
    found = 0
    for rank, pair in enumerate(ranked, start=1):
        ratio = min(max(ratios[pair], CLOSEST_RATIO), 1)
        by_chance = len(ratios) * ratio ** (dimension**DIMENSION_CORRECTION)
        if by_chance <= FALSE_DISCOVERIES * rank:
            found = rank
    return set(ranked[:found])


def _surplus_of_couples(
    distances: np.ndarray, neighbours: np.ndarray, dimension: float
) -> set[Pair]:
    """The couples, if there are more of them than distinct voices would form.

    A couple is two ids whose other neighbours are all some factor further away. Chance forms the
    more couples, the fewer the ways in which voices differ. To be safe, under half the estimate
    is taken.
    """
    from scipy.stats import binom

    # At most every second gap between ids is a couple's, so there are half as many draws as ids.
    draws = len(distances) // 2
    ways = min(max(1, (dimension - 1) / 2), 10)
    best: set[Pair] = set()
    best_p = COUPLES_P_VALUE
    for factor in COUPLE_FACTORS:
        is_set_apart = distances[:, 1] > factor * distances[:, 0]
        couples = set()
        for one, other in enumerate(neighbours[:, 0]):
            if one < other and neighbours[other, 0] == one and is_set_apart[[one, other]].all():
                couples.add((one, other))
        # About the volume that must be empty around a couple, against that between the two.
        empty_volume = (factor + 0.5) * factor ** (ways - 1)
        p_value = binom.sf(len(couples) - 1, draws, 1 / empty_volume)
        if p_value < best_p:
            best = couples
            best_p = p_value
    return best


def _places(prints: list[np.ndarray]) -> np.ndarray:
    """Each speaker's mean print on the scale of these speakers."""
    scale = Scale.calibrated(prints, are_in_a_row=False)
    means = np.array([scale.place(rows)[:, 1:].mean(axis=0) for rows in prints])
    # An axis counts as far as speakers differ along it by more than the error of their means.
    error = np.mean([1 / len(rows) for rows in prints])
    return means * np.sqrt(1 - error / np.maximum(means.var(axis=0), error))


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
    error = np.sqrt(2 * min(one.var(axis=0).sum() / len(one), other.var(axis=0).sum() / len(other)))
    return bool(np.linalg.norm(one.mean(axis=0) - other.mean(axis=0)) <= COPY_DISTANCE * error)
