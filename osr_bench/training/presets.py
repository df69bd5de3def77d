"""Choose the backbone's recipe for a preset. It depends on the data, and never on the hardware."""

import math

from osr_bench.dataset import Known
from osr_bench.method import Preset
from osr_bench.recipe import Recipe

# Raise this version with any change to the loop or the networks that changes their numbers.
TRAINING_VERSION = 2

SMOKE_SAMPLES = 2000
# A small data set gets more epochs until it reaches MIN_STEPS, but no more than MAX_EPOCHS.
MIN_STEPS = {"smoke": 40, "fast": 100, "strong": 100, "paper": 1000}
MAX_EPOCHS = 200
# The strong preset trains on as many pixels as 27 epochs of CIFAR-10 hold.
STRONG_PIXELS = 27 * 50_000 * 32**2
TUNING_EPOCHS = {"smoke": 1, "fast": 4, "strong": 12, "paper": 20}

WIDTHS = {
    "mlp": (256, 128),
    "convnet": (16, 32, 64),
    "airnet": (48, 96, 192),
    "plain": (64, 128, 256),
    "resnet18": (64, 128, 256, 512),
}

_MLP = Recipe(network="mlp", widths=WIDTHS["mlp"], epochs=20, weight_decay=0.01, warmup=0.1)
_CONVNET = Recipe(
    network="convnet", widths=WIDTHS["convnet"], epochs=3, weight_decay=0.01, warmup=0.3
)
_AIRNET = Recipe(
    network="airnet",
    widths=WIDTHS["airnet"],
    epochs=12,
    batch_size=256,
    optimizer="muon",
    lr=0.06,
    momentum=0.7,
    schedule="linear",
    warmup=0.03,
    shift=2,
    scales=(0.5, 0.75, 0.75, 1.0),
)
# This recipe skips the scale 0.75, at which the kernels' tiles would be partly empty.
# Its `epochs` is a minimum, which `default_recipe` raises to reach STRONG_PIXELS.
_STRONG = _AIRNET.changed(
    widths=(64, 160, 256), epochs=4, scales=(0.5, 1.0), cutout=0.25, average=True
)
_RECIPES: dict[str, dict[str, Recipe]] = {
    "smoke": {
        "vectors": _MLP.changed(epochs=2),
        "grey": _CONVNET.changed(widths=(8, 16, 32), epochs=1, batch_size=64, lr=0.01),
        "colour": _AIRNET.changed(widths=(8, 16, 32), epochs=1, batch_size=64, scales=(1,)),
    },
    "fast": {"vectors": _MLP, "grey": _CONVNET, "colour": _AIRNET},
    "strong": {"vectors": _MLP.changed(epochs=100), "grey": _STRONG, "colour": _STRONG},
    "paper": {
        "vectors": _MLP.changed(epochs=100),
        "grey": Recipe(
            network="plain", widths=(100, 100, 100), epochs=5, lr=1e-3, schedule="constant"
        ),
        "colour": Recipe(
            network="resnet18",
            widths=WIDTHS["resnet18"],
            epochs=200,
            optimizer="sgd",
            lr=0.1,
            weight_decay=5e-4,
            shift=4,
        ),
    },
}


def default_recipe(preset: Preset, known: Known) -> Recipe:
    """Return a preset's recipe, with the batch size, epochs and mirroring that suit the data."""
    recipe = _RECIPES[preset][known.kind.preset_family(known.shape)]
    limit = SMOKE_SAMPLES if preset == "smoke" else None
    count = min(known.train.count, limit or known.train.count)
    batch_size = min(recipe.batch_size, max(count // 8, 8))
    needed_epochs = math.ceil(MIN_STEPS[preset] * batch_size / count)
    if recipe is _STRONG:
        needed_epochs = max(
            needed_epochs, round(STRONG_PIXELS / (count * math.prod(known.shape[:2])))
        )
        recipe = recipe.changed(shift=min(known.shape[:2]) // 8)
    return recipe.changed(
        epochs=max(recipe.epochs, min(needed_epochs, MAX_EPOCHS)),
        batch_size=batch_size,
        max_samples=limit,
        flip=known.mirror,
        mirror_average=known.mirror and preset in ("fast", "strong"),
    )


def with_network(recipe: Recipe, network: str) -> Recipe:
    """Return `recipe` for another network, with an optimiser that suits that network."""
    if network == recipe.network:
        return recipe
    recipe = recipe.changed(network=network, widths=WIDTHS.get(network, ()), average=False)
    return _trained_as(recipe, _AIRNET) if network == "airnet" else for_any_network(recipe)


def for_any_network(recipe: Recipe) -> Recipe:
    """Return `recipe` with training that suits any network: AdamW, and only full-size images."""
    return _trained_as(recipe, _CONVNET)


def _trained_as(recipe: Recipe, template: Recipe) -> Recipe:
    """Return `recipe` with the optimiser, the schedule and the image scales of `template`."""
    names = {"optimizer", "lr", "momentum", "weight_decay", "schedule", "warmup", "scales"}
    return recipe.changed(**template.model_dump(include=names))


def fine_tuning(recipe: Recipe, preset: Preset, known: Known) -> Recipe:
    """Return a recipe that first fits a linear probe, and then trains in small steps.

    On little data, training from a random head ends far below the probe's accuracy.
    """
    return recipe.changed(
        probe_first=True,
        epochs=TUNING_EPOCHS[preset],
        batch_size=min(recipe.batch_size, 32),
        optimizer="adamw",
        lr=3e-5,
        momentum=0.9,
        weight_decay=0.01,
        schedule="cosine",
        warmup=0.1,
        shift=min(known.shape[:2]) // 16 if known.kind.is_image else 0,
        cutout=0.0,
        scales=(1.0,),
    )
