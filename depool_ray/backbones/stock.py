"""Audio encoders that run as transformers runs them, behind their own feature extractor.

Each takes `[clips, samples]` at the recorded level, and gives `[clips, layers, dim]`. An extractor
may pad a clip to a fixed length. Only the frames that hold the clip are averaged.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from depool_ray.audio.windows import RATE
from depool_ray.errors import BadInput

# Kaldi's filterbanks: a frame of 25 ms every 10 ms.
FRAME_SAMPLES, HOP_SAMPLES = 400, 160


class PooledEncoder(nn.Module):
    """Every hidden state of an encoder whose frames follow time evenly, such as w2v-BERT."""

    def __init__(self, name: str, model: Any, extractor: Any) -> None:
        super().__init__()
        self.name = name
        self.model = model
        self.extractor = extractor

    def forward(self, clips: Tensor) -> Tensor:
        """`[clips, samples]` to `[clips, layers, dim]`."""
        if clips.shape[1] > self.most_samples():
            raise BadInput(
                f"'{self.name}' hears at most {self.most_samples() / RATE:g} s at a time. "
                "Lower clips.seconds."
            )
        with torch.autocast(clips.device.type, enabled=False):
            values, mask = self._extract(clips.cpu().numpy())
        return self.pool(values.to(clips.device), mask.to(clips.device), clips.shape[1])

    def most_samples(self) -> float:
        """The length past which the extractor would cut a clip short."""
        return getattr(self.extractor, "n_samples", np.inf)

    def hides_padding(self) -> bool:
        """Whether the extractor brings clips to one length, with no mask to say what it added."""
        _, short = self._extract(np.zeros((1, RATE // 2), np.float32))
        _, long = self._extract(np.zeros((1, RATE), np.float32))
        return bool(short.sum() == long.sum())

    def pool(self, values: Tensor, mask: Tensor, samples: int) -> Tensor:
        """Run the model on the extractor's values, and average each state over the clip."""
        masking = {} if mask.all() else {"attention_mask": mask}
        real, padded = int(mask[0].sum()), mask.shape[1]
        means = []
        for state in self._states(values, **masking):
            frames = max(1, state.shape[1] * real // padded)
            means.append(state[:, :frames].mean(1, dtype=torch.float32))
        return torch.stack(means, 1)

    def _extract(self, clips: np.ndarray) -> tuple[Tensor, Tensor]:
        """The model's input, and a mask over its time that is 0 on padding."""
        inputs = self.extractor(
            list(clips), sampling_rate=RATE, return_attention_mask=True, return_tensors="pt"
        )
        values = inputs[self.extractor.model_input_names[0]]
        return values, inputs.get("attention_mask", torch.ones(values.shape[:2]))

    def _states(self, values: Tensor, **masking: Tensor) -> list[Tensor]:
        output = self.model(values, output_hidden_states=True, **masking)
        # Whether hidden_states[-1] includes the final layer norm varies with the version.
        return [*output.hidden_states[:-1], output.last_hidden_state]


class PooledQwen2Audio(PooledEncoder):
    """Qwen2-Audio's tower, which attends to no padding, as within the whole model."""

    def pool(self, values: Tensor, mask: Tensor, samples: int) -> Tensor:
        """The last state has half as many frames as the others."""
        frames, last_frames = self.model._get_feat_extract_output_lengths(int(mask[0].sum()))
        hidden = values.new_zeros(1, 1, 1, self.model.config.max_source_positions)
        hidden[..., frames:] = -torch.inf
        *states, last = self._states(values, attention_mask=hidden)
        real = [*(state[:, :frames] for state in states), last[:, :last_frames]]
        return torch.stack([state.mean(1, dtype=torch.float32) for state in real], 1)


class PooledAst(PooledEncoder):
    """The Audio Spectrogram Transformer. After two class tokens come each band's patches."""

    def most_samples(self) -> float:
        """The length of the spectrogram that its position embeddings cover."""
        return self.extractor.max_length * HOP_SAMPLES + FRAME_SAMPLES - HOP_SAMPLES

    def hides_padding(self) -> bool:
        """No: `pool` works out where the padding starts."""
        return False

    def pool(self, values: Tensor, mask: Tensor, samples: int) -> Tensor:
        """Average the patches that lie wholly within the clip."""
        config = self.model.config
        frames = (samples - FRAME_SAMPLES) // HOP_SAMPLES + 1
        real = max(1, (frames - config.patch_size) // config.time_stride + 1)
        bands_and_times = self.model.embeddings.get_shape(config)
        means = []
        for state in self._states(values):
            patches = state[:, 2:].unflatten(1, bands_and_times)
            means.append(patches[:, :, :real].mean((1, 2), dtype=torch.float32))
        return torch.stack(means, 1)


class SpeakerEmbedding(PooledEncoder):
    """A speaker-verification checkpoint's x-vector, as one layer."""

    def pool(self, values: Tensor, mask: Tensor, samples: int) -> Tensor:
        """The model pools over time itself, so it is given no padding."""
        return self.model(values[:, : int(mask[0].sum())]).embeddings[:, None]
