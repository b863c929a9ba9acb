"""Recordings of noise with the sizes of the clinical corpora. They are for timing alone."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import soundfile
from scipy.stats import norm

from depool_ray.audio.windows import RATE, STRIDE, WINDOW

MODMA_SPEAKERS = 52
MODMA_RATE = 44_100
# A speaker's 29 answers, in clips.
MODMA_ANSWERS = [9] * 18 + [8] * 11


def interview_lengths(speakers: int) -> list[int]:
    """Return numbers of clips from 30 to 900, with a median of 200."""
    spread = norm.ppf((np.arange(speakers) + 0.5) / speakers)
    lengths = np.exp(np.interp(spread, [spread[0], 0, spread[-1]], np.log([30, 200, 900])))
    return np.random.default_rng(0).permutation(lengths.round().astype(int)).tolist()


def like_edaic(share: float = 1) -> list[list[int]]:
    """Return the clips in each speaker's one interview: 275 speakers and 72,000 clips in all."""
    lengths = np.array(interview_lengths(max(20, round(275 * share))))
    return [[round(length)] for length in lengths * 72_000 / 275 / lengths.mean()]


def like_modma(share: float = 1) -> list[list[int]]:
    """Return the clips in each of each speaker's answers: 52 speakers and 13,000 clips in all."""
    return [MODMA_ANSWERS] * max(20, round(MODMA_SPEAKERS * share))


def write_corpus(folder: Path, clips: list[list[int]], rate: int = RATE) -> dict[str, str]:
    """Write recordings with these numbers of clips, by speaker. Return the corpus for a grid."""
    folder.mkdir()

    def write_speaker(speaker: int) -> str:
        generator = np.random.default_rng([rate, speaker])
        rows = ""
        for number, count in enumerate(clips[speaker]):
            frames = (WINDOW + (count - 1) * STRIDE) * rate // RATE
            name = f"{speaker}-{number}.wav"
            soundfile.write(folder / name, generator.normal(0, 0.1, frames), rate)
            rows += f"{speaker},{speaker % 2},{name}\n"
        return rows

    with ThreadPoolExecutor() as pool:
        rows = "".join(pool.map(write_speaker, range(len(clips))))
    (folder / "manifest.csv").write_text("speaker,label,audio\n" + rows)
    return {"format": "manifest", "path": str(folder / "manifest.csv")}
