"""The heads of Ensembles of BERT: from each encoder's token states and mask to one vector."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

TokenStates = Sequence[tuple[Tensor, Tensor]]
"""Per encoder: states `[texts, tokens, dim]`, and a mask that is true on real tokens."""


class FirstToken(nn.Module):
    """`b`: the first token's state, concatenated across encoders."""

    def __init__(self, dims: Sequence[int]) -> None:
        super().__init__()
        self.width = sum(dims)

    def forward(self, encoded: TokenStates) -> Tensor:
        """Return `[texts, the sum of the encoders' widths]`."""
        return torch.cat([states[:, 0] for states, _ in encoded], 1)


class TokenAttention(nn.Module):
    """`ba`: M = softmax(W2 tanh(W1 H)) H over all the encoders' tokens, one row per hop.

    `hidden` adds the linear layer of that width which the authors' code has (2000).
    """

    def __init__(
        self, dims: Sequence[int], attention: int = 1050, hops: int = 60, hidden: int | None = None
    ) -> None:
        super().__init__()
        self.dim = max(dims)
        self.score = nn.Sequential(
            nn.Linear(self.dim, attention), nn.Tanh(), nn.Linear(attention, hops)
        )
        self.hidden = nn.Linear(hops * self.dim, hidden) if hidden else nn.Identity()
        self.width = hidden or hops * self.dim

    def forward(self, encoded: TokenStates) -> Tensor:
        """Return `[texts, width]`."""
        return self.attend(*self.join(encoded))

    def join(self, encoded: TokenStates) -> tuple[Tensor, Tensor]:
        """Lay the encoders' tokens end to end, padding last. Return the states and their mask."""
        states = torch.cat([F.pad(s, (0, self.dim - s.shape[2])) for s, _ in encoded], 1)
        mask = torch.cat([mask for _, mask in encoded], 1)
        real_first = (~mask).argsort(dim=1, stable=True)
        return states.take_along_dim(real_first[..., None], 1), mask.gather(1, real_first)

    def attend(self, states: Tensor, mask: Tensor) -> Tensor:
        """Pool states `[texts, tokens, dim]` once per hop, and join the hops."""
        weights = self.score(states).masked_fill(~mask[..., None], -torch.inf).softmax(1)
        return self.hidden((weights.mT @ states).flatten(1))


class LSTMAttention(TokenAttention):
    """`bla`: a one-way LSTM, then attention. Padding comes last, so it reaches no real token."""

    def __init__(
        self, dims: Sequence[int], attention: int = 1050, hops: int = 60, hidden: int | None = None
    ) -> None:
        super().__init__(dims, attention, hops, hidden)
        self.lstm = nn.LSTM(self.dim, self.dim, batch_first=True)

    def forward(self, encoded: TokenStates) -> Tensor:
        """Return `[texts, width]`."""
        states, mask = self.join(encoded)
        return self.attend(self.lstm(states)[0], mask)
