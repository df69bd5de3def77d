"""The ladder variational auto-encoder."""

import math
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from osr_bench.layers import Head
from osr_bench.networks import Encoder, encoder
from osr_bench.recipe import Recipe
from osr_bench_methods.cgdl.gaussians import Gaussian, GaussianHead, kl, merge

Shape = tuple[int, ...]
COMPACT_CHANNELS = 16  # of the compact decoder's maps
COMPACT_SIDE = 8  # larger maps are averaged down to this before the compact heads read them


def _paper_encoder(shape: Shape, widths: Shape) -> Encoder:
    """A 1×1 convolution that pads small images to 32×32, then 3×3 ones of stride 2 and 1."""
    padding = max(32 - shape[0], 0) // 2, max(32 - shape[1], 0) // 2
    convs = [nn.Conv2d(shape[2], widths[0], 1, padding=padding, bias=False)]
    convs += [
        nn.Conv2d(a, b, 3, 2 - index % 2, 1, bias=False)
        for index, (a, b) in enumerate(pairwise(widths))
    ]
    blocks = [
        nn.Sequential(c, nn.BatchNorm2d(c.out_channels, affine=False), nn.PReLU()) for c in convs
    ]
    return Encoder(shape, nn.Identity(), blocks)


def _resized(x: Tensor, size: Shape) -> Tensor:
    """Bring a map to the size that a head was built for, if progressive resizing changed it."""
    if x.shape[2:] == size:
        return x
    if x.shape[2] % size[0] == 0 and x.shape[3] % size[1] == 0:
        return F.avg_pool2d(x, (x.shape[2] // size[0], x.shape[3] // size[1]))
    return F.interpolate(x, size, mode="nearest")


class Unfold(nn.Module):
    """A latent vector to a feature map, and on by a transposed convolution to shape `below`."""

    def __init__(self, latent: int, above: Shape, below: Shape) -> None:
        super().__init__()
        self.above, self.below = above, below
        self.linear, self.activation = nn.Linear(latent, math.prod(above)), nn.PReLU()
        step = max(math.ceil(b / a) for a, b in zip(above[1:], below[1:], strict=True))
        self.conv = nn.ConvTranspose2d(above[0], below[0], step, step)

    def forward(self, z: Tensor) -> Tensor:
        x = self.activation(self.linear(z)).view(-1, *self.above[1:], self.above[0])
        out: Tensor = self.conv(x.permute(0, 3, 1, 2))
        for axis in (2, 3):
            size = self.below[axis - 1]
            out = out.narrow(axis, (out.shape[axis] - size) // 2, size)
        return out


class LadderVAE(nn.Module):
    def __init__(
        self,
        recipe: Recipe,
        shape: Shape,
        n_classes: int,
        latent: int,
        lowest: int | None = None,
        *,
        squared: bool = False,
    ) -> None:
        super().__init__()
        self.pixel_error = torch.square if squared else torch.abs
        if recipe.network == "ladder":
            self.encoder = _paper_encoder(shape, recipe.widths)
            read = written = self.encoder.shapes
            latents = [latent << (len(read) - 1 - level) // 2 for level in range(len(read))]
            canvas = written[0]
        else:
            self.encoder = encoder(recipe, shape)
            read = [(c, *map(_compact_side, sides)) for c, *sides in self.encoder.shapes]
            written = [(COMPACT_CHANNELS, *sides) for _, *sides in read]
            latents = [latent * (len(read) + 1 - level) // 2 for level in range(len(read))]
            canvas = (2 * COMPACT_CHANNELS, *self.encoder.shapes[0][1:])
        if lowest and len(latents) == 1:
            raise ValueError("A ladder of one level has no latent below the top: set `latent`.")
        latents[0] = lowest or latents[0]
        self.sizes = [sides[1:] for sides in read[:-1]]

        def head(size: Shape, latent: int) -> GaussianHead:
            # Adam moves every weight alike, so wide heads are damped to keep their outputs steady.
            wide = recipe.optimizer != "sgd"
            return GaussianHead(
                math.prod(size), latent, min(16 / math.prod(size) ** 0.5, 1) if wide else 1
            )

        self.up = nn.ModuleList(map(head, [*read[:-1], (self.encoder.width,)], latents))
        self.down = nn.ModuleList(
            nn.Sequential(
                Unfold(latents[level + 1], written[level + 1], written[level]),
                nn.BatchNorm2d(written[level][0], affine=False),
                head(written[level], latents[level]),
            )
            for level in range(len(read) - 1)
        )
        self.output = Unfold(latents[0], canvas, (shape[2], *shape[:2]))
        self.classifier = Head(latent, n_classes)
        self.class_means = nn.Linear(n_classes, latent)

    def rise(self, x: Tensor) -> list[Gaussian]:
        """Each level's bottom-up Gaussian, the top one last."""
        maps, top = self.encoder(x)
        views = [*map(_resized, maps, self.sizes), top]
        return [head(view) for head, view in zip(self.up, views, strict=True)]

    def descend(self, z: Tensor, risen: list[Gaussian]) -> tuple[Tensor, list[Tensor]]:
        """The rebuilt image, and the KL term of each level below the top."""
        divergences = []
        for level in reversed(range(len(self.down))):
            prior = self.down[level](z)
            posterior = merge(risen[level], prior)
            divergences.append(kl(posterior, prior))
            z = posterior.sample() if self.training else posterior.mean
        return self.output(z).float().sigmoid(), divergences

    def loss(self, x: Tensor, y: Tensor, beta: Tensor, classification: float) -> Tensor:
        risen = self.rise(x)
        z = risen[-1].sample()
        rebuilt, divergences = self.descend(z, risen)
        centre = self.class_means.weight.T.index_select(0, y) + self.class_means.bias
        divergences.append(kl(risen[-1], Gaussian(centre, torch.ones_like(centre))))
        if rebuilt.shape != x.shape:
            x = F.interpolate(x, rebuilt.shape[2:], mode="bilinear")
        return (
            self.pixel_error(rebuilt - x).sum((1, 2, 3)).mean()
            + beta * torch.stack(divergences).mean()
            + classification * F.cross_entropy(self.classifier(z), y)
        )

    def forward(self, x: Tensor) -> dict[str, Tensor]:
        risen = self.rise(x)
        top = risen[-1].mean
        error = self.pixel_error(self.descend(top, risen)[0] - x).sum((1, 2, 3))
        return {"logits": self.classifier(top), "embeddings": top, "error": error}


def _compact_side(side: int) -> int:
    return side if side <= COMPACT_SIDE else _compact_side(math.ceil(side / 2))
