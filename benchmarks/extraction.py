"""Time feature extraction, against eager inference and torch's own ways to speed it up."""

import copy
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, cast

import torch
from torch import Tensor, nn

from benchmarks import made_up
from benchmarks.measure import Figure, rates, ratios, side_by_side, with_compiling
from benchmarks.training import network_for
from osr_bench.backbones.adapter import Adapter
from osr_bench.backbones.design import Anatomy
from osr_bench.dataset import Array
from osr_bench.method import Task
from osr_bench.recipe import Recipe
from osr_bench.training.hardware import Hardware
from osr_bench.training.inference import FrozenNetwork, extract


def large_images(count: int) -> Array:
    """Return made-up images of 224 by 224 pixels."""
    return made_up.images(count)[0].repeat(7, axis=1).repeat(7, axis=2)


def timm_network(name: str) -> Adapter:
    """Return a timm network with random weights, which are as fast as trained weights."""
    import timm

    model: Any = timm.create_model(name, num_classes=10)
    heads = (model.pretrained_cfg["classifier"],)
    anatomy = Anatomy(outputs=10, width=model.num_features, heads=heads, linear=True)
    return Adapter(model, Task(10, (224, 224, 3), "fast", Recipe()), anatomy)


def extraction(hardware: Hardware) -> Iterator[Figure]:
    cuda = hardware.device.type == "cuda"
    x = made_up.images(made_up.TRAIN if cuda else 2560)[0]
    network = network_for(made_up.recipe("fast"), x)
    yield against_eager("Feature extraction", network, x, 256, hardware)
    name = "Feature extraction with timm's ResNet-18 at 224 pixels"
    large = large_images(2048 if cuda else 64)
    yield against_eager(name, timm_network("resnet18"), large, 256 if cuda else 16, hardware)


def against_eager(
    name: str, plain: nn.Module, x: Array, batch_size: int, hardware: Hardware
) -> Figure:
    """Return the speed of our extraction against eager inference of the same network."""
    frozen = _frozen(plain, hardware)
    eager = _in_batches(plain.eval().to(hardware.device), x, batch_size, hardware)
    our_seconds, eager_seconds = side_by_side(lambda: extract(frozen, x), eager)
    return Figure(
        f"{name}, images/s",
        "eager float32 inference of the same network",
        ratios(eager_seconds, our_seconds),
        at_least=2,
        detail=rates(len(x), our_seconds, eager_seconds),
    )


def compiled(hardware: Hardware) -> Iterator[Figure]:
    x = made_up.images(2560)[0]
    network = _frozen(network_for(made_up.recipe("fast"), x), hardware)
    compiled_network = cast(FrozenNetwork, torch.compile(network))
    name = "Feature extraction with `torch.compile`"
    yield with_compiling(name, partial(extract, compiled_network, x), partial(extract, network, x))
    if hardware.device.type != "cpu":
        return
    resnet = timm_network("resnet18").eval()
    large = large_images(64)
    frozen = _frozen(resnet, hardware)
    graphs: list[Any] = []  # The first call traces the graph, so that tracing counts as compiling.

    def run_graph(batch: Tensor) -> Any:
        if not graphs:
            with warnings.catch_warnings(action="ignore"):  # TorchScript is deprecated.
                traced = torch.jit.trace(resnet.model, batch)
                graphs.append(torch.jit.optimize_for_inference(traced))
        return {"logits": graphs[0](batch)}

    name = "That ResNet-18 as a frozen oneDNN graph in float32"
    with_graph = _in_batches(run_graph, large, 16, hardware)
    yield with_compiling(name, with_graph, partial(extract, frozen, large))


def _frozen(plain: nn.Module, hardware: Hardware) -> FrozenNetwork:
    copied = copy.deepcopy(plain)
    if isinstance(copied, Adapter):
        copied.contiguous = False  # A run sets this for every model of timm.
    return FrozenNetwork(copied, hardware, mirror_average=False)


def _in_batches(
    network: Callable[[Tensor], Any], x: Array, batch_size: int, hardware: Hardware
) -> Callable[[], None]:
    """Return a function that passes `x` through the network as ordinary PyTorch code would."""

    @torch.no_grad()
    def work() -> None:
        for batch in torch.tensor(x).split(batch_size):
            images = batch.to(hardware.device).permute(0, 3, 1, 2).contiguous() / 255
            network(images)["logits"].cpu()

    return work
