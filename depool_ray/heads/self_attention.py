from torch import Tensor, nn

from depool_ray.heads.clips import WIDTH, Clips, SpeechHead


class SelfAttentionPooling(SpeechHead):
    """p = sum of a_t z_t, with a = softmax over the clips of v . tanh(W z_t + b)."""

    def __init__(self, attention: int = 128, width: int = WIDTH) -> None:
        super().__init__()
        self.score = nn.Linear(width, attention)
        self.context = nn.Linear(attention, 1, bias=False)

    def pool(self, z: Clips) -> Tensor:
        return z.average(self.context(z.through(self.score).tanh())[:, 0])
