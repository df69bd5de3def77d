"""Fit the preset's recipe to a method's own network. The cache remembers what was found."""

from contextlib import suppress

from osr_bench.core import settings
from osr_bench.core.files import digest_of, publish
from osr_bench.core.schema import Checksummed
from osr_bench.method import NetworkMethod
from osr_bench.planning.backbones import Chosen
from osr_bench.recipe import Recipe
from osr_bench.storage import cache


class _Suited(Checksummed):
    label: str
    recipe: Recipe


def may_not_suit(method: NetworkMethod) -> bool:
    """Whether its recipe has what is made for the built-in colour encoder."""
    recipe = method.recipe()
    special = recipe.optimizer == "muon" or min(recipe.scales) < 1
    return special and not method.starts_from_backbone


def told_of_backbone(name: str, method: NetworkMethod, source_hash: str) -> Chosen:
    """The recipe that the method finds in `task.backbone`, with a remark on any change."""
    usual = method.task.backbone
    recipe = (may_not_suit(method) and _suited(name, method, source_hash)) or usual
    how = "AdamW and " * (recipe.optimizer != usual.optimizer)
    why = "is not the built-in one" if how else "takes one image size"
    remark = f"The network of {name} {why}, so its recipe has {how}full-size images throughout."
    return Chosen(recipe, recipe, remarks=(remark,) * (recipe != usual))


def _suited(name: str, method: NetworkMethod, source_hash: str) -> Recipe | None:
    task = method.task
    about = name, source_hash, method.params.model_dump(mode="json"), task.backbone.key_content()
    key = digest_of(["suited", about, task.shape, task.n_classes, task.preset])
    path = cache.network_folder(settings.cache_dir(), key) / "about.json"
    with suppress(OSError, ValueError):
        found = _Suited.model_validate_json(path.read_bytes())
        cache.note_use(path.parent)
        return found.recipe
    from osr_bench.training import trial_step

    if recipe := trial_step.suited(method):
        publish(path, _Suited(label=f"the recipe that suits {name}", recipe=recipe).to_json())
    return recipe
