"""The training loop runs the epochs of every network, and keeps their checkpoints and curve."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import nn

from osr_bench.backbones.adapter import Adapter
from osr_bench.backbones.checkpoints import load_state
from osr_bench.core import progress
from osr_bench.dataset import Array
from osr_bench.method import NetworkMethod
from osr_bench.recipe import Recipe
from osr_bench.samples.image_batches import scale_of
from osr_bench.samples.rows import Rows
from osr_bench.storage.cache_entry import CacheEntry
from osr_bench.storage.writer import EntryWriter
from osr_bench.training import tensor_files
from osr_bench.training.batches import Batches, network_input
from osr_bench.training.compilation import Loss
from osr_bench.training.curve import Epoch
from osr_bench.training.hardware import Hardware
from osr_bench.training.trainer import Trainer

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
    """A course says how a training has gone so far.

    Attributes:
        seconds: The time of the steps, without `compiling_seconds`.
        compiled: Whether the last epoch ran through `torch.compile`.
    """

    epochs: int = 0
    seconds: float = 0.0
    compiling_seconds: float = 0.0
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
    course = _resume(trainer, watch.resume_file)
    scales = [scale_of(recipe, epoch) for epoch in range(recipe.epochs)]
    step_costs = [math.ceil(100 * scale**2) for scale in scales]  # Small images train faster.
    steps = batches.per_epoch
    total, done = steps * sum(step_costs), steps * sum(step_costs[: course.epochs])
    paces: list[float] = []  # the seconds that each epoch took for a unit of cost
    with progress.track(watch.label, total, done) as advance:
        for epoch in range(course.epochs, recipe.epochs):
            if len(paces) > 1:  # The first epoch includes the device's warm-up.
                seconds_left = min(paces) * sum(step_costs[epoch:])
                trainer.gradients.compile_if_it_pays(seconds_left, len(set(scales[epoch:])))
            seconds_before = course.seconds
            course, loss = _next_epoch(trainer, course, partial(advance, step_costs[epoch]))
            paces.append((course.seconds - seconds_before) / step_costs[epoch])
            if watch.validation:
                point = Epoch.rounded(course.epochs, loss, trainer.accuracy(*watch.validation))
                course = replace(course, curve=(*course.curve, point))
                advance(0, str(point))
                watch.report(list(course.curve))
            if watch.resume_file:
                _save(trainer, watch.resume_file, course)
    return course


def _next_epoch(
    trainer: Trainer, course: Course, after_step: Callable[[], None]
) -> tuple[Course, float]:
    """Train for one more epoch, and return the longer course and the epoch's mean loss."""
    compiling_before = trainer.gradients.compiling_seconds
    started = time.perf_counter()
    loss = trainer.epoch(course.epochs, after_step).item() / trainer.batches.per_epoch
    seconds = time.perf_counter() - started
    if not math.isfinite(loss):
        raise FloatingPointError(
            f"Training diverged: the loss was {loss} in epoch {course.epochs + 1}. "
            "Try a lower learning rate."
        )
    compiling = trainer.gradients.compiling_seconds - compiling_before
    longer = replace(
        course,
        epochs=course.epochs + 1,
        seconds=course.seconds + seconds - compiling,
        compiling_seconds=course.compiling_seconds + compiling,
        compiled=trainer.gradients.compiled,
    )
    return longer, loss


def _save(trainer: Trainer, path: Path, course: Course) -> None:
    writer = EntryWriter(path)
    writer.add_bytes("network", tensor_files.encode(trainer.network.state_dict()), ".safetensors")
    writer.add_bytes("optimiser", tensor_files.encode(trainer.optimiser.state()), ".safetensors")
    writer.replace(vars(course))


def _resume(trainer: Trainer, path: Path | None) -> Course:
    """Load any checkpoint, and return the course of the training up to it."""
    saved = CacheEntry.find(path) if path else None
    if not saved:
        return Course()
    load_state(trainer.network, tensor_files.decode(saved.file("network").read_bytes()))
    trainer.optimiser.restore(tensor_files.decode(saved.file("optimiser").read_bytes()))
    curve = tuple(Epoch.model_validate(epoch) for epoch in saved.notes["curve"])
    return replace(Course(**saved.notes), curve=curve)
