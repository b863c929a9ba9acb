"""Generated speakers with a planted effect, for demos and tests. They say nothing of depression.

Each speaker has a hidden trait, normal with unit variance, whose mean is `effect` higher in the
positive class. It flattens pitch, slows speech, lengthens pauses and darkens the choice of words.
Voice, length and attributes are drawn without regard to the label.
"""

import io
import math
from itertools import product
from statistics import NormalDist

import numpy as np
import soundfile

from depool_ray.audio.windows import RATE
from depool_ray.errors import BadInput
from depool_ray.grid.corpus_options import Declarations, Synthetic
from depool_ray.importers.reading import Reading
from depool_ray.keys import key_of
from depool_ray.study.records import Corpus, Example, Heading, Turn

MAX_HOURS = 100
MEAN_TURN_SECONDS = 6
SHORTEST_TURN_SECONDS = 3.2
SCORES_BY_LABEL = (range(10), range(10, 25))
# The first three formants of five vowels, in Hz.
VOWELS = np.array(
    [(730, 1090, 2440), (270, 2290, 3010), (530, 1840, 2480), (570, 840, 2410), (300, 870, 2240)]
)
TOPICS = ("work", "the weekend", "my sleep", "the morning", "dinner", "the walk home", "this week")
VERBS = ("was", "felt", "has been", "seemed")
CHEERFUL_WORDS = ("lovely", "easy", "great", "fun", "restful", "bright")
GLOOMY_WORDS = ("heavy", "empty", "awful", "tiring", "hopeless", "grey")


def read(spec: Synthetic, reading: Reading) -> Corpus:
    """Generate a corpus. Its audio is written to the store once, and found there afterwards."""
    if spec.speakers * spec.seconds > MAX_HOURS * 3600:
        raise BadInput(f"speakers x seconds is over the limit of {MAX_HOURS} hours. Lower one.")
    positives = round(spec.speakers * spec.positive_share)
    labels = np.random.default_rng(spec.seed).permutation(np.arange(spec.speakers) < positives)
    recipe = spec.model_dump(exclude={"splits", *Declarations.model_fields})
    folder = reading.store.root / f"synthetic/{key_of(recipe)}"
    made = folder.files()
    examples = []
    for number, label in enumerate(labels.astype(int).tolist()):
        speaker = f"synthetic-{number:04}"
        # The order of these draws fixes the audio, and so the keys of stored features.
        person = np.random.default_rng([spec.seed, number, 0])
        deviation = person.normal()
        trait = deviation + spec.effect * (label - 0.5)
        high_voice = bool(person.integers(2))
        cells = {"gender": ["F" if high_voice else "M"], "age": [str(person.integers(18, 70))]}
        pitch = person.normal(205, 20) if high_voice else person.normal(120, 12)
        tract = person.normal(1.12 if high_voice else 1.0, 0.03)
        lengths = _turn_lengths(person, spec.seconds)
        text = _sentences(person, trait) if "text" in reading.kinds else ""
        turns = []
        if "speech" in reading.kinds:
            for turn, length in enumerate(lengths):
                audio = folder / f"{speaker}-{turn}.wav"
                if audio not in made:
                    generator = np.random.default_rng([spec.seed, number, turn + 1])
                    audio.write(_wav(_speech(generator, length, pitch, tract, trait)))
                turns.append(Turn(audio, where=audio.name))
        score = _score(
            np.random.default_rng([spec.seed, number, 0, 1]), label, deviation, spec.effect
        )
        examples.append(Example(speaker, label, tuple(turns), text, score=score, cells=cells))
    return Corpus(examples, headings={name: Heading("", name) for name in ("gender", "age")})


def _turn_lengths(generator: np.random.Generator, mean_seconds: float) -> np.ndarray:
    seconds = mean_seconds * generator.uniform(0.6, 1.4)
    count = max(1, round(seconds / MEAN_TURN_SECONDS))
    return np.maximum(seconds * generator.dirichlet([8] * count), SHORTEST_TURN_SECONDS)


def _score(generator: np.random.Generator, label: int, deviation: float, effect: float) -> float:
    """A score on PHQ-8's scale. Within a class it follows the trait, unless `effect` is 0."""
    severity = (effect * deviation + generator.normal()) / math.hypot(effect, 1)
    scores = SCORES_BY_LABEL[label]
    rank = min(int(NormalDist().cdf(severity) * len(scores)), len(scores) - 1)
    return float(scores[rank])


def _speech(
    generator: np.random.Generator, seconds: float, pitch: float, tract: float, trait: float
) -> np.ndarray:
    """Syllables of a noise burst and a vowel: a sawtooth through three formant resonators."""
    from scipy.signal import lfilter

    liveliness = 0.14 * np.exp(-0.6 * trait)
    pace = 0.19 * np.exp(0.22 * np.clip(trait, -4, 4))
    pieces = []
    total = 0
    while total < seconds * RATE:
        time = np.linspace(0, 1, int(RATE * pace * generator.uniform(0.7, 1.3)))
        ends = np.clip(generator.normal(0, liveliness, 2), -0.6, 0.6)
        phase = np.cumsum(pitch * np.exp(np.interp(time, [0, 1], ends))) / RATE
        vowel = phase % 1 - 0.5 + generator.normal(0, 0.02, len(time))
        for formant in tract * generator.choice(VOWELS):
            radius, angle = np.exp(-np.pi * 110 / RATE), 2 * np.pi * formant / RATE
            vowel = lfilter([1], [1, -2 * radius * np.cos(angle), radius**2], vowel)
        vowel *= np.sin(np.pi * time) ** 2 / np.abs(vowel).max()
        burst = np.diff(generator.normal(0, 0.04, int(RATE * generator.uniform(0.01, 0.05))))
        pause = generator.exponential(pace / 2) if generator.random() < 0.3 else 0.01
        pieces += [burst, vowel * generator.uniform(0.6, 1), np.zeros(int(RATE * pause))]
        total += sum(map(len, pieces[-3:]))
    samples = np.concatenate(pieces)[: int(seconds * RATE)]
    return 0.5 * samples + generator.normal(0, 0.002, len(samples))


def _sentences(generator: np.random.Generator, trait: float) -> str:
    """A few sentences. The higher the trait, the more of them end on a gloomy word."""
    gloom = 1 / (1 + np.exp(-1.5 * trait))
    openings = [" ".join(pair) for pair in product(TOPICS, VERBS)]
    sentences = []
    for opening in generator.choice(openings, generator.integers(4, 8)):
        is_gloomy = generator.random() < gloom
        mood = generator.choice(GLOOMY_WORDS if is_gloomy else CHEERFUL_WORDS)
        sentences.append(f"{opening.capitalize()} {mood}.")
    return " ".join(sentences)


def _wav(samples: np.ndarray) -> bytes:
    file = io.BytesIO()
    soundfile.write(file, samples, RATE, format="WAV", subtype="PCM_16")
    return file.getvalue()
