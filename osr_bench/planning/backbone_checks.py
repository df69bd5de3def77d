"""Refuse options for a backbone that contradict each other, or that would have no effect."""

from pathlib import Path

from osr_bench.backbones.sources import BackboneSource
from osr_bench.data.opened import OpenedDataset
from osr_bench.errors import UsageError
from osr_bench.planning.starting_weights import has_weights
from osr_bench.recipe import Architecture, ImageInput, Recipe, Scaling, Steps, fields_of
from osr_bench.results.spec import Request
from osr_bench.training import presets


def check_request(request: Request, source: BackboneSource, data: OpenedDataset) -> None:
    """Refuse the mistakes that show in a request, before its recipe is made."""
    _check_weight_options(request, source)
    _check_holdout(request, source, data)
    _check_family(request, source, data)


def check_recipe(
    recipe: Recipe,
    default: Recipe,
    source: BackboneSource,
    data: OpenedDataset,
    *,
    head_is_trained: bool,
) -> None:
    """Refuse the mistakes that show in a finished recipe. `default` is that recipe before --set."""
    _check_training(recipe, source, head_is_trained)
    _check_settings_have_effect(recipe, default, source, data)
    _check_images(recipe, source, data)


def _check_weight_options(request: Request, source: BackboneSource) -> None:
    if request.pretrained and request.checkpoint:
        raise UsageError("Give --pretrained or --checkpoint, not both.")
    if source.is_given and has_weights(request, source):
        raise UsageError("`--backbone given` runs no network, so it takes no weights.")
    if not (source.is_given or has_weights(request, source)):
        for flag, used in (("--frozen", request.frozen), ("--class-order", request.class_order)):
            if used:
                raise UsageError(
                    f"{flag} needs a trained network: add --pretrained or --checkpoint."
                )
    if request.checkpoint and Path(request.checkpoint).is_dir():
        raise UsageError(
            f"{request.checkpoint} is a folder. Name the file of weights in it, or give a model "
            "of transformers as `--backbone hf:./FOLDER --pretrained`."
        )


def _check_holdout(request: Request, source: BackboneSource, data: OpenedDataset) -> None:
    is_trained = source.is_given or has_weights(request, source)
    is_fitted_here = request.pretrained or request.frozen or request.recipe.get("epochs")
    if data.request.holdout and is_trained and not is_fitted_here:
        raise UsageError(
            "Holding out classes hides them from the backbone, and this one has already learnt "
            "them. --frozen fits a new head without them, on features that still know them."
        )


def _check_family(request: Request, source: BackboneSource, data: OpenedDataset) -> None:
    """Refuse settings and samples that the backbone's family of networks does not take."""
    family = source.origin.partition(":")[0]
    requested = Recipe().changed(**request.recipe)
    for name in ("average", "embedding"):
        if getattr(requested, name) and family not in ("airnet", "convnet"):
            raise UsageError(f"backbone.{name} has no effect on this network. Leave it out.")
    if data.known.kind.is_image:
        takes_samples = family != "mlp"
    else:
        image_families = {"timm", "torchvision", "hf", *presets.WIDTHS} - {"mlp"}
        takes_samples = family not in image_families
    if not takes_samples:
        raise UsageError(
            f"The backbone {source.name} does not take samples of shape {data.known.shape}."
        )


def _check_training(recipe: Recipe, source: BackboneSource, head_is_trained: bool) -> None:
    if not (recipe.epochs or recipe.frozen or recipe.is_zero_shot or head_is_trained):
        remedy = "Add --frozen to fit one." if recipe.weights else "Give its weights: --checkpoint."
        raise UsageError(
            f"With backbone.epochs=0, {source.name} has no trained head for these classes. {remedy}"
        )
    if recipe.epochs and (recipe.frozen or recipe.is_zero_shot or source.is_given):
        raise UsageError(
            "A frozen, zero-shot or given backbone is not trained, so backbone.epochs must be 0."
        )


def _check_settings_have_effect(
    recipe: Recipe, default: Recipe, source: BackboneSource, data: OpenedDataset
) -> None:
    """Refuse a changed setting that would have no effect, so that no setting is ever ignored."""
    unused_by_reason = {}
    if not recipe.epochs:
        unused_by_reason["as nothing is trained"] = fields_of(Steps)
    if recipe.is_zero_shot:
        unused_by_reason["under --zero-shot"] = {"max_samples", "head"}
    if not data.known.kind.is_image:
        unused_by_reason[f"as the samples are {data.known.kind}"] = fields_of(ImageInput) | {
            "layers"
        }
    if not recipe.input_size:
        unused_by_reason["without backbone.input_size"] = fields_of(Scaling)
    if not source.is_built_in:
        unused_by_reason["on this network"] = fields_of(Architecture)
    if not recipe.weights:
        unused_by_reason["without --checkpoint"] = {"entry"}
    for reason, names in unused_by_reason.items():
        for name in sorted(names):
            if getattr(recipe, name) != getattr(default, name):
                raise UsageError(f"backbone.{name} has no effect {reason}. Leave it out.")
    if recipe.class_order and recipe.probed:
        raise UsageError("--class-order has no effect, as a new head is fitted. Leave it out.")


def _check_images(recipe: Recipe, source: BackboneSource, data: OpenedDataset) -> None:
    if len(recipe.mean) not in (0, 1, 3) or len(recipe.std) not in (0, 1, 3):
        raise UsageError(
            "backbone.mean and backbone.std take one value, or one for each of R, G, B."
        )
    if max(recipe.mean, default=0) > 1:
        raise UsageError("backbone.mean applies to values from 0 to 1. Divide it and std by 255.")
    if data.user_data and data.user_data.shrunk_from and recipe.is_fixed and recipe.code:
        raise UsageError(
            f"The images of {data.name} are about {data.user_data.shrunk_from} pixels a side, and "
            f"{source.name} does not say what size it takes. Give it, as in "
            "`--set backbone.input_size=224 --set backbone.crop=0.875`."
        )
