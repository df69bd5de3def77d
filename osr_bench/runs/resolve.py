"""Resolve one request into the content that identifies its run."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from osr_bench import registry
from osr_bench.dataset import Known
from osr_bench.errors import UsageError
from osr_bench.files import digest_of, file_digest
from osr_bench.method import Method, NetworkMethod, Task
from osr_bench.recipe import Recipe
from osr_bench.runs.problems import Problem
from osr_bench.runs.spec import Request, Spec
from osr_bench.schema import parse
from osr_bench.training import hub, presets


@dataclass(frozen=True)
class Resolved:
    request: Request  # with only those settings that differ from the defaults
    spec: Spec
    backbone: Recipe  # what the method is told of the shared backbone
    weights: Path | None  # to start the backbone from
    source_hash: str
    network: dict[str, Any]  # what the trained network depends on, apart from the seed

    def network_key(self, seed: int) -> str:
        return digest_of([self.network, seed])


def parse_params(entry: registry.Entry[Method], values: dict[str, Any]) -> BaseModel:
    return parse(entry.cls.Params, values, f"parameter of {entry.name}")


def resolve(request: Request, problem: Problem) -> Resolved:
    entry, known = registry.methods.load(request.method), problem.known
    if entry.cls.images_only and len(known.shape) != 3:
        raise UsageError(f"{entry.name} works on images only, and {problem.name} holds vectors.")
    params = parse_params(entry, request.params)
    values = params.model_dump(mode="json")
    source_hash = registry.source_hash(entry.cls)
    code = source_hash if registry.split_file_reference(entry.origin) else None
    backbone, weights = presets.default_recipe(request.preset, known), None
    network: dict[str, Any] = {"train": known.train.digest, "classes": len(known.classes)}
    update: dict[str, Any] = {"method": entry.origin, "data": problem.request}
    if issubclass(entry.cls, NetworkMethod):
        task = Task(len(known.classes), known.shape, request.preset, backbone)
        usual = entry.cls(params, task).recipe()
        recipe = usual.changed(**request.recipe)
        trained = {k: v for k, v in values.items() if k not in entry.cls.detector_params}
        network["method"] = [entry.name, entry.cls.version, code, request.preset, trained]
        update |= {"backbone": None, "pretrained": False, "checkpoint": None}
    else:
        if request.backbone == backbone.network:
            update["backbone"] = None
        usual, weights = _backbone(request, backbone, known, offline=problem.store.offline)
        recipe = backbone = usual.changed(**request.recipe)
    network |= {"recipe": recipe.model_dump(mode="json"), "version": presets.TRAINING_VERSION}
    defaults = {
        k: f.get_default(call_default_factory=True) for k, f in type(params).model_fields.items()
    }
    update["params"] = {k: v for k, v in values.items() if getattr(params, k) != defaults[k]}
    update["recipe"] = {
        k: v for k, v in network["recipe"].items() if getattr(recipe, k) != getattr(usual, k)
    }
    spec = Spec(
        method=entry.name,
        version=entry.cls.version,
        code=code,
        params=values,
        dataset=problem.spec,
        preset=request.preset,
        own_network="method" in network,
        recipe=recipe,
        training_version=presets.TRAINING_VERSION,
        seed=request.seed,
    )
    return Resolved(
        request.model_copy(update=update), spec, backbone, weights, source_hash, network
    )


def _backbone(
    request: Request, recipe: Recipe, known: Known, *, offline: bool
) -> tuple[Recipe, Path | None]:
    name = request.backbone or recipe.network
    recipe = presets.with_network(recipe, name, known.shape, request.pretrained)
    if name.startswith("timm:"):
        hub.check_name(name.removeprefix("timm:"))
    if request.pretrained and request.checkpoint:
        raise UsageError("Give --pretrained or --checkpoint, not both.")
    if request.pretrained:
        path = hub.published_weights(name.removeprefix("timm:"), offline=offline)
        return recipe.changed(pretrained=True, weights=weights_digest(path)), path
    if request.checkpoint:
        path = Path(request.checkpoint)
        return recipe.changed(weights=weights_digest(path), epochs=0), path
    return recipe, None


def weights_digest(path: Path) -> str:
    if not path.is_file():
        raise UsageError(f"There is no checkpoint {path}.")
    return _digest(path, path.stat().st_size, path.stat().st_ctime_ns)


@cache
def _digest(path: Path, size: int, changed: int) -> str:
    return file_digest(path)[:24]
