"""The `transformer` head."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from depool_ray.heads.clips import WIDTH, Clips, SpeechHead
from depool_ray.products import linear


class TransformerPooling(SpeechHead):
    """The CLS output of one Transformer layer over [CLS; dropout(relu(bottleneck(z)))].

    Only CLS is read, so only its query is computed, and the cost is linear in the clips.
    """

    def __init__(
        self, bottleneck: int = 64, heads: int = 4, feedforward: int = 128, dropout: float = 0.5
    ) -> None:
        super().__init__()
        self.bottleneck = nn.Linear(WIDTH, bottleneck)
        self.dropout = nn.Dropout(dropout)
        self.cls = nn.Parameter(torch.randn(1, bottleneck) * 0.02)
        self.layer = nn.TransformerEncoderLayer(
            bottleneck, heads, feedforward, dropout, batch_first=True
        )

    def pool(self, z: Clips) -> Tensor:
        """Return `[examples, bottleneck]`."""
        layer = self.layer
        tokens = torch.cat([self.cls, self.dropout(z.through(self.bottleneck).relu())])
        visible = F.pad(z.owned, (1, 0), value=True)  # one CLS row serves every example
        state = layer.norm1(self.cls + layer.dropout1(self._attend_from_cls(tokens, visible)))
        fed = layer.linear2(layer.dropout(layer.linear1(state).relu()))
        return layer.norm2(state + layer.dropout2(fed))

    def _attend_from_cls(self, tokens: Tensor, visible: Tensor) -> Tensor:
        attention = self.layer.self_attn
        w_query, w_key, w_value = attention.in_proj_weight.chunk(3)
        b_query, b_key, b_value = attention.in_proj_bias.chunk(3)
        query = self._by_head(linear(self.cls, w_query, b_query))
        key = self._by_head(linear(tokens, w_key, b_key))
        value = self._by_head(linear(tokens, w_value, b_value))
        scores = query @ key.mT / attention.head_dim**0.5  # [heads, 1, tokens]
        weights = torch.where(visible, scores, -torch.inf).softmax(-1)  # [heads, examples, tokens]
        mixed = F.dropout(weights, attention.dropout, self.training) @ value
        return attention.out_proj(mixed.transpose(0, 1).flatten(1))

    def _by_head(self, rows: Tensor) -> Tensor:
        """Turn `[tokens, bottleneck]` into `[heads, tokens, bottleneck / heads]`."""
        return rows.unflatten(1, (self.layer.self_attn.num_heads, -1)).transpose(0, 1)
