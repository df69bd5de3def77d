"""Try a method's own network under a recipe, on a few made-up samples."""

import warnings

import numpy as np
import torch

from osr_bench.core import progress
from osr_bench.layers import ConvUnit
from osr_bench.method import NetworkMethod
from osr_bench.recipe import Recipe
from osr_bench.samples.rows import Rows
from osr_bench.training import building, loop, presets
from osr_bench.training.hardware import Hardware
from osr_bench.training.inference import FrozenNetwork, extract

SAMPLES = 8


def try_step(method: NetworkMethod, recipe: Recipe) -> None:
    """Train for one step at each image size, and predict once. Any error reaches the caller."""
    task = method.task
    cpu = Hardware(torch.device("cpu"))
    x = np.random.RandomState(0).randint(0, 256, (SAMPLES, *task.shape), np.uint8)
    x = x.astype(task.kind.dtype)
    scales = tuple(dict.fromkeys(recipe.scales))
    # The rate is tiny, so that noise cannot make the training diverge.
    brief = recipe.changed(scales=scales, epochs=len(scales), batch_size=SAMPLES, lr=1e-12)
    building.lend_backbone(method, None)
    network = building.initial_network(method, recipe, x)
    data = x, np.arange(SAMPLES) % task.n_classes
    with progress.hidden(), warnings.catch_warnings(action="ignore"):
        loop.train(network, method, data, brief, 0, cpu, auxiliary=Rows.of(x))
        frozen = FrozenNetwork(network, cpu, mirror_average=recipe.averages_mirrors(task.kind))
        frozen.padded = False
        extract(frozen, x)


def suitable_recipe(method: NetworkMethod) -> Recipe | None:
    """Return the backbone's recipe, without the settings that would fail on the method's network.

    Muon and shrunken images are made for the built-in colour encoder. The result is None if the
    network cannot be built, and the run will then report the fault.
    """
    backbone_recipe = method.task.backbone
    recipe = method.recipe()
    with torch.random.fork_rng([]):
        try:
            if not any(isinstance(m, ConvUnit) for m in method.build(recipe).modules()):
                return presets.for_any_network(backbone_recipe)
        except Exception:
            return None
        if _needs_full_size(method, recipe):
            return backbone_recipe.changed(scales=(1,))
    return backbone_recipe


def _needs_full_size(method: NetworkMethod, recipe: Recipe) -> bool:
    """Return whether the network fails on the recipe's shrunken images, but works at full size."""
    if min(recipe.scales) >= 1:
        return False
    return _fails(method, recipe) and not _fails(method, recipe.changed(scales=(1,)))


def _fails(method: NetworkMethod, recipe: Recipe) -> bool:
    try:
        try_step(method, recipe)
    except Exception:
        return True
    return False
