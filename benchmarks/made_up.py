"""Make up images like CIFAR-10's, for work whose speed does not depend on their content."""

from functools import cache

import numpy as np

from osr_bench.dataset import Array, Known, Part
from osr_bench.method import Preset
from osr_bench.recipe import Recipe
from osr_bench.training import presets

TRAIN = 47_500  # CIFAR-10 has this many training images beside the validation images.


@cache
def images(count: int, seed: int = 0) -> tuple[Array, Array]:
    """Return images and labels of ten learnable classes, each a symmetric pattern under noise."""
    half = np.random.default_rng(0).integers(0, 64, (10, 4, 2, 3), np.uint8)
    patterns = np.concatenate([half, half[:, :, ::-1]], 2).repeat(8, axis=1).repeat(8, axis=2)
    y = np.arange(count) % 10
    noise = np.random.default_rng([seed, 1]).integers(0, 192, (count, 32, 32, 3), np.uint8)
    return patterns[y] + noise, y


@cache
def recipe(preset: Preset) -> Recipe:
    """Return the recipe that CIFAR-10 gets under a preset."""
    train, test = (Part.of(*images(count)) for count in (50_000, 10))
    known = Known(tuple("0123456789"), (32, 32, 3), train, test, mirror=True)
    return presets.default_recipe(preset, known)
