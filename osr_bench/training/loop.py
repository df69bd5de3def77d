"""The one training loop."""

import math
import random
import time
import warnings
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from osr_bench import progress
from osr_bench.cache import read_checked, write_checked
from osr_bench.dataset import Array
from osr_bench.errors import OsrBenchError
from osr_bench.recipe import Recipe
from osr_bench.rows import Rows
from osr_bench.training import hardware, tensor_files
from osr_bench.training.batches import Batches, as_tensor, to_input
from osr_bench.training.hardware import Hardware
from osr_bench.training.optimisers import Optimiser, rate

Loss = Callable[[Any, Tensor, Tensor, Tensor], Tensor]
PREPARE_VALUES = 8_000_000  # how much training data `prepare` hooks see


def reseed(*numbers: int) -> None:
    seed = int(np.random.RandomState(numbers).randint(2**31))
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


def prepare(network: nn.Module, x: Array | Rows) -> None:
    """Let layers such as `Whiten` take their statistics from training data."""
    hooks = [hook for m in network.modules() if callable(hook := getattr(m, "prepare", None))]
    if hooks:
        count = max(PREPARE_VALUES // math.prod(x.shape[1:]), 64)
        sample = to_input(as_tensor(x[np.random.RandomState(0).permutation(len(x))[:count]]))
        with torch.no_grad():
            for hook in hooks:
                hook(sample)


def to_device(network: nn.Module, device: torch.device) -> nn.Module:
    if getattr(network, "contiguous", False):  # a user's `view` fails with the channels last
        return network.to(device)
    return network.to(device, memory_format=hardware.memory_format(device))  # type: ignore[call-overload,no-any-return]


def _call(loss: Loss, network: nn.Module, x: Tensor, y: Tensor, done: Tensor) -> Tensor:
    return loss(network, x, y, done)


@cache
def _compiled() -> Callable[..., Tensor]:
    """The network is an argument, so the next seed's network reuses the compiled code."""
    torch._dynamo.config.recompile_limit = 64  # a variant per network and image size
    return torch.compile(_call, dynamic=False)


def _compiled_call(*arguments: Any) -> Tensor:
    from torch._functorch import config

    # The compiler assumes that the backward pass runs under the forward's autocast. Ours does not.
    with config.patch(backward_pass_autocast="off"):
        return _compiled()(*arguments)


class Trainer:
    def __init__(self, network: nn.Module, loss: Loss, batches: Batches, where: Hardware) -> None:
        self.network, self.loss = to_device(network, where.device).train(), loss
        if where.device.type == "cpu":
            hardware.guard_narrow_shortcuts(self.network)
        self.batches, self.recipe, self.hardware = batches, batches.recipe, where
        self.optimiser = Optimiser(self.network, self.recipe, bfloat16=where.bfloat16)
        self.compiled = where.compile

    def backward(self, x: Tensor, y: Tensor, done: Tensor) -> Tensor:
        """Compute a batch's gradients, and return its loss.

        The compiler can fail at any new image size, and in either pass: Triton needs `Python.h`,
        which many machines lack.
        """
        if not self.compiled:
            return self._backward(_call, x, y, done)
        try:
            return self._backward(_compiled_call, x, y, done)
        except torch.OutOfMemoryError:
            raise
        except Exception as error:
            cause = f"{type(error).__name__}: {error}".strip().splitlines()[0][:300]
        self.compiled = False
        self.network.zero_grad()
        loss = self._backward(_call, x, y, done)  # if the method is at fault, this raises too
        if self.hardware.must_compile:
            raise OsrBenchError(f"torch.compile failed ({cause}). Run without --compile.")
        warnings.warn(
            f"torch.compile failed, so training goes on without it ({cause}).", stacklevel=1
        )
        return loss

    def _backward(self, call: Callable[..., Tensor], x: Tensor, y: Tensor, done: Tensor) -> Tensor:
        with self.hardware.autocast():
            loss = call(self.loss, self.network, x, y, done)
        loss.backward()
        return loss.detach()

    def epoch(self, epoch: int, advance: Callable[[int], None]) -> Tensor:
        """The summed loss. Nothing in here makes the host wait for the device."""
        reseed(self.batches.seed, epoch)
        count, device = self.batches.per_epoch, self.hardware.device
        total = torch.zeros((), device=device)
        last = max(count * self.recipe.epochs - 1, 1)
        for step, (x, y) in enumerate(self.batches.epoch(epoch), epoch * count):
            done = torch.full((), step / last, device=device)
            total.add_(self.backward(x, y, done))
            self.optimiser.step(rate(self.recipe, step, count))
            advance(1)
        return total


def train(
    network: nn.Module,
    loss: Loss,
    data: tuple[Array | Rows, Array],
    recipe: Recipe,
    seed: int,
    where: Hardware,
    resume_file: Path | None = None,
    label: str = "training",
) -> tuple[float, bool]:
    """Train in place, from `resume_file` if it exists.

    Returns the seconds that all epochs took, and whether the steps were compiled.
    """
    trainer = Trainer(network, loss, Batches(*data, recipe, seed, where.device), where)
    first, seconds = 0, 0.0
    if resume_file and (content := read_checked(resume_file)):
        saved = tensor_files.decode(content)
        network.load_state_dict(tensor_files.within(saved, "network/"))
        trainer.optimiser.restore(tensor_files.within(saved, "optimiser/"))
        first, seconds = int(saved["epochs"]), float(saved["seconds"])
    count = trainer.batches.per_epoch
    with progress.track(label, recipe.epochs * count, first * count) as advance:
        for epoch in range(first, recipe.epochs):
            started = time.perf_counter()
            total = trainer.epoch(epoch, advance).item()
            seconds += time.perf_counter() - started
            if not math.isfinite(total):
                raise FloatingPointError(
                    f"Training diverged: the loss was {total} in epoch {epoch + 1}. "
                    "Try a lower learning rate."
                )
            if resume_file:
                state = {"epochs": torch.tensor(epoch + 1), "seconds": torch.tensor(seconds)}
                state |= {f"network/{k}": v for k, v in network.state_dict().items()}
                state |= {f"optimiser/{k}": v for k, v in trainer.optimiser.state().items()}
                write_checked(resume_file, partial(tensor_files.encode, state))
    return seconds, trainer.compiled
