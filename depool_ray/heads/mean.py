"""The `mean` head."""

from torch import Tensor

from depool_ray.heads.clips import Clips, SpeechHead


class MeanPooling(SpeechHead):
    """The mean of the clip embeddings z."""

    def pool(self, z: Clips) -> Tensor:
        """Return `[examples, 256]`."""
        return z.average()
