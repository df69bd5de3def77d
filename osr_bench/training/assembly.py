"""Put a method's network together and train it. Runs and `methods check` both come through here."""

from dataclasses import dataclass
from pathlib import Path

from torch import nn

from osr_bench.backbones import checkpoints, classifiers
from osr_bench.dataset import Array
from osr_bench.method import Method, NetworkMethod
from osr_bench.recipe import Recipe
from osr_bench.training import loop, tensor_files
from osr_bench.training.hardware import Hardware
from osr_bench.training.inference import FrozenNetwork


@dataclass(frozen=True)
class TrainedNetwork:
    content: bytes  # its tensors, as a safetensors file
    seconds: float
    compiled: bool


def untrained(method: Method, recipe: Recipe, published: Path | None = None) -> nn.Module:
    """The method's own network if it has one, and otherwise the shared backbone."""
    if isinstance(method, NetworkMethod):
        return method.build(recipe)
    return classifiers.build(method.task, published)


def loss_of(method: Method) -> loop.Loss:
    return method.loss if isinstance(method, NetworkMethod) else classifiers.loss


def trained(
    method: Method,
    recipe: Recipe,
    data: tuple[Array, Array],
    hardware: Hardware,
    *,
    start_file: Path | None = None,
    resume_file: Path | None = None,
    label: str = "training",
) -> TrainedNetwork:
    """`start_file` holds published weights or a user's; `resume_file` is saved every epoch."""
    seed = method.task.seed
    loop.reseed(seed)
    network = untrained(method, recipe, start_file if recipe.pretrained else None)
    loop.prepare(network, data[0])
    if start_file and not recipe.pretrained:
        checkpoints.load(network, start_file, will_train=recipe.epochs > 0)
    seconds, compiled = loop.train(
        network, loss_of(method), data, recipe, seed, hardware, resume_file, label
    )
    return TrainedNetwork(tensor_files.encode(network.state_dict()), seconds, compiled)


def frozen(method: Method, recipe: Recipe, content: bytes, hardware: Hardware) -> FrozenNetwork:
    """A new copy of a trained network, ready for inference."""
    network = untrained(method, recipe)
    network.load_state_dict(tensor_files.decode(content))
    return FrozenNetwork(network, hardware, mirror_average=recipe.mirror_average)
