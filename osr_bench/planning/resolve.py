"""Resolve one request into the content that identifies its run."""

from dataclasses import dataclass, replace
from typing import Any

from pydantic import BaseModel

from osr_bench import live, registry, source_code
from osr_bench.backbones.design import GIVEN
from osr_bench.backbones.sources import BackboneSource
from osr_bench.data import auxiliary
from osr_bench.data.auxiliary import Auxiliary
from osr_bench.data.opened import OpenedDataset
from osr_bench.errors import UsageError
from osr_bench.files import digest_of
from osr_bench.method import Method, NetworkMethod, Task
from osr_bench.planning import backbones, designs, own_networks
from osr_bench.planning.grids import uses_backbone
from osr_bench.recipe import Recipe
from osr_bench.results.spec import Request, Spec
from osr_bench.schema import changed_fields, parse
from osr_bench.training import presets


@dataclass(frozen=True)
class LoadedMethod:
    """A method with the hashes of its code, which are taken once for a whole grid."""

    plugin: registry.Plugin[Method]
    source_hash: str
    own_hash: str

    @classmethod
    def of(cls, plugin: registry.Plugin[Method]) -> "LoadedMethod":
        return cls(plugin, source_code.full_hash(plugin.cls), source_code.own_hash(plugin.cls))

    @property
    def is_loose(self) -> bool:
        """In a file or a notebook, where nobody gives it versions."""
        origin = self.plugin.origin
        return bool(registry.split_file_reference(origin) or live.name_in(origin))


@dataclass(frozen=True)
class Resolved:
    method: LoadedMethod
    request: Request  # with only those settings that differ from the defaults
    spec: Spec
    backbone: backbones.Chosen
    # What each network that it uses depends on, apart from the seed.
    shared: dict[str, Any] | None
    own: dict[str, Any] | None
    outliers: Auxiliary | None

    def network_key(self, seed: int) -> str:
        return digest_of([self.own, seed]) if self.own else self.backbone_key(seed)

    def backbone_key(self, seed: int) -> str:
        recipe = self.backbone.recipe
        return digest_of([self.shared, None if recipe.version and recipe.is_fixed else seed])


def parse_params(plugin: registry.Plugin[Method], values: dict[str, Any]) -> BaseModel:
    return parse(plugin.cls.Params, values, f"parameter of {plugin.name}")


def resolve(
    method: LoadedMethod, request: Request, data: OpenedDataset, source: BackboneSource | None
) -> Resolved:
    """`source` is the backbone that the user chose, if any."""
    name, cls, known = method.plugin.name, method.plugin.cls, data.known
    own_network = issubclass(cls, NetworkMethod)
    if source and source.name == GIVEN and (own_network or cls.images_only):
        raise UsageError(f"{name} needs the samples, and given outputs have none. Leave it out.")
    if cls.images_only and len(known.shape) != 3:
        raise UsageError(f"{name} works on images only, and {data.name} holds vectors.")
    params = parse_params(method.plugin, request.params)
    changed = changed_fields(params)
    values = {
        key: value
        for key, value in params.model_dump(mode="json").items()
        if key in changed or key not in cls.later_params
    }
    default = presets.default_recipe(request.preset, known)
    instance = cls(params, Task(len(known.classes), known.shape, request.preset, default))
    outliers = _outliers(name, instance, request, data)
    update: dict[str, Any] = {"method": method.plugin.origin, "data": data.request}
    update["params"] = {key: value for key, value in values.items() if key in changed}
    update["auxiliary"] = outliers and outliers.reference

    training: dict[str, Any] = {"train": known.train.digest, "classes": len(known.classes)}
    training |= {"validation": known.validation.digest} if known.validation else {}
    training |= {"version": presets.TRAINING_VERSION}
    chosen, shared = backbones.Chosen(default, default), None
    if uses_backbone(cls):
        chosen = backbones.choose(
            request.of_backbone() if own_network else request, source, default, data
        )
        instance = cls(params, replace(instance.task, backbone=chosen.recipe))
        shared = training | {"recipe": chosen.recipe.key_content()}
        if chosen.design:
            designs.check_serves(name, instance, chosen.recipe, chosen.design)
            shared |= {"order": chosen.design.order} if chosen.design.order else {}
        update["backbone"] = source.origin if source and source.name != default.network else None
        update["backbone_recipe" if own_network else "recipe"] = _changes(
            chosen.recipe, chosen.usual
        )
    else:
        update |= {"backbone": None, "pretrained": False, "checkpoint": None}
        update |= {"frozen": False, "class_order": ()}

    recipe, own = chosen.recipe, None
    if isinstance(instance, NetworkMethod):
        if not instance.starts_from_backbone:
            chosen = own_networks.told_of_backbone(name, instance, method.source_hash)
            instance = type(instance)(params, replace(instance.task, backbone=chosen.recipe))
        recipe = (usual := instance.recipe()).changed(**request.recipe)
        if instance.starts_from_backbone and chosen.recipe.is_fixed and not recipe.epochs:
            raise UsageError(
                f"{name} would not be trained, as its recipe has this backbone's 0 epochs. Set "
                f"{name}.recipe.epochs, or override `recipe`."
            )
        update["recipe"] = _changes(recipe, usual)
        trained = {k: value for k, value in values.items() if k not in instance.detector_params}
        # With its code: an edited loss must never meet the network that the old one trained.
        about = [name, cls.version, method.source_hash, request.preset, trained]
        own = training | {"method": about, "recipe": recipe.key_content()}
        own |= {"backbone": shared} if shared else {}
        own |= {"auxiliary": outliers.part.digest} if outliers else {}

    spec = Spec(
        method=name,
        version=cls.version,
        code=method.own_hash if method.is_loose else None,
        params=values,
        dataset=data.spec,
        preset=request.preset,
        own_network=own_network,
        recipe=recipe,
        training_version=presets.TRAINING_VERSION,
        seed=request.seed,
        backbone=chosen.recipe if own and shared else None,
        auxiliary=outliers and outliers.spec,
    )
    return Resolved(method, request.model_copy(update=update), spec, chosen, shared, own, outliers)


def _changes(recipe: Recipe, usual: Recipe) -> dict[str, Any]:
    plain = recipe.model_dump(mode="json")
    return {key: plain[key] for key, value in recipe if value != getattr(usual, key)}


def _outliers(name: str, method: Method, request: Request, data: OpenedDataset) -> Auxiliary | None:
    if "auxiliary" not in method.needs:
        return None
    if not request.auxiliary:
        raise UsageError(
            f"{name} learns from outliers that are none of the test sets. Give them with "
            "`--auxiliary NAME_OR_PATH`, as in `--auxiliary tinyimagenet`."
        )
    return auxiliary.opened(request.auxiliary, data)
