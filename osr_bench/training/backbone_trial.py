"""Run a chosen backbone on a few known samples, and refuse it if it is plainly misused."""

import shlex
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import nn

from osr_bench.backbones import independence, misuse
from osr_bench.backbones.design import Design
from osr_bench.backbones.misuse import BetterUse, Normalisation
from osr_bench.core import progress
from osr_bench.dataset import Array, Known
from osr_bench.errors import UsageError
from osr_bench.method import Task
from osr_bench.recipe import Recipe
from osr_bench.training import building
from osr_bench.training.batches import network_input
from osr_bench.training.hardware import Hardware
from osr_bench.training.inference import FrozenNetwork, extract
from osr_bench.training.trainer import random_state_kept

SAMPLES = 256
PER_CLASS = 4  # Fewer samples of each class would not show a class order.


def check(
    recipe: Recipe,
    design: Design,
    start_file: Path | None,
    known: Known,
    samples_of: Callable[[int], tuple[Array, Array]],
    *,
    normalisation_is_given: bool,
) -> str:
    """Try a backbone, and raise a `UsageError` that names any fault and its remedy.

    `samples_of(count)` returns that many training samples, with their labels.

    A normalisation that the user gave may be intended, for example on data from another source. In
    that case a better normalisation is only returned as a warning. Otherwise the result is empty.
    """
    may_be_misused = _may_be_misused(recipe, known, normalisation_is_given)
    if recipe.has_own_head:
        x, y = samples_of(max(SAMPLES, PER_CLASS * len(known.classes)))
    elif may_be_misused:
        x, y = samples_of(SAMPLES)
    else:
        x, y = samples_of(independence.SAMPLES)

    def built(normalisation: Normalisation | None) -> nn.Module:
        changed = recipe.changed(**vars(normalisation)) if normalisation else recipe
        method = building.PlaceholderMethod(Task.of(known, "fast", changed))
        return building.initial_network(method, changed, x, design, start_file)

    @cache
    def outputs(normalisation: Normalisation | None, count: int) -> Array | None:
        try:
            network = built(normalisation) if normalisation else unchanged_network
        except UsageError:
            return None  # A built-in network's checkpoint holds its own normalisation.
        frozen = FrozenNetwork(network, Hardware(torch.device("cpu")), mirror_average=False)
        extracted = extract(frozen, x[:count], "trying the backbone")
        values = extracted["logits" if recipe.has_own_head else "embeddings"]
        return np.nan_to_num(values.astype(np.float64), posinf=0, neginf=0)

    with random_state_kept(), progress.only_on_a_terminal():
        unchanged_network = built(None)
        if known.kind.has_samples:
            batch = network_input(x[: independence.SAMPLES])
            independence.check(unchanged_network, batch, f"The backbone {recipe.network}")
        if not may_be_misused:
            return ""
        search = misuse.in_logits if recipe.has_own_head else misuse.in_embeddings
        candidates = misuse.normalisations_for(x) if known.kind.is_image else []
        finding = search(outputs, y, candidates)
    if not finding:
        return ""
    advice = _advice(finding, recipe, known.classes)
    if finding.order or not normalisation_is_given:
        raise UsageError(advice)
    return advice


def _may_be_misused(recipe: Recipe, known: Known, normalisation_is_given: bool) -> bool:
    """Return whether the backbone's class order or its normalisation could be wrong."""
    if recipe.has_own_head:
        return True
    normalisation_is_published = recipe.pretrained and bool(recipe.mean or recipe.std)
    if normalisation_is_given or normalisation_is_published:
        return False
    return known.kind.is_image and bool(recipe.weights)


def _advice(finding: BetterUse, recipe: Recipe, classes: Sequence[str]) -> str:
    """Return a message that reports a finding, with the options that apply it."""
    changes = []
    options = []
    closing = ""
    if finding.normalisation:
        changes.append("another normalisation")
        for name, values in vars(finding.normalisation).items():
            options.append(f"--set backbone.{name}={','.join(f'{value:g}' for value in values)}")
        closing = "\nThose are the best of a few usual values. Prefer the ones of its training."
    if finding.order:
        changes.append("its classes in another order")
        true_class = {
            name: classes[index] for name, index in zip(classes, finding.order, strict=True)
        }
        names = [true_class[name] for name in recipe.class_order or classes]
        order = "alphabetical" if names == sorted(names) else shlex.quote(",".join(names))
        options.append(f"--class-order {order}")
    measure = "The accuracy of" if not recipe.probed else "The accuracy of class means on"
    return (
        f"{measure} the backbone {recipe.network} is {finding.accuracy:.3f} on training samples, "
        f"but {finding.better_accuracy:.3f} with {' and '.join(changes)}. Give these options:\n"
        f"  {' '.join(options)}{closing}"
    )
