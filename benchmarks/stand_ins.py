"""What is timed in place of the real thing: DEPOOL's six architectures at full size with random
weights, and recordings of noise with the sizes of the clinical corpora."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
import torch
import transformers
from scipy.signal import resample
from scipy.stats import norm

from depool_ray.audio.windows import RATE, STRIDE, WINDOW

LARGE = {
    "hidden_size": 1024,
    "num_hidden_layers": 24,
    "num_attention_heads": 16,
    "intermediate_size": 4096,
    "feat_extract_norm": "layer",
}
STABLE = LARGE | {"do_stable_layer_norm": True, "conv_bias": True}
ARCHITECTURES = {
    "wav2vec2-base": ("wav2vec2", {}),
    "wavlm-base-plus": ("wavlm", {}),
    "wavlm-large": ("wavlm", STABLE | {"conv_bias": False}),
    "hubert-large": ("hubert", STABLE),
    "wav2vec2-robust": ("wav2vec2", STABLE),
    "data2vec-audio-large": ("data2vec-audio", LARGE),
    "xls-r-1b": (
        "wav2vec2",
        STABLE | {"hidden_size": 1280, "num_hidden_layers": 48, "intermediate_size": 5120},
    ),
}
MODMA_SPEAKERS = 52
MODMA_RATE = 44_100
# A speaker's 29 answers, in clips.
MODMA_ANSWERS = [9] * 18 + [8] * 11


def save_random(name: str, folder: Path, device: str = "cpu") -> torch.nn.Module:
    """Save a checkpoint of this architecture in `folder`, and give its model."""
    transformers.logging.disable_progress_bar()
    family, settings = ARCHITECTURES[name]
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **settings)
    with torch.device(device):
        model = transformers.AutoModel.from_config(config).to(device)
    model.save_pretrained(folder)
    return model.eval()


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


def write_more_voices(folder: Path, manifest: Path, speakers: int) -> dict[str, str]:
    """Write two recordings for each of so many speakers. Return the corpus for a grid.

    Each is one of the manifest's `speaker`s, with their `label` and `audio` at another speed.
    """
    folder.mkdir()
    people = [rows for _, rows in pd.read_csv(manifest).groupby("speaker")]
    generator = np.random.default_rng(0)
    rows = "speaker,label,audio\n"
    for speaker in range(speakers):
        speed = generator.uniform(0.75, 1)
        own = people[speaker % len(people)].sample(2, replace=True, random_state=generator)
        for number, row in enumerate(own.itertuples()):
            samples, rate = soundfile.read(manifest.parent / row.audio)
            length = round(len(samples) / (speed + number / 100))
            soundfile.write(folder / f"{speaker}-{number}.wav", resample(samples, length), rate)
            rows += f"{speaker},{row.label},{speaker}-{number}.wav\n"
    (folder / "manifest.csv").write_text(rows)
    return {"format": "manifest", "path": str(folder / "manifest.csv")}
