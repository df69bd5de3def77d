"""What a chosen backbone consists of, and whether that serves a method. The cache remembers it."""

from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from osr_bench.backbones.design import GIVEN, NO_HEAD, NO_LAYERS, Anatomy, Design
from osr_bench.backbones.sources import BackboneSource
from osr_bench.core import settings
from osr_bench.core.files import digest_of, publish
from osr_bench.core.schema import Checksummed
from osr_bench.data.opened import OpenedDataset
from osr_bench.errors import Unserved, UsageError, choose, some
from osr_bench.method import Method, Task
from osr_bench.recipe import Recipe
from osr_bench.storage import cache

_SHAPING = {
    *("network", "widths", "version", "code", "pretrained", "weights", "entry", "input_size"),
    *("mean", "std", "frozen", "probe_first", "head", "layers"),
}


class _Inspected(Checksummed):
    label: str
    anatomy: Anatomy
    note: str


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
    task = Task(len(classes), data.known.shape, "fast", recipe)
    found = _inspected(source, task, design, start_file)
    anatomy = found.anatomy
    if source.name == GIVEN and not (config["logits"] or recipe.frozen):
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
    if headless and recipe.probed and source.name != GIVEN:
        raise UsageError(
            f"The head of {source.name} cannot be found, so a probe would see its logits alone. "
            "Name that submodule with `--set backbone.head=NAME`."
        )
    remarks = _summary(recipe, anatomy, data), found.note
    return design.model_copy(update={"anatomy": anatomy}), tuple(filter(None, remarks))


def own_weights(source: BackboneSource, task: Task) -> tuple[str, bool]:
    from osr_bench.backbones import inspection

    if task.n_classes not in source.own_weights:
        source.own_weights[task.n_classes] = inspection.own_weights(source, task)
    return source.own_weights[task.n_classes]


def check_serves(name: str, method: Method, recipe: Recipe, design: Design) -> None:
    images, given = len(method.task.shape) == 3, recipe.network == GIVEN
    anatomy = design.anatomy
    lacks = {
        "embeddings": not anatomy.width
        and "no embeddings" + " that can be found (see backbone.head)" * (not given),
        "head": not (anatomy.linear or recipe.probed)
        and ("no head_weight and head_bias in its files" if given else NO_HEAD),
        "layers": not (anatomy.layers and images) and (NO_LAYERS if images else "no images"),
        "samples": given and "only outputs",
        "auxiliary": False,
    }
    lacks["moments"] = lacks["layers"]
    for need in method.needs:
        if lack := lacks[choose(f"need of {name}", need, lacks)]:
            part = "layers" if need == "moments" else need
            reason = f"{name} needs the backbone's {part}, but {recipe.network} has {lack}."
            raise Unserved(name, reason)


def _inspected(
    source: BackboneSource, task: Task, design: Design, start_file: Path | None
) -> _Inspected:
    recipe = task.backbone
    shaping = recipe.model_dump(mode="json", include=_SHAPING), bool(recipe.epochs)
    key = digest_of(["anatomy", shaping, task.shape, task.n_classes, _library_versions()])
    path = cache.network_folder(settings.cache_dir(), key) / "anatomy.json"
    with suppress(OSError, ValueError):
        found = _Inspected.model_validate_json(path.read_bytes())
        cache.note_use(path.parent)
        return found
    from osr_bench.backbones import inspection

    anatomy, note = inspection.inspect(source, task, design, start_file)
    found = _Inspected(label=f"the parts of {source.name}", anatomy=anatomy, note=note)
    publish(path, found.to_json())
    return found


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
    if len(shape) == 3:
        side = recipe.input_size
        size = f"{side}×{side} ({recipe.interpolation}, crop {recipe.crop:g})" if side else None
        values = f"mean {list(recipe.mean or [0])}, std {list(recipe.std or [1])}"
        built_in = bool(recipe.widths)  # it measures its own
        plain = "" if built_in else ", in [0, 1] and not normalised"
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
