"""Diagonal Gaussians, as the ladder passes them up and down."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Gaussian(NamedTuple):
    mean: Tensor
    variance: Tensor

    def sample(self) -> Tensor:
        return self.mean + self.variance.sqrt() * torch.randn_like(self.mean)


def merge(a: Gaussian, b: Gaussian) -> Gaussian:
    """The normalised product: precisions add, and means are weighted by them."""
    share = b.variance / (a.variance + b.variance)
    return Gaussian(share * a.mean + (1 - share) * b.mean, share * a.variance)


def kl(q: Gaussian, p: Gaussian) -> Tensor:
    """KL(q ‖ p) of each sample."""
    ratio = q.variance / p.variance
    return (ratio - ratio.log() - 1 + (q.mean - p.mean) ** 2 / p.variance).sum(1) / 2


class GaussianHead(nn.Module):
    """Two linear maps of a flattened feature map, to a mean and a variance, in float32."""

    def __init__(self, features: int, latent: int, gain: float = 1.0) -> None:
        super().__init__()
        self.linear, self.gain = nn.Linear(features, 2 * latent), gain

    def forward(self, x: Tensor) -> Gaussian:
        flat = x.permute(0, 2, 3, 1).flatten(1) if x.ndim == 4 else x  # free for channels-last
        mean, spread = (self.linear(flat).float() * self.gain).chunk(2, 1)
        return Gaussian(mean, F.softplus(spread) + 1e-8)
