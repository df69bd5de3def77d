"""The training loop runs the epochs of every network, and keeps their checkpoints and curve."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import nn

from osr_bench.backbones.adapter import Adapter
from osr_bench.core import progress
from osr_bench.dataset import Array
from osr_bench.method import NetworkMethod
from osr_bench.recipe import Recipe
from osr_bench.samples.rows import Rows
from osr_bench.storage.cache_entry import CacheEntry
from osr_bench.storage.writer import EntryWriter
from osr_bench.training import tensor_files
from osr_bench.training.batches import Batches, network_input
from osr_bench.training.curve import Epoch
from osr_bench.training.hardware import Hardware
from osr_bench.training.trainer import Loss, Trainer

Labelled = tuple[Array | Rows, Array]
PREPARE_VALUES = 8_000_000  # The `prepare` hooks see about this many values of training data.
PREPARED = "_osr_bench_prepared"  # This attribute marks the modules of a trained backbone.


@dataclass(frozen=True)
class Monitoring:
    """A watch says how a training is reported and saved. It never changes the weights.

    Attributes:
        label: The title of the progress bar.
        resume_file: The manifest of the checkpoint, which is saved after every epoch.
        validation: The samples on which each epoch's accuracy is measured.
        report: A function that gets the curve so far, after each epoch.
    """

    label: str = "training"
    resume_file: Path | None = None
    validation: Labelled | None = None
    report: Callable[[list[Epoch]], None] = lambda curve: None


@dataclass(frozen=True)
class Course:
    """A course says how a training went. `seconds` counts only the time of the steps."""

    seconds: float = 0.0
    compiled: bool = False
    curve: tuple[Epoch, ...] = ()


def prepare(network: nn.Module, x: Array | Rows) -> None:
    """Let layers such as `Whiten` take their statistics from training data."""
    unprepared = (module for module in network.modules() if not hasattr(module, PREPARED))
    hooks = [hook for module in unprepared if callable(hook := getattr(module, "prepare", None))]
    if not hooks:
        return
    count = max(PREPARE_VALUES // math.prod(x.shape[1:]), 64)
    chosen = np.random.RandomState(0).permutation(len(x))[:count]
    batch = network_input(Rows.of(x).take(chosen))
    if isinstance(network, Adapter):
        batch = network.prepared(batch)
    with torch.no_grad():
        for hook in hooks:
            hook(batch)


def train(
    network: nn.Module,
    goal: Loss | NetworkMethod,
    data: Labelled,
    recipe: Recipe,
    seed: int,
    hardware: Hardware,
    watch: Monitoring = Monitoring(),
    auxiliary: Rows | None = None,
) -> Course:
    """Train a network in place. If `watch.resume_file` exists, training resumes from it."""
    batches = Batches(*data, recipe, seed, hardware.device, auxiliary)
    trainer = Trainer(network, goal, batches, hardware)
    first_epoch, seconds, curve = _resume(trainer, watch.resume_file)
    steps = batches.per_epoch
    with progress.track(watch.label, recipe.epochs * steps, first_epoch * steps) as advance:
        for epoch in range(first_epoch, recipe.epochs):
            started = time.perf_counter()
            summed_loss = trainer.epoch(epoch, advance).item()
            seconds += time.perf_counter() - started
            if not math.isfinite(summed_loss):
                raise FloatingPointError(
                    f"Training diverged: the loss was {summed_loss} in epoch {epoch + 1}. "
                    "Try a lower learning rate."
                )
            if watch.validation:
                accuracy = trainer.accuracy(*watch.validation)
                curve.append(Epoch.rounded(epoch + 1, summed_loss / steps, accuracy))
                advance(0, str(curve[-1]))
                watch.report(curve)
            if watch.resume_file:
                _save(trainer, watch.resume_file, epoch + 1, seconds, curve)
    return Course(seconds, trainer.compiled, tuple(curve))


def _save(trainer: Trainer, path: Path, epochs: int, seconds: float, curve: list[Epoch]) -> None:
    writer = EntryWriter(path)
    writer.add_bytes("network", tensor_files.encode(trainer.network.state_dict()), ".safetensors")
    writer.add_bytes("optimiser", tensor_files.encode(trainer.optimiser.state()), ".safetensors")
    writer.replace({"epochs": epochs, "seconds": seconds, "curve": curve})


def _resume(trainer: Trainer, path: Path | None) -> tuple[int, float, list[Epoch]]:
    """Load any checkpoint, and return its number of epochs, their seconds and their curve."""
    saved = CacheEntry.find(path) if path else None
    if not saved:
        return 0, 0.0, []
    trainer.network.load_state_dict(tensor_files.decode(saved.file("network").read_bytes()))
    trainer.optimiser.restore(tensor_files.decode(saved.file("optimiser").read_bytes()))
    curve = [Epoch.model_validate(epoch) for epoch in saved.notes["curve"]]
    return saved.notes["epochs"], saved.notes["seconds"], curve
