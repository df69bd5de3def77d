"""The building blocks of the built-in networks.

This module is public, for methods with their own network. Before training starts, the loop calls
`prepare(x)` with some training inputs on each module that defines `prepare`.
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from osr_bench.samples import settled_kind


def per_image(transform: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """Apply a transform to each image of a batch separately, on the CPU.

    Given a whole batch, torchvision's random transforms would treat all of its images alike.

    Args:
        transform: A function that takes and returns one image (channels, height, width), as the
            transforms of `torchvision.transforms.v2` do.
        x: A batch of images.
    """
    return torch.stack([transform(image) for image in x.cpu()]).to(x.device)


class Standardise(nn.Module):
    """A layer that gives each channel or feature mean 0 and variance 1 on the training data.

    Args:
        shape: The shape of one sample: (height, width, channels) or (features,).
    """

    mean: Tensor
    scale: Tensor

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        size = (shape[-1], 1, 1) if settled_kind(shape).is_image else shape
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("scale", torch.ones(size))

    def prepare(self, x: Tensor) -> None:
        """Measure the mean and the standard deviation on the training inputs `x`."""
        std, mean = torch.std_mean(x, dim=(0, *range(2, x.ndim)))
        self.mean.copy_(mean.view_as(self.mean))
        self.scale.copy_(torch.where(std > 1e-12, 1 / std, 1.0).view_as(self.scale))

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.mean) * self.scale


class Whiten(nn.Module):
    """A frozen convolution that whitens 2×2 patches.

    Its filters are the principal components of the training patches, and their negatives.

    Args:
        channels: The number of channels of the images. The output has eight times as many.
    """

    weight: Tensor
    bias: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.width = 8 * channels
        self.register_buffer("weight", torch.zeros(self.width, channels, 2, 2))
        self.register_buffer("bias", torch.zeros(self.width))

    def prepare(self, x: Tensor) -> None:
        """Compute the filters from the patches of the first 1,000 training inputs in `x`."""
        patches = F.unfold(x[:1000], 2).transpose(1, 2).flatten(0, 1).double()
        variances, axes = torch.linalg.eigh(patches.T.cov())
        filters = (axes / (variances + 3e-5).sqrt()).T
        filters = torch.cat([filters, -filters])
        self.weight.copy_(filters.reshape(self.weight.shape))
        self.bias.copy_(-filters @ patches.mean(0))

    def forward(self, x: Tensor) -> Tensor:
        return F.silu(F.conv2d(x, self.weight, self.bias), inplace=True)


class ConvUnit(nn.Module):
    """A 3×3 convolution with BatchNorm, an activation, and optional pooling and skip connection.

    The max-pool directly follows the convolution, so that the later steps touch a quarter of the
    memory.

    Args:
        before: The number of input channels.
        after: The number of output channels.
        pool: Whether to halve the height and the width.
        skip: Whether to add the input to the output, which must then have the same shape.
        airbench: Whether to follow Keller Jordan's airbench networks. The convolution then starts
            near the identity, the activation is SiLU in place of ReLU, and BatchNorm's scale is
            fixed at 2. At that scale, SiLU bends about as GELU does at 1, but costs a CPU less.
    """

    def __init__(
        self,
        before: int,
        after: int,
        *,
        pool: bool = False,
        skip: bool = False,
        airbench: bool = False,
    ) -> None:
        super().__init__()
        self.pool = pool
        self.skip = skip
        self.airbench = airbench
        self.conv = nn.Conv2d(before, after, 3, padding=1, bias=False)
        momentum = 0.2 if self.airbench else 0.1
        self.norm: nn.BatchNorm2d | None = nn.BatchNorm2d(after, momentum=momentum)
        if self.airbench:
            nn.init.dirac_(self.conv.weight.data[:before])
            nn.init.constant_(self.norm.weight, 2.0).requires_grad_(False)

    def forward(self, x: Tensor) -> Tensor:
        out: Tensor = self.conv(x)
        if self.pool:
            out = F.max_pool2d(out, 2, ceil_mode=True)
        return self.after_pooling(out, x)

    def after_pooling(self, out: Tensor, x: Tensor) -> Tensor:
        """Apply BatchNorm, the activation and the skip connection.

        Args:
            out: The convolution's output, pooled if the unit pools.
            x: The unit's input.
        """
        if self.norm is not None:
            out = self.norm(out)
        out = F.silu(out, inplace=not self.training) if self.airbench else F.relu(out, inplace=True)
        return x + out if self.skip else out

    def fold(self) -> None:
        """Merge BatchNorm into the convolution, for inference."""
        if self.norm is None:
            return
        if self.pool and bool((self.norm.weight <= 0).any()):
            return  # a negative scale would turn the max-pool into a min-pool
        self.conv = nn.utils.fuse_conv_bn_eval(self.conv, self.norm)
        self.norm = None


class GlobalMax(nn.Module):
    """A pooling layer that returns the largest value of each channel.

    Args:
        scale: The factor that the result is multiplied by.
    """

    def __init__(self, scale: float = 1.0) -> None:
        super().__init__()
        self.scale = scale

    def forward(self, x: Tensor) -> Tensor:
        return x.amax((2, 3)) * self.scale


class GlobalMean(nn.Module):
    """A pooling layer that returns the mean of each channel."""

    def forward(self, x: Tensor) -> Tensor:
        return x.permute(0, 2, 3, 1).mean((1, 2))  # permuting gives a channels-last gradient


class Head(nn.Linear):
    """A last layer that stays in float32, since bfloat16 logits would tie many scores."""

    def forward(self, x: Tensor) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):
            return super().forward(x.float())
