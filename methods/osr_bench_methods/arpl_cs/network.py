"""ARPL's network with a GAN beside it, and a second set of BatchNorm layers for its images."""

import copy
import math
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from osr_bench.layers import Head
from osr_bench.recipe import Recipe
from osr_bench_methods.arpl.network import ReciprocalPoints

NOISE = 100
START = 4  # the side of the generator's first map
MAX_DOUBLINGS = 4  # larger images are enlarged from its output


def _generator(shape: tuple[int, ...], width: int) -> nn.Module:
    doublings = min(max(math.ceil(math.log2(max(shape[:2]) / START)), 1), MAX_DOUBLINGS)
    widths = [width << level for level in reversed(range(doublings))]
    layers: list[nn.Module] = [
        nn.Linear(NOISE, widths[0] * START**2, bias=False),
        nn.Unflatten(1, (widths[0], START, START)),
    ]
    for before, after in pairwise([*widths, shape[2]]):
        layers += [nn.BatchNorm2d(before), nn.ReLU(), nn.ConvTranspose2d(before, after, 4, 2, 1)]
    return nn.Sequential(*layers, nn.Sigmoid())


def _discriminator(channels: int, width: int) -> nn.Module:
    layers: list[nn.Module] = [nn.Conv2d(channels, width, 3, 2, 1), nn.LeakyReLU(0.2)]
    for before in (width, 2 * width):
        conv = nn.Conv2d(before, 2 * before, 3, 2, 1, bias=False)
        layers += [conv, nn.BatchNorm2d(2 * before), nn.LeakyReLU(0.2)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), Head(4 * width, 1))


class WithGan(ReciprocalPoints):
    def __init__(self, recipe: Recipe, shape: tuple[int, ...], n_classes: int, width: int) -> None:
        super().__init__(recipe, shape, n_classes)
        self.generator = _generator(shape, width)
        self.discriminator = _discriminator(shape[2], width)
        norms = {k: m for k, m in self.encoder.named_modules() if isinstance(m, nn.BatchNorm2d)}
        self.places, self.twins = list(norms), nn.ModuleList(map(copy.deepcopy, norms.values()))

    def drawn_like(self, x: Tensor) -> Tensor:
        fakes: Tensor = self.generator(torch.randn(len(x), NOISE, device=x.device)).float()
        same = fakes.shape == x.shape
        return fakes if same else F.interpolate(fakes, x.shape[2:], mode="bilinear")

    def certainty(self, fakes: Tensor) -> Tensor:
        """F. The twins' tensors stand in for those of the encoder's BatchNorm layers."""
        tensors = {
            f"{place}.{name}": tensor
            for place, twin in zip(self.places, self.twins, strict=True)
            for name, tensor in (*twin.named_parameters(), *twin.named_buffers())
        }
        _, embeddings = torch.func.functional_call(self.encoder, tensors, (fakes,))
        log_q = self.measure(embeddings)[1].log_softmax(1)
        return (log_q.exp() * log_q).sum(1).mean().exp()
