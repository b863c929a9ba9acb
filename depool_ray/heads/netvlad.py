"""The `netvlad` head."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from depool_ray.heads.clips import WIDTH, Clips, SpeechHead


class NetVLAD(SpeechHead):
    """How far the clips lie from each of a few learned centroids.

    Each clip u_t = bottleneck(z_t) is shared softly among the centroids c_k. The residuals
    u_t - c_k are summed per centroid and normalized, then joined and normalized again.
    """

    def __init__(self, bottleneck: int = 64, clusters: int = 2) -> None:
        super().__init__()
        self.bottleneck = nn.Linear(WIDTH, bottleneck)
        self.centroids = nn.Parameter(torch.randn(clusters, bottleneck) * 0.1)

    def pool(self, z: Clips) -> Tensor:
        """Return `[examples, clusters x bottleneck]`."""
        u = z.through(self.bottleneck)
        shares = (self.centroids @ u.T).softmax(0) * z.owned[:, None]  # [examples, k, clips]
        residuals = shares @ u - shares.sum(-1, keepdim=True) * self.centroids
        return F.normalize(F.normalize(residuals, dim=-1).flatten(1))
