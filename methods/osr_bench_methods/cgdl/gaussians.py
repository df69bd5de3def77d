"""Compute with the diagonal Gaussians that CGDL's ladder passes up and down."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Gaussian(NamedTuple):
    """A batch of Gaussians with diagonal covariances."""

    mean: Tensor
    variance: Tensor

    def sample(self) -> Tensor:
        return self.mean + self.variance.sqrt() * torch.randn_like(self.mean)


def merge(a: Gaussian, b: Gaussian) -> Gaussian:
    """Return the normalised product of two Gaussians.

    The precisions add up, and each mean is weighted by its precision.
    """
    share = b.variance / (a.variance + b.variance)
    return Gaussian(share * a.mean + (1 - share) * b.mean, share * a.variance)


def kl(q: Gaussian, p: Gaussian) -> Tensor:
    """Return KL(q ‖ p) for each sample."""
    ratio = q.variance / p.variance
    return (ratio - ratio.log() - 1 + (q.mean - p.mean) ** 2 / p.variance).sum(1) / 2


class GaussianHead(nn.Module):
    """A linear layer that turns a feature map or a vector into a Gaussian, in float32."""

    def __init__(self, features: int, latent: int, gain: float = 1.0) -> None:
        super().__init__()
        self.linear = nn.Linear(features, 2 * latent)
        self.gain = gain

    def forward(self, x: Tensor) -> Gaussian:
        if x.ndim == 4:
            # In this order, flattening a channels-last map copies nothing.
            x = x.permute(0, 2, 3, 1).flatten(1)
        mean, raw_variance = (self.linear(x).float() * self.gain).chunk(2, 1)
        return Gaussian(mean, F.softplus(raw_variance) + 1e-8)
