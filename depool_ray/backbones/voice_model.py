"""Voice prints from the speaker-verification checkpoint that `voice_model` names."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import torch

from depool_ray.audio.windows import RATE
from depool_ray.backbones.configuration import X_VECTOR
from depool_ray.backbones.encoder import Encoder
from depool_ray.backbones.loading import load_speech_model
from depool_ray.backbones.precision import computing_in
from depool_ray.backbones.yardsticks.yardstick import HeardTurn
from depool_ray.voices.prints import print_rows

STRETCH_SECONDS = 1
# Only an embedding's direction tells the voice. At this length its numbers vary about as MFCCs do.
LENGTH = 100


class VoiceModel:
    """An x-vector checkpoint on a device."""

    def __init__(self, encoder: Encoder, device: str) -> None:
        assert encoder.dim is not None
        self.model = load_speech_model(replace(encoder, family=X_VECTOR)).to(device)
        self.device = torch.device(device)
        self.size = encoder.dim

    def __call__(self, turns: Iterable[HeardTurn], text: str) -> np.ndarray:
        """A row for each stretch of speech in the turns, heard end to end."""
        blocks = (block for turn in turns for block in turn.blocks)
        with computing_in("fp32", self.device), torch.inference_mode():
            return print_rows(blocks, self._print, self.size, STRETCH_SECONDS)

    def _print(self, samples: np.ndarray) -> list[float]:
        # A short word is repeated, since the model's convolutions need more than it gives.
        samples = np.resize(samples, max(len(samples), STRETCH_SECONDS * RATE))
        clip = torch.tensor((samples - samples.mean()) / (samples.std() + 1e-10))
        embedding = self.model(clip.float()[None].to(self.device)).flatten()
        return (LENGTH * torch.nn.functional.normalize(embedding, dim=0)).tolist()
