"""Call the kernel of prelu.c, which gives the gradients of a PReLU with one slope."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from osr_bench.training.kernels import gradients, library


def suits(x: Tensor, slope: Tensor) -> bool:
    """Return whether the kernel can take these values, which must lie in memory without gaps."""
    return (
        library.takes_values(x)
        and (slope.numel(), slope.dtype) == (1, x.dtype)
        and x.numel() % library.LANES == 0
        and (x.is_contiguous() or x.is_contiguous(memory_format=torch.channels_last))
    )


def activate(x: Tensor, slope: Tensor) -> Tensor:
    """Return `F.prelu(x, slope)`, whose gradients the kernel will compute."""
    y: Tensor = _Prelu.apply(x, slope)
    return y


class _Prelu(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, slope: Tensor) -> Tensor:
        ctx.save_for_backward(x, slope)
        return F.prelu(x, slope)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        x, slope = ctx.saved_tensors
        if torch.is_grad_enabled() or not library.takes_values(dy):
            # The kernel cannot give this gradient, which may itself be derived again.
            return tuple(gradients.by_torch(F.prelu, (x, slope), ctx.needs_input_grad, dy))
        if dy.stride() != x.stride():
            dy = torch.empty_like(x).copy_(dy)
        threads = torch.get_num_threads()
        dx = torch.empty_like(x)
        dslope = x.new_zeros(threads, dtype=torch.float64)
        library.call("prelu_back", (x.numel(), threads), x, slope, dy, dx, dslope)
        return dx, dslope.sum().float().view_as(slope)
