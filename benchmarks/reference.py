"""DEPOOL in plain PyTorch: stock modules on padded batches, written from the paper's equations.

It is the yardstick for speed and the tests' oracle, and shares no code with the product. Its
weights have the product's names, so that one can load the other's state.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils import rnn


@torch.inference_mode()
def stock_features(model: nn.Module, clips: Tensor) -> Tensor:
    """`[clips, layers, dim]` from a transformers model."""
    output = model(clips, output_hidden_states=True)
    return torch.stack(
        [h.float().mean(1) for h in (*output.hidden_states[:-1], output.last_hidden_state)], 1
    )


class Mean(nn.Module):
    width = 256

    def forward(self, z: Tensor, mask: Tensor) -> Tensor:
        return (mask[:, None].to(z.dtype) @ z)[:, 0] / mask.sum(1, keepdim=True)


class Statistical(Mean):
    width = 1024

    def forward(self, z: Tensor, mask: Tensor) -> Tensor:
        mean = super().forward(z, mask)
        variance = super().forward((z - mean[:, None]) ** 2, mask)
        extremes = [
            sign * torch.where(mask[..., None], sign * z, -torch.inf).amax(1) for sign in (1, -1)
        ]
        return torch.cat([mean, (variance + 1e-8).sqrt(), *extremes], 1)


class SelfAttention(nn.Module):
    width = 256

    def __init__(self) -> None:
        super().__init__()
        self.score = nn.Linear(256, 128)
        self.context = nn.Linear(128, 1, bias=False)

    def forward(self, z: Tensor, mask: Tensor) -> Tensor:
        energy = torch.where(mask, self.context(torch.tanh(self.score(z)))[..., 0], -torch.inf)
        return (energy.softmax(1)[:, None] @ z)[:, 0]


class Transformer(nn.Module):
    width = 64

    def __init__(self) -> None:
        super().__init__()
        self.bottleneck = nn.Linear(256, 64)
        self.dropout = nn.Dropout(0.5)
        self.cls = nn.Parameter(torch.randn(1, 64) / 50)
        self.layer = nn.TransformerEncoderLayer(64, 4, 128, 0.5, batch_first=True)

    def forward(self, z: Tensor, mask: Tensor) -> Tensor:
        sequence = torch.cat(
            [self.cls.repeat(len(z), 1, 1), self.dropout(F.relu(self.bottleneck(z)))], 1
        )
        ignored = torch.cat([torch.zeros_like(mask[:, :1]), ~mask], 1)
        return self.layer(sequence, src_key_padding_mask=ignored)[:, 0]


class BiGRU(nn.Module):
    width = 256

    def __init__(self) -> None:
        super().__init__()
        self.gru = nn.GRU(256, 128, num_layers=2, bidirectional=True, batch_first=True)
        self.attention = SelfAttention()

    def forward(self, z: Tensor, mask: Tensor) -> Tensor:
        states, _ = self.gru(rnn.pack_padded_sequence(z, mask.sum(1).cpu(), True, False))
        return self.attention(
            rnn.pad_packed_sequence(states, True, total_length=z.shape[1])[0], mask
        )


class NetVLAD(nn.Module):
    width = 128

    def __init__(self) -> None:
        super().__init__()
        self.bottleneck = nn.Linear(256, 64)
        self.centroids = nn.Parameter(torch.randn(2, 64) / 10)

    def forward(self, z: Tensor, mask: Tensor) -> Tensor:
        u = self.bottleneck(z)
        assignment = F.linear(u, self.centroids).softmax(2) * mask[..., None]
        residuals = (assignment[..., None] * (u[:, :, None] - self.centroids)).sum(1)
        return F.normalize(F.normalize(residuals, dim=2).flatten(1), dim=1)


HEADS = {
    "mean": Mean,
    "statistical": Statistical,
    "self-attention": SelfAttention,
    "transformer": Transformer,
    "bigru-attention": BiGRU,
    "netvlad": NetVLAD,
}


class Model(nn.Module):
    def __init__(self, head: str, layers: int, dim: int) -> None:
        super().__init__()
        self.mixer = nn.ParameterDict({"logits": torch.zeros(layers)})
        self.projection = nn.Linear(dim, 256)
        self.head = HEADS[head]()
        self.classifier = nn.Sequential(
            nn.Dropout(0.3), nn.Linear(self.head.width, 128), nn.ReLU(), nn.Linear(128, 2)
        )

    def forward(self, speakers: Sequence[Tensor]) -> Tensor:
        """Each speaker is `[clips, layers, dim]`."""
        weights = self.mixer["logits"].softmax(0)
        padded = rnn.pad_sequence(list(speakers), batch_first=True).to(weights.device)
        mask = torch.arange(padded.shape[1]) < torch.tensor(
            [[len(speaker)] for speaker in speakers]
        )
        z = self.projection((weights.expand(*padded.shape[:2], 1, -1) @ padded)[:, :, 0])
        return self.classifier(self.head(z, mask.to(z.device)))


def train(
    model: Model,
    features: Sequence[Tensor],
    labels: np.ndarray,
    training: Sequence[int],
    validation: Sequence[int],
    test: Sequence[int],
    epochs: int,
    seed: int = 0,
) -> tuple[int, np.ndarray]:
    """The epoch with the best validation F1, and that epoch's test probabilities."""
    device = model.projection.weight.device
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3, weight_decay=1e-4)
    targets = torch.as_tensor(labels, device=device)
    class_weights = len(training) / (2 * torch.bincount(targets[list(training)]))
    generator = np.random.default_rng(seed)

    def batches(speakers: Sequence[int]) -> list[list[int]]:
        return [list(speakers[at : at + 8]) for at in range(0, len(speakers), 8)]

    @torch.no_grad()
    def probabilities(speakers: Sequence[int]) -> np.ndarray:
        logits = torch.cat(
            [model.eval()([features[i] for i in batch]) for batch in batches(speakers)]
        )
        return logits.softmax(1)[:, 1].cpu().numpy()

    snapshots = []
    for epoch in range(1, epochs + 1):
        for batch in batches(generator.permutation(training).tolist()):
            optimizer.zero_grad()
            logits = model.train()([features[i] for i in batch])
            F.cross_entropy(logits, targets[batch], class_weights).backward()
            optimizer.step()
        called, truth = probabilities(validation) > 0.5, labels[list(validation)] == 1
        f1 = 2 * (called & truth).sum() / (called.sum() + truth.sum())
        if not snapshots or f1 > snapshots[0]:
            snapshots = [f1, epoch, {name: w.clone() for name, w in model.state_dict().items()}]
    model.load_state_dict(snapshots[2])
    return snapshots[1], probabilities(test)
