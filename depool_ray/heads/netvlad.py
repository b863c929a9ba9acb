import torch
from torch import Tensor, nn
from torch.nn import functional as F

from depool_ray.heads.clips import WIDTH, Clips, SpeechHead


class NetVLAD(SpeechHead):
    """p = normalize([normalize(sum of a_k(u_t) (u_t - c_k)) for each k]), u = bottleneck(z)."""

    def __init__(self, bottleneck: int = 64, clusters: int = 2) -> None:
        super().__init__()
        self.bottleneck = nn.Linear(WIDTH, bottleneck)
        self.centroids = nn.Parameter(torch.randn(clusters, bottleneck) * 0.1)

    def pool(self, z: Clips) -> Tensor:
        u = z.through(self.bottleneck)
        shares = (self.centroids @ u.T).softmax(0) * z.owned[:, None]  # [speakers, k, clips]
        residuals = shares @ u - shares.sum(-1, keepdim=True) * self.centroids
        return F.normalize(F.normalize(residuals, dim=-1).flatten(1))
