"""Whether a new recording is the kind of sound that a model was trained on.

A model gives a confident number for anything, white noise included. This check is coarse on
purpose: it passes new speakers and rooms, and stops what is not the same kind of sound at all.
"""

from collections.abc import Iterable

import numpy as np

from depool_ray.audio.measure import Measurement
from depool_ray.audio.sound import TRAITS

Profile = dict[str, list[float]]
"""For each trait, its lowest and highest familiar value. It describes no single speaker."""


def profile_of(measurements: Iterable[Measurement]) -> Profile:
    """The profile of a corpus. It is empty where nothing was measured, and then passes all."""
    rows = []
    for measurement in measurements:
        rows += measurement.traits
    if not rows:
        return {}
    profile = {}
    for (name, trait), values in zip(TRAITS.items(), np.array(rows).T, strict=True):
        low, high = np.percentile(values, [1, 99])
        margin = max(trait.least_margin, values.std())
        profile[name] = [round(float(low - margin), 2), round(float(high + margin), 2)]
    return profile


def why_unfamiliar(profile: Profile, measurement: Measurement) -> str | None:
    """How a recording differs from all of a corpus, as a clause; or None if it does not."""
    if not measurement.traits:
        return "it is silent"
    for (name, trait), value in zip(
        TRAITS.items(), np.median(measurement.traits, axis=0), strict=True
    ):
        low, high = profile.get(name, (value, value))
        if trait.if_low and value < low:
            return f"{trait.if_low} than any recording that the model was trained on"
        if trait.if_high and value > high:
            return f"{trait.if_high} than any recording that the model was trained on"
    return None
