"""Call the kernels of transposed.c, for transposed convolutions whose filters do not overlap."""

from dataclasses import astuple, dataclass
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from osr_bench.training.kernels import gradients, library
from osr_bench.training.kernels.library import LANES, channels_last

BLOCK = 48  # A thread takes this many pixels at once, which stay in its second-level cache.
# The kernel reads all the weights for each block, so they must be few enough to stay in a cache.
MAX_WEIGHTS = 2**17


@dataclass(frozen=True)
class _TransposedLayer:
    """This class mirrors the struct `Layer` of transposed.c, which explains the fields."""

    pixels: int
    width: int
    before: int
    after: int
    side: int
    columns: int
    block: int
    threads: int

    @classmethod
    def for_input(cls, x: Tensor, weight: Tensor) -> Self:
        before, after, side, _ = weight.shape
        values = side * side * after
        columns = values + -values % library.lanes()
        threads = torch.get_num_threads()
        return cls(x.numel() // before, x.shape[3], before, after, side, columns, BLOCK, threads)

    def padded(self, squares: Tensor) -> Tensor:
        """Pad the last axis, which holds a square's values, to whole vectors."""
        return F.pad(squares, (0, self.columns - squares.shape[-1]))

    def squares(self, padded: Tensor) -> Tensor:
        """Turn a padded last axis into the three axes of a square: rows, columns and channels."""
        values = self.side * self.side * self.after
        return torch.unflatten(padded[..., :values], -1, (self.side, self.side, self.after))

    def zeros(self, rows: int) -> Tensor:
        """Allocate this many padded rows for each thread."""
        return torch.zeros(self.threads, rows, self.columns, dtype=torch.float32, device="cpu")


def fits(layer: nn.ConvTranspose2d) -> bool:
    """Return whether a layer's filters are squares that cover its output exactly once."""
    square = (layer.kernel_size[0],) * 2
    return (
        (layer.kernel_size, layer.stride) == (square, square)
        and (layer.padding, layer.output_padding) == ((0, 0), (0, 0))
        and (layer.dilation, layer.groups) == ((1, 1), 1)
    )


def suits(x: Tensor, weight: Tensor) -> bool:
    """Return whether the kernel can take a batch and a weight, and is the faster choice."""
    before = len(weight)
    pixels = x.numel() // before
    return (
        library.takes(x)
        and (x.shape[1], x.dtype) == (before, weight.dtype)
        and before % LANES == 0
        and weight.numel() <= MAX_WEIGHTS
        and pixels % 8 == 0
        and pixels >= BLOCK * torch.get_num_threads()
    )


def convolve(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Return the result of `plain`, computed by the kernel."""
    y: Tensor = _Enlarge.apply(channels_last(x), weight, bias)
    return y


def plain(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Convolve with torch's own kernels."""
    return F.conv_transpose2d(x, weight, bias, stride=weight.shape[2])


class _Enlarge(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        layer = ctx.layer = _TransposedLayer.for_input(x, weight)
        images, _, height, width = x.shape
        matrix = ctx.matrix = layer.padded(weight.permute(0, 2, 3, 1).flatten(1))
        offsets = layer.zeros(1) if bias is None else layer.padded(bias.repeat(layer.side**2))
        shape = images, layer.after, height * layer.side, width * layer.side
        y = torch.empty(shape, dtype=x.dtype, device=x.device, memory_format=torch.channels_last)
        tensors = x, _in_strips(matrix), offsets, y, layer.zeros(layer.block)
        library.call("enlarge", astuple(layer), *tensors)
        ctx.save_for_backward(x, weight, bias)
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, bias = ctx.saved_tensors
        layer = ctx.layer
        if torch.is_grad_enabled() or not library.takes(dy):
            # The kernel cannot give this gradient, which may itself be derived again.
            return tuple(gradients.by_torch(plain, (x, weight, bias), ctx.needs_input_grad, dy))
        wants_x, wants_weight, wants_bias = ctx.needs_input_grad
        dx = torch.empty_like(x) if wants_x else None
        dfilters = layer.zeros(layer.before) if wants_weight else None
        doffsets = layer.zeros(1)
        tensors = x, _in_strips(ctx.matrix.T), channels_last(dy), dx, dfilters, doffsets
        library.call("enlarge_back", astuple(layer), *tensors, layer.zeros(layer.block))
        dweight = None if dfilters is None else layer.squares(dfilters.sum(0)).permute(0, 3, 1, 2)
        dbias = layer.squares(doffsets).sum((0, 1, 2, 3)) if wants_bias else None
        return dx, dweight, dbias


def _in_strips(matrix: Tensor) -> Tensor:
    """Return a matrix as strips that are one vector wide, which the kernel reads in order."""
    return matrix.view(len(matrix), -1, library.lanes()).transpose(0, 1).contiguous()
