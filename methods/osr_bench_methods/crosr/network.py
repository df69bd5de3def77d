"""Define CROSR's network and its loss."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from osr_bench.layers import Head
from osr_bench.networks import encoder
from osr_bench.recipe import Recipe


class DHRNet(nn.Module):
    """The deep hierarchical reconstruction network: a classifier that also rebuilds its input.

    Attributes:
        squeeze: For each level, the convolution from the encoder's map to the latent map.
        expand: For each level, the convolution from the latent map back to the encoder's width.
        up: For each level, the transposed convolution to the level below, or to the image.
    """

    def __init__(
        self, recipe: Recipe, shape: tuple[int, ...], n_classes: int, latent: int, kernel: int
    ) -> None:
        super().__init__()
        self.encoder = encoder(recipe, shape)
        self.head = Head(self.encoder.width, n_classes, bias=recipe.network != "airnet")
        levels = 2 if shape[2] == 1 else 3  # The paper has 2 for MNIST and 3 for CIFAR-10.
        widths = [stage[0] for stage in self.encoder.shapes[:levels]]
        self.squeeze = nn.ModuleList(
            nn.Conv2d(width, latent, kernel, padding="same") for width in widths
        )
        self.expand = nn.ModuleList(
            nn.Conv2d(latent, width, kernel, padding="same") for width in widths
        )
        self.up = nn.ModuleList(
            nn.ConvTranspose2d(above, below, 2, 2) for below, above in pairwise([shape[2], *widths])
        )

    def encode(self, x: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Return the embedding and each level's latent map."""
        maps, embedding = self.encoder(x)
        latents = [F.relu(squeeze(maps[level])) for level, squeeze in enumerate(self.squeeze)]
        return embedding, latents

    def decode(self, latents: list[Tensor], size: torch.Size) -> Tensor:
        """Rebuild a batch of images of this size from the latent maps, from the top level down."""
        above = None
        for level in reversed(range(len(latents))):
            joined = self.expand[level](latents[level])
            if above is not None:
                joined = joined + _match_size(F.relu(above), joined.shape)
            above = self.up[level](joined)
        assert above is not None
        return _match_size(above, size).float().sigmoid()

    def loss(self, x: Tensor, y: Tensor, weight: float) -> Tensor:
        embedding, latents = self.encode(x)
        error = F.mse_loss(self.decode(latents, x.shape), x)
        return F.cross_entropy(self.head(embedding), y) + weight * error

    def forward(self, x: Tensor) -> dict[str, Tensor]:
        embedding, latents = self.encode(x)
        pooled = torch.cat([z.amax((2, 3)) for z in latents], 1)
        return {"logits": self.head(embedding), "latents": pooled}


def _match_size(x: Tensor, size: torch.Size) -> Tensor:
    """Pad or crop a map to the height and the width of `size`.

    Doubling a map can miss an odd side, because pooling rounds that side up and the whitening layer
    takes a pixel off.
    """
    if x.shape[2:] == size[2:]:
        return x  # Even a crop that removes nothing would copy the gradient into another layout.
    if x.shape[2] < size[2] or x.shape[3] < size[3]:
        x = F.pad(x, (0, 1, 0, 1), mode="replicate")
    return x.narrow(2, 0, size[2]).narrow(3, 0, size[3])
