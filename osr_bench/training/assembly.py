"""Put a method's network together and train it. Runs and `methods check` both come through here."""

from dataclasses import dataclass
from pathlib import Path

from torch import nn

from osr_bench.backbones import classifiers
from osr_bench.backbones.design import Design
from osr_bench.dataset import Array
from osr_bench.method import Method, NetworkMethod
from osr_bench.recipe import Recipe
from osr_bench.rows import Rows
from osr_bench.training import loop, tensor_files
from osr_bench.training.hardware import Hardware
from osr_bench.training.inference import FrozenNetwork


@dataclass(frozen=True)
class TrainedNetwork:
    content: bytes  # its tensors, as a safetensors file
    seconds: float
    compiled: bool


def untrained(
    method: Method, recipe: Recipe, design: Design | None = None, start_file: Path | None = None
) -> nn.Module:
    """The method's own network if it has one, and otherwise the shared backbone."""
    if isinstance(method, NetworkMethod):
        return method.build(recipe)
    return classifiers.build(method.task, design, start_file)


def started(
    method: Method,
    recipe: Recipe,
    x: Array | Rows,
    design: Design | None = None,
    start_file: Path | None = None,
) -> nn.Module:
    """The network as it is before the first step. `start_file` holds its starting weights."""
    loop.reseed(0 if design and recipe.is_fixed else method.task.seed)
    network = untrained(method, recipe, design, start_file)
    if not design or recipe.widths or not recipe.weights:  # never over trained weights
        loop.prepare(network, x)
    if start_file and classifiers.is_checkpoint(method.task, start_file):
        classifiers.load_checkpoint(network, method.task, design, start_file)
    return network


def loss_of(method: Method) -> loop.Loss:
    return method.loss if isinstance(method, NetworkMethod) else classifiers.loss


def trained(
    method: Method,
    recipe: Recipe,
    data: tuple[Array | Rows, Array],
    hardware: Hardware,
    *,
    network: nn.Module | None = None,
    resume_file: Path | None = None,
    label: str = "training",
) -> TrainedNetwork:
    """`network` is one that `started` made. `resume_file` is saved every epoch."""
    network = started(method, recipe, data[0]) if network is None else network
    seconds, compiled = 0.0, False
    if recipe.epochs:
        seconds, compiled = loop.train(
            network, loss_of(method), data, recipe, method.task.seed, hardware, resume_file, label
        )
    return TrainedNetwork(tensor_files.encode(network.state_dict()), seconds, compiled)


def frozen(
    method: Method, recipe: Recipe, content: bytes, hardware: Hardware, design: Design | None = None
) -> FrozenNetwork:
    """A new copy of a trained network, ready for inference."""
    network = untrained(method, recipe, design)
    network.load_state_dict(tensor_files.decode(content))
    return FrozenNetwork(network, hardware, mirror_average=recipe.mirror_average)
