"""Resolve one request into the content that identifies its run."""

from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from osr_bench.backbones.sources import BackboneSource
from osr_bench.core import registry, source_code
from osr_bench.core.files import digest_of
from osr_bench.core.schema import changed_fields, parse
from osr_bench.data import auxiliary
from osr_bench.data.auxiliary import Auxiliary
from osr_bench.data.opened import OpenedDataset
from osr_bench.dataset import Known
from osr_bench.errors import UsageError
from osr_bench.method import Method, NetworkMethod, Task
from osr_bench.planning import backbones, designs, own_networks
from osr_bench.planning.grids import uses_backbone
from osr_bench.recipe import Recipe
from osr_bench.results.spec import Request, Spec
from osr_bench.training import presets


@dataclass(frozen=True)
class LoadedMethod:
    """A method with the hash of its code, which is taken once for a whole grid."""

    plugin: registry.Plugin[Method]
    code: str

    @classmethod
    def of(cls, plugin: registry.Plugin[Method]) -> "LoadedMethod":
        return cls(plugin, source_code.hash_of(plugin.cls, plugin.file))


@dataclass(frozen=True)
class Resolved:
    method: LoadedMethod
    request: Request  # with only those settings that differ from the defaults
    spec: Spec
    chosen_backbone: backbones.Chosen
    # What each network that it uses depends on, apart from the seed.
    shared: dict[str, Any] | None
    own: dict[str, Any] | None
    outliers: Auxiliary | None
    needs: tuple[str, ...]

    def network_key(self, seed: int) -> str:
        return digest_of([self.own, seed]) if self.own else self.backbone_key(seed)

    def backbone_key(self, seed: int) -> str:
        recipe = self.chosen_backbone.recipe
        return digest_of([self.shared, None if recipe.is_fixed else seed])


def parse_params(plugin: registry.Plugin[Method], values: dict[str, Any]) -> BaseModel:
    return parse(plugin.cls.Params, values, f"parameter of {plugin.name}")


def resolve(
    method: LoadedMethod, request: Request, data: OpenedDataset, source: BackboneSource | None
) -> Resolved:
    """`source` is the backbone that the user chose, if any."""
    name, cls, known = method.plugin.name, method.plugin.cls, data.known
    own_network = issubclass(cls, NetworkMethod)
    if not known.kind.has_samples and (own_network or cls.images_only):
        raise UsageError(f"{name} needs the samples, and given outputs have none. Leave it out.")
    if cls.images_only and not known.kind.is_image:
        raise UsageError(f"{name} works on images only, and {data.name} holds {known.kind.name}.")
    params = parse_params(method.plugin, request.params)
    changed = changed_fields(params)
    values = params.model_dump(mode="json")
    default = presets.default_recipe(request.preset, known)

    def told(backbone: Recipe) -> Any:
        return cls(params, Task.of(known, request.preset, backbone))

    needs = told(default).needs
    outliers = _outliers(name, request, data) if "auxiliary" in needs else None
    update: dict[str, Any] = {"method": method.plugin.origin, "data": data.request}
    update["params"] = {key: value for key, value in values.items() if key in changed}
    update["auxiliary"] = outliers and outliers.reference

    shared = own = None
    if uses_backbone(cls):
        asked = request.of_backbone() if own_network else request
        chosen = backbones.choose(asked, source, default, data)
        shared = _training(known, chosen.recipe)
        if chosen.design:
            designs.check_serves(name, told(chosen.recipe), chosen.recipe, chosen.design)
            shared |= {"order": chosen.design.order} if chosen.design.order else {}
        update["backbone"] = source.origin if source and source.name != default.network else None
        field = "backbone_changes" if own_network else "recipe"
        update[field] = _changes(chosen.recipe, chosen.usual)
    else:
        chosen = own_networks.told_of_backbone(name, told(default), method.code)
        update |= {"backbone": None, "pretrained": False, "checkpoint": None}
        update |= {"frozen": False, "class_order": ()}

    recipe = chosen.recipe
    if issubclass(cls, NetworkMethod):
        recipe = (usual := told(chosen.recipe).recipe()).changed(**request.recipe)
        if chosen.recipe.is_fixed and not recipe.epochs:
            raise UsageError(
                f"{name} would not be trained, as its recipe has 0 epochs, like this backbone's. "
                f"Set {name}.recipe.epochs, or override `recipe`."
            )
        update["recipe"] = _changes(recipe, usual)
        trained = {key: value for key, value in values.items() if key not in cls.detector_params}
        own = _training(known, recipe)
        # With its code: an edited loss must never meet the network that the old one trained.
        own["method"] = [name, cls.version, method.code, request.preset, trained]
        own |= {"backbone": shared} if shared else {}
        own |= {"auxiliary": outliers.part.digest} if outliers else {}

    spec = Spec(
        method=name,
        version=cls.version,
        code=method.code,
        params=values,
        dataset=data.spec,
        preset=request.preset,
        own_network=own_network,
        recipe=recipe,
        training_version=presets.TRAINING_VERSION,
        seed=request.seed,
        backbone_recipe=chosen.recipe if own and shared else None,
        auxiliary=outliers and outliers.spec,
    )
    request = request.model_copy(update=update)
    return Resolved(method, request, spec, chosen, shared, own, outliers, tuple(needs))


def _training(known: Known, recipe: Recipe) -> dict[str, Any]:
    about: dict[str, Any] = {"train": known.train.digest, "classes": len(known.classes)}
    about |= {"validation": known.validation.digest} if known.validation else {}
    return about | {"recipe": recipe.model_dump(mode="json"), "version": presets.TRAINING_VERSION}


def _changes(recipe: Recipe, usual: Recipe) -> dict[str, Any]:
    plain = recipe.model_dump(mode="json")
    return {key: plain[key] for key, value in recipe if value != getattr(usual, key)}


def _outliers(name: str, request: Request, data: OpenedDataset) -> Auxiliary:
    if not request.auxiliary:
        raise UsageError(
            f"{name} learns from outliers that are none of the test sets. Give them with "
            "`--auxiliary NAME_OR_PATH`, as in `--auxiliary tinyimagenet`."
        )
    return auxiliary.opened(request.auxiliary, data)
