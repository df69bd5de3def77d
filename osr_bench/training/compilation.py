"""Compile a training's standard step, if the user asks for that or if it repays its time."""

import time
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from osr_bench.errors import OsrBenchError
from osr_bench.training.hardware import Hardware

Loss = Callable[[Any, Any, Tensor, Tensor], Tensor]

# These two figures are cautious estimates, and have not been measured on a GPU.
SECONDS_FOR_A_SIZE = 60  # Each image size is compiled apart.
SAVED_SHARE = 0.25  # of an epoch's time


def _call(loss: Loss, network: nn.Module, x: Any, y: Tensor, done: Tensor) -> Tensor:
    """Compute a loss. This is the function that `torch.compile` compiles."""
    return loss(network, x, y, done)


@cache
def _compiled() -> Callable[..., Tensor]:
    """Return the compiled `_call`.

    The network is an argument, so the next seed's network reuses the compiled code.
    """
    torch._dynamo.config.recompile_limit = 64  # Each network and image size needs a variant.
    return torch.compile(_call, dynamic=False)


def _compiled_call(*arguments: Any) -> Tensor:
    from torch._functorch import config

    # The compiler assumes that the backward pass runs under the forward's autocast. Ours does not.
    with config.patch(backward_pass_autocast="off"):
        return _compiled()(*arguments)


class Gradients:
    """This class computes the gradients of a loss, with or without `torch.compile`.

    Attributes:
        compiled: Whether the steps now run through `torch.compile`.
        compiling_seconds: The time of the first compiled step at each image size, in sum.
    """

    def __init__(self, network: nn.Module, loss: Loss, hardware: Hardware) -> None:
        self.network, self.loss, self.hardware = network, loss, hardware
        self.compiled = hardware.compile == "always"
        self.compiling_seconds = 0.0
        self._is_undecided = hardware.compile == "if it pays"
        self._compiled_shapes: set[object] = set()

    def compile_if_it_pays(self, seconds_left: float, sizes_left: int) -> None:
        """Compile the coming steps if that should save more of `seconds_left` than it takes."""
        if self._is_undecided and seconds_left * SAVED_SHARE > sizes_left * SECONDS_FOR_A_SIZE:
            self.compiled = True
            self._is_undecided = False

    def backward(self, x: Any, y: Tensor, done: Tensor) -> Tensor:
        """Compute a batch's gradients, and return its loss.

        `done` is the share of the training that is done. If the compiler fails, training goes on
        without it, unless the user asked for it. The compiler can fail at any new image size, and
        in either pass: Triton needs `Python.h`, which many machines lack.
        """
        if not self.compiled:
            return self._backward(_call, x, y, done)
        try:
            return self._compiled_backward(x, y, done)
        except torch.OutOfMemoryError:
            raise
        except Exception as error:
            cause = f"{type(error).__name__}: {error}".strip().splitlines()[0][:300]
        self.compiled = False
        self.network.zero_grad()
        loss = self._backward(_call, x, y, done)  # If the method is at fault, this raises too.
        if self.hardware.compile == "always":
            raise OsrBenchError(f"torch.compile failed ({cause}). Run without --compile.")
        warnings.warn(
            f"torch.compile failed, so training goes on without it ({cause}).", stacklevel=1
        )
        return loss

    def _compiled_backward(self, x: Any, y: Tensor, done: Tensor) -> Tensor:
        shapes = tuple(getattr(view, "shape", None) for view in tree_leaves(x))
        if shapes in self._compiled_shapes:
            return self._backward(_compiled_call, x, y, done)
        self._compiled_shapes.add(shapes)
        started = time.perf_counter()
        try:
            return self._backward(_compiled_call, x, y, done)
        finally:
            self.compiling_seconds += time.perf_counter() - started

    def _backward(self, call: Callable[..., Tensor], x: Any, y: Tensor, done: Tensor) -> Tensor:
        with self.hardware.autocast():
            loss = call(self.loss, self.network, x, y, done)
        loss.backward()
        return loss.detach()
