from torch import Tensor, nn

from depool_ray.heads.clips import WIDTH, Clips, SpeechHead
from depool_ray.heads.gru_scan import run_bidirectional
from depool_ray.heads.self_attention import SelfAttentionPooling


class BiGRUAttention(SpeechHead):
    """p = self-attention pooling of a two-layer bidirectional GRU's outputs over z."""

    def __init__(self, hidden: int = 128, layers: int = 2, attention: int = 128) -> None:
        super().__init__()
        self.gru = nn.GRU(WIDTH, hidden, layers, batch_first=True, bidirectional=True)
        self.attention = SelfAttentionPooling(attention, 2 * hidden)

    def pool(self, z: Clips) -> Tensor:
        states = run_bidirectional(self.gru, z.values(), z.lengths)
        return self.attention.pool(Clips(states, z.lengths))
