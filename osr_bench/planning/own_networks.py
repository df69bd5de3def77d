"""Fit the preset's recipe to a method's own network. The cache remembers what was found."""

from typing import Any

from osr_bench.core import settings
from osr_bench.method import NetworkMethod
from osr_bench.planning.backbone_choice import ChosenBackbone
from osr_bench.recipe import Recipe
from osr_bench.storage.cache_entry import CacheEntry


def may_not_suit(method: NetworkMethod) -> bool:
    """Return whether the recipe has Muon or shrunken images, which may not suit the network.

    Both are made for the built-in colour encoder.
    """
    recipe = method.recipe()
    is_specialised = recipe.optimizer == "muon" or min(recipe.scales) < 1
    return is_specialised and not method.starts_from_backbone


def adapt_preset(name: str, method: NetworkMethod, code: str) -> ChosenBackbone:
    """Return the recipe that the method finds in `task.backbone`, with a remark on any change."""
    preset_recipe = method.task.backbone
    recipe = _suited_recipe(name, method, code) if may_not_suit(method) else None
    if recipe is None or recipe == preset_recipe:
        return ChosenBackbone(preset_recipe, preset_recipe)
    if recipe.optimizer != preset_recipe.optimizer:
        reason, change = "is not the built-in one", "AdamW and full-size images"
    else:
        reason, change = "takes one image size", "full-size images"
    remark = f"The network of {name} {reason}, so its recipe has {change} throughout."
    return ChosenBackbone(recipe, recipe, remarks=(remark,))


def _suited_recipe(name: str, method: NetworkMethod, code: str) -> Recipe | None:
    """Return the recipe that a trial step finds to work, or None if the network cannot be built."""

    def try_network() -> dict[str, Any]:
        from osr_bench.training import trial_step

        return {
            "label": f"the recipe that suits {name}",
            "recipe": trial_step.suitable_recipe(method),
        }

    task = method.task
    settings_used = method.params.model_dump(mode="json"), task.backbone.model_dump(mode="json")
    identity = ["suited", name, code, settings_used, task.shape, task.n_classes, task.preset]
    recipe = CacheEntry.notes_on_network(settings.cache_dir(), identity, try_network)["recipe"]
    return Recipe.model_validate(recipe) if recipe else None
