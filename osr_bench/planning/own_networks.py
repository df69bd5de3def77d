"""Fit the preset's recipe to a method's own network. The cache remembers what was found."""

from typing import Any

from osr_bench.core import settings
from osr_bench.method import NetworkMethod
from osr_bench.planning.backbones import Chosen
from osr_bench.recipe import Recipe
from osr_bench.storage.cache_entry import CacheEntry


def may_not_suit(method: NetworkMethod) -> bool:
    """Whether its recipe has what is made for the built-in colour encoder."""
    recipe = method.recipe()
    special = recipe.optimizer == "muon" or min(recipe.scales) < 1
    return special and not method.starts_from_backbone


def told_of_backbone(name: str, method: NetworkMethod, code: str) -> Chosen:
    """The recipe that the method finds in `task.backbone`, with a remark on any change."""
    usual = method.task.backbone
    recipe = (may_not_suit(method) and _suited(name, method, code)) or usual
    how = "AdamW and " * (recipe.optimizer != usual.optimizer)
    why = "is not the built-in one" if how else "takes one image size"
    remark = f"The network of {name} {why}, so its recipe has {how}full-size images throughout."
    return Chosen(recipe, recipe, remarks=(remark,) * (recipe != usual))


def _suited(name: str, method: NetworkMethod, code: str) -> Recipe | None:
    def try_network() -> dict[str, Any]:
        from osr_bench.training import trial_step

        return {"label": f"the recipe that suits {name}", "recipe": trial_step.suited(method)}

    task = method.task
    settings_used = method.params.model_dump(mode="json"), task.backbone.model_dump(mode="json")
    identity = ["suited", name, code, settings_used, task.shape, task.n_classes, task.preset]
    recipe = CacheEntry.notes_on_network(settings.cache_dir(), identity, try_network)["recipe"]
    return Recipe.model_validate(recipe) if recipe else None
