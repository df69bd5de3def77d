"""The training loop, against stock PyTorch."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from statistics import median

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset
from torch.utils.flop_counter import FlopCounterMode
from torchvision import transforms

from benchmarks import made_up
from benchmarks.measure import Figure, rates, ratios, side_by_side, with_compiling
from osr_bench.backbones import classifiers
from osr_bench.data.opened import OpenedDataset
from osr_bench.data.published.store import DataStore
from osr_bench.data.spec import DataRequest
from osr_bench.dataset import Array
from osr_bench.method import Task
from osr_bench.recipe import Recipe
from osr_bench.training import loop
from osr_bench.training.batches import Batches
from osr_bench.training.hardware import Hardware
from osr_bench.training.optimisers import Optimiser
from osr_bench.training.trainer import Trainer

Data = tuple[Array, Array]


@cache
def cifar10() -> OpenedDataset:
    return OpenedDataset.open(DataRequest(reference="cifar10"), DataStore())


def network_for(recipe: Recipe, x: Array) -> nn.Module:
    network = classifiers.build(Task(10, x.shape[1:], "fast", recipe))
    loop.prepare(network, x)
    return network


class _Stock(Dataset[tuple[Tensor, int]]):
    """What torchvision's CIFAR10 does with each image."""

    def __init__(self, data: Data) -> None:
        self.x, self.y = data
        steps = (
            transforms.RandomCrop(32, 4),
            transforms.RandomHorizontalFlip(),
            transforms.ToTensor(),
        )
        self.transform = transforms.Compose(steps)

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        return self.transform(Image.fromarray(self.x[index])), int(self.y[index])


def stock_epoch(recipe: Recipe, data: Data, device: torch.device) -> Callable[[], None]:
    """A DataLoader and float32, with the recipe's own network and optimiser."""
    network, workers = network_for(recipe, data[0]).to(device), 8 * (device.type == "cuda")
    optimiser = Optimiser(network, recipe, bfloat16=False)
    loader = DataLoader(
        _Stock(data),
        recipe.batch_size,
        True,
        num_workers=workers,
        persistent_workers=bool(workers),
        drop_last=True,
    )

    def epoch() -> None:
        for x, y in loader:
            F.cross_entropy(network(x.to(device))["logits"], y.to(device)).backward()
            optimiser.step(0.1)

    return epoch


def our_epoch(recipe: Recipe, data: Data, where: Hardware) -> Callable[[], object]:
    batches = Batches(*data, recipe, 0, where.device)
    trainer = Trainer(
        network_for(recipe, data[0]), classifiers.loss, batches, where.for_recipe(recipe)
    )
    return lambda: trainer.epoch(0, lambda steps: None)


def throughput(where: Hardware) -> Iterator[Figure]:
    """At full image size on both sides, so that progressive resizing earns nothing here."""
    recipe = made_up.recipe("fast").changed(scales=(1,))
    count = recipe.batch_size * (180 if where.device.type == "cuda" else 6)
    data, side = made_up.images(count), 8192 if where.device.type == "cuda" else 4096
    matrix = torch.randn(
        side, side, device=where.device, dtype=torch.bfloat16 if where.bfloat16 else None
    )
    ways = {"Training": where}
    if where.for_recipe(recipe).fused:
        ways["Training with `--no-fused`"] = replace(where, prefers_fused=False)
    *times, stock, product = side_by_side(
        *(our_epoch(recipe, data, way) for way in ways.values()),
        stock_epoch(recipe, data, where.device),
        lambda: matrix @ matrix,
    )
    target = 5 if where.device.type == "cuda" else 3 if where.bfloat16 else 2
    for name, seconds in zip(ways, times, strict=True):
        yield Figure(
            f"{name}, images/s",
            "the same network with a torchvision loader in float32",
            ratios(stock, seconds),
            at_least=target if name == "Training" else None,
            detail=rates(count, seconds, stock),
        )
    ours = times[0]
    network = network_for(recipe, data[0])
    with FlopCounterMode(display=False) as counter:
        network(torch.rand(2, 3, 32, 32))["logits"].sum().backward()
    work, peak = counter.get_total_flops() * count / 2, 2 * side**3
    yield Figure(
        "Training, FLOP/s",
        "a large matrix product in the same precision",
        ratios(product, ours, 100 * work / peak),
        "%",
        at_least=None if where.device.type == "cuda" else 80,
        detail=f"{work / median(ours) / 1e9:,.0f} against "
        f"{peak / median(product) / 1e9:,.0f} GFLOP/s",
    )


def compiled(where: Hardware) -> Iterator[Figure]:
    recipe = made_up.recipe("fast").changed(scales=(1,))
    data = made_up.images(recipe.batch_size * 6)
    with_it, without = (our_epoch(recipe, data, replace(where, compile=on)) for on in (True, False))
    yield with_compiling("Training with `--compile`", with_it, without, rounds=3)


def resnet_epoch_seconds(device: torch.device) -> list[float]:
    """One epoch of a stock float32 CIFAR ResNet-18, scaled up from a few steps."""
    recipe = made_up.recipe("paper")
    count = 4 * recipe.batch_size
    (times,) = side_by_side(stock_epoch(recipe, made_up.images(count), device))
    return [seconds * 50_000 / count for seconds in times]
