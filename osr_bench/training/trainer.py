"""Run the steps of one epoch, which are the standard steps or a method's own."""

import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from osr_bench.backbones.modes import evaluating
from osr_bench.core import progress
from osr_bench.dataset import Array
from osr_bench.method import NetworkMethod
from osr_bench.samples.image_batches import memory_format
from osr_bench.samples.rows import Rows
from osr_bench.training.batches import Batches, as_tensor
from osr_bench.training.compilation import Gradients, Loss
from osr_bench.training.hardware import Hardware, guard_narrow_shortcuts
from osr_bench.training.kernels import forwards
from osr_bench.training.optimisers import Optimiser, rate


def reseed(*numbers: int) -> None:
    """Seed the generators of Python, NumPy and torch from these numbers."""
    seed = int(np.random.RandomState(numbers).randint(2**31))
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


@contextmanager
def random_state_kept() -> Iterator[None]:
    """Let the caller's random numbers go on undisturbed by any `reseed` within."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    gpus = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
    try:
        with torch.random.fork_rng(gpus):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def checked_outputs(outputs: Any) -> dict[str, Tensor]:
    if not isinstance(outputs, dict) or "logits" not in outputs:
        raise TypeError('In evaluation mode a network must return a dict that holds "logits".')
    return outputs


def is_contiguous(network: nn.Module) -> bool:
    """Return whether a network holds a user's code, whose `view` may fail with channels last."""
    return any(getattr(module, "contiguous", False) for module in network.modules())


def to_device(network: nn.Module, device: torch.device) -> nn.Module:
    """Move a network to a device, in the device's fastest layout if the network can take that."""
    if is_contiguous(network):
        return network.to(device)
    return network.to(device, memory_format=memory_format(device))  # type: ignore[call-overload,no-any-return]


class Trainer:
    """A trainer holds a network with its optimiser and batches, and runs one epoch at a time.

    Attributes:
        own_step: The method's `training_step`, or None if the standard step is used.
        gradients: The computation of the standard step's gradients, which may be compiled.
        forwards: The `forward` functions that make layers use our CPU kernels.
    """

    def __init__(
        self, network: nn.Module, goal: Loss | NetworkMethod, batches: Batches, hardware: Hardware
    ) -> None:
        self.batches = batches
        self.recipe = batches.recipe
        self.hardware = hardware
        self.network = to_device(network, hardware.device).train()
        if hardware.device.type == "cpu":
            guard_narrow_shortcuts(self.network)

        self.method = goal if isinstance(goal, NetworkMethod) else None
        self.own_step = None
        method_optimisers = None
        if self.method:
            method_optimisers = self.method.training_optimisers(self.network)
            if type(self.method).training_step is not NetworkMethod.training_step:
                self.own_step = self.method.training_step
        self.optimiser = Optimiser(
            self.network,
            self.recipe,
            bfloat16=hardware.bfloat16,
            method_optimisers=method_optimisers,
        )
        self.gradients = Gradients(
            self.network,
            goal.loss if isinstance(goal, NetworkMethod) else goal,
            replace(hardware, compile="never") if self.own_step else hardware,
        )

        if not hardware.fused and hardware.wants_kernels(self.recipe) and sys.platform == "linux":
            progress.warn(
                "Training would be faster with our CPU kernels, which need a C compiler with "
                "OpenMP. Install gcc, or add --no-fused."
            )
        is_fused = hardware.fused and not is_contiguous(self.network)
        self.forwards = forwards.for_training(self.network) if is_fused else {}

    def epoch(self, epoch: int, after_step: Callable[[], None] = lambda: None) -> Tensor:
        """Train for one epoch, and return the sum of its steps' losses.

        Nothing in this loop makes the host wait for the device.
        """
        reseed(self.batches.seed, epoch)
        per_epoch = self.batches.per_epoch
        device = self.hardware.device
        summed_loss = torch.zeros((), device=device)
        last_step = max(per_epoch * self.recipe.epochs - 1, 1)
        for number, (x, y) in enumerate(self.batches.epoch(epoch), epoch * per_epoch):
            done = torch.full((), number / last_step, device=device)
            step = _Step(self, epoch, done, rate(self.recipe, number, per_epoch))
            with forwards.lent(self.forwards):
                loss = self._step(x, y, step)
            summed_loss.add_(loss)
            after_step()
        return summed_loss

    def _step(self, x: Tensor, y: Tensor, step: "_Step") -> Tensor:
        views = self.method.training_views(x) if self.method else x
        if not self.own_step:
            loss = self.gradients.backward(views, y, step.progress)
            self.optimiser.step(step.rate)
            return loss
        with self.hardware.autocast():
            loss = self.own_step(self.network, views, y, step)
        if not step.updated or not isinstance(loss, Tensor):
            raise TypeError("`training_step` must call `step.update`, and return the loss.")
        return loss.detach()

    @torch.no_grad()
    def accuracy(self, x: Array | Rows, y: Array) -> float:
        """Return the network's present accuracy on these samples, and leave its mode unchanged."""
        samples = Rows.of(x)
        size = self.recipe.batch_size
        # A lone last sample joins the batch before it, as some networks fail on a single sample.
        ends = [*range(size, len(x) - 1, size), len(x)]
        predicted = []
        with evaluating(self.network):
            for batch in samples.batches([slice(*pair) for pair in pairwise([0, *ends])]):
                on_device = as_tensor(np.array(batch)).to(self.hardware.device)
                with self.hardware.autocast(), forwards.lent(self.forwards):
                    outputs = self.network(samples.kind.network_input(on_device))
                predicted.append(checked_outputs(outputs)["logits"].argmax(1))
        return float((torch.cat(predicted).cpu().numpy() == y).mean())


@dataclass
class _Step:
    """This class implements `osr_bench.method.Step`, which a method's `training_step` gets."""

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
        torch.clear_autocast_cache()  # The cache holds bfloat16 copies of the old weights.
        self.updated = True

    def auxiliary(self, count: int) -> Tensor:
        return self.trainer.batches.drawn_outliers(count, self.epoch)
