"""From the user's choice of backbone to its recipe, its starting weights and the data it wants."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from osr_bench.backbones import sources
from osr_bench.backbones.design import Design
from osr_bench.backbones.sources import BackboneSource
from osr_bench.core.files import digest_of, file_digest
from osr_bench.data.opened import OpenedDataset, is_own_data
from osr_bench.data.spec import DataRequest
from osr_bench.errors import UsageError
from osr_bench.method import Task
from osr_bench.planning import backbone_trials, class_order, designs
from osr_bench.recipe import Architecture, ImageInput, Recipe, Scaling, Steps, fields_of
from osr_bench.results.spec import Request
from osr_bench.samples.crops import Fit
from osr_bench.samples.outputs import widths
from osr_bench.training import presets

SMALL = 64  # pixels; such images are enlarged to the size of a pretrained network
IMAGENET_CLASSES = 1000


@dataclass(frozen=True)
class Chosen:
    usual: Recipe  # before any `--set`
    recipe: Recipe
    start_file: Path | None = None
    design: Design | None = None
    remarks: tuple[str, ...] = ()  # how the backbone is used, for the user to check


def data_for(request: Request, source: BackboneSource | None) -> DataRequest:
    """A user's files are read as the backbone needs them. No `source` means the default one."""
    given = source is not None and source.is_given
    elsewhere = is_trained_elsewhere(request, source)
    data = request.data.model_copy(update={"trained_elsewhere": elsewhere})
    if not is_own_data(data.reference):
        if given:
            raise UsageError(
                f"`--backbone given` needs your files of logits in --dataset, not {data.reference}."
            )
        return data
    if source is None or given:
        return data.model_copy(update={"logits": "given" if given else "refused"})
    if source.is_built_in and not request.checkpoint:
        return data
    data = data.model_copy(update={"as_is": _has_weights(request, source)})
    own, asked = source.preprocessing, Recipe().changed(**request.recipe)
    size = asked.input_size or (own.size if _has_weights(request, source) or own.fixed else None)
    if size is None:
        return data
    fit = Fit(
        size=size,
        crop=asked.crop if "crop" in request.recipe else own.crop,
        stretch=asked.stretch if "stretch" in request.recipe else own.stretch,
        interpolation=asked.interpolation or own.interpolation,
        flexible=request.pretrained and not (own.fixed or asked.input_size),
    )
    return data.model_copy(update={"fit": fit})


def is_trained_elsewhere(request: Request, source: BackboneSource | None) -> bool:
    """Whether the backbone's weights may have been fitted to the data's training samples.

    General-purpose weights from a library are the exception, when we give them a new head. They
    come with no head, or with one for ImageNet's classes.
    """
    if request.checkpoint or (source and (source.is_given or source.is_trained)):
        return True
    if not (request.pretrained and source):
        return False
    published = source.published
    keeps_its_head = not request.frozen and request.recipe.get("epochs") == 0
    return keeps_its_head or published.path is None or 0 < published.n_classes < IMAGENET_CLASSES


def choose(
    request: Request, source: BackboneSource | None, default: Recipe, data: OpenedDataset
) -> Chosen:
    source = source or sources.find(default.network)
    _check_request(request, source, data)
    usual = presets.with_network(default, source.name)

    config, start_file = _config_and_file(request, source, data)
    usual = _in_its_use(usual, request, source, data)
    usual = usual.changed(version=source.backbone.version, code=source.digest(config))
    usual = usual.changed(**_preprocessing(request, source, data))
    task = Task.of(data.known, request.preset, usual)
    weights, head_is_trained = _weights(request, source, task, start_file)
    order = request.class_order or _published_order(request, source, data, usual)
    usual = usual.changed(weights=weights, class_order=class_order.named(order, data.known.classes))
    recipe = usual.changed(**request.recipe)
    _check_trained(recipe, source, head_is_trained)
    _check_settings(usual, recipe, source, data)
    design, remarks = designs.of(source, config, recipe, data, start_file)
    if design.anatomy is None:
        return Chosen(usual, recipe, start_file, design)
    is_given = not {"mean", "std"}.isdisjoint(request.recipe)
    if warning := backbone_trials.of(
        recipe, design, start_file, data, normalisation_is_given=is_given
    ):
        remarks = (*remarks, f"warning: {warning}")
    return Chosen(usual, recipe, start_file, design, remarks)


def start_digest(path: Path) -> str:
    if path.is_dir() and (files := sorted(path.glob("*.safetensors"))):
        return digest_of([start_digest(file) for file in files])
    if not path.is_file():
        raise UsageError(f"There is no checkpoint {path}.")
    return _digest(path, path.stat().st_size, path.stat().st_ctime_ns)


@cache
def _digest(path: Path, size: int, changed: int) -> str:
    return file_digest(path)[:24]


def _has_weights(request: Request, source: BackboneSource) -> bool:
    return bool(request.pretrained or request.checkpoint or source.is_trained)


def _check_request(request: Request, source: BackboneSource, data: OpenedDataset) -> None:
    given, shape, is_image = source.is_given, data.known.shape, data.known.kind.is_image
    if request.pretrained and request.checkpoint:
        raise UsageError("Give --pretrained or --checkpoint, not both.")
    if given and _has_weights(request, source):
        raise UsageError("`--backbone given` runs no network, so it takes no weights.")
    if not (given or _has_weights(request, source)):
        for flag, used in (("--frozen", request.frozen), ("--class-order", request.class_order)):
            if used:
                raise UsageError(
                    f"{flag} needs a trained network: add --pretrained or --checkpoint."
                )
    if request.checkpoint and Path(request.checkpoint).is_dir():
        raise UsageError(
            f"{request.checkpoint} is a folder. Name the file of weights in it, or give a model "
            "of transformers as `--backbone hf:./FOLDER --pretrained`."
        )
    tuned = request.pretrained or request.frozen or request.recipe.get("epochs")
    if data.request.holdout and (given or _has_weights(request, source)) and not tuned:
        raise UsageError(
            "Holding out classes hides them from the backbone, and this one has already learnt "
            "them. --frozen fits a new head without them, on features that still know them."
        )
    family = source.origin.partition(":")[0]
    for name in ("average", "embedding"):
        if getattr(Recipe().changed(**request.recipe), name) and family not in (
            "airnet",
            "convnet",
        ):
            raise UsageError(f"backbone.{name} has no effect on this network. Leave it out.")
    of_images = family in ("timm", "torchvision", "hf", *presets.WIDTHS) and family != "mlp"
    if (of_images and not is_image) or (family == "mlp" and is_image):
        raise UsageError(f"The backbone {source.name} does not take samples of shape {shape}.")


def _config_and_file(
    request: Request, source: BackboneSource, data: OpenedDataset
) -> tuple[dict[str, Any], Path | None]:
    if source.is_given:
        head = data.own.head_file if data.own else None
        return {**widths(data.known.features), "head": head is not None}, head
    if request.pretrained:
        return source.config, source.published.path
    return source.config, Path(request.checkpoint) if request.checkpoint else None


def _in_its_use(
    recipe: Recipe, request: Request, source: BackboneSource, data: OpenedDataset
) -> Recipe:
    """Published weights are fine-tuned, and any others are used as they are, unless asked."""
    if not source.is_given and not _has_weights(request, source):
        return recipe
    recipe = recipe.changed(pretrained=request.pretrained, mirror_average=False)
    if request.frozen:
        return recipe.changed(epochs=0, frozen=True)
    tuned = presets.fine_tuning(recipe, request.preset, data.known)
    epochs = tuned.epochs if request.pretrained else 0
    if recipe.changed(epochs=request.recipe.get("epochs", epochs)).epochs:
        return tuned.changed(epochs=epochs)
    return recipe.changed(epochs=epochs, float32=True)


def _preprocessing(request: Request, source: BackboneSource, data: OpenedDataset) -> dict[str, Any]:
    if not data.known.kind.is_image:
        return {}
    if source.is_built_in and not _has_weights(request, source):
        # It takes images as they are stored. Under `input_size`, shrinking them would save nothing.
        return {"scales": (1.0,)} if request.recipe.get("input_size") else {}
    own, known, size = source.preprocessing, data.known, None
    if known.fit and known.fit.size > SMALL and not (own.fixed and own.size != known.fit.size):
        how = known.fit.model_dump(include=fields_of(Scaling))
        if not request.recipe.get("input_size"):  # the benchmark has cut them for the network
            own, size = replace(own, **how), known.fit.size
    elif data.own and data.own.fitted and not request.recipe.get("input_size"):
        size = known.shape[0]
    elif request.pretrained or own.fixed:
        size = own.size
    if (request.checkpoint or source.is_trained) and not (own.mean or own.std):
        own = replace(own, mean=known.mean, std=known.std)
    values: dict[str, Any] = {"mean": own.mean, "std": own.std, "input_size": size}
    if size or request.recipe.get("input_size"):
        values |= {"crop": own.crop, "stretch": own.stretch, "interpolation": own.interpolation}
    return values


def _weights(
    request: Request, source: BackboneSource, task: Task, start_file: Path | None
) -> tuple[str | None, bool]:
    """The digest of the starting weights, and whether they include a head for these classes."""
    if start_file:
        fits = not request.pretrained or source.published.n_classes == task.n_classes
        return start_digest(start_file), fits
    if request.pretrained or source.is_trained:
        return designs.own_weights(source, task)
    return None, source.is_given


def _published_order(
    request: Request, source: BackboneSource, data: OpenedDataset, usual: Recipe
) -> tuple[str, ...]:
    names = source.published.classes if request.pretrained and usual.float32 else ()
    return names if sorted(names) == sorted(data.known.classes) else ()


def _check_trained(recipe: Recipe, source: BackboneSource, head_is_trained: bool) -> None:
    if not (recipe.epochs or recipe.frozen or head_is_trained):
        raise UsageError(
            f"With backbone.epochs=0, {source.name} has no trained head for these classes. "
            + ("Add --frozen to fit one." if recipe.weights else "Give its weights: --checkpoint.")
        )


def _check_settings(
    usual: Recipe, recipe: Recipe, source: BackboneSource, data: OpenedDataset
) -> None:
    """A setting is honoured or refused, never ignored."""
    if recipe.epochs and (recipe.frozen or source.is_given):
        raise UsageError("A frozen or given backbone is not trained, so backbone.epochs must be 0.")
    unused = {}
    if not recipe.epochs:
        unused["as nothing is trained"] = fields_of(Steps)
    if not data.known.kind.is_image:
        unused["as the samples are vectors"] = fields_of(ImageInput) | {"layers"}
    if not recipe.input_size:
        unused["without backbone.input_size"] = fields_of(Scaling)
    if not source.is_built_in:
        unused["on this network"] = fields_of(Architecture)
    if not recipe.weights:
        unused["without --checkpoint"] = {"entry"}
    for reason, names in unused.items():
        if name := next(
            (n for n in sorted(names) if getattr(recipe, n) != getattr(usual, n)), None
        ):
            raise UsageError(f"backbone.{name} has no effect {reason}. Leave it out.")
    if recipe.class_order and recipe.probed:
        raise UsageError("--class-order has no effect, as a new head is fitted. Leave it out.")
    if {len(recipe.mean), len(recipe.std)} - {0, 1, 3}:
        raise UsageError(
            "backbone.mean and backbone.std take one value, or one for each of R, G, B."
        )
    if max(recipe.mean, default=0) > 1:
        raise UsageError("backbone.mean applies to values from 0 to 1. Divide it and std by 255.")
    if data.own and data.own.shrunk_from and recipe.is_fixed and recipe.code:
        raise UsageError(
            f"The images of {data.name} are about {data.own.shrunk_from} pixels a side, and "
            f"{source.name} does not say what size it takes. Give it, as in "
            "`--set backbone.input_size=224 --set backbone.crop=0.875`."
        )
