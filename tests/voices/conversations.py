"""Voice prints whose true speakers are known."""

import numpy as np

from depool_ray.voices.prints import Prints

SIZE = 39


def conversation(*turns, seed=0, gap=0.4):
    """Prints for turns of (person, seconds), and each turn's person, start and end."""
    random = np.random.default_rng([seed, *(person for person, _ in turns)])
    starts, values, truth, at = [], [], [], 0
    for person, seconds in turns:
        voice = np.random.default_rng(person).normal(0, 0.8, SIZE) + random.normal(0, 0.2, SIZE)
        starts += list(at + np.arange(4 * seconds) / 4)
        values += list(5 * (voice + random.normal(size=(4 * seconds, SIZE))))
        truth.append((person, at, at + seconds))
        at += seconds + gap
    return Prints(np.array(starts), np.array(starts) + 0.25, np.array(values)), truth
