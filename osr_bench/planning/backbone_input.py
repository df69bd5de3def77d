"""Decide how samples reach a backbone: how files are read, and how images are preprocessed."""

from dataclasses import replace
from typing import Any

from osr_bench.backbone import Preprocessing
from osr_bench.backbones.sources import BackboneSource
from osr_bench.data.opened import OpenedDataset, is_own_data
from osr_bench.data.spec import DataRequest
from osr_bench.errors import UsageError
from osr_bench.planning.starting_weights import has_weights, is_trained_elsewhere
from osr_bench.recipe import Recipe, Scaling, fields_of
from osr_bench.results.spec import Request
from osr_bench.samples.crops import Fit

SMALL = 64  # pixels; images up to this side are enlarged to the size of a pretrained network


def data_request(request: Request, source: BackboneSource | None) -> DataRequest:
    """Return the request for data that reads a user's files as the backbone needs them.

    A `source` of None means the default backbone.
    """
    outputs_are_given = source is not None and source.is_given
    trained_elsewhere = is_trained_elsewhere(request, source)
    data = request.data.model_copy(update={"trained_elsewhere": trained_elsewhere})
    if not is_own_data(data.reference):
        if outputs_are_given:
            raise UsageError(
                f"`--backbone given` needs your files of logits in --dataset, not {data.reference}."
            )
        return data
    if source is None:
        return data.model_copy(update={"logits": "refused"})
    if outputs_are_given:
        return data.model_copy(update={"logits": "given"})
    if source.is_built_in and not request.checkpoint:
        return data
    data = data.model_copy(
        update={"as_is": has_weights(request, source), "zero_shot": request.zero_shot}
    )
    if fit := _fit_for_user_images(request, source):
        return data.model_copy(update={"fit": fit})
    return data


def _fit_for_user_images(request: Request, source: BackboneSource) -> Fit | None:
    """Return how a user's images are cut for the backbone, or None if it needs no fixed size."""
    expected = source.preprocessing
    requested = Recipe().changed(**request.recipe)
    size = requested.input_size
    if size is None and (has_weights(request, source) or expected.fixed):
        size = expected.size
    if size is None:
        return None
    return Fit(
        size=size,
        crop=requested.crop if "crop" in request.recipe else expected.crop,
        stretch=requested.stretch if "stretch" in request.recipe else expected.stretch,
        interpolation=requested.interpolation or expected.interpolation,
        flexible=request.pretrained and not (expected.fixed or requested.input_size),
    )


def preprocessing_fields(
    request: Request, source: BackboneSource, data: OpenedDataset
) -> dict[str, Any]:
    """Return the fields of the backbone's recipe that say how its images are prepared."""
    if not data.known.kind.is_image:
        return {}
    user_sets_size = bool(request.recipe.get("input_size"))
    if source.is_built_in and not has_weights(request, source):
        # The network takes images as they are stored. Under `input_size`, shrinking them in the
        # early epochs would save nothing.
        return {"scales": (1.0,)} if user_sets_size else {}
    size, steps = _size_and_scaling(request, source, data, user_sets_size=user_sets_size)
    if (request.checkpoint or source.is_trained) and not (steps.mean or steps.std):
        steps = replace(steps, mean=data.known.mean, std=data.known.std)
    fields: dict[str, Any] = {"mean": steps.mean, "std": steps.std, "input_size": size}
    if size or user_sets_size:
        fields.update(crop=steps.crop, stretch=steps.stretch, interpolation=steps.interpolation)
    return fields


def _size_and_scaling(
    request: Request, source: BackboneSource, data: OpenedDataset, *, user_sets_size: bool
) -> tuple[int | None, Preprocessing]:
    """Return the default input size, if any, and the preprocessing that goes with that size."""
    expected = source.preprocessing
    if user_sets_size and expected.unmatched_scaling:
        return None, expected  # Without a default, the record keeps any size that the user chose.
    if fit := _benchmarks_fit(expected, data):
        if user_sets_size:
            return None, expected
        return fit.size, replace(expected, **fit.model_dump(include=fields_of(Scaling)))
    if data.user_data and data.user_data.fitted and not user_sets_size:
        return data.known.shape[0], expected
    if request.pretrained or expected.fixed:
        return expected.size, expected
    return None, expected


def _benchmarks_fit(expected: Preprocessing, data: OpenedDataset) -> Fit | None:
    """Return how the benchmark has cut its images, if the network takes them at that size."""
    fit = data.known.fit
    if fit and fit.size > SMALL and (not expected.fixed or expected.size == fit.size):
        return fit
    return None


def refuse_unmatched_steps(
    request: Request, source: BackboneSource, recipe: Recipe, data: OpenedDataset
) -> None:
    """Refuse to prepare a trained network's images otherwise than its publisher does.

    A step that the user or the benchmark has chosen need not be the publisher's.
    """
    if not (data.known.kind.is_image and has_weights(request, source)):
        return
    expected = source.preprocessing
    refusal = f"osr-bench cannot prepare images as {source.name} expects, because"
    if expected.unmatched_normalisation and not request.recipe.keys() & {"mean", "std"}:
        raise UsageError(
            f"{refusal} {expected.unmatched_normalisation}. Give the normalisation that it was "
            "trained with, as in `--set backbone.mean=0.5 --set backbone.std=0.5`. For values "
            "from 0 to 1, the mean is 0 and the deviation is 1."
        )
    size_is_chosen = (
        request.recipe.get("input_size")
        or request.data.image_size
        or (data.user_data and data.user_data.description.size)
        or _benchmarks_fit(expected, data)
    )
    if expected.unmatched_scaling and recipe.input_size and not size_is_chosen:
        raise UsageError(
            f"{refusal} {expected.unmatched_scaling}. To run it on a square from the centre of "
            f"each image, choose the side, as in `--set backbone.input_size={expected.size}`."
        )
