"""What a chosen backbone consists of, and whether that serves a method. The cache remembers it."""

from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from osr_bench.backbones.design import NO_HEAD, NO_LAYERS, Anatomy, Design
from osr_bench.backbones.sources import BackboneSource
from osr_bench.core import settings
from osr_bench.data.opened import OpenedDataset
from osr_bench.errors import Unserved, UsageError, choose, some
from osr_bench.method import Method, Task
from osr_bench.recipe import Architecture, Identity, NamedParts, Recipe, fields_of
from osr_bench.samples.kind import SampleKind
from osr_bench.storage.cache_entry import CacheEntry

_NEEDS = "logits", "embeddings", "head", "layers", "moments", "samples", "auxiliary"
_SHAPING = fields_of(Identity, Architecture, NamedParts) | {
    "input_size",
    "mean",
    "std",
    "probe_first",
}


def of(
    source: BackboneSource,
    config: dict[str, Any],
    recipe: Recipe,
    data: OpenedDataset,
    start_file: Path | None,
) -> tuple[Design, tuple[str, ...]]:
    """The design, and remarks on it for the user."""
    classes = data.known.classes
    order = tuple(map(recipe.class_order.index, classes)) if recipe.class_order else ()
    design = Design(origin=source.origin, config=config, order=order)
    if source.is_built_in and not (start_file or recipe.head or recipe.layers):
        return design, ()  # its parts are known, so planning need not import torch
    has_samples = data.known.kind.has_samples
    anatomy, note = _inspected(source, Task.of(data.known, "fast", recipe), design, start_file)
    if not has_samples and not (config["logits"] or recipe.frozen):
        raise UsageError(
            f"{data.name} holds no logits. Add --frozen to fit a head on its embeddings."
        )
    if anatomy.outputs != len(classes) and not recipe.probed:
        raise UsageError(
            f"The backbone {source.name} gives {anatomy.outputs} logits, but {data.name} has "
            f"{len(classes)} known classes: {some(classes)}. "
            + (
                "Hold out any other class with --unknown, or fit a new head with --frozen."
                if recipe.is_fixed
                else "Give its class or function an argument `num_classes`."
            )
        )
    headless = not anatomy.heads and anatomy.width == anatomy.outputs == len(classes)
    if headless and recipe.probed and has_samples:
        raise UsageError(
            f"The head of {source.name} cannot be found, so a probe would see its logits alone. "
            "Name that submodule with `--set backbone.head=NAME`."
        )
    remarks = _summary(recipe, anatomy, data), note
    return design.model_copy(update={"anatomy": anatomy}), tuple(filter(None, remarks))


def own_weights(source: BackboneSource, task: Task) -> tuple[str, bool]:
    from osr_bench.backbones import inspection

    if task.n_classes not in source.own_weights:
        source.own_weights[task.n_classes] = inspection.own_weights(source, task)
    return source.own_weights[task.n_classes]


def check_serves(name: str, method: Method, recipe: Recipe, design: Design) -> None:
    """Refuse a method that needs more than the backbone gives."""
    lacks = _lacks(method.task.kind, recipe, design.anatomy) if design.anatomy else {}
    for need in method.needs:
        need = choose(f"need of {name}", need, _NEEDS)
        part = "layers" if need == "moments" else need
        if part in lacks:
            reason = f"{name} needs the backbone's {part}, but {recipe.network} has {lacks[part]}."
            raise Unserved(name, reason)


def _lacks(kind: SampleKind, recipe: Recipe, anatomy: Anatomy) -> dict[str, str]:
    """Return what the backbone has in place of each part that it lacks."""
    lacks = {}
    if not anatomy.width:
        hint = " that can be found (see backbone.head)" if kind.has_samples else ""
        lacks["embeddings"] = f"no embeddings{hint}"
    if not (anatomy.linear or recipe.probed):
        in_files = "no head_weight and head_bias in its files"
        lacks["head"] = NO_HEAD if kind.has_samples else in_files
    if not anatomy.layers:
        lacks["layers"] = NO_LAYERS if kind.is_image else "no images"
    if not kind.has_samples:
        lacks["samples"] = "only outputs"
    return lacks


def _inspected(
    source: BackboneSource, task: Task, design: Design, start_file: Path | None
) -> tuple[Anatomy, str]:
    """Return the backbone's anatomy, and a note on any choice that was made in its checkpoint."""

    def inspect() -> dict[str, Any]:
        from osr_bench.backbones import inspection

        anatomy, note = inspection.inspect(source, task, design, start_file)
        return {"label": f"the parts of {source.name}", "anatomy": anatomy, "note": note}

    recipe = task.backbone
    shaping = recipe.model_dump(mode="json", include=_SHAPING), bool(recipe.epochs)
    identity = ["anatomy", shaping, task.shape, task.n_classes, _library_versions()]
    notes = CacheEntry.notes_on_network(settings.cache_dir(), identity, inspect)
    return Anatomy.model_validate(notes["anatomy"]), notes["note"]


def _library_versions() -> list[str]:
    found = []
    for name in ("osr-bench", "timm", "torchvision", "transformers"):
        with suppress(PackageNotFoundError):
            found.append(version(name))
    return found


def _summary(recipe: Recipe, anatomy: Anatomy, data: OpenedDataset) -> str:
    shape, classes = data.known.shape, recipe.class_order or data.known.classes
    use = "fine-tuned" if recipe.weights else "trained from scratch"
    use = "frozen" if recipe.frozen else "as it is" if recipe.is_fixed else use
    facts = []
    if data.known.kind.is_image:
        side = recipe.input_size
        size = f"{side}×{side} ({recipe.interpolation}, crop {recipe.crop:g})" if side else None
        values = f"mean {list(recipe.mean or [0])}, std {list(recipe.std or [1])}"
        # A built-in network measures its own normalisation.
        plain = "" if recipe.is_built_in else ", in [0, 1] and not normalised"
        facts.append(
            f"images of {size or f'{shape[0]}×{shape[1]}'}"
            + (f", {values}" if recipe.mean or recipe.std else plain)
        )
    if recipe.is_fixed and not recipe.frozen:
        facts.append(f"logits for {some(classes)}")
    if anatomy.width:
        into = f" into {' and '.join(anatomy.heads)}" if anatomy.heads else ""
        facts.append(f"embeddings of {anatomy.width}{into}")
    if names := list(anatomy.layers):
        facts.append(f"{len(names)} inner layers, {names[0]} to {names[-1]}")
    return f"Backbone {recipe.network}, {use}: {'; '.join(facts)}."
