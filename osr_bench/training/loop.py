"""The one training loop."""

import math
import random
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from osr_bench import progress
from osr_bench.dataset import Array
from osr_bench.recipe import Recipe
from osr_bench.training import weights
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


def prepare(network: nn.Module, x: Array) -> None:
    """Let layers such as `Whiten` take their statistics from training data."""
    count = max(PREPARE_VALUES // x[0].size, 64)
    sample = to_input(as_tensor(x[np.random.RandomState(0).permutation(len(x))[:count]]))
    with torch.no_grad():
        for module in network.modules():
            if callable(hook := getattr(module, "prepare", None)):
                hook(sample)


def place(network: nn.Module, hardware: Hardware) -> nn.Module:
    return network.to(hardware.device, memory_format=torch.channels_last)  # type: ignore[call-overload,no-any-return]


def _call(loss: Loss, network: nn.Module, x: Tensor, y: Tensor, done: Tensor) -> Tensor:
    return loss(network, x, y, done)


@cache
def _compiled() -> Callable[..., Tensor]:
    """The network is an argument, so the next seed's network reuses the compiled code."""
    torch._dynamo.config.recompile_limit = 64  # a variant per network and image size
    return torch.compile(_call, dynamic=False)


class Trainer:
    def __init__(
        self, network: nn.Module, loss: Loss, batches: Batches, hardware: Hardware
    ) -> None:
        self.network, self.loss = place(network, hardware).train(), loss
        self.batches, self.recipe, self.hardware = batches, batches.recipe, hardware
        self.optimiser = Optimiser(self.network, self.recipe, bfloat16=hardware.bfloat16)
        self.call = _compiled() if hardware.compile else _call

    def epoch(self, epoch: int, advance: Callable[[int], None]) -> Tensor:
        """The summed loss. Nothing in here makes the host wait for the device."""
        reseed(self.batches.seed, epoch)
        count, device = self.batches.per_epoch, self.hardware.device
        total = torch.zeros((), device=device)
        last = max(count * self.recipe.epochs - 1, 1)
        for step, (x, y) in enumerate(self.batches.epoch(epoch), epoch * count):
            done = torch.full((), step / last, device=device)
            with self.hardware.autocast():
                loss = self.call(self.loss, self.network, x, y, done)
            loss.backward()
            self.optimiser.step(rate(self.recipe, step, count))
            total.add_(loss.detach())
            advance(1)
        return total


def train(
    network: nn.Module,
    loss: Loss,
    data: tuple[Array, Array],
    recipe: Recipe,
    seed: int,
    hardware: Hardware,
    checkpoint: Path | None = None,
    label: str = "training",
) -> float:
    """Train in place, from `checkpoint` if it exists. Returns the seconds that all epochs took."""
    trainer = Trainer(network, loss, Batches(*data, recipe, seed, hardware.device), hardware)
    first, seconds = 0, 0.0
    if checkpoint and (saved := weights.load(checkpoint)):
        network.load_state_dict(weights.within(saved, "network/"))
        trainer.optimiser.restore(weights.within(saved, "optimiser/"))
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
            if checkpoint:
                state = {"epochs": torch.tensor(epoch + 1), "seconds": torch.tensor(seconds)}
                state |= {f"network/{k}": v for k, v in network.state_dict().items()}
                state |= {f"optimiser/{k}": v for k, v in trainer.optimiser.state().items()}
                weights.save(checkpoint, state)
    return seconds
