"""Define the network of ARPL+CS, with its generator and its discriminator."""

import copy
import math
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from osr_bench.layers import Head
from osr_bench.recipe import Recipe
from osr_bench_methods.arpl.network import ReciprocalPoints

NOISE_WIDTH = 100  # The generator starts from this many random numbers.
FIRST_SIDE = 4  # The generator's first map has this height and width.
MAX_DOUBLINGS = 4  # Larger images are made by enlarging the generator's output.


def _generator(shape: tuple[int, ...], width: int) -> nn.Module:
    doublings_needed = math.ceil(math.log2(max(shape[:2]) / FIRST_SIDE))
    doublings = min(max(doublings_needed, 1), MAX_DOUBLINGS)
    widths = [width * 2**level for level in reversed(range(doublings))]
    layers: list[nn.Module] = [
        nn.Linear(NOISE_WIDTH, widths[0] * FIRST_SIDE**2, bias=False),
        nn.Unflatten(1, (widths[0], FIRST_SIDE, FIRST_SIDE)),
    ]
    for n_in, n_out in pairwise([*widths, shape[2]]):
        layers += [nn.BatchNorm2d(n_in), nn.ReLU(), nn.ConvTranspose2d(n_in, n_out, 4, 2, 1)]
    return nn.Sequential(*layers, nn.Sigmoid())


def _discriminator(channels: int, width: int) -> nn.Module:
    layers: list[nn.Module] = [nn.Conv2d(channels, width, 3, 2, 1), nn.LeakyReLU(0.2)]
    for n_in in (width, 2 * width):
        conv = nn.Conv2d(n_in, 2 * n_in, 3, 2, 1, bias=False)
        layers += [conv, nn.BatchNorm2d(2 * n_in), nn.LeakyReLU(0.2)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), Head(4 * width, 1))


class WithGan(ReciprocalPoints):
    """ARPL's network with a GAN beside it.

    Each BatchNorm layer of the encoder has a twin, which generated images pass in its place.
    """

    def __init__(self, recipe: Recipe, shape: tuple[int, ...], n_classes: int, width: int) -> None:
        super().__init__(recipe, shape, n_classes)
        self.generator = _generator(shape, width)
        self.discriminator = _discriminator(shape[2], width)
        norms = {
            path: module
            for path, module in self.encoder.named_modules()
            if isinstance(module, nn.BatchNorm2d)
        }
        self.norm_paths = list(norms)
        self.twins = nn.ModuleList(map(copy.deepcopy, norms.values()))

    def generate_like(self, x: Tensor) -> Tensor:
        """Generate a batch of images with the shape of `x`."""
        fakes: Tensor = self.generator(torch.randn(len(x), NOISE_WIDTH, device=x.device)).float()
        if fakes.shape == x.shape:
            return fakes
        return F.interpolate(fakes, x.shape[2:], mode="bilinear")

    def certainty(self, fakes: Tensor) -> Tensor:
        """Return the formula's F, with the twins in place of the encoder's BatchNorm layers."""
        twin_tensors: dict[str, Tensor] = {}
        for path, twin in zip(self.norm_paths, self.twins, strict=True):
            twin_tensors.update(twin.named_parameters(prefix=path))
            twin_tensors.update(twin.named_buffers(prefix=path))
        _, embeddings = torch.func.functional_call(self.encoder, twin_tensors, (fakes,))
        _, distances = self.measure(embeddings)
        log_q = distances.log_softmax(1)
        return (log_q.exp() * log_q).sum(1).mean().exp()
