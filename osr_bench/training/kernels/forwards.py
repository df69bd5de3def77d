"""Lend faster `forward` functions to convolutions, PReLUs and `ConvUnit`s for a while.

The modules keep their classes and weights, so nothing that is saved or inspected changes.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, partial

import torch.nn.functional as F
from torch import Tensor, nn

from osr_bench.layers import ConvUnit
from osr_bench.training.kernels import convolution, library, prelu, transposed
from osr_bench.training.kernels.normalisation import normalise

Forwards = dict[nn.Module, Callable[[Tensor], Tensor]]


@contextmanager
def lent(forwards: Mapping[nn.Module, Callable[[Tensor], Tensor]]) -> Iterator[None]:
    """Replace each module's `forward` within a `with` block, unless other code has replaced it."""
    borrowers = [module for module in forwards if "forward" not in vars(module)]
    try:
        for module in borrowers:
            vars(module)["forward"] = forwards[module]
        yield
    finally:
        for module in borrowers:
            vars(module).pop("forward", None)


def is_plain(layer: nn.Module) -> bool:
    """Return whether a layer is a convolution that depends only on its input, weight and bias."""
    return type(layer) is nn.Conv2d and _is_untouched(layer)


def _is_untouched(layer: nn.Module) -> bool:
    """Return whether a layer has no hooks, and has its class's `forward`."""
    has_hooks = layer._forward_pre_hooks or layer._forward_hooks or layer._backward_hooks
    return not has_hooks and "forward" not in vars(layer)


class Convolution:
    """This callable runs a layer's convolution, by Winograd's kernel if that can run and is faster.

    Otherwise torch runs the convolution.

    Args:
        layer: The convolution.
        fixed: A weight and a bias that replace the layer's own, and never change.
        kernel: Whether the kernel may be used. It puts the channels last, which some code cannot
            take.
    """

    def __init__(
        self,
        layer: nn.Conv2d,
        fixed: tuple[Tensor, Tensor | None] | None = None,
        *,
        kernel: bool = True,
    ) -> None:
        self.layer = layer
        self.fixed = fixed
        form = layer.kernel_size, layer.stride, layer.dilation, layer.groups
        self.suits_kernel = (
            kernel
            and form == ((3, 3), (1, 1), (1, 1), 1)
            and layer.padding in ((1, 1), "same")
            and layer.padding_mode == "zeros"
            and convolution.fits(layer.in_channels, layer.out_channels)
        )

    def __call__(self, x: Tensor, *, pool: bool = False) -> Tensor:
        weight, bias = self.fixed or (self.layer.weight, self.layer.bias)
        is_suited = (
            self.suits_kernel
            and library.takes(x)
            and (x.shape[1], x.dtype) == (weight.shape[1], weight.dtype)
        )
        if is_suited and convolution.repays(x) and library.load():
            filters = self._filters if self.fixed else None
            return convolution.convolve(x, weight, bias, pool=pool, filters=filters)
        if is_suited and convolution.repays_as_linear(x):
            y = convolution.as_linear(x, weight, bias)
        else:
            y = self.layer._conv_forward(x, weight, bias)
        return F.max_pool2d(y, 2, ceil_mode=True) if pool else y

    @cached_property
    def _filters(self) -> Tensor:
        assert self.fixed
        return convolution.transformed(self.fixed[0])


def for_training(network: nn.Module) -> Forwards:
    """Return the faster `forward` of each layer and `ConvUnit` that a kernel can serve."""
    forwards: Forwards = {}
    for layer in filter(_is_untouched, network.modules()):
        if type(layer) is nn.Conv2d:
            forwards[layer] = Convolution(layer)
        elif type(layer) is nn.ConvTranspose2d and transposed.fits(layer):
            forwards[layer] = partial(_transposed_forward, layer)
        elif type(layer) is nn.PReLU:
            forwards[layer] = partial(_prelu_forward, layer)
    return with_units(network, forwards)


def _transposed_forward(
    layer: nn.ConvTranspose2d, input: Tensor, output_size: list[int] | None = None
) -> Tensor:
    """Run a transposed convolution, with the kernel of transposed.c if the batch suits it."""
    if output_size is None and transposed.suits(input, layer.weight) and library.load():
        return transposed.convolve(input, layer.weight, layer.bias)
    return nn.ConvTranspose2d.forward(layer, input, output_size)


def _prelu_forward(layer: nn.PReLU, input: Tensor) -> Tensor:
    """Run a PReLU, with the kernel of prelu.c if the batch suits it."""
    if prelu.suits(input, layer.weight) and library.load():
        return prelu.activate(input, layer.weight)
    return F.prelu(input, layer.weight)


def with_units(network: nn.Module, forwards: Forwards) -> Forwards:
    """Return `forwards`, with a function for each `ConvUnit` whose convolution is among them.

    That function lets the convolution do the unit's pooling too.
    """
    extended = dict(forwards)
    for unit in network.modules():
        if type(unit) is ConvUnit:
            convolve = forwards.get(unit.conv)
            if isinstance(convolve, Convolution):
                extended[unit] = partial(_unit_forward, unit, convolve)
    return extended


def _unit_forward(unit: ConvUnit, convolve: Convolution, x: Tensor) -> Tensor:
    """Run a `ConvUnit`, with the kernel of normalise.c if the unit and the batch suit it."""
    z = convolve(x, pool=unit.pool)
    norm = unit.norm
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
