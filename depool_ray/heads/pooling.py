"""The heads `mean`, `statistical` and `self-attention`: summaries of the clips, in any order."""

import torch
from torch import Tensor, nn

from depool_ray.heads.clips import WIDTH, Clips, SpeechHead

# Keeps the gradient of the square root finite for an example with one clip.
VARIANCE_FLOOR = 1e-8


class MeanPooling(SpeechHead):
    """The mean of the clip embeddings z."""

    def pool(self, z: Clips) -> Tensor:
        """Return `[examples, 256]`."""
        return z.average()


class StatisticalPooling(SpeechHead):
    """The mean, population standard deviation, maximum and minimum of z over the clips."""

    def pool(self, z: Clips) -> Tensor:
        """Return `[examples, 4 x 256]`."""
        return torch.stack([self._statistics(example) for example in z.values().split(z.lengths)])

    @staticmethod
    def _statistics(z: Tensor) -> Tensor:
        mean = z.mean(0)
        deviation = ((z - mean).square().mean(0) + VARIANCE_FLOOR).sqrt()
        return torch.cat([mean, deviation, z.amax(0), z.amin(0)])


class SelfAttentionPooling(SpeechHead):
    """A weighted mean of the clips z_t. The weights are the softmax of v . tanh(W z_t + b)."""

    def __init__(self, attention: int = 128, width: int = WIDTH) -> None:
        super().__init__()
        self.score = nn.Linear(width, attention)
        self.context = nn.Linear(attention, 1, bias=False)

    def pool(self, z: Clips) -> Tensor:
        """Return `[examples, width]`."""
        scores = self.context(z.through(self.score).tanh())  # [clips, 1]
        return z.average(scores[:, 0])
