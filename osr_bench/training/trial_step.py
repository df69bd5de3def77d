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
    """One step at each image size, and one prediction. It raises whatever they raise."""
    task, cpu = method.task, Hardware(torch.device("cpu"))
    x = np.random.RandomState(0).randint(0, 256, (SAMPLES, *task.shape), np.uint8)
    x = x.astype(task.kind.dtype)
    scales = tuple(dict.fromkeys(recipe.scales))
    # The rate is tiny, so that noise cannot make it diverge.
    brief = recipe.changed(scales=scales, epochs=len(scales), batch_size=SAMPLES, lr=1e-12)
    building.lend_backbone(method, None)
    network = building.started(method, recipe, x)
    data = x, np.arange(SAMPLES) % task.n_classes
    with progress.unseen(), warnings.catch_warnings(action="ignore"):
        loop.train(network, method, data, brief, 0, cpu, auxiliary=Rows.of(x))
        frozen = FrozenNetwork(network, cpu, mirror_average=recipe.averages_mirrors(task.kind))
        frozen.padded = False
        extract(frozen, x)


def suited(method: NetworkMethod) -> Recipe | None:
    """`task.backbone`, without what would not work on this network.

    Muon and shrunken images are made for the built-in colour encoder. None for a network that
    cannot be built, whose run will report the fault.
    """
    usual, recipe = method.task.backbone, method.recipe()
    with torch.random.fork_rng([]):
        try:
            if not any(isinstance(m, ConvUnit) for m in method.build(recipe).modules()):
                return presets.for_any_network(usual)
        except Exception:
            return None
        shrinks = min(recipe.scales) < 1
        fixed = (
            shrinks and _fails(method, recipe) and not _fails(method, recipe.changed(scales=(1,)))
        )
    return usual.changed(scales=(1,)) if fixed else usual


def _fails(method: NetworkMethod, recipe: Recipe) -> bool:
    try:
        try_step(method, recipe)
    except Exception:
        return True
    return False
