"""One run, top to bottom: network, outputs, fit, predict, record."""

import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, partial

import numpy as np

from osr_bench.backbones import sanity
from osr_bench.core import progress
from osr_bench.data import split
from osr_bench.dataset import Array, Part
from osr_bench.errors import UsageError
from osr_bench.method import Inputs, Method, Prediction
from osr_bench.models import cached, fitted_state, guards
from osr_bench.pipeline.context import JobContext
from osr_bench.pipeline.network import CachedNetwork, trained_network
from osr_bench.pipeline.recording import new_record
from osr_bench.results.predictions import Predictions, classes_of
from osr_bench.results.record import Record
from osr_bench.samples import rows
from osr_bench.samples.rows import Rows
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
        validation=for_threshold(method, network, halved=read_validation),
        known=predict(method, network, test, "the test set"),
        unknown={name: predict(method, network, part, name) for name, part in unknown.items()},
        classes=classes_of(unknown),
    )
    record = new_record(network, predictions, unknown)
    if "moments" in job.needs and not job.leaves_moments:
        network.moments.discard()

    root = context.workspace.cache
    backbone = job.backbone_recipe, job.design
    cached.save(root, record, state, *backbone, network.key, network.about.digest)
    return record, predictions


def fit(network: CachedNetwork) -> tuple[bytes, bool]:
    """Return the fitted state as it is stored, and whether the method read validation samples.

    The method gets one half of them, so that the other half can still set its threshold. Test data
    and unknowns cannot be reached.
    """
    context = network.context
    method = context.new_method(lambda: network.frozen)
    validation = _labelled(network, context.validation, "the validation set")
    if not context.job.spec.own_network:
        _check_backbone(network, validation)
    for_fit, _ = split.halves(context.validation)
    watched = guards.Watched(**vars(_rows_of(network, validation, for_fit)))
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
        few = _rows_of(network, validation, slice(LOSS_CHECK_SAMPLES))
        inputs = replace(few, y=few.y[:0])
        if fault := fitted_state.loss_in(method, restored(network, state), inputs):
            warnings.warn(fault, stacklevel=1)
    return state, watched.was_read


def for_threshold(method: Method, network: CachedNetwork, *, halved: bool) -> Prediction:
    """Predict the validation samples, or if `halved` those that `fit` could not read."""
    part = network.context.validation
    prediction = predict(method, network, part, "validation")
    if not halved:
        return prediction
    _, unread = split.halves(part)
    if unread.all():
        raise UsageError(
            f"{network.context.job.spec.method} is fitted on validation samples, and its threshold "
            "needs others. The validation part has only one distinct sample or group."
        )
    reject = None if prediction.reject is None else prediction.reject[unread]
    return Prediction(prediction.label[unread], prediction.score[unread], reject)


def _rows_of(network: CachedNetwork, validation: Inputs, rows: Array | slice) -> Inputs:
    outputs = {name: values[rows] for name, values in validation.outputs.items()}
    samples = _samples(network, network.context.validation, rows)
    return guards.inputs_of(outputs, samples, validation.y[rows])


def _outliers(network: CachedNetwork, part: Part) -> Inputs:
    outputs = network.outputs(part, "the auxiliary outliers")
    return guards.inputs_of(outputs, _samples(network, part, slice(None)))


def _labelled(network: CachedNetwork, part: Part, name: str) -> Inputs:
    y = network.context.data.labels(part)
    return guards.inputs_of(network.outputs(part, name), _samples(network, part, slice(None)), y)


def _samples(network: CachedNetwork, part: Part, block: Array | slice) -> Callable[[], Rows] | None:
    if not network.context.data.known.kind.has_samples:
        return None
    is_whole = isinstance(block, slice) and block == slice(None)
    return part.rows if is_whole else lambda: part.rows().take(block)


def _check_backbone(network: CachedNetwork, validation: Inputs) -> None:
    spec, logits = network.context.job.spec, validation.logits
    sanity.refuse_probabilities(logits)
    as_it_is = spec.recipe.is_fixed and not spec.recipe.frozen
    doubts = list(sanity.doubts(logits, validation.y, fixed=as_it_is))
    if (probe := network.about.probe).get("kept") == "probe":
        doubts.append(
            "The network was kept as it was before fine-tuning, with its probe. Fine-tuning "
            f"lowered the validation accuracy from {probe['probe_validation_accuracy']:.3f} to "
            f"{probe['fine_tuned_validation_accuracy']:.3f}. Try a lower backbone.lr."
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
