"""One run, top to bottom: network, outputs, fit, predict, record."""

import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, partial

import numpy as np

from osr_bench import progress, rows
from osr_bench.backbones import sanity
from osr_bench.backbones.design import GIVEN
from osr_bench.dataset import Part
from osr_bench.method import Inputs, Method, Prediction
from osr_bench.models import cached, fitted_state, guards
from osr_bench.pipeline.context import JobContext
from osr_bench.pipeline.network import CachedNetwork, trained_network
from osr_bench.pipeline.recording import new_record
from osr_bench.results.predictions import Predictions, classes_of
from osr_bench.results.record import Record
from osr_bench.rows import Rows
from osr_bench.training.trainer import reseed

BLOCK_VALUES = 1 << 24  # of the outputs that one call of `predict` gets
LOSS_CHECK_SAMPLES = 32


def run(context: JobContext, unknown: Mapping[str, Part]) -> tuple[Record, Predictions]:
    job, test = context.job, context.data.known.test

    network = trained_network(context)
    state, read_validation = fit(network)
    method = restored(network, state)
    predictions = Predictions(
        y=context.data.labels(test),
        validation=predict(method, network, context.validation, "validation"),
        known=predict(method, network, test, "the test set"),
        unknown={name: predict(method, network, part, name) for name, part in unknown.items()},
        classes=classes_of(unknown),
    )
    record = new_record(network, predictions, unknown, fitted_on_validation=read_validation)
    if "moments" in job.needs and not job.leaves_moments:
        network.moments.discard()

    root = context.workspace.cache
    backbone = job.backbone_recipe, job.design
    cached.save(root, record, state, *backbone, network.key, network.about.digest)
    return record, predictions


def fit(network: CachedNetwork) -> tuple[bytes, bool]:
    """The fitted state as it is stored, and whether the method read the validation samples.

    Test data and unknowns cannot be reached.
    """
    context = network.context
    method = context.new_method(lambda: network.frozen)
    validation = _labelled(network, context.validation, "the validation set")
    watched = guards.Watched(**vars(validation))
    if context.job.design and not context.job.spec.own_network:
        _check_backbone(network, validation)
    if type(method).fit is not Method.fit:  # else the training set need not pass the network
        train = _labelled(network, context.train, "the training set")
        if part := context.auxiliary:
            train = replace(train, outliers=cache(partial(_outliers, network, part)))
        with progress.track("fitting"), context.timing("fit"):
            reseed(context.job.spec.seed)
            method.fit(train, watched)
        del train  # its outputs leave the memory before the state is copied
    state = fitted_state.encode(method)
    if fitted_state.may_lose(method):
        few = slice(LOSS_CHECK_SAMPLES)
        some = {name: values[few] for name, values in validation.outputs.items()}
        inputs = guards.inputs_of(some, _samples(network, context.validation, few))
        if fault := fitted_state.loss_in(method, restored(network, state), inputs):
            warnings.warn(fault, stacklevel=1)
    return state, watched.was_read


def _outliers(network: CachedNetwork, part: Part) -> Inputs:
    outputs = network.outputs(part, "the auxiliary outliers")
    return guards.inputs_of(outputs, _samples(network, part, slice(None)))


def _labelled(network: CachedNetwork, part: Part, name: str) -> Inputs:
    y = network.context.data.labels(part)
    return guards.inputs_of(network.outputs(part, name), _samples(network, part, slice(None)), y)


def _samples(network: CachedNetwork, part: Part, block: slice) -> Callable[[], Rows] | None:
    if network.context.job.spec.recipe.network == GIVEN:
        return None
    return part.rows if block == slice(None) else lambda: part.rows().take(block)


def _check_backbone(network: CachedNetwork, validation: Inputs) -> None:
    spec, logits = network.context.job.spec, validation.logits
    sanity.refuse_probabilities(logits)
    as_it_is = spec.recipe.is_fixed and not spec.recipe.frozen
    classes, order = spec.dataset.classes, spec.recipe.class_order
    doubts = list(sanity.doubts(logits, validation.y, classes, order, fixed=as_it_is))
    if spec.recipe.probe_first:
        before = network.about.probe["probe_validation_accuracy"]
        if (after := (logits.argmax(axis=1) == validation.y).mean()) < before - 0.01:
            doubts.append(
                f"Fine-tuning lowered the validation accuracy from the probe's {before:.3f} to "
                f"{after:.3f}. Use --frozen, or a lower backbone.lr."
            )
    for doubt in doubts:
        warnings.warn(doubt, stacklevel=1)


def restored(network: CachedNetwork, state: bytes) -> Method:
    """Predictions always come from a restored copy, so they are what `predict` will give."""
    method = network.context.new_method(lambda: network.frozen)
    fitted_state.load(method, state)
    return method


def predict(method: Method, network: CachedNetwork, part: Part, name: str) -> Prediction:
    """A large set goes in blocks, as no prediction depends on the other samples."""
    context, outputs = network.context, network.outputs(part, name)
    count, width = len(outputs["logits"]), sum(values[0].size for values in outputs.values())
    sample = math.prod(context.data.known.shape)
    size = max(min(BLOCK_VALUES // width, rows.RESIDENT_BYTES // sample), 1)
    found = []
    with progress.track(f"predicting {name}"), context.timing("predict"):
        reseed(context.job.spec.seed)
        for start in range(0, count, size):
            block = slice(start, start + size) if size < count else slice(None)
            some = {key: values[block] for key, values in outputs.items()}
            inputs = guards.inputs_of(some, _samples(network, part, block))
            found.append(vars(guards.checked_prediction(method, inputs)))
    given = [key for key, values in found[0].items() if values is not None]
    return Prediction(**{key: np.concatenate([one[key] for one in found]) for key in given})
