"""Targets that only a GPU has."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

import osr_bench
from benchmarks.measure import Figure, labels, timed
from benchmarks.training import cifar10, network_for
from osr_bench.backbones import classifiers
from osr_bench.recipe import Recipe
from osr_bench.training import inference, loop, presets
from osr_bench.training.hardware import Hardware
from osr_bench.training.trainer import reseed

REFERENCE = Path(__file__).parent.parent / "results/reference"
LARGER = {
    "widths": (128, 256, 512),
    "epochs": 30,
    "batch_size": 1000,
    "lr": 0.15,
    "scales": (1,),
    "shift": 4,
}


def _trained(recipe: Recipe, seed: int, where: Hardware) -> tuple[float, float]:
    """Seconds and test accuracy."""
    train, test = cifar10().splits(None)[0].load(), cifar10().known.test.load()
    reseed(seed)
    network, data = network_for(recipe, train.x), (train.x, labels(train))
    seconds = timed(lambda: loop.train(network, classifiers.loss, data, recipe, seed, where))
    frozen = inference.FrozenNetwork(network, where, mirror_average=recipe.mirror_average)
    return seconds, float((inference.extract(frozen, test.x)["logits"].argmax(1) == test.y).mean())


def backbones(where: Hardware, scratch: Path) -> Iterator[Figure]:
    fast = presets.default_recipe("fast", cifar10().known)
    for name, recipe, target in (("The `fast`", fast, 5), ("A larger", fast.changed(**LARGER), 15)):
        first = _trained(recipe.changed(epochs=len(recipe.scales)), 0, where)[0]
        seconds, accuracies = zip(*(_trained(recipe, seed, where) for seed in (0, 1)), strict=True)
        detail = f"{np.mean(accuracies):.1%} accuracy; {first:.0f} s of warm-up"
        yield Figure(
            f"{name} CIFAR-10 backbone, after warm-up",
            "",
            seconds,
            " s",
            at_most=target,
            detail=detail,
        )


def agreement(where: Hardware, scratch: Path) -> Iterator[Figure]:
    ours = osr_bench.run(
        "aosr",
        "cifar10",
        seeds="0-2",
        device=str(where.device),
        executor="inline",
        results=scratch / "gpu",
    )
    here, there = (
        frame.query("dataset == 'cifar10' and label == 'aosr' and decision == 'native'")
        .groupby("unknown")
        .macro_f1.mean()
        for frame in (ours, osr_bench.load_results(REFERENCE))
    )
    yield Figure(
        "AOSR's F1, largest gap",
        "the CPU's reference mean",
        [(here - there).abs().max()],
        "",
        at_most=0.01,
    )
