"""Define CSSR's network and its loss."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from osr_bench.networks import encoder
from osr_bench.recipe import Recipe

GAMMA = 0.1  # A logit is a reconstruction error times this factor.


def pixels_of(layer: Tensor) -> Tensor:
    """Reshape a feature map to (samples, pixels, channels)."""
    return layer.permute(0, 2, 3, 1).flatten(1, 2)


def gram(layer: Tensor) -> Tensor:
    """Return each sample's eighth-order Gram matrix (Z⁸ Z⁸ᵀ)^(1/8), flattened."""
    z = pixels_of(layer).square().square().square()
    return (z.transpose(1, 2) @ z).sqrt_().sqrt_().sqrt_().flatten(1)


class ClassAutoEncoders(nn.Module):
    """An encoder with an auto-encoder for each class, applied to each pixel of the last map."""

    def __init__(
        self, recipe: Recipe, shape: tuple[int, ...], n_classes: int, latent: int, reciprocal: bool
    ) -> None:
        super().__init__()
        self.encoder = encoder(recipe, shape)
        self.reciprocal = reciprocal
        width = self.encoder.shapes[-1][0]
        latent = min(latent, max(width // 3, 1))
        self.down = nn.Parameter(torch.empty(n_classes, width, latent).uniform_(-1, 1) / width**0.5)
        self.up = nn.Parameter(torch.empty(n_classes, latent, width).uniform_(-1, 1) / latent**0.5)

    def pixel_logits(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits (samples, pixels, classes), and the features that they come from."""
        maps, _ = self.encoder(x)
        z = pixels_of(maps[-1])
        flat = z.flatten(0, 1)
        differences = torch.tanh(flat @ self.down) @ self.up - flat
        errors = differences.abs().sum(2, dtype=torch.float32)
        logits = (errors * (GAMMA if self.reciprocal else -GAMMA)).clamp(-100, 100)
        return logits.T.unflatten(0, z.shape[:2]), z.float()

    def loss(self, x: Tensor, y: Tensor) -> Tensor:
        logits, _ = self.pixel_logits(x)
        return F.nll_loss(_log_mean_softmax(logits), y)

    def forward(self, x: Tensor) -> dict[str, Tensor]:
        logits, z = self.pixel_logits(x)
        if self.reciprocal:
            scaled_logits = logits
        else:
            scaled_logits = logits / z.abs().mean(2, keepdim=True).square().clamp(min=1e-12)
        return {
            "logits": _log_mean_softmax(logits),
            "fit": scaled_logits.mean(1),
            "embeddings": z.mean(1),
            "magnitudes": z.abs().mean(1),
        }


def _log_mean_softmax(logits: Tensor) -> Tensor:
    """Return the logarithm of the pixels' mean softmax."""
    return logits.log_softmax(2).logsumexp(1) - math.log(logits.shape[1])
