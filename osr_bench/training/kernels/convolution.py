"""The Python side of winograd.c: memory, the filters' change of basis, and autograd."""

from dataclasses import astuple, dataclass
from functools import cache, partial
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from osr_bench.training.kernels import gradients, library
from osr_bench.training.kernels.library import LANES, channels_last

_G = (6, 0, 0), (-4, -4, -4), (-4, 4, -4), (1, 2, 4), (1, -2, 4), (0, 0, 24)  # in 24ths
MIN_TILES = 8  # for each thread; with fewer, reading the filters takes longer than using them
SCRATCH_VALUES = 120_000  # of a thread's block of tiles, to fit its second-level cache


@dataclass(frozen=True)
class _Layer:
    """`Layer` of winograd.c."""

    images: int
    height: int
    width: int
    before: int
    after: int
    pool: bool
    block: int
    threads: int

    @classmethod
    def of(cls, x: Tensor, after: int, pool: bool) -> Self:
        images, before, height, width = x.shape
        # Wide layers overflow the cache anyway. Large blocks then spare reading their filters.
        block = max(SCRATCH_VALUES // (36 * (before + after)), min(before, after, 512) // 4, 8)
        threads = min(torch.get_num_threads(), images)
        return cls(images, height, width, before, after, pool, block // 8 * 8, threads)

    def scratch(self) -> Tensor:
        return _empty(self.threads, 36, self.block * (self.before + self.after) + 32)


def tiles(x: Tensor) -> int:
    return len(x) * -(-x.shape[2] // 4) * -(-x.shape[3] // 4)


def fits(before: int, after: int) -> bool:
    """Whether the kernel can take a layer with these channels."""
    return before >= LANES and before % 8 == 0 and after % LANES == 0


def repays(x: Tensor) -> bool:
    """Whether every thread gets enough to do. Maps under 3×3 would fill little of a tile."""
    threads = torch.get_num_threads()
    return min(x.shape[2:]) > 2 and len(x) >= threads and tiles(x) >= MIN_TILES * threads


def transformed(weight: Tensor, *, backwards: bool = False) -> Tensor:
    """The filters in the kernel's basis and layout. `backwards` leads from outputs to inputs."""
    weight = weight.detach().transpose(0, 1) if backwards else weight.detach()
    grouped = weight.unflatten(0, (-1, library.lanes())).permute(3, 4, 0, 2, 1)
    return torch.mm(_basis(), grouped.reshape(9, -1))


def convolve(
    x: Tensor, weight: Tensor, bias: Tensor | None, *, pool: bool, filters: Tensor | None = None
) -> Tensor:
    """What `plain` gives. `filters` spares a call of `transformed(weight)`."""
    if x.requires_grad and (missing := -x.shape[1] % LANES):  # its gradient needs whole vectors
        x, weight, filters = *(F.pad(t, (0, 0, 0, 0, 0, missing)) for t in (x, weight)), None
    filters = transformed(weight) if filters is None else filters
    found: Tensor = _Convolve.apply(channels_last(x), weight, bias, filters, pool)
    return found


def plain(x: Tensor, weight: Tensor, bias: Tensor | None, *, pool: bool) -> Tensor:
    y = F.conv2d(x, weight, bias, padding=1)
    return F.max_pool2d(y, 2, ceil_mode=True) if pool else y


class _Convolve(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, filters: Tensor, pool: bool
    ) -> Tensor:
        layer = ctx.layer = _Layer.of(x, len(weight), pool)
        sides = (-(-side // (1 + pool)) for side in x.shape[2:])
        y = _empty(len(x), layer.after, *sides, memory_format=torch.channels_last)
        winners = _empty(tiles(x) * pool, layer.after).view(torch.int32)
        library.call("convolve", astuple(layer), x, filters, bias, y, winners, layer.scratch())
        ctx.save_for_backward(x, weight, bias, winners)
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight, bias, winners), layer, wanted = (
            ctx.saved_tensors,
            ctx.layer,
            ctx.needs_input_grad,
        )
        if torch.is_grad_enabled() or not library.takes(dy):  # such as a gradient of the gradient
            forward = partial(plain, pool=layer.pool)
            return *gradients.by_torch(forward, (x, weight, bias), wanted[:3], dy), None, None
        dx = torch.empty_like(x) if wanted[0] else None
        back = transformed(weight, backwards=True) if wanted[0] else None
        parts = _empty(layer.threads * 36, layer.before * layer.after) if wanted[1] else None
        given = x, back, channels_last(dy), winners, dx, parts, layer.scratch()
        threads, dw = library.call("convolve_back", astuple(layer), *given), None
        if parts is not None:
            dw = _basis().repeat(threads, 1).T @ parts[: threads * 36]
            dw = torch.empty_like(weight).copy_(dw.view(3, 3, layer.before, -1).permute(3, 2, 0, 1))
        return dx, dw, dy.sum((0, 2, 3)) if wanted[2] else None, None, None


@cache
def _basis() -> Tensor:
    """From a filter's 9 taps to its 36 factors."""
    g = torch.tensor(_G, dtype=torch.float64) / 24
    return torch.kron(g, g).float()


def _empty(*shape: int, memory_format: torch.memory_format = torch.contiguous_format) -> Tensor:
    return torch.empty(shape, dtype=torch.float32, device="cpu", memory_format=memory_format)
