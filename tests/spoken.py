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
def said(words, pitch=50):
    """The words at 16 kHz, with no silence around them."""
    command = ["espeak-ng", "--stdout", "-v", "en-us", "-s", "150", "-p", str(pitch), words]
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
