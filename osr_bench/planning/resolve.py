"""Resolve one request into the content that identifies its run."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from osr_bench import registry, source_code
from osr_bench.backbones import hub
from osr_bench.data.opened import OpenedDataset
from osr_bench.errors import UsageError
from osr_bench.files import digest_of, file_digest
from osr_bench.method import Method, NetworkMethod, Task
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


@dataclass(frozen=True)
class Resolved:
    method: LoadedMethod
    request: Request  # with only those settings that differ from the defaults
    spec: Spec
    backbone_recipe: Recipe
    start_file: Path | None
    training: dict[str, Any]  # what the trained network depends on, apart from the seed

    def network_key(self, seed: int) -> str:
        return digest_of([self.training, seed])


def parse_params(plugin: registry.Plugin[Method], values: dict[str, Any]) -> BaseModel:
    return parse(plugin.cls.Params, values, f"parameter of {plugin.name}")


def resolve(method: LoadedMethod, request: Request, data: OpenedDataset) -> Resolved:
    name, cls, known = method.plugin.name, method.plugin.cls, data.known
    if cls.images_only and len(known.shape) != 3:
        raise UsageError(f"{name} works on images only, and {data.name} holds vectors.")
    params = parse_params(method.plugin, request.params)
    changed = changed_fields(params)
    values = {
        key: value
        for key, value in params.model_dump(mode="json").items()
        if key in changed or key not in cls.later_params
    }
    default, start_file = presets.default_recipe(request.preset, known), None
    training: dict[str, Any] = {"train": known.train.digest, "classes": len(known.classes)}
    update: dict[str, Any] = {"method": method.plugin.origin, "data": data.request}
    if issubclass(cls, NetworkMethod):
        usual = cls(params, Task(len(known.classes), known.shape, request.preset, default)).recipe()
        backbone_recipe, recipe = default, usual.changed(**request.recipe)
        trained = {key: value for key, value in values.items() if key not in cls.detector_params}
        # With its code: an edited loss must never meet the network that the old one trained.
        training["method"] = [name, cls.version, method.source_hash, request.preset, trained]
        update |= {"backbone": None, "pretrained": False, "checkpoint": None}
    else:
        usual, start_file = _backbone(request, default, data)
        backbone_recipe = recipe = usual.changed(**request.recipe)
        update["backbone"] = None if recipe.network == default.network else recipe.network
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
        code=method.own_hash if registry.split_file_reference(method.plugin.origin) else None,
        params=values,
        dataset=data.spec,
        preset=request.preset,
        own_network="method" in training,
        recipe=recipe,
        training_version=presets.TRAINING_VERSION,
        seed=request.seed,
    )
    request = request.model_copy(update=update)
    return Resolved(method, request, spec, backbone_recipe, start_file, training)


def _backbone(request: Request, default: Recipe, data: OpenedDataset) -> tuple[Recipe, Path | None]:
    """The recipe before any `--set`, and the file of the weights to start from."""
    choice = default, request.backbone, data.known.shape, request.pretrained
    name = presets.backbone_recipe(*choice, None).network  # refuses a choice that cannot work
    if name.startswith("timm:"):
        hub.check_name(name.removeprefix("timm:"))
    if request.pretrained and request.checkpoint:
        raise UsageError("Give --pretrained or --checkpoint, not both.")
    path = Path(request.checkpoint) if request.checkpoint else None
    if request.pretrained:
        path = hub.published_file(name.removeprefix("timm:"), offline=data.store.offline)
    return presets.backbone_recipe(*choice, start_digest(path) if path else None), path


def start_digest(path: Path) -> str:
    if not path.is_file():
        raise UsageError(f"There is no checkpoint {path}.")
    return _digest(path, path.stat().st_size, path.stat().st_ctime_ns)


@cache
def _digest(path: Path, size: int, changed: int) -> str:
    return file_digest(path)[:24]
