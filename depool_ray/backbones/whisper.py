"""Whisper's encoder, with each hidden state averaged over the frames that hold the clip."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from depool_ray.audio.windows import RATE

SAMPLES_PER_FRAME = 320


class PooledWhisper(nn.Module):
    """Whisper takes exactly 30 s, so its own preprocessor pads every clip with silence."""

    def __init__(self, encoder: Any, spectrogram: Any) -> None:
        super().__init__()
        self.encoder = encoder
        self.spectrogram = spectrogram

    def forward(self, clips: Tensor) -> Tensor:
        """`[clips, samples]` to `[clips, layers, dim]`."""
        padded_samples = self.encoder.config.max_source_positions * SAMPLES_PER_FRAME
        with torch.autocast(clips.device.type, enabled=False):
            mels = self.spectrogram(
                clips.cpu().numpy(),
                sampling_rate=RATE,
                max_length=padded_samples,
                return_tensors="pt",
            )
        output = self.encoder(mels.input_features.to(clips.device), output_hidden_states=True)
        states = [*output.hidden_states[:-1], output.last_hidden_state]
        frames = math.ceil(clips.shape[1] / SAMPLES_PER_FRAME)
        return torch.stack([state[:, :frames].float().mean(1) for state in states], 1)
