"""What is measured of an example's audio, in the pass that decodes it."""

import math
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np
import xxhash

from depool_ray.audio.copies import fingerprint
from depool_ray.audio.decode import Piece, read_pieces
from depool_ray.audio.recording import SILENCE
from depool_ray.audio.recording_conditions import recording_statistics
from depool_ray.audio.sound import Excerpt, traits_of, voice_print
from depool_ray.audio.windows import RATE, Span
from depool_ray.keys import key_of
from depool_ray.store.changes import READERS
from depool_ray.store.features import FeatureStore
from depool_ray.store.location import Location
from depool_ray.store.sealed import Damaged, read_record, write_record

# A change to what is measured needs a new number, or stored measurements would be mixed with new.
MEASUREMENT_FORMAT = 5
EXCERPT_SECONDS = 6
MOST_EXCERPTS = 12
MOST_FINGERPRINTS = 8


@dataclass(frozen=True)
class Measurement:
    """One example's audio in a few numbers."""

    statistics: dict[str, float]
    """The recording conditions, by the names in `statistics.STATISTICS`."""
    voice_prints: list[list[float]] = field(default_factory=list)
    """One for each excerpt, or for each half of a single excerpt."""
    traits: list[list[float]] = field(default_factory=list)
    """For each excerpt, its values of `sound.TRAITS`."""
    sample_digests: list[str] = field(default_factory=list)
    """A digest of each decoded stretch, which is the same in any lossless file format."""
    fingerprints: list[str] = field(default_factory=list)
    """Of the longest turns' beginnings, which a noisy copy shares."""


class Meter:
    """Takes one example's audio from `read_clips`, in any order.

    It keeps about a minute of excerpts, so that a long interview costs no more than that.
    They are chosen by a hash of their place, which spreads them over all the turns.
    """

    def __init__(self) -> None:
        self._excerpts: dict[str, Excerpt] = {}
        self._sample_digests: set[str] = set()
        self._fingerprints: set[tuple[int, str]] = set()

    def add(self, piece: Piece) -> None:
        """Take a decoded stretch. To add it again changes nothing."""
        span = piece.span
        count = math.ceil(len(piece.samples) / (EXCERPT_SECONDS * RATE))
        resampled = np.array_split(piece.samples, count)
        original = np.array_split(piece.original, count)
        own_print = fingerprint(piece.samples) if piece.offset == 0 else ""
        if own_print:
            self._fingerprints.add((span.samples, own_print))
        if len(self._fingerprints) > MOST_FINGERPRINTS:
            self._fingerprints.remove(min(self._fingerprints))
        if np.ptp(piece.samples) > SILENCE:
            self._sample_digests.add(xxhash.xxh3_64_hexdigest(piece.samples.tobytes()))
        for number in range(count):
            key = key_of(span.digest, span.channel, span.first, span.frames, piece.offset, number)
            # Copies, so that an excerpt does not keep its whole piece in memory.
            self._excerpts[key] = Excerpt(
                span.digest,
                resampled[number].copy(),
                original[number].copy(),
                span.rate,
                piece.is_lossy,
            )
            if len(self._excerpts) > MOST_EXCERPTS:
                del self._excerpts[max(self._excerpts)]

    def result(self) -> Measurement:
        """The measurement of all that was added."""
        excerpts = [self._excerpts[key] for key in sorted(self._excerpts)]
        sounding = [excerpt for excerpt in excerpts if len(excerpt.sounding_spectra) > 1]
        spectra = [excerpt.sounding_spectra for excerpt in sounding]
        if len(spectra) == 1:
            # The same-voice screen needs two prints to learn how much one voice varies.
            spectra = np.array_split(spectra[0], 2)
        return Measurement(
            statistics=recording_statistics(excerpts),
            voice_prints=[voice_print(each) for each in spectra],
            traits=[traits_of(excerpt) for excerpt in sounding],
            sample_digests=sorted(self._sample_digests),
            fingerprints=[own_print for _, own_print in sorted(self._fingerprints)],
        )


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
