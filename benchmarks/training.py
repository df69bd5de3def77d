"""Time the training loop against ordinary PyTorch code."""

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
    """Return an untrained classifier of ten classes, prepared for the samples `x`."""
    network = classifiers.build(Task(10, x.shape[1:], "fast", recipe))
    loop.prepare(network, x)
    return network


class _TorchvisionImages(Dataset[tuple[Tensor, int]]):
    """A data set that treats each image as torchvision's CIFAR10 does."""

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


def baseline_epoch(recipe: Recipe, data: Data, device: torch.device) -> Callable[[], None]:
    """Return a function that trains for one epoch with a DataLoader, in float32.

    The network and the optimiser are those of the recipe.
    """
    network = network_for(recipe, data[0]).to(device)
    workers = 8 if device.type == "cuda" else 0
    optimiser = Optimiser(network, recipe, bfloat16=False)
    loader = DataLoader(
        _TorchvisionImages(data),
        recipe.batch_size,
        shuffle=True,
        num_workers=workers,
        persistent_workers=bool(workers),
        drop_last=True,
    )

    def epoch() -> None:
        for x, y in loader:
            F.cross_entropy(network(x.to(device))["logits"], y.to(device)).backward()
            optimiser.step(0.1)

    return epoch


def our_epoch(recipe: Recipe, data: Data, hardware: Hardware) -> Callable[[], object]:
    """Return a function that trains for one epoch with our loop."""
    batches = Batches(*data, recipe, 0, hardware.device)
    network = network_for(recipe, data[0])
    trainer = Trainer(network, classifiers.loss, batches, hardware.for_recipe(recipe))
    return lambda: trainer.epoch(0)


def throughput(hardware: Hardware) -> Iterator[Figure]:
    """Time an epoch against the baseline's epoch, and against a large matrix product.

    Both sides train at full image size, so that progressive resizing earns nothing here.
    """
    cuda = hardware.device.type == "cuda"
    recipe = made_up.recipe("fast").changed(scales=(1,))
    count = recipe.batch_size * (180 if cuda else 6)
    data = made_up.images(count)
    side = 8192 if cuda else 4096
    dtype = torch.bfloat16 if hardware.bfloat16 else None
    matrix = torch.randn(side, side, device=hardware.device, dtype=dtype)
    variants = {"Training": hardware}
    if hardware.for_recipe(recipe).fused:
        variants["Training with `--no-fused`"] = replace(hardware, prefers_fused=False)
    *our_times, baseline_seconds, product_seconds = side_by_side(
        *(our_epoch(recipe, data, variant) for variant in variants.values()),
        baseline_epoch(recipe, data, hardware.device),
        lambda: matrix @ matrix,
    )
    for name, seconds in zip(variants, our_times, strict=True):
        yield Figure(
            f"{name}, images/s",
            "the same network with a torchvision loader in float32",
            ratios(baseline_seconds, seconds),
            at_least=_target_speed_up(hardware) if name == "Training" else None,
            detail=rates(count, seconds, baseline_seconds),
        )
    our_seconds = our_times[0]
    epoch_flops = _epoch_flops(recipe, data[0])
    product_flops = 2 * side**3
    yield Figure(
        "Training, FLOP/s",
        "a large matrix product in the same precision",
        ratios(product_seconds, our_seconds, 100 * epoch_flops / product_flops),
        "%",
        at_least=None if cuda else 80,
        detail=f"{epoch_flops / median(our_seconds) / 1e9:,.0f} against "
        f"{product_flops / median(product_seconds) / 1e9:,.0f} GFLOP/s",
    )


def _target_speed_up(hardware: Hardware) -> int:
    if hardware.device.type == "cuda":
        return 5
    return 3 if hardware.bfloat16 else 2


def _epoch_flops(recipe: Recipe, x: Array) -> float:
    """Return the floating-point operations of an epoch over `x`, scaled up from two images."""
    network = network_for(recipe, x)
    with FlopCounterMode(display=False) as counter:
        network(torch.rand(2, 3, 32, 32))["logits"].sum().backward()
    return float(counter.get_total_flops()) * len(x) / 2


def compiled(hardware: Hardware) -> Iterator[Figure]:
    recipe = made_up.recipe("fast").changed(scales=(1,))
    data = made_up.images(recipe.batch_size * 6)
    compiled_epoch = our_epoch(recipe, data, replace(hardware, compile="always"))
    plain_epoch = our_epoch(recipe, data, replace(hardware, compile="never"))
    yield with_compiling("Training with `--compile`", compiled_epoch, plain_epoch, rounds=3)


def resnet_epoch_seconds(device: torch.device) -> list[float]:
    """Return each round's seconds for a baseline epoch of ResNet-18, scaled up from four steps."""
    recipe = made_up.recipe("paper")
    count = 4 * recipe.batch_size
    (times,) = side_by_side(baseline_epoch(recipe, made_up.images(count), device))
    return [seconds * 50_000 / count for seconds in times]
