"""The speakers of a corpus in which each recording has one voice, to splice studies from."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from depool_ray.audio.decode import read_pieces
from depool_ray.audio.examine import examine
from depool_ray.audio.recording import Recording
from depool_ray.audio.speech_detector import speech_in
from depool_ray.audio.windows import Clipping, uncut
from depool_ray.store.location import Location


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
