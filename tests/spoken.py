"""Speech with known words and times, from eSpeak NG. A test that needs it skips without it."""

import io
import shutil
import subprocess
from functools import cache

import numpy as np
import pytest
import soundfile
from scipy.signal import resample_poly

needs_espeak = pytest.mark.skipif(not shutil.which("espeak-ng"), reason="needs espeak-ng")


@cache
def said(words, pitch=50, voice="en-us"):
    """The words at 16 kHz, with no silence around them."""
    command = ["espeak-ng", "--stdout", "-v", voice, "-s", "150", "-p", str(pitch), words]
    samples, rate = soundfile.read(io.BytesIO(subprocess.check_output(command)))
    samples = resample_poly(samples, 16_000, rate)
    sounding = np.flatnonzero(np.abs(samples) > 0.01)
    return samples[sounding[0] : sounding[-1]] / 2


def recording(*parts, seed=0):
    """Words and seconds of silence, in a quiet room. Also gives each spoken part's times."""
    pieces, times, at = [], [], 0
    for part in parts:
        pieces.append(said(part) if isinstance(part, str) else np.zeros(round(part * 16_000)))
        if isinstance(part, str):
            times.append((at / 16_000, (at + len(pieces[-1])) / 16_000))
        at += len(pieces[-1])
    room = np.random.default_rng(seed).normal(0, 0.001, at)
    return (np.concatenate(pieces) + room).astype(np.float32), times


def interviews(study, room=lambda label: 0.001, interviewer=None):
    """Give a `Study` recordings of two phrases and a pause, which say nothing of the label.

    `room` gives each label's level of noise. `interviewer` gives a row's pitch and voice, which ask
    a question first. Each recording has a table of turns beside it.
    """
    for number, row in enumerate(study.rows):
        random = np.random.default_rng(number)
        pitch, words = random.integers(20, 80), f"{random.integers(100, 1000)}"
        answer = [said("well", pitch), np.zeros(32_000), said(words, pitch)]
        parts = [("participant", np.concatenate(answer) * random.uniform(0.5, 1))]
        if interviewer:
            parts.insert(0, ("interviewer", said("how did you sleep then", *interviewer(row))))
        samples = np.concatenate([sound for _, sound in parts])
        noise = room(row["label"]) * random.uniform(0.9, 1.1)
        file = study.folder / row["audio"]
        soundfile.write(file, samples + random.normal(0, noise, len(samples)), 16_000)
        times = np.cumsum([0, *(len(sound) / 16_000 for _, sound in parts)])
        turns = [f"{times[n]},{times[n + 1]},{who}\n" for n, (who, _) in enumerate(parts)]
        file.with_suffix(".csv").write_text("start,end,speaker\n" + "".join(turns))
    study.set_corpus(distinct=[[row["speaker"] for row in study.rows]])  # they have one voice
    return study.set(backbones=["acoustic"], heads=["linear"], training={}, folds=5)
