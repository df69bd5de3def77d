"""The steps of one epoch: the usual ones, which may be compiled, or a method's own."""

import random
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from osr_bench.backbones.modes import evaluating
from osr_bench.core import progress
from osr_bench.dataset import Array
from osr_bench.errors import OsrBenchError
from osr_bench.method import NetworkMethod
from osr_bench.samples.image_batches import memory_format
from osr_bench.samples.rows import Rows
from osr_bench.training import hardware
from osr_bench.training.batches import Batches, as_tensor
from osr_bench.training.hardware import Hardware
from osr_bench.training.kernels import forwards
from osr_bench.training.optimisers import Optimiser, rate

Loss = Callable[[Any, Any, Tensor, Tensor], Tensor]


def reseed(*numbers: int) -> None:
    seed = int(np.random.RandomState(numbers).randint(2**31))
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


@contextmanager
def random_state_kept() -> Iterator[None]:
    """Let the caller's random numbers go on undisturbed by any `reseed` within."""
    states = random.getstate(), np.random.get_state()
    gpus = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
    try:
        with torch.random.fork_rng(gpus):
            yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])


def checked_outputs(outputs: Any) -> dict[str, Tensor]:
    if not isinstance(outputs, dict) or "logits" not in outputs:
        raise TypeError('In evaluation mode a network must return a dict that holds "logits".')
    return outputs


def is_contiguous(network: nn.Module) -> bool:
    """Whether it holds a user's code, whose `view` may fail with the channels last."""
    return any(getattr(module, "contiguous", False) for module in network.modules())


def to_device(network: nn.Module, device: torch.device) -> nn.Module:
    if is_contiguous(network):
        return network.to(device)
    return network.to(device, memory_format=memory_format(device))  # type: ignore[call-overload,no-any-return]


def _call(loss: Loss, network: nn.Module, x: Any, y: Tensor, done: Tensor) -> Tensor:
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
    def __init__(
        self, network: nn.Module, goal: Loss | NetworkMethod, batches: Batches, where: Hardware
    ) -> None:
        self.network = to_device(network, where.device).train()
        self.method = method = goal if isinstance(goal, NetworkMethod) else None
        self.loss = goal.loss if isinstance(goal, NetworkMethod) else goal
        if where.device.type == "cpu":
            hardware.guard_narrow_shortcuts(self.network)
        self.batches, self.recipe, self.hardware = batches, batches.recipe, where
        own = method.training_optimisers(self.network) if method else {}
        self.optimiser = Optimiser(self.network, self.recipe, bfloat16=where.bfloat16, own=own)
        is_own = method and type(method).training_step is not NetworkMethod.training_step
        self.own_step = method.training_step if method and is_own else None
        self.compiled = where.compile and not is_own
        if not where.fused and where.wants_kernels(self.recipe) and sys.platform == "linux":
            progress.warn(
                "Training would be faster with our CPU kernels, which need a C compiler with "
                "OpenMP. Install gcc, or add --no-fused."
            )
        is_fused = where.fused and not is_contiguous(self.network)
        self.forwards = forwards.for_training(self.network) if is_fused else {}

    def backward(self, x: Any, y: Tensor, done: Tensor) -> Tensor:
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

    def _backward(self, call: Callable[..., Tensor], x: Any, y: Tensor, done: Tensor) -> Tensor:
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
            with forwards.lent(self.forwards):
                loss = self._step(x, y, _Step(self, epoch, done, rate(self.recipe, step, count)))
            total.add_(loss)
            advance(1)
        return total

    def _step(self, x: Tensor, y: Tensor, step: "_Step") -> Tensor:
        views = self.method.training_views(x) if self.method else x
        if not self.own_step:
            loss = self.backward(views, y, step.progress)
            self.optimiser.step(step.rate)
            return loss
        with self.hardware.autocast():
            loss = self.own_step(self.network, views, y, step)
        if not step.updated or not isinstance(loss, Tensor):
            raise TypeError("`training_step` must call `step.update`, and return the loss.")
        return loss.detach()

    @torch.no_grad()
    def accuracy(self, x: Array | Rows, y: Array) -> float:
        """Of the network as it stands, which is left in the mode that it was in."""
        samples, size, labels = Rows.of(x), self.recipe.batch_size, []
        ends = [*range(size, len(x) - 1, size), len(x)]  # some networks fail on a batch of one
        with evaluating(self.network):
            for batch in samples.batches([slice(*pair) for pair in pairwise([0, *ends])]):
                on_device = as_tensor(np.array(batch)).to(self.hardware.device)
                with self.hardware.autocast(), forwards.lent(self.forwards):
                    outputs = self.network(samples.kind.network_input(on_device))
                labels.append(checked_outputs(outputs)["logits"].argmax(1))
        return float((torch.cat(labels).cpu().numpy() == y).mean())


@dataclass
class _Step:
    """The `Step` of the contract."""

    trainer: Trainer
    epoch: int
    progress: Tensor
    rate: float
    updated: bool = False

    def update(self, loss: Tensor, *optimisers: str) -> None:
        optimiser = self.trainer.optimiser
        with torch.autocast(self.trainer.hardware.device.type, enabled=False):
            loss.backward(inputs=optimiser.weights(optimisers))
            optimiser.step(self.rate, optimisers)
        torch.clear_autocast_cache()  # it holds bfloat16 copies of the old weights
        self.updated = True

    def auxiliary(self, count: int) -> Tensor:
        return self.trainer.batches.drawn_outliers(count, self.epoch)
