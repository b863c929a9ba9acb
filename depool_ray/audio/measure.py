"""What is measured of an example's audio, in the pass that decodes it."""

import threading
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np

from depool_ray.audio.decode import read_pieces
from depool_ray.audio.windows import Span
from depool_ray.store.features import READERS, FeatureStore
from depool_ray.store.location import Location
from depool_ray.store.sealed import Damaged, read_record, write_record

MEASUREMENT_FORMAT = 0


@dataclass(frozen=True)
class Measurement:
    """One example's audio in a few numbers."""

    statistics: dict[str, float]
    """The recording channel."""
    voice_prints: list[list[float]] = field(default_factory=list)


class Meter:
    """Takes one example's audio from `read_clips`, in any order and from any thread."""

    def __init__(self) -> None:
        self._levels: dict[str, list[float]] = defaultdict(list)
        self._lock = threading.Lock()

    def add(self, piece) -> None:  # type: ignore[no-untyped-def]
        level = 10 * np.log10(float(np.var(piece.samples)) + 1e-12)
        with self._lock:
            self._levels["level"].append(float(level))

    def result(self) -> Measurement:
        """The measurement of all that was added."""
        return Measurement({name: float(np.median(v)) for name, v in self._levels.items()})


def measure(spans: Iterable[Span]) -> Measurement:
    """Decode an example's turns only to measure them. Raises what `read_clips` raises."""
    meter = Meter()
    for piece in read_pieces(spans):
        meter.add(piece)
    return meter.result()


def _folder(store: FeatureStore) -> Location:
    return store.root / f"measurements/{MEASUREMENT_FORMAT}"


def save_measurement(store: FeatureStore, key: str, measurement: Measurement) -> None:
    """Store a measurement under the `spans_key` of its example."""
    write_record(_folder(store) / f"{key}.json", vars(measurement))


def load_measurements(store: FeatureStore, keys: Iterable[str]) -> dict[str, Measurement]:
    """The stored measurements by key. A missing or damaged one is left out."""

    def load(key: str) -> Measurement | None:
        try:
            return Measurement(**read_record(_folder(store) / f"{key}.json"))
        except Damaged:
            return None

    keys = list(keys)
    with ThreadPoolExecutor(READERS) as pool:
        loaded = zip(keys, pool.map(load, keys), strict=True)
        return {key: measurement for key, measurement in loaded if measurement is not None}
