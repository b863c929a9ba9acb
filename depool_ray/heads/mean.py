from torch import Tensor

from depool_ray.heads.clips import Clips, SpeechHead


class MeanPooling(SpeechHead):
    """p = mean of z over the clips."""

    def pool(self, z: Clips) -> Tensor:
        return z.average()
