"""Define CGDL's network, which is a ladder variational auto-encoder, and its loss."""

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
COMPACT_CHANNELS = 16  # The maps of a compact ladder's decoder have this many channels.
COMPACT_SIDE = 8  # A compact ladder averages larger maps down to this side before it reads them.


def _paper_encoder(shape: Shape, widths: Shape) -> Encoder:
    """Return the paper's encoder.

    A 1×1 convolution pads small images to 32×32. Then come 3×3 convolutions, whose strides are 2
    and 1 in turn.
    """
    padding = max(32 - shape[0], 0) // 2, max(32 - shape[1], 0) // 2
    convs = [nn.Conv2d(shape[2], widths[0], 1, padding=padding, bias=False)]
    for index, (n_in, n_out) in enumerate(pairwise(widths)):
        stride = 2 if index % 2 == 0 else 1
        convs.append(nn.Conv2d(n_in, n_out, 3, stride, padding=1, bias=False))
    blocks = [
        nn.Sequential(conv, nn.BatchNorm2d(conv.out_channels, affine=False), nn.PReLU())
        for conv in convs
    ]
    return Encoder(shape, nn.Identity(), blocks)


def _compact_side(side: int) -> int:
    """Halve a map's side until it is at most `COMPACT_SIDE`."""
    while side > COMPACT_SIDE:
        side = math.ceil(side / 2)
    return side


def _gaussian_head(shape: Shape, latent: int, recipe: Recipe) -> GaussianHead:
    """Return the head that turns features of this shape into a Gaussian."""
    features = math.prod(shape)
    if recipe.optimizer == "sgd":
        return GaussianHead(features, latent)
    # Adam moves every weight alike, so wide heads are damped to keep their outputs steady.
    return GaussianHead(features, latent, gain=min(16 / features**0.5, 1))


def _resized(x: Tensor, size: Shape) -> Tensor:
    """Bring a map to the size that a head was built for, if progressive resizing changed it."""
    if x.shape[2:] == size:
        return x
    if x.shape[2] % size[0] == 0 and x.shape[3] % size[1] == 0:
        return F.avg_pool2d(x, (x.shape[2] // size[0], x.shape[3] // size[1]))
    return F.interpolate(x, size, mode="nearest")


class Unfold(nn.Module):
    """A decoder step, which turns a latent vector into a feature map of the shape `below`.

    A linear layer makes a map of the shape `above`. A transposed convolution enlarges that map,
    and the result is cropped around its centre. Both shapes are (channels, height, width).
    """

    def __init__(self, latent: int, above: Shape, below: Shape) -> None:
        super().__init__()
        self.above = above
        self.below = below
        self.linear = nn.Linear(latent, math.prod(above))
        self.activation = nn.PReLU()
        stride = max(math.ceil(below[axis] / above[axis]) for axis in (1, 2))
        self.conv = nn.ConvTranspose2d(above[0], below[0], stride, stride)

    def forward(self, z: Tensor) -> Tensor:
        channels, height, width = self.above
        x = self.activation(self.linear(z)).view(-1, height, width, channels)
        enlarged: Tensor = self.conv(x.permute(0, 3, 1, 2))
        for axis in (2, 3):
            side = self.below[axis - 1]
            if excess := enlarged.shape[axis] - side:
                enlarged = enlarged.narrow(axis, excess // 2, side)
        return enlarged


class LadderVAE(nn.Module):
    """A variational auto-encoder with a latent at each level of its encoder. Level 0 is the lowest.

    The recipe "ladder" gives the paper's network. Any other recipe gives a compact ladder on that
    recipe's encoder, which reads smaller maps and decodes through fewer channels.

    Attributes:
        up: For each level, the head that gives its bottom-up Gaussian.
        down: For each level below the top, the layers that give its prior from the latent above.
        output: The layers that rebuild the image from the lowest latent.
        class_means: The mean of each class's prior at the top level.
    """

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
        # The bottom-up heads read maps of `up_shapes`, and the decoder makes maps of `down_shapes`.
        if recipe.network == "ladder":
            self.encoder = _paper_encoder(shape, recipe.widths)
            up_shapes = down_shapes = self.encoder.shapes
            n_levels = len(up_shapes)
            # The latent's width doubles at every second level below the top.
            latents = [latent * 2 ** (depth // 2) for depth in reversed(range(n_levels))]
            last_map_shape = down_shapes[0]
        else:
            self.encoder = encoder(recipe, shape)
            up_shapes = [
                (channels, _compact_side(height), _compact_side(width))
                for channels, height, width in self.encoder.shapes
            ]
            down_shapes = [(COMPACT_CHANNELS, height, width) for _, height, width in up_shapes]
            n_levels = len(up_shapes)
            # The latent grows by half of the top latent's width at every level below the top.
            latents = [latent * (depth + 2) // 2 for depth in reversed(range(n_levels))]
            last_map_shape = (2 * COMPACT_CHANNELS, *self.encoder.shapes[0][1:])
        if lowest:
            if n_levels == 1:
                raise ValueError("A ladder of one level has no latent below the top: set `latent`.")
            latents[0] = lowest
        self.map_sizes = [up_shape[1:] for up_shape in up_shapes[:-1]]

        head_shapes = [*up_shapes[:-1], (self.encoder.width,)]  # The top reads the embedding.
        self.up = nn.ModuleList(
            _gaussian_head(head_shapes[level], latents[level], recipe) for level in range(n_levels)
        )
        self.down = nn.ModuleList(
            nn.Sequential(
                Unfold(latents[level + 1], down_shapes[level + 1], down_shapes[level]),
                nn.BatchNorm2d(down_shapes[level][0], affine=False),
                _gaussian_head(down_shapes[level], latents[level], recipe),
            )
            for level in range(n_levels - 1)
        )
        self.output = Unfold(latents[0], last_map_shape, (shape[2], *shape[:2]))
        self.classifier = Head(latent, n_classes)
        self.class_means = nn.Linear(n_classes, latent)

    def rise(self, x: Tensor) -> list[Gaussian]:
        """Return each level's bottom-up Gaussian, with the top level's last."""
        maps, embedding = self.encoder(x)
        head_inputs = [*map(_resized, maps, self.map_sizes), embedding]
        return [head(features) for head, features in zip(self.up, head_inputs, strict=True)]

    def descend(self, z: Tensor, bottom_up: list[Gaussian]) -> tuple[Tensor, list[Tensor]]:
        """Return the image rebuilt from the top latent `z`, and each lower level's KL term."""
        divergences = []
        for level in reversed(range(len(self.down))):
            prior = self.down[level](z)
            posterior = merge(bottom_up[level], prior)
            divergences.append(kl(posterior, prior))
            z = posterior.sample() if self.training else posterior.mean
        return self.output(z).float().sigmoid(), divergences

    def loss(self, x: Tensor, y: Tensor, beta: Tensor, classification: float) -> Tensor:
        bottom_up = self.rise(x)
        z = bottom_up[-1].sample()
        rebuilt, divergences = self.descend(z, bottom_up)
        centre = self.class_means.weight.T.index_select(0, y) + self.class_means.bias
        divergences.append(kl(bottom_up[-1], Gaussian(centre, torch.ones_like(centre))))
        if rebuilt.shape != x.shape:
            x = F.interpolate(x, rebuilt.shape[2:], mode="bilinear")
        return (
            self.pixel_error(rebuilt - x).sum((1, 2, 3)).mean()
            + beta * torch.stack(divergences).mean()
            + classification * F.cross_entropy(self.classifier(z), y)
        )

    def forward(self, x: Tensor) -> dict[str, Tensor]:
        bottom_up = self.rise(x)
        top = bottom_up[-1].mean
        rebuilt, _ = self.descend(top, bottom_up)
        error = self.pixel_error(rebuilt - x).sum((1, 2, 3))
        return {"logits": self.classifier(top), "embeddings": top, "error": error}
