"""The `self-attention` head."""

from torch import Tensor, nn

from depool_ray.heads.clips import WIDTH, Clips, SpeechHead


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
