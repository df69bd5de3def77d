"""What the authors of CSSR do to a batch of training images."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

from osr_bench.layers import per_image

LOW, HIGH = 0.1, 2.0


def with_random_contrast(x: Tensor) -> Tensor:
    means = x.mean((0, 2, 3), keepdim=True)
    factors = torch.empty(len(x), 1, 1, 1, device=x.device).uniform_(LOW, HIGH)
    return means + (x - means) * factors


def distorted(x: Tensor) -> Tensor:
    """Two random operations, and a grey square over a quarter of each image."""
    return per_image(_distortion(), x)


@cache
def _distortion() -> Callable[[Tensor], Tensor]:
    from torchvision.transforms import v2

    cutout = v2.RandomErasing(1, (0.25, 0.25), (1, 1), value=0.5)
    transform: Callable[[Tensor], Tensor] = v2.Compose([v2.RandAugment(2), cutout])
    return transform
