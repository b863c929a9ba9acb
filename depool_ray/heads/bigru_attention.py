"""The `bigru-attention` head, the only built-in one that sees the order of the clips."""

from torch import Tensor, nn

from depool_ray.heads.clips import WIDTH, Clips, SpeechHead
from depool_ray.heads.gru import run_bidirectional
from depool_ray.heads.pooling import SelfAttentionPooling


class BiGRUAttention(SpeechHead):
    """A bidirectional GRU over the clips, whose outputs are pooled by self-attention."""

    def __init__(self, hidden: int = 128, layers: int = 2, attention: int = 128) -> None:
        super().__init__()
        self.gru = nn.GRU(WIDTH, hidden, layers, batch_first=True, bidirectional=True)
        self.attention = SelfAttentionPooling(attention, 2 * hidden)

    def pool(self, z: Clips) -> Tensor:
        """Return `[examples, 2 x hidden]`."""
        states = run_bidirectional(self.gru, z.values(), z.lengths)
        return self.attention.pool(Clips(states, z.lengths))
