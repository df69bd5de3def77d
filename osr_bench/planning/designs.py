"""Find the parts of a chosen backbone, and check that they serve a method.

Finding the parts needs torch, so the cache remembers them.
"""

from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from osr_bench.backbones import prompts
from osr_bench.backbones.design import NO_HEAD, NO_LAYERS, Anatomy, Design
from osr_bench.backbones.sources import BackboneSource
from osr_bench.core import settings
from osr_bench.dataset import Known
from osr_bench.errors import Unserved, UsageError, abbreviated_list, choose
from osr_bench.method import Method, Task
from osr_bench.recipe import Architecture, Identity, NamedParts, Recipe, fields_of
from osr_bench.samples.kind import SampleKind
from osr_bench.storage.cache_entry import CacheEntry

_NEEDS = "logits", "embeddings", "head", "layers", "moments", "samples", "auxiliary"
# These fields of a recipe can change what an inspection finds.
_KEY_FIELDS = fields_of(Identity, Architecture, NamedParts) | {
    "input_size",
    "mean",
    "std",
    "probe_first",
}
_KEY_FIELDS -= {"prompts", "class_names"}


def describe(
    source: BackboneSource,
    config: dict[str, Any],
    recipe: Recipe,
    known: Known,
    start_file: Path | None,
) -> tuple[Design, tuple[str, ...]]:
    """Return the backbone's design, and remarks on that design for the user.

    `known` has the shape and the kind in which the backbone gets the samples.
    """
    order: tuple[int, ...] = ()
    if recipe.class_order:
        order = tuple(recipe.class_order.index(name) for name in known.classes)
    design = Design(origin=source.origin, config=config, order=order)
    if source.is_built_in and not (start_file or recipe.head or recipe.layers):
        return design, ()  # Its parts are known, so planning need not import torch.
    anatomy, note = _inspect(source, Task.of(known, "fast", recipe), design, start_file)
    _check_logits(source.name, config, recipe, anatomy, known)
    remarks = [_summary(recipe, anatomy, known)]
    if note:
        remarks.append(note)
    return design.model_copy(update={"anatomy": anatomy}), tuple(remarks)


def _check_logits(
    name: str, config: dict[str, Any], recipe: Recipe, anatomy: Anatomy, known: Known
) -> None:
    """Refuse a backbone that cannot give one logit for each known class."""
    classes, has_samples = known.classes, known.kind.has_samples
    if not has_samples and not (config["logits"] or recipe.frozen):
        raise UsageError("The data holds no logits. Add --frozen to fit a head on its embeddings.")
    if anatomy.outputs != len(classes) and not recipe.probed:
        if recipe.is_fixed:
            remedy = "Hold out any other class with --unknown, or fit a new head with --frozen."
        else:
            remedy = "Give its class or function an argument `num_classes`."
        raise UsageError(
            f"The backbone {name} gives {anatomy.outputs} logits, but the data has "
            f"{len(classes)} known classes: {abbreviated_list(classes)}. {remedy}"
        )
    headless = not anatomy.heads and anatomy.width == anatomy.outputs == len(classes)
    if headless and recipe.probed and has_samples:
        raise UsageError(
            f"The head of {name} cannot be found, so a probe would see its logits alone. "
            "Name that submodule with `--set backbone.head=NAME`."
        )


def trained_weights_digest(source: BackboneSource, task: Task) -> tuple[str, bool]:
    """Return the digest of the weights that a backbone's code loads, and if all are trained."""
    from osr_bench.backbones import inspection

    if task.n_classes not in source.trained_weights_digest:
        source.trained_weights_digest[task.n_classes] = inspection.trained_weights_digest(
            source, task
        )
    return source.trained_weights_digest[task.n_classes]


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


def _inspect(
    source: BackboneSource, task: Task, design: Design, start_file: Path | None
) -> tuple[Anatomy, str]:
    """Return the backbone's anatomy, and a note on any choice that was made in its checkpoint."""

    def inspect() -> dict[str, Any]:
        from osr_bench.backbones import inspection

        anatomy, note = inspection.inspect(source, task, design, start_file)
        return {"label": f"the parts of {source.name}", "anatomy": anatomy, "note": note}

    recipe = task.backbone
    recipe_part = recipe.model_dump(mode="json", include=_KEY_FIELDS), bool(recipe.epochs)
    identity = ["anatomy", recipe_part, task.shape, task.n_classes, _library_versions()]
    notes = CacheEntry.notes_on_network(settings.cache_dir(), identity, inspect)
    return Anatomy.model_validate(notes["anatomy"]), notes["note"]


def _library_versions() -> list[str]:
    versions = []
    for name in ("osr-bench", "timm", "torchvision", "transformers"):
        with suppress(PackageNotFoundError):
            versions.append(version(name))
    return versions


def _summary(recipe: Recipe, anatomy: Anatomy, known: Known) -> str:
    """Return the sentence that tells the user how the backbone is used."""
    facts = []
    if known.kind.is_image:
        facts.append(_describe_images(recipe, known.shape))
    if recipe.has_own_head:
        facts.append(f"logits for {abbreviated_list(recipe.class_order or known.classes)}")
    if recipe.is_zero_shot:
        first_text = prompts.texts_by_class(recipe, known.classes)[0][0]
        facts.append(f"prompts such as {first_text!r} for {known.classes[0]}")
    if anatomy.width:
        into_heads = f" into {' and '.join(anatomy.heads)}" if anatomy.heads else ""
        facts.append(f"embeddings of {anatomy.width}{into_heads}")
    if layers := list(anatomy.layers):
        facts.append(f"{len(layers)} inner layers, {layers[0]} to {layers[-1]}")
    return f"Backbone {recipe.network}, {_describe_training(recipe)}: {'; '.join(facts)}."


def _describe_training(recipe: Recipe) -> str:
    if recipe.frozen:
        return "frozen"
    if recipe.is_zero_shot:
        return "zero-shot"
    if recipe.is_fixed:
        return "as it is"
    return "fine-tuned" if recipe.weights else "trained from scratch"


def _describe_images(recipe: Recipe, shape: tuple[int, ...]) -> str:
    if side := recipe.input_size:
        text = f"images of {side}×{side} ({recipe.interpolation}, crop {recipe.crop:g})"
    else:
        text = f"images of {shape[0]}×{shape[1]}"
    if recipe.mean or recipe.std:
        return f"{text}, mean {list(recipe.mean or [0])}, std {list(recipe.std or [1])}"
    if recipe.is_built_in:  # A built-in network measures its own normalisation.
        return text
    return f"{text}, in [0, 1] and not normalised"
