"""Time the training of two methods that have decoders, with our CPU kernels and with torch's."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from benchmarks import made_up
from benchmarks.measure import Figure, rates, ratios, side_by_side
from osr_bench.dataset import Array, Known, Part
from osr_bench.method import NetworkMethod, Task
from osr_bench.training import building, presets
from osr_bench.training.batches import Batches
from osr_bench.training.hardware import Hardware
from osr_bench.training.trainer import Trainer
from osr_bench_methods.cgdl import Cgdl
from osr_bench_methods.crosr import Crosr

METHODS = {"crosr": Crosr, "cgdl": Cgdl}
# Each data set has the shape of its images, and the number of images in an epoch here.
DATASETS = {"CIFAR-10": ((32, 32, 3), 512), "MNIST": ((28, 28, 1), 1024)}


def method_training(hardware: Hardware) -> Iterator[Figure]:
    """Time each method's `fast` recipe in float32, at each of the recipe's image sizes in turn."""
    fused = replace(hardware, bfloat16=False, compile="never")
    plain = replace(fused, prefers_fused=False)
    for dataset, (shape, count) in DATASETS.items():
        task = _task(shape)
        data = _images(count, shape)
        for name, method_class in METHODS.items():
            method = method_class(method_class.Params(), task)
            seconds, baseline_seconds = side_by_side(
                _epochs(method, data, fused), _epochs(method, data, plain)
            )
            yield Figure(
                f"Training `{name}` on images of {dataset}'s size, images/s",
                "`--no-fused`, both in float32",
                ratios(baseline_seconds, seconds),
                at_least=2 if dataset == "CIFAR-10" else None,
                detail=rates(count * len(method.recipe().scales), seconds, baseline_seconds),
            )


def _images(count: int, shape: tuple[int, ...]) -> tuple[Array, Array]:
    height, width, channels = shape
    x, y = made_up.images(count)
    return x[:, :height, :width, :channels].copy(), y


def _task(shape: tuple[int, ...]) -> Task:
    """Return a task with the `fast` recipe of a data set that is large enough for full batches."""
    train, test = (Part.of(*_images(count, shape)) for count in (4096, 10))
    known = Known(tuple("0123456789"), shape, train, test, mirror=shape[2] == 3)
    return Task(10, shape, "fast", presets.default_recipe("fast", known))


def _epochs(
    method: NetworkMethod, data: tuple[Array, Array], hardware: Hardware
) -> Callable[[], object]:
    """Return a function that trains for one epoch at each of the recipe's scales."""
    recipe = method.recipe()
    recipe = recipe.changed(epochs=len(recipe.scales))
    network = building.initial_network(method, recipe, data[0])
    batches = Batches(*data, recipe, 0, hardware.device)
    trainer = Trainer(network, method, batches, hardware.for_recipe(recipe))
    return lambda: [trainer.epoch(epoch) for epoch in range(recipe.epochs)]
