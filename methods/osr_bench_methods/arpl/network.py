"""Define ARPL's network and its loss."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from osr_bench.layers import Standardise
from osr_bench.networks import Encoder, encoder
from osr_bench.recipe import Recipe


def _nine_convolutions(shape: tuple[int, ...]) -> Encoder:
    """Return the authors' encoder, which has three groups of three convolutions.

    Each group starts with dropout and ends with a stride of 2.
    """
    widths = [shape[2], 64, 64] + [128] * 7
    layers: list[nn.Module] = []
    for index, (n_in, n_out) in enumerate(pairwise(widths)):
        dropout = nn.Dropout2d(0.2) if index % 3 == 0 else nn.Identity()
        stride = 2 if index % 3 == 2 else 1
        conv = nn.Conv2d(n_in, n_out, 3, stride, padding=1, bias=False)
        layers.append(nn.Sequential(dropout, conv, nn.BatchNorm2d(n_out), nn.LeakyReLU(0.2)))
    network = Encoder(shape, Standardise(shape), layers)
    network.neck = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
    return network


class ReciprocalPoints(nn.Module):
    """An encoder with a reciprocal point for each class, and a radius that all classes share."""

    def __init__(self, recipe: Recipe, shape: tuple[int, ...], n_classes: int) -> None:
        super().__init__()
        if recipe.network == "nine-convolutions":
            self.encoder = _nine_convolutions(shape)
        else:
            self.encoder = encoder(recipe, shape)
        self.points = nn.Parameter(0.1 * torch.randn(n_classes, self.encoder.width))
        self.radius = nn.Parameter(torch.zeros(1))

    def measure(self, embeddings: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits, and each embedding's mean squared difference from each point."""
        f = embeddings.float()
        with torch.autocast(f.device.type, enabled=False):
            products = f @ self.points.T
            squares = (f**2).sum(1, keepdim=True) - 2 * products + (self.points**2).sum(1)
        return squares / f.shape[1] - products, squares / f.shape[1]

    def loss(self, x: Tensor, y: Tensor, margin: float) -> Tensor:
        _, embeddings = self.encoder(x)
        logits, distances = self.measure(embeddings)
        return (
            F.cross_entropy(logits, y)
            + margin * F.relu(distances.gather(1, y[:, None]) - self.radius + 1).mean()
        )

    def forward(self, x: Tensor) -> dict[str, Tensor]:
        _, embeddings = self.encoder(x)
        logits, _ = self.measure(embeddings)
        return {"logits": logits, "embeddings": embeddings}
