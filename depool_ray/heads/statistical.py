"""The `statistical` head."""

import torch
from torch import Tensor

from depool_ray.heads.clips import Clips, SpeechHead

# Keeps the gradient of the square root finite for an example with one clip.
VARIANCE_FLOOR = 1e-8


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
