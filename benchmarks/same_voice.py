"""The same-voice screen's hit and false-alarm rates, on a corpus of distinct people.

    python -m benchmarks.same_voice MANIFEST.csv

The manifest has the columns `speaker` and `audio`, and two or more recordings of each speaker. Each
trial draws a corpus in which every id holds half of one person's recordings, chosen at random. A
person who is entered twice has the other half under a second id.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd

from depool_ray.audio.decode import Piece, read_pieces
from depool_ray.audio.examine import examine
from depool_ray.audio.measure import Measurement, Meter
from depool_ray.audio.recording import Recording
from depool_ray.audio.windows import Clipping
from depool_ray.store.location import Location
from depool_ray.voices.doubles import same_voice_pairs

Halves = tuple[Measurement, Measurement]


def decode_corpus(manifest: Path) -> list[list[list[Piece]]]:
    """For each speaker who has two or more readable recordings, each recording's audio."""
    recordings_of = defaultdict(list)
    for row in pd.read_csv(manifest, dtype=str).itertuples():
        audio = Location.parse(manifest.parent / row.audio)
        recording = examine(audio)
        if isinstance(recording, Recording):
            span = recording.whole(audio, Clipping(keep_short=True))
            recordings_of[row.speaker].append(list(read_pieces([span])))
    return [recordings for recordings in recordings_of.values() if len(recordings) > 1]


def split_in_two(recordings: list[list[Piece]], generator: np.random.Generator) -> Halves:
    """The measurements of two random halves of one person's recordings."""
    meters = (Meter(), Meter())
    for position, number in enumerate(generator.permutation(len(recordings))):
        for piece in recordings[number]:
            meters[position % 2].add(piece)
    return meters[0].result(), meters[1].result()


def trial(
    people: list[list[Halves]], doubled: int, generator: np.random.Generator
) -> tuple[int, int]:
    """Screen one drawn corpus. Gives the counts of true and of false pairs."""
    measurements = {}
    for number, person in enumerate(generator.permutation(len(people))):
        halves = people[person][generator.integers(len(people[person]))]
        first = generator.integers(2)
        measurements[f"{number}/a"] = halves[first]
        if number < doubled:
            measurements[f"{number}/b"] = halves[1 - first]
    pairs = same_voice_pairs(measurements, {name: name for name in measurements})
    true = sum(pair.first[:-1] == pair.second[:-1] for pair in pairs)
    return true, len(pairs) - true


def main() -> None:
    """Print the table of docs/audio.md."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--splits", type=int, default=3, help="ways to halve each person")
    options = parser.parse_args()

    generator = np.random.default_rng(0)
    people = []
    for recordings in decode_corpus(options.manifest):
        people.append([split_in_two(recordings, generator) for _ in range(options.splits)])
    print(f"| Entered twice, of {len(people)} | Pairs found | Any true pair | Any false pair |")
    print("|---|---|---|---|")
    for doubled in (0, 1, len(people) // 3, len(people)):
        counts = [trial(people, doubled, generator) for _ in range(options.trials)]
        true, false = np.array(counts).T
        hits = f"{true.mean() / doubled:.0%} | {np.mean(true > 0):.0%}" if doubled else " | "
        print(f"| {doubled} | {hits} | {np.mean(false > 0):.1%} |")


if __name__ == "__main__":
    main()
