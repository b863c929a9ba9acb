"""Whether a new recording is the kind of sound that a model was trained on.

A model gives a confident number for anything, white noise included. `why_unfamiliar` is coarse on
purpose: it passes new speakers and rooms, and stops what is not the same kind of sound at all.
`differences` names what else sets a recording apart from the corpus, such as its bandwidth.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from depool_ray.audio.measure import Measurement
from depool_ray.audio.sound import TRAITS
from depool_ray.audio.windows import RATE

Profile = dict[str, list[float]]
"""For each trait, its lowest and highest familiar value. It describes no single speaker."""


class Gauge(NamedTuple):
    """How a measurement is compared with a corpus's, and how it is shown."""

    title: str
    least_margin: float
    """How far past a corpus's own range a recording may always lie, on the stored scale."""
    unit: str
    in_unit: Callable[[float], float] = float


GAUGES = {
    "cutoff": Gauge("bandwidth", 1500, "Hz"),
    "heard_rate": Gauge("sample rate", 0.3, "kHz", lambda octaves: RATE / 1000 * 2**octaves),
    "level": Gauge("level", 12, "dB"),
    "above_noise": Gauge("level above the noise", 15, "dB"),
    "noise_4500_6000_hz": Gauge("noise in the treble", 15, "dB"),
    "clipping": Gauge("clipped samples", 1, "%", lambda log: 100 * 10**log),
    # A wide margin, since a file is often just one of the turns that an example would have.
    "log_seconds": Gauge("length", 3, "s", lambda log: 2**log),
}
# These traits tell running speech from a held vowel. The profile's ranges have a margin already.
TRAIT_GAUGES = {
    "loudness_range": Gauge("range of loudness", 0.2, "dB", lambda log: 2**log - 1),
    "held_notes": Gauge("steadiness of pitch", 0.05, "%", lambda share: 100 * min(share, 1)),
}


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


def readings(statistics: Mapping[str, float], seconds: float) -> dict[str, float]:
    """An example's value for each of GAUGES, from its recording statistics and its length."""
    return {
        **statistics,
        "heard_rate": min(statistics["sample_rate"], 0),  # models hear nothing above 16 kHz
        "above_noise": statistics["level"] - statistics["noise"],
        "log_seconds": math.log2(seconds),
    }


def differences(
    corpus: Sequence[Mapping[str, float]],
    profile: Profile,
    measurement: Measurement,
    seconds: float,
) -> list[str]:
    """Each measurement in which a recording lies well outside a corpus, with both values.

    `corpus` holds the `readings` of each of its examples.
    """
    found = []
    own = readings(measurement.statistics, seconds)
    for name, gauge in GAUGES.items():
        # Not the extremes: a few odd recordings must not make a narrowband corpus pass for wide.
        low, high = np.percentile([example[name] for example in corpus], [10, 90])
        margin = max(gauge.least_margin, high - low)
        if not low - margin <= own[name] <= high + margin:
            found.append(_contrast(gauge, own[name], low, high))
    if measurement.traits and profile:
        traits = dict(zip(TRAITS, np.median(measurement.traits, axis=0), strict=True))
        for name, gauge in TRAIT_GAUGES.items():
            low, high = profile[name]
            if not low - gauge.least_margin <= traits[name] <= high + gauge.least_margin:
                found.append(_contrast(gauge, traits[name], max(low, 0), high))
    return found


def _contrast(gauge: Gauge, value: float, low: float, high: float) -> str:
    def shown(stored: float) -> str:
        number = gauge.in_unit(stored)
        return f"{number:.0f}" if abs(number) >= 10 else f"{number:.2g}"

    usual = shown(low) if shown(low) == shown(high) else f"{shown(low)} to {shown(high)}"
    return f"{gauge.title} {shown(value)} {gauge.unit} (training: {usual} {gauge.unit})"
