"""The second-voice screen's threshold and rates, on a corpus in which each recording has one voice.

    python -m benchmarks.second_voice MANIFEST.csv --gender COLUMN

The manifest has the columns `speaker` and `audio`, and several short recordings of each speaker.
A draw joins one speaker's recordings in a random order, and may put another's sentences between
them, at the same level. The threshold is chosen on half of the speakers, and tried on the rest.
"""

import argparse
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from depool_ray.audio.decode import read_pieces
from depool_ray.audio.examine import examine
from depool_ray.audio.recording import Recording
from depool_ray.audio.speech_detector import speech_in
from depool_ray.audio.windows import Clipping, uncut
from depool_ray.backbones.yardsticks import second_voice
from depool_ray.store.location import Location

SHARES = (0.05, 0.1, 0.2, 0.4)


@dataclass
class Person:
    """One speaker's recordings, and the same without the silence around them."""

    gender: str
    recordings: list[np.ndarray]
    sentences: list[np.ndarray]


def read_people(manifest: Path, gender: str) -> list[Person]:
    """The speakers who have any speech, in order of gender and id."""
    people: dict[tuple[str, str], Person] = {}
    for row in pd.read_csv(manifest, dtype=str).to_dict("records"):
        audio = Location.parse(manifest.parent / row["audio"])
        recording = examine(audio)
        if not isinstance(recording, Recording):
            continue
        pieces = read_pieces(uncut([recording.whole(audio, Clipping())]))
        samples = np.concatenate([piece.samples for piece in pieces])
        if speech := speech_in([samples], len(samples)):
            person = people.setdefault((row[gender], row["speaker"]), Person(row[gender], [], []))
            person.recordings.append(samples)
            person.sentences.append(samples[speech[0][0] : speech[-1][1]])
    return [people[key] for key in sorted(people)]


def alone(person: Person, generator: np.random.Generator) -> list[np.ndarray]:
    """The person's recordings, in a random order."""
    return [person.recordings[n] for n in generator.permutation(len(person.recordings))]


def with_second_voice(
    person: Person, other: Person, share: float, generator: np.random.Generator
) -> list[np.ndarray]:
    """The person's recordings, with the other's sentences between them as `share` of all speech."""
    turns = alone(person, generator)
    own = np.concatenate(person.sentences)
    gain = own.std() / np.concatenate(other.sentences).std()
    wanted = round(len(own) * share / (1 - share))
    while wanted > 0:
        sentence = other.sentences[generator.integers(len(other.sentences))][:wanted]
        turns.insert(generator.integers(len(turns) + 1), gain * sentence)
        wanted -= len(sentence)
    return turns


def share_found(turns: list[np.ndarray]) -> float:
    """The share of the speech that the screen gives to a second voice."""
    return second_voice.share_of([second_voice.screen(turns)])


def main() -> None:
    """Print the threshold, and the table of docs/confounds.md."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--gender", default="gender", help="the column that gives it")
    parser.add_argument("--draws", type=int, default=4, help="of each speaker alone")
    options = parser.parse_args()

    generator = np.random.default_rng(0)
    people = read_people(options.manifest, options.gender)
    chosen_on, tried_on = people[::2], people[1::2]
    lone = [share_found(alone(person, generator)) for person in chosen_on * options.draws]
    threshold = math.ceil(100 * np.quantile(lone, 1 - second_voice.FALSE_ALARM_RATE)) / 100
    print(f"Chosen on {len(chosen_on)} speakers: {threshold:.0%} of the speech.")
    print(f"The product's threshold is {second_voice.THRESHOLD:.0%}.")

    lone = [share_found(alone(person, generator)) for person in tried_on * options.draws]
    alarms = sum(share > threshold for share in lone)
    print(f"False alarms on {len(tried_on)} other speakers: {alarms} of {len(lone)} draws.")
    print("| The second voice's share of the speech | Found, same gender | Found, other gender |")
    print("|---|---|---|")
    for share in SHARES:
        cells = []
        for is_same in (True, False):
            found = []
            for person in tried_on:
                others = [one for one in tried_on if (one.gender == person.gender) == is_same]
                others = [one for one in others if one is not person]
                if others:
                    other = others[generator.integers(len(others))]
                    turns = with_second_voice(person, other, share, generator)
                    found.append(share_found(turns) > threshold)
            cells.append(f"{sum(found)} of {len(found)}")
        print(f"| {share:.0%} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
