"""Put a method's network together and train it, both for runs and for `methods check`."""

from collections.abc import Callable
from pathlib import Path

from torch import Tensor, nn

from osr_bench.backbones import classifiers
from osr_bench.backbones.adapter import Adapter
from osr_bench.backbones.checkpoints import load_state
from osr_bench.backbones.design import Design
from osr_bench.backbones.placement import on_cpu
from osr_bench.dataset import Array
from osr_bench.method import Method, NetworkMethod, Params, Task
from osr_bench.recipe import Recipe
from osr_bench.samples.rows import Rows
from osr_bench.training import loop, tensor_files
from osr_bench.training.hardware import Hardware
from osr_bench.training.inference import FrozenNetwork
from osr_bench.training.trainer import reseed


class PlaceholderMethod(Method):
    """This placeholder stands for a post-hoc method where only the shared backbone is needed."""

    def __init__(self, task: Task) -> None:
        super().__init__(Params(), task)


def lend_backbone(method: Method, design: Design | None, content: bytes | None = None) -> None:
    """Make `shared_backbone` work for a method that starts from the backbone.

    `content` holds the trained backbone's tensors. Leave it out if the method's own weights will
    be loaded afterwards.
    """

    def backbone() -> nn.Module:
        network = classifiers.build(method.task, design)
        if content:
            load_state(network, tensor_files.decode(content))
            for module in network.modules():
                setattr(module, loop.PREPARED, True)
        return network

    if isinstance(method, NetworkMethod) and method.starts_from_backbone:
        method._lent_backbone = backbone


def build_network(
    method: Method, recipe: Recipe, design: Design | None = None, start_file: Path | None = None
) -> nn.Module:
    """Build the method's own network if the method has one, and otherwise the shared backbone."""
    if isinstance(method, NetworkMethod):
        return on_cpu(method.build(recipe))
    return classifiers.build(method.task, design, start_file)


def initial_network(
    method: Method,
    recipe: Recipe,
    x: Array | Rows,
    design: Design | None = None,
    start_file: Path | None = None,
) -> nn.Module:
    """Return the network as it is before the first step, with any weights of `start_file`."""
    reseed(0 if design and recipe.is_fixed else method.task.seed)
    network = build_network(method, recipe, design, start_file)
    has_trained_weights = design and recipe.weights and not recipe.is_built_in
    if not has_trained_weights:  # `prepare` must never overwrite trained weights.
        loop.prepare(network, x)
    if design and start_file and classifiers.is_checkpoint(method.task, start_file):
        assert isinstance(network, Adapter)
        classifiers.load_checkpoint(network, design, start_file)
    return network


def train_network(
    method: Method,
    recipe: Recipe,
    data: loop.Labelled,
    hardware: Hardware,
    *,
    network: nn.Module | None = None,
    watch: loop.Monitoring = loop.Monitoring(),  # noqa: B008
    auxiliary: Rows | None = None,
) -> tuple[bytes, loop.Course]:
    """Train a network, and return its tensors as a safetensors file, with the training's course.

    `network` is the result of `initial_network`, which is called here if `network` is None.
    """
    if network is None:
        network = initial_network(method, recipe, data[0])
    course = loop.Course()
    if recipe.epochs:
        goal = method if isinstance(method, NetworkMethod) else classifiers.loss
        course = loop.train(
            network, goal, data, recipe, method.task.seed, hardware, watch, auxiliary
        )
    return tensor_files.encode(network.state_dict()), course


def frozen_network(
    method: Method,
    recipe: Recipe,
    content: bytes,
    hardware: Hardware,
    design: Design | None = None,
    rename: Callable[[dict[str, Tensor], nn.Module], dict[str, Tensor]] | None = None,
) -> FrozenNetwork:
    """Return a new copy of a trained network, ready for inference.

    `rename` gives the stored tensors the names that the network has for them.
    """
    lend_backbone(method, design)
    network = build_network(method, recipe, design)
    state = tensor_files.decode(content)
    load_state(network, rename(state, network) if rename else state)
    return FrozenNetwork(
        network, hardware, mirror_average=recipe.averages_mirrors(method.task.kind)
    )
