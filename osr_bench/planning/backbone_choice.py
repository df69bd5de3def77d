"""Turn the user's choice of backbone into its recipe and its design. Read `choose` first."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from osr_bench.backbones import sources
from osr_bench.backbones.design import Design
from osr_bench.backbones.hugging_face import HuggingFace
from osr_bench.backbones.sources import BackboneSource
from osr_bench.data.opened import OpenedDataset
from osr_bench.method import Task
from osr_bench.planning import (
    backbone_checks,
    backbone_input,
    backbone_trials,
    class_order,
    designs,
    starting_weights,
    zero_shot,
)
from osr_bench.recipe import Recipe
from osr_bench.results.spec import Request
from osr_bench.samples.outputs import widths
from osr_bench.training import presets


@dataclass(frozen=True)
class ChosenBackbone:
    """The backbone of a run, as planning has settled it."""

    default_recipe: Recipe  # the recipe before any `--set`
    recipe: Recipe
    start_file: Path | None = None
    design: Design | None = None
    remarks: tuple[str, ...] = ()  # how the backbone is used, for the user to check


def choose(
    request: Request, source: BackboneSource | None, preset_recipe: Recipe, data: OpenedDataset
) -> ChosenBackbone:
    """Return the backbone that a request asks for. A `source` of None means the preset's."""
    source = source or sources.find(preset_recipe.network)
    backbone_checks.check_request(request, source, data)
    default = presets.with_network(preset_recipe, source.name)
    config = _config(request, source, data)
    start_file = starting_weights.find_file(request, source, data)

    # Each step fills in a group of the default recipe's fields. The user's --set comes last.
    default = _with_training(default, request, source, data)
    default = default.changed(version=source.backbone.version, code=source.digest(config))
    default = default.changed(**backbone_input.preprocessing_fields(request, source, data))
    task = Task.of(data.encoded, request.preset, default)
    weights, head_is_trained = starting_weights.identify(request, source, task, start_file)
    order = _class_order(default, request, source, data)
    default = default.changed(weights=weights, class_order=order)
    recipe = default.changed(**request.recipe)
    backbone_input.refuse_unmatched_steps(request, source, recipe, data)
    backbone_checks.check_recipe(recipe, default, source, data, head_is_trained=head_is_trained)

    design, remarks = designs.describe(source, config, recipe, data.encoded, start_file)
    if design.anatomy is not None:
        normalisation_is_given = "mean" in request.recipe or "std" in request.recipe
        warning = backbone_trials.try_out(
            recipe, design, start_file, data, normalisation_is_given=normalisation_is_given
        )
        if warning:
            remarks = (*remarks, f"warning: {warning}")
    return ChosenBackbone(default, recipe, start_file, design, remarks)


def _config(request: Request, source: BackboneSource, data: OpenedDataset) -> dict[str, Any]:
    """Return what the backbone's `build` needs. For given outputs, the data's files decide that."""
    if request.zero_shot and isinstance(source.backbone, HuggingFace):
        source.backbone.fetch_tokenizer()
        return {"dual_encoder": source.config}
    if not source.is_given:
        return source.config
    has_head = data.user_data is not None and data.user_data.head_file is not None
    return {**widths(data.known.features), "head": has_head}


def _with_training(
    recipe: Recipe, request: Request, source: BackboneSource, data: OpenedDataset
) -> Recipe:
    """Return the recipe with the training that suits the backbone's starting weights.

    By default, published weights are fine-tuned, and any other weights are used as they are.
    """
    if request.zero_shot:
        return zero_shot.with_prompts(recipe, request, data)
    if not source.is_given and not starting_weights.has_weights(request, source):
        return recipe
    recipe = recipe.changed(pretrained=request.pretrained, mirror_average=False)
    if request.frozen:
        return recipe.changed(epochs=0, frozen=True)
    fine_tuning = presets.fine_tuning(recipe, request.preset, data.known)
    default_epochs = fine_tuning.epochs if request.pretrained else 0
    requested = recipe.changed(epochs=request.recipe.get("epochs", default_epochs))
    if requested.epochs:
        return fine_tuning.changed(epochs=default_epochs)
    return recipe.changed(epochs=default_epochs, float32=True)


def _class_order(
    recipe: Recipe, request: Request, source: BackboneSource, data: OpenedDataset
) -> tuple[str, ...]:
    """Return the class of each logit, from --class-order or else from the published weights."""
    classes, order = data.known.classes, request.class_order
    # `_with_training` sets float32 for published weights that are used as they are.
    if not order and request.pretrained and recipe.float32:
        published = source.published.classes
        if sorted(published) == sorted(classes):
            order = published
    return class_order.parse(order, classes)
