"""How well `turns: auto` finds the participant, and the second-voice screen an interviewer.

    python -m benchmarks.turns MANIFEST.csv --gender COLUMN

The manifest has the columns `speaker` and `audio`, and six or more sentences of each speaker. Each
study draws two interviewers, who never repeat a sentence, and some recordings with one voice.
Every voice is at one level. The settings were chosen on every second speaker; these are the rest.
"""

import argparse
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.signal import fftconvolve, lfilter

from benchmarks.people import Person, read_people
from depool_ray.audio.windows import RATE
from depool_ray.voices.interview import Interview
from depool_ray.voices.participants import find_participants
from depool_ray.voices.prints import Prints, print_rows

SENTENCES = 6
ONE_VOICE_RECORDINGS = 3
# The seconds between two turns, of which a negative number overlap.
GAPS = (-0.1, 0.8)
REVERBERATION_SECONDS = 0.4
NOISE_BELOW_SPEECH_DB = 20
PARTICIPANT, INTERVIEWER = 0, 1


@dataclass
class Spliced:
    """One recording of a study."""

    samples: np.ndarray
    speaks: np.ndarray
    """As `[2, samples]`: whether the participant does, and whether the interviewer."""
    pairing: str


def splice(
    person: Person, questions: list[np.ndarray], pairing: str, generator: np.random.Generator
) -> Spliced:
    """The person's sentences with the questions among them. Four times in five, one comes first."""
    order = generator.permutation(len(person.sentences))
    turns = [(PARTICIPANT, person.sentences[number]) for number in order]
    places = np.sort(generator.choice(len(turns), len(questions), replace=False))
    if generator.random() < 0.8:
        places[:1] = 0
    for place, question in zip(places[::-1], questions, strict=True):
        turns.insert(place, (INTERVIEWER, question))

    length = sum(len(said) + RATE for _, said in turns) + RATE
    samples, speaks = generator.normal(0, 1e-4, length), np.zeros((2, length), bool)
    at = RATE // 2
    for who, said in turns:
        samples[at : at + len(said)] += 0.05 * said / said.std()
        speaks[who, at : at + len(said)] = True
        at += len(said) + round(generator.uniform(*GAPS) * RATE)
    return Spliced(samples[: at + RATE], speaks[:, : at + RATE], pairing)


def draw_study(people: list[Person], asked: int, generator: np.random.Generator) -> list[Spliced]:
    """A study in which each interview has `asked` sentences of its interviewer."""
    drawn = [people[number] for number in generator.permutation(len(people))]
    study = []
    for interviewer in (drawn.pop(), drawn.pop()):
        for first in range(0, SENTENCES, asked):
            person = drawn.pop()
            pairing = "same gender" if person.gender == interviewer.gender else "other gender"
            questions = interviewer.sentences[first : first + asked]
            study.append(splice(person, questions, pairing, generator))
    return study + [splice(one, [], "one voice", generator) for one in drawn[:ONE_VOICE_RECORDINGS]]


def put_in_one_room(study: list[Spliced], generator: np.random.Generator) -> None:
    """Give every recording the same reverberation, of half the direct sound's power, and noise."""
    seconds = np.arange(REVERBERATION_SECONDS * RATE) / RATE
    echo = generator.normal(size=len(seconds)) * 10 ** (-3 * seconds / REVERBERATION_SECONDS)
    echo /= np.linalg.norm(echo) * np.sqrt(2)
    echo[0] = 1
    for one in study:
        heard = fftconvolve(one.samples, echo)[: len(one.samples)]
        noise = lfilter([1], [1, -0.9], generator.normal(size=len(heard)))
        level = heard[one.speaks.any(axis=0)].std() * 10 ** (-NOISE_BELOW_SPEECH_DB / 20)
        one.samples = heard + noise * level / noise.std()


def score(spliced: Spliced, found: Interview) -> dict[str, float]:
    """What was kept of one recording, in samples. Keeping two voices as one is never right."""
    kept = np.full(len(spliced.samples), found.voices == 1)
    if found.participant is not None:
        for turn in found.turns_of(found.participant):
            kept[round(turn.start * RATE) : round(turn.end * RATE)] = True
    own, others = (spliced.speaks & kept).sum(axis=1)
    return {
        "right": own > others and (found.voices > 1) == spliced.speaks[INTERVIEWER].any(),
        "wrong": kept.any() and own <= others,
        "left out": not kept.any(),
        "own": own,
        "others": others,
        "said": spliced.speaks[PARTICIPANT].sum(),
    }


def main() -> None:
    """Print the table of docs/interviews.md."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--gender", default="gender", help="the column that gives it")
    parser.add_argument("--studies", type=int, default=6, help="with each number of questions")
    parser.add_argument("--tuning", action="store_true", help="use the other half of the speakers")
    options = parser.parse_args()

    torch.set_num_threads(1)
    people = read_people(options.manifest, options.gender)[not options.tuning :: 2]
    rows, heard, spent = [], 0.0, 0.0
    for sound in ("spliced", "one room"):
        for seed, asked in enumerate([1, 2, 3] * options.studies):
            generator = np.random.default_rng(seed)
            study = draw_study(people, asked, generator)
            if sound == "one room":
                put_in_one_room(study, generator)
            speakers = [str(number) for number in range(len(study))]
            started = time.process_time()
            prints = [Prints.from_rows(print_rows([one.samples])) for one in study]
            interviews, _ = find_participants(prints, speakers)
            spent += time.process_time() - started
            heard += sum(len(one.samples) for one in study) / RATE
            screened, _ = find_participants(prints, speakers, are_interviews=False)
            for one, found, seen in zip(study, interviews, screened, strict=True):
                row = {"sound": sound, "pairing": one.pairing, "suspected": seen.voices > 1}
                rows.append(row | score(one, found))

    shares = ["right", "wrong", "left out", "suspected"]
    groups = pd.DataFrame(rows).groupby(["sound", "pairing"])
    table, sums = groups[shares].mean(), groups.sum()
    table["interviewer's share of kept"] = sums["others"] / (sums["own"] + sums["others"])
    table["participant kept"] = sums["own"] / sums["said"]
    print((100 * table).round(1).assign(recordings=groups.size()).to_string())
    print(f"{heard / spent:.0f} times real time on one core.")


if __name__ == "__main__":
    main()
