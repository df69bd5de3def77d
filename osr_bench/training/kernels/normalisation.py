"""Call the kernels of normalise.c: BatchNorm in training, an activation and a skip connection."""

from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from osr_bench.training.kernels import gradients, library
from osr_bench.training.kernels.library import channels_last


def normalise(z: Tensor, norm: nn.BatchNorm2d, skip: Tensor | None, *, silu: bool) -> Tensor:
    """Return `activation(norm(z)) + skip`, and update the running statistics of `norm`."""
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
        # The kernel measures both moments relative to the first pixel.
        offset, squares = _means("moments", sizes, z)
        mean = z[0, :, 0, 0] + offset
        variance = (squares - offset**2).clamp_(min=0)
        norm.running_mean.lerp_(mean.float(), norm.momentum)
        norm.running_var.lerp_((variance * pixels / (pixels - 1)).float(), norm.momentum)
        norm.num_batches_tracked.add_(1)
        inverse_std = (variance + norm.eps).rsqrt()
        scale = (weight * inverse_std).float()
        shift = (bias - mean * weight * inverse_std).float()
        y = torch.empty_like(z)
        library.call("activate", sizes, z, scale, shift, skip, y)
        ctx.save_for_backward(z, scale, shift, mean.float(), inverse_std, weight, bias)
        ctx.eps = norm.eps
        ctx.silu = silu
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        z, scale, shift, mean, inverse_std, weight, bias = ctx.saved_tensors
        pixels = ctx.sizes[0]
        dskip = dy if ctx.needs_input_grad[3] else None
        if torch.is_grad_enabled() or not library.takes(dy):
            # The kernel cannot give this gradient, which may itself be derived again.
            forward = partial(_plain, eps=ctx.eps, silu=ctx.silu)
            from_torch = gradients.by_torch(
                forward, (z, weight, bias), ctx.needs_input_grad[:3], dy
            )
            return *from_torch, dskip, None, None
        dy = channels_last(dy)
        dz = torch.empty_like(z)
        # With g as the gradient at BatchNorm's output, these are the means of g and g · (z − mean).
        g_mean, g_covariance = _means("activate_back", ctx.sizes, z, scale, shift, mean, dy, dz)
        slope = -scale * g_covariance * inverse_std**2
        offset = -scale * g_mean - slope * mean
        library.call("normalise_back", ctx.sizes, z, scale, slope.float(), offset.float(), dz)
        dweight = (pixels * g_covariance * inverse_std).float()
        dbias = (pixels * g_mean).float()
        return dz, dweight, dbias, dskip, None, None


def _plain(z: Tensor, weight: Tensor, bias: Tensor, *, eps: float, silu: bool) -> Tensor:
    """Normalise and activate with torch's own kernels."""
    normalised = F.batch_norm(z, None, None, weight, bias, training=True, eps=eps)
    return F.silu(normalised) if silu else F.relu(normalised)


def _means(name: str, sizes: tuple[int, ...], *tensors: Tensor) -> Tensor:
    """Call a kernel that makes two sums for each channel, and return them as means per pixel."""
    pixels, channels, _, threads = sizes
    sums = torch.zeros(threads, 2, channels, dtype=torch.float64)
    library.call(name, sizes, *tensors, sums)
    return sums.sum(0) / pixels
