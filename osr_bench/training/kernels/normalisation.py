"""The Python side of normalise.c: BatchNorm in training, an activation and a skip connection."""

from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from osr_bench.training.kernels import gradients, library
from osr_bench.training.kernels.library import channels_last


def normalise(z: Tensor, norm: nn.BatchNorm2d, skip: Tensor | None, *, silu: bool) -> Tensor:
    """`activation(norm(z)) + skip`, which also updates the running statistics of `norm`."""
    skip = None if skip is None else channels_last(skip)
    y: Tensor = _Normalise.apply(channels_last(z), norm.weight, norm.bias, skip, norm, silu)
    return y


class _Normalise(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        z: Tensor,
        weight: Tensor,
        bias: Tensor,
        skip: Tensor | None,
        norm: Any,
        silu: bool,
    ) -> Tensor:
        pixels = z.numel() // z.shape[1]
        sizes = ctx.sizes = pixels, z.shape[1], silu, torch.get_num_threads()
        offset, squares = _means("moments", sizes, z)
        mean, variance = z[0, :, 0, 0] + offset, (squares - offset**2).clamp_(min=0)
        norm.running_mean.lerp_(mean.float(), norm.momentum)
        norm.running_var.lerp_((variance * pixels / (pixels - 1)).float(), norm.momentum)
        norm.num_batches_tracked.add_(1)
        inverse = (variance + norm.eps).rsqrt()
        scale, shift = (weight * inverse).float(), (bias - mean * weight * inverse).float()
        y = torch.empty_like(z)
        library.call("activate", sizes, z, scale, shift, skip, y)
        ctx.save_for_backward(z, scale, shift, mean.float(), inverse, weight, bias)
        ctx.eps, ctx.silu = norm.eps, silu
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        z, scale, shift, mean, inverse, weight, bias = ctx.saved_tensors
        pixels, dskip = ctx.sizes[0], dy if ctx.needs_input_grad[3] else None
        if torch.is_grad_enabled() or not library.takes(dy):  # such as a gradient of the gradient
            forward = partial(_plain, eps=ctx.eps, silu=ctx.silu)
            found = gradients.by_torch(forward, (z, weight, bias), ctx.needs_input_grad[:3], dy)
            return *found, dskip, None, None
        dz, dy = torch.empty_like(z), channels_last(dy)
        plain, centred = _means("activate_back", ctx.sizes, z, scale, shift, mean, dy, dz)
        slope = -scale * centred * inverse**2
        offset = -scale * plain - slope * mean
        library.call("normalise_back", ctx.sizes, z, scale, slope.float(), offset.float(), dz)
        dweight, dbias = (pixels * centred * inverse).float(), (pixels * plain).float()
        return dz, dweight, dbias, dskip, None, None


def _plain(z: Tensor, weight: Tensor, bias: Tensor, *, eps: float, silu: bool) -> Tensor:
    """Normalise and activate with torch's own kernels."""
    normalised = F.batch_norm(z, None, None, weight, bias, training=True, eps=eps)
    return F.silu(normalised) if silu else F.relu(normalised)


def _means(name: str, sizes: tuple[int, ...], *tensors: Tensor) -> Tensor:
    """The two sums of a kernel, for each channel, divided by the number of pixels."""
    pixels, channels, _, threads = sizes
    sums = torch.zeros(threads, 2, channels, dtype=torch.float64)
    library.call(name, sizes, *tensors, sums)
    return sums.sum(0) / pixels
