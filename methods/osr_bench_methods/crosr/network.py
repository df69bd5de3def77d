"""The deep hierarchical reconstruction network."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from osr_bench.layers import Head
from osr_bench.networks import encoder
from osr_bench.recipe import Recipe


class DHRNet(nn.Module):
    def __init__(
        self, recipe: Recipe, shape: tuple[int, ...], n_classes: int, latent: int, kernel: int
    ) -> None:
        super().__init__()
        self.encoder = encoder(recipe, shape)
        self.head = Head(self.encoder.width, n_classes, bias=recipe.network != "airnet")
        levels = 2 if shape[2] == 1 else 3  # as the paper has for MNIST and for CIFAR-10
        widths = [stage[0] for stage in self.encoder.shapes[:levels]]
        self.squeeze = nn.ModuleList(nn.Conv2d(w, latent, kernel, padding="same") for w in widths)
        self.expand = nn.ModuleList(nn.Conv2d(latent, w, kernel, padding="same") for w in widths)
        self.up = nn.ModuleList(
            nn.ConvTranspose2d(above, below, 2, 2) for below, above in pairwise([shape[2], *widths])
        )

    def encode(self, x: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The embedding and each level's latent map."""
        maps, embedding = self.encoder(x)
        return embedding, [F.relu(conv(m)) for conv, m in zip(self.squeeze, maps, strict=False)]

    def decode(self, latents: list[Tensor], size: torch.Size) -> Tensor:
        above = None
        for level in reversed(range(len(latents))):
            joined = self.expand[level](latents[level])
            if above is not None:
                joined = joined + _fitted(F.relu(above), joined.shape)
            above = self.up[level](joined)
        assert above is not None
        return _fitted(above, size).float().sigmoid()

    def loss(self, x: Tensor, y: Tensor, weight: float) -> Tensor:
        embedding, latents = self.encode(x)
        error = F.mse_loss(self.decode(latents, x.shape), x)
        return F.cross_entropy(self.head(embedding), y) + weight * error

    def forward(self, x: Tensor) -> dict[str, Tensor]:
        embedding, latents = self.encode(x)
        pooled = torch.cat([z.amax((2, 3)) for z in latents], 1)
        return {"logits": self.head(embedding), "latents": pooled}


def _fitted(x: Tensor, size: torch.Size) -> Tensor:
    """Doubling can miss an odd side: pooling rounds it up, and whitening takes a pixel off."""
    if x.shape[2] < size[2] or x.shape[3] < size[3]:
        x = F.pad(x, (0, 1, 0, 1), mode="replicate")
    return x.narrow(2, 0, size[2]).narrow(3, 0, size[3])
