"""What the tests of the clinical readers share."""

import math

import numpy as np
import soundfile

from depool_ray.audio.decode import read_clips
from depool_ray.audio.windows import RATE, Span
from depool_ray.grid import corpus_options
from depool_ray.importers.named import androids, daic_woz, eatd, edaic, modma
from depool_ray.importers.reading import Reading
from depool_ray.importers.registry import read_corpus
from depool_ray.store.features import FeatureStore
from depool_ray.store.location import Location
from depool_ray.tasks import task_named
from tests import miniatures

FORMATS = {
    "e-daic": (edaic, corpus_options.EDaic, miniatures.build_edaic),
    "daic-woz": (daic_woz, corpus_options.DaicWoz, miniatures.build_daic_woz),
    "modma": (modma, corpus_options.Modma, miniatures.build_modma),
    "androids": (androids, corpus_options.Androids, miniatures.build_androids),
    "eatd": (eatd, corpus_options.Eatd, miniatures.build_eatd),
}


def reading_in(folder, kinds=("speech", "text"), task="binary"):
    location = Location.parse(folder)
    return Reading(
        location, frozenset(kinds), FeatureStore(location / "store"), task=task_named(task)
    )


def read(format, folder, kinds=("speech", "text"), task="binary", **options):
    _, spec, _ = FORMATS[format]
    reading = reading_in(folder.parent, kinds, task)
    return read_corpus(spec(format=format, path=folder.name, **options), reading)


def by_id(corpus):
    return {speaker.id: speaker for speaker in corpus.examples}


def times(speaker):
    return [(round(turn.start, 3), round(turn.end, 3)) for turn in speaker.turns]


def noted(corpus, *words):
    """The problems that hold all these words."""
    return [p for p in corpus.problems if all(w in f"{p.where} {p.what} {p.action}" for w in words)]


def edit(path, old, new):
    text = path.read_bytes().decode()
    assert old in text
    path.write_bytes(text.replace(old, new).encode())


def spans(speaker):
    for turn in speaker.turns:
        try:
            audio = soundfile.info(turn.audio.path)
        except soundfile.LibsndfileError:
            continue
        end = audio.duration if turn.end is None else min(turn.end, audio.duration)
        first, last = round(turn.start * audio.samplerate), round(end * audio.samplerate)
        yield Span(turn.audio, "", audio.samplerate, first, max(0, last - first))


def usable(corpus):
    counts = {
        s.id: (s.label, sum(max(0, math.floor((t.seconds - 3) / 1.5) + 1) for t in spans(s)))
        for s in corpus.examples
    }
    return {speaker: counted for speaker, counted in counts.items() if counted[1]}


def share_of_other_voices(speaker):
    """Of the power in the speaker's worst clip. Ten milliseconds of another voice give 0.003."""
    clips = np.concatenate(list(read_clips(spans(speaker))))
    power = np.abs(np.fft.rfft(clips)) ** 2
    hertz = np.fft.rfftfreq(clips.shape[1], 1 / RATE)
    tones = (abs(hertz - miniatures.ELLIE_HZ) < 100) | (abs(hertz - miniatures.OTHER_HZ) < 100)
    return (power[:, tones].sum(axis=1) / power.sum(axis=1)).max()


def read_interview(folder, rows, speaker=300, **options):
    """DAIC-WOZ with one speaker, whose transcript has these rows."""
    lines = ["\t".join(map(str, row)) for row in rows]
    write = miniatures.write_lines
    write(folder / f"{speaker}_TRANSCRIPT.csv", [miniatures.DAIC_WOZ_HEADER, *lines])
    write(folder / "full_test_split.csv", ["Participant_ID,PHQ_Score", f"{speaker},12"])
    write(folder / f"{speaker}_AUDIO.wav", ["readers never open audio"])
    return read("daic-woz", folder, **options)
