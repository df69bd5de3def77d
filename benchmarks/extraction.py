"""Feature extraction, against eager inference and against torch's own ways to speed it up."""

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
    return made_up.images(count)[0].repeat(7, axis=1).repeat(7, axis=2)


def of_timm(name: str) -> Adapter:
    """With random weights, which are as fast as trained ones."""
    import timm

    model: Any = timm.create_model(name, num_classes=10)
    heads = (model.pretrained_cfg["classifier"],)
    anatomy = Anatomy(outputs=10, width=model.num_features, heads=heads, linear=True)
    return Adapter(model, Task(10, (224, 224, 3), "fast", Recipe()), anatomy)


def extraction(where: Hardware) -> Iterator[Figure]:
    cuda = where.device.type == "cuda"
    x = made_up.images(made_up.TRAIN if cuda else 2560)[0]
    ours = network_for(made_up.recipe("fast"), x)
    yield against_eager("Feature extraction", ours, x, 256, where)
    name = "Feature extraction with timm's ResNet-18 at 224 pixels"
    large = large_images(2048 if cuda else 64)
    yield against_eager(name, of_timm("resnet18"), large, 256 if cuda else 16, where)


def against_eager(name: str, plain: nn.Module, x: Array, size: int, where: Hardware) -> Figure:
    frozen = _frozen(plain, where)
    eager = _in_batches(plain.eval().to(where.device), x, size, where)
    ours, theirs = side_by_side(lambda: extract(frozen, x), eager)
    return Figure(
        f"{name}, images/s",
        "eager float32 inference of the same network",
        ratios(theirs, ours),
        at_least=3 if where.bfloat16 else 2,
        detail=rates(len(x), ours, theirs),
    )


def compiled(where: Hardware) -> Iterator[Figure]:
    x = made_up.images(2560)[0]
    network = _frozen(network_for(made_up.recipe("fast"), x), where)
    fused = cast(FrozenNetwork, torch.compile(network))
    name = "Feature extraction with `torch.compile`"
    yield with_compiling(name, partial(extract, fused, x), partial(extract, network, x))
    if where.device.type != "cpu":
        return
    resnet, large = of_timm("resnet18").eval(), large_images(64)
    ours, graphs = _frozen(resnet, where), list[Any]()

    def graph(batch: Tensor) -> Any:
        if not graphs:
            with warnings.catch_warnings(action="ignore"):  # TorchScript is deprecated
                traced = torch.jit.trace(resnet.model, batch)
                graphs.append(torch.jit.optimize_for_inference(traced))
        return {"logits": graphs[0](batch)}

    name = "That ResNet-18 as a frozen oneDNN graph in float32"
    yield with_compiling(name, _in_batches(graph, large, 16, where), partial(extract, ours, large))


def _frozen(plain: nn.Module, where: Hardware) -> FrozenNetwork:
    copied = copy.deepcopy(plain)
    if isinstance(copied, Adapter):
        copied.contiguous = False  # as for every model of timm
    return FrozenNetwork(copied, where, mirror_average=False)


def _in_batches(
    network: Callable[[Tensor], Any], x: Array, size: int, where: Hardware
) -> Callable[[], None]:
    @torch.no_grad()
    def work() -> None:
        for batch in torch.tensor(x).split(size):
            network(batch.to(where.device).permute(0, 3, 1, 2).contiguous() / 255)["logits"].cpu()

    return work
