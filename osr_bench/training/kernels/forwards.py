"""Faster `forward` functions for convolutions and `ConvUnit`s, which are lent for a while.

The modules keep their classes and weights, so nothing that is saved or inspected changes.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, partial

import torch.nn.functional as F
from torch import Tensor, nn

from osr_bench.layers import ConvUnit
from osr_bench.training.kernels import convolution, library
from osr_bench.training.kernels.normalisation import normalise

Forwards = dict[nn.Module, Callable[[Tensor], Tensor]]


@contextmanager
def lent(forwards: Mapping[nn.Module, Callable[[Tensor], Tensor]]) -> Iterator[None]:
    free = [module for module in forwards if "forward" not in vars(module)]
    try:
        for module in free:
            vars(module)["forward"] = forwards[module]
        yield
    finally:
        for module in free:
            vars(module).pop("forward", None)


def is_plain(layer: nn.Module) -> bool:
    """Whether it is a convolution whose output follows from its input, weight and bias alone."""
    return (
        type(layer) is nn.Conv2d
        and not (layer._forward_pre_hooks or layer._forward_hooks or layer._backward_hooks)
        and "forward" not in vars(layer)
    )


class Convolution:
    """A layer's convolution: by Winograd's kernel where that can run and pays, or else by torch.

    `fixed` is a weight and a bias that replace the layer's, and never change. The kernel puts
    the channels last, so `kernel=False` keeps it from code that cannot take that.
    """

    def __init__(
        self,
        layer: nn.Conv2d,
        fixed: tuple[Tensor, Tensor | None] | None = None,
        *,
        kernel: bool = True,
    ) -> None:
        self.layer, self.fixed = layer, fixed
        form = layer.kernel_size, layer.stride, layer.dilation, layer.groups
        self.suits = (
            kernel
            and form == ((3, 3), (1, 1), (1, 1), 1)
            and layer.padding in ((1, 1), "same")
            and layer.padding_mode == "zeros"
            and convolution.fits(layer.in_channels, layer.out_channels)
        )

    def __call__(self, x: Tensor, *, pool: bool = False) -> Tensor:
        weight, bias = self.fixed or (self.layer.weight, self.layer.bias)
        if (
            self.suits
            and library.takes(x)
            and (x.shape[1], x.dtype) == (weight.shape[1], weight.dtype)
            and convolution.repays(x)
            and library.load()
        ):
            filters = self._filters if self.fixed else None
            return convolution.convolve(x, weight, bias, pool=pool, filters=filters)
        y = self.layer._conv_forward(x, weight, bias)
        return F.max_pool2d(y, 2, ceil_mode=True) if pool else y

    @cached_property
    def _filters(self) -> Tensor:
        assert self.fixed
        return convolution.transformed(self.fixed[0])


def for_training(network: nn.Module) -> Forwards:
    return with_units(network, {m: Convolution(m) for m in network.modules() if is_plain(m)})  # type: ignore[arg-type]


def with_units(network: nn.Module, forwards: Forwards) -> Forwards:
    """Add one for each `ConvUnit` whose convolution has one, which does its pooling too."""
    return forwards | {
        unit: partial(_unit, unit, convolve)
        for unit in network.modules()
        if type(unit) is ConvUnit and isinstance(convolve := forwards.get(unit.conv), Convolution)
    }


def _unit(unit: ConvUnit, convolve: Convolution, x: Tensor) -> Tensor:
    z, norm = convolve(x, pool=unit.pool), unit.norm
    if (
        type(norm) is nn.BatchNorm2d
        and norm.training
        and norm.momentum is not None
        and library.takes(z)
        and z.shape[1] % library.LANES == 0
        and z.numel() > z.shape[1]
        and (not unit.skip or (x.shape, x.dtype) == (z.shape, z.dtype))
        and library.load()
    ):
        return normalise(z, norm, x if unit.skip else None, silu=unit.airbench)
    return unit.after_pooling(z, x)
