"""Resolve one request into the content that identifies its run."""

from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from osr_bench import live, registry, source_code
from osr_bench.backbones.design import GIVEN
from osr_bench.backbones.sources import BackboneSource
from osr_bench.data.opened import OpenedDataset
from osr_bench.errors import UsageError
from osr_bench.files import digest_of
from osr_bench.method import Method, NetworkMethod, Task
from osr_bench.planning import backbones, designs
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
    training: dict[str, Any]  # what the trained network depends on, apart from the seed

    def network_key(self, seed: int) -> str:
        recipe = self.spec.recipe
        return digest_of([self.training, None if recipe.version and recipe.is_fixed else seed])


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
    training: dict[str, Any] = {"train": known.train.digest, "classes": len(known.classes)}
    training |= {"validation": known.validation.digest} if known.validation else {}
    update: dict[str, Any] = {"method": method.plugin.origin, "data": data.request}
    if issubclass(cls, NetworkMethod):
        usual = cls(params, Task(len(known.classes), known.shape, request.preset, default)).recipe()
        chosen, recipe = backbones.Chosen(default, default), usual.changed(**request.recipe)
        trained = {key: value for key, value in values.items() if key not in cls.detector_params}
        # With its code: an edited loss must never meet the network that the old one trained.
        training["method"] = [name, cls.version, method.source_hash, request.preset, trained]
        update |= {"backbone": None, "pretrained": False, "checkpoint": None}
        update |= {"frozen": False, "class_order": ()}
    else:
        chosen = backbones.choose(request, source, default, data)
        usual, recipe = chosen.usual, chosen.recipe
        if chosen.design:
            task = Task(len(known.classes), known.shape, request.preset, recipe)
            designs.check_serves(name, cls(params, task), recipe, chosen.design)
        update["backbone"] = source.origin if source and source.name != default.network else None
        if chosen.design and chosen.design.order:
            training["order"] = chosen.design.order
    training |= {"recipe": recipe.key_content(), "version": presets.TRAINING_VERSION}
    update["params"] = {key: value for key, value in values.items() if key in changed}
    update["recipe"] = {
        key: value
        for key, value in recipe.model_dump(mode="json").items()
        if getattr(recipe, key) != getattr(usual, key)
    }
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
    )
    return Resolved(method, request.model_copy(update=update), spec, chosen, training)
