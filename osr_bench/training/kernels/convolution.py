"""Call the kernels of winograd.c, with their memory, transformed filters and autograd."""

import math
from dataclasses import astuple, dataclass
from functools import cache, partial
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from osr_bench.training.kernels import gradients, library
from osr_bench.training.kernels.library import LANES, channels_last

# This is 24 times the matrix G of Lavin and Gray, which transforms the filters.
_G = (6, 0, 0), (-4, -4, -4), (-4, 4, -4), (1, 2, 4), (1, -2, 4), (0, 0, 24)
# With fewer tiles for each thread, reading the filters takes longer than using them.
MIN_TILES = 8
# A thread's block of tiles holds about this many values, so that it fits the second-level cache.
SCRATCH_VALUES = 120_000
# With fewer images or channels, rearranging the filters costs more than `as_linear` saves.
MIN_LINEAR_SIZE = 64


@dataclass(frozen=True)
class _Layer:
    """This class mirrors the struct `Layer` of winograd.c, which explains the fields."""

    images: int
    height: int
    width: int
    before: int
    after: int
    pool: bool
    block: int
    threads: int

    @classmethod
    def for_input(cls, x: Tensor, after: int, pool: bool) -> Self:
        images, before, height, width = x.shape
        # Wide layers overflow the cache anyway. Large blocks then spare reading their filters.
        block = max(SCRATCH_VALUES // (36 * (before + after)), min(before, after, 512) // 4, 32)
        threads = min(torch.get_num_threads(), images)
        return cls(images, height, width, before, after, pool, block // 8 * 8, threads)

    def scratch(self) -> Tensor:
        """Allocate the memory in which each thread transforms its block of tiles."""
        return _empty(self.threads, 36, self.block * (self.before + self.after) + 32)


def tiles(x: Tensor) -> int:
    """Return the number of 4×4 tiles that cover a batch of maps."""
    return len(x) * math.ceil(x.shape[2] / 4) * math.ceil(x.shape[3] / 4)


def fits(before: int, after: int) -> bool:
    """Return whether the kernel can take these numbers of input and output channels."""
    return before >= LANES and before % 8 == 0 and after % LANES == 0


def repays(x: Tensor) -> bool:
    """Return whether a batch gives every thread enough work for the kernel to be faster.

    Maps under 3×3 would fill too little of a tile.
    """
    threads = torch.get_num_threads()
    return min(x.shape[2:]) > 2 and len(x) >= threads and tiles(x) >= MIN_TILES * threads


def transformed(weight: Tensor, *, backwards: bool = False) -> Tensor:
    """Return the filters in the kernel's basis and layout.

    With `backwards`, the filters lead from the outputs to the inputs, as the backward pass needs.
    """
    weight = weight.detach().transpose(0, 1) if backwards else weight.detach()
    grouped = weight.unflatten(0, (-1, library.lanes())).permute(3, 4, 0, 2, 1)
    return torch.mm(_basis(), grouped.reshape(9, -1))


def convolve(
    x: Tensor, weight: Tensor, bias: Tensor | None, *, pool: bool, filters: Tensor | None = None
) -> Tensor:
    """Return the result of `plain`, computed by the kernel.

    A caller that already has `transformed(weight)` can pass it as `filters`.
    """
    missing_channels = -x.shape[1] % LANES
    if x.requires_grad and missing_channels:  # The input's gradient needs whole vectors.
        padding = (0, 0, 0, 0, 0, missing_channels)
        x = F.pad(x, padding)
        weight = F.pad(weight, padding)
        filters = None
    if filters is None:
        filters = transformed(weight)
    y: Tensor = _Convolve.apply(channels_last(x), weight, bias, filters, pool)
    return y


def plain(x: Tensor, weight: Tensor, bias: Tensor | None, *, pool: bool) -> Tensor:
    """Convolve with torch's own kernels, and max-pool the result if `pool` is set."""
    y = F.conv2d(x, weight, bias, padding=1)
    return F.max_pool2d(y, 2, ceil_mode=True) if pool else y


def repays_as_linear(x: Tensor) -> bool:
    """Return whether a batch has 2×2 maps, and is large and wide enough for `as_linear` to gain."""
    return x.shape[2:] == (2, 2) and min(x.shape[:2]) >= MIN_LINEAR_SIZE


def as_linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Convolve 2×2 maps as one linear layer for each output pixel.

    Five of a filter's nine taps fall on the padding of such a map, and this form skips them.
    """
    values = x.permute(0, 2, 3, 1).flatten(1)
    taps = weight.permute(0, 2, 3, 1)
    pixels = [
        F.linear(values, taps[:, 1 - row : 3 - row, 1 - column : 3 - column].flatten(1), bias)
        for row in (0, 1)
        for column in (0, 1)
    ]
    return torch.stack(pixels, 1).view(len(x), 2, 2, -1).permute(0, 3, 1, 2)


class _Convolve(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, filters: Tensor, pool: bool
    ) -> Tensor:
        layer = ctx.layer = _Layer.for_input(x, len(weight), pool)
        height, width = layer.height, layer.width
        pooled_tiles = 0
        if pool:
            height, width = math.ceil(height / 2), math.ceil(width / 2)
            pooled_tiles = tiles(x)
        y = _empty(len(x), layer.after, height, width, memory_format=torch.channels_last)
        # The kernel notes in `winners` which value won each pool, for the backward pass.
        winners = _empty(pooled_tiles, layer.after).view(torch.int32)
        library.call("convolve", astuple(layer), x, filters, bias, y, winners, layer.scratch())
        ctx.save_for_backward(x, weight, bias, winners)
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, bias, winners = ctx.saved_tensors
        layer = ctx.layer
        wanted = ctx.needs_input_grad[:3]
        if torch.is_grad_enabled() or not library.takes(dy):
            # The kernel cannot give this gradient, which may itself be derived again.
            forward = partial(plain, pool=layer.pool)
            return *gradients.by_torch(forward, (x, weight, bias), wanted, dy), None, None
        wants_x, wants_weight, wants_bias = wanted
        dx = filters = dfilters = dweight = None
        if wants_x:
            dx = torch.empty_like(x)
            filters = transformed(weight, backwards=True)
        if wants_weight:
            dfilters = _empty(layer.threads * 36, layer.before * layer.after)
        tensors = x, filters, channels_last(dy), winners, dx, dfilters, layer.scratch()
        threads = library.call("convolve_back", astuple(layer), *tensors)
        if dfilters is not None:
            # One product sums the threads' parts, and takes them back from the kernel's basis.
            taps = _basis().repeat(threads, 1).T @ dfilters[: threads * 36]
            taps = taps.view(3, 3, layer.before, -1).permute(3, 2, 0, 1)
            dweight = torch.empty_like(weight).copy_(taps)
        dbias = dy.sum((0, 2, 3)) if wants_bias else None
        return dx, dweight, dbias, None, None


@cache
def _basis() -> Tensor:
    """Return the matrix that maps a filter's 9 taps to its 36 factors."""
    g = torch.tensor(_G, dtype=torch.float64) / 24
    return torch.kron(g, g).float()


def _empty(*shape: int, memory_format: torch.memory_format = torch.contiguous_format) -> Tensor:
    return torch.empty(shape, dtype=torch.float32, device="cpu", memory_format=memory_format)
