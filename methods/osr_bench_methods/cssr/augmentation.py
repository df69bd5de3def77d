"""Augment a batch of training images as the authors of CSSR do."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

from osr_bench.layers import per_image

MIN_CONTRAST, MAX_CONTRAST = 0.1, 2.0


def with_random_contrast(x: Tensor) -> Tensor:
    """Scale each image's difference from the batch's channel means by a random factor."""
    means = x.mean((0, 2, 3), keepdim=True)
    factors = torch.empty(len(x), 1, 1, 1, device=x.device).uniform_(MIN_CONTRAST, MAX_CONTRAST)
    return means + (x - means) * factors


def distorted(x: Tensor) -> Tensor:
    """Apply two RandAugment operations to each image, and paint a quarter of the image grey."""
    return per_image(_distortion(), x)


@cache
def _distortion() -> Callable[[Tensor], Tensor]:
    from torchvision.transforms import v2

    cutout = v2.RandomErasing(p=1, scale=(0.25, 0.25), ratio=(1, 1), value=0.5)
    transform: Callable[[Tensor], Tensor] = v2.Compose([v2.RandAugment(2), cutout])
    return transform
