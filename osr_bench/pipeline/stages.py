"""Carry out the stages of one run in order: network, outputs, fit, predict and record."""

import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, partial

from osr_bench.backbones import sanity
from osr_bench.core import progress
from osr_bench.data import split
from osr_bench.dataset import Array, Part
from osr_bench.errors import UsageError
from osr_bench.method import Inputs, Method, Prediction
from osr_bench.models import cached, fitted_state, guards
from osr_bench.pipeline.context import JobContext
from osr_bench.pipeline.network import CachedNetwork
from osr_bench.pipeline.network_training import trained_network
from osr_bench.pipeline.recording import new_record
from osr_bench.results.predictions import Predictions, classes_of, groups_of
from osr_bench.results.record import Record
from osr_bench.samples import rows
from osr_bench.samples.rows import Rows
from osr_bench.training.trainer import reseed

BLOCK_VALUES = 1 << 24  # the most output values that one call of a method's `predict` gets
LOSS_CHECK_SAMPLES = 32  # the number of samples that show whether saving loses fitted state
_ALL_ROWS = slice(None)


def run(
    context: JobContext, unknown: Mapping[str, Part], shifted: Mapping[str, Part]
) -> tuple[Record, Predictions]:
    """Return a job's record and predictions, and leave its fitted model in the cache."""
    job, test = context.job, context.data.known.test

    network = trained_network(context)
    state, read_validation = fit(network)
    method = restore(network, state)
    validation = predict_for_threshold(method, network, halved=read_validation)
    if job.spec.recipe.has_own_head and validation.reject is not None:
        logits = network.outputs(context.validation, "the validation set")["logits"]
        sanity.refuse_rule_on_cosines(job.spec.method, logits, validation.reject)
    unknown_parts = {f"unknown/{name}": part for name, part in unknown.items()}
    groups = groups_of({"validation": context.validation, "known": test} | unknown_parts)
    if read_validation and "validation" in groups:
        groups["validation"] = groups["validation"][split.halves(context.validation)[1]]
    predictions = Predictions(
        y=context.data.labels(test),
        validation=validation,
        known=predict(method, network, test, "the test set"),
        unknown={name: predict(method, network, part, name) for name, part in unknown.items()},
        classes=classes_of(unknown),
        shifted=predict_shifted(method, network, shifted),
        groups=groups,
    )
    _report_cut_texts(network, [context.train, context.validation, test, *unknown.values()])
    record = new_record(network, predictions, unknown, shifted)
    if "moments" in job.needs and not job.leaves_moments:
        network.moments.discard()

    cached.save(
        context.workspace.cache,
        record,
        state,
        backbone_recipe=job.backbone_recipe,
        design=job.design,
        network_key=network.key,
        network_sha256=network.notes.digest,
        encoder=network.encoder.card if network.encoder else None,
        encoding=context.data.encoding,
    )
    return record, predictions


def fit(network: CachedNetwork) -> tuple[bytes, bool]:
    """Return the fitted state as it is stored, and whether the method read validation samples.

    The method gets one half of the validation samples, so that the other half can still set its
    threshold. The method cannot reach test data or unknowns.
    """
    context = network.context
    method = context.new_method(lambda: network.frozen)
    validation = _labelled_inputs(network, context.validation, "the validation set")
    if not context.job.spec.own_network:
        _check_backbone(network, validation)
    half_for_fit, _ = split.halves(context.validation)
    watched = guards.WatchedInputs(**vars(_validation_rows(network, validation, half_for_fit)))
    if type(method).fit is not Method.fit:
        train = _training_inputs(network, method)
        with progress.track("fitting"), context.timing("fit"):
            reseed(context.job.spec.seed)
            method.fit(train, watched)
        del train  # The training outputs leave the memory before the state is copied.
    state = fitted_state.encode(method)
    if fitted_state.unsaved_attributes(method):
        _warn_of_lost_state(method, state, network, validation)
    return state, watched.was_read


def restore(network: CachedNetwork, state: bytes) -> Method:
    """Return a new method with a stored state.

    A run always predicts with a restored copy, so its predictions are those that an export gives.
    """
    method = network.context.new_method(lambda: network.frozen)
    fitted_state.load(method, state)
    return method


def predict(method: Method, network: CachedNetwork, part: Part, title: str) -> Prediction:
    """Predict a part's samples. `title` names the part in the progress bar.

    A large part is predicted in blocks, as no prediction depends on the other samples.
    """
    context = network.context
    outputs = network.outputs(part, title)
    count = len(outputs["logits"])
    size = _block_size(outputs, method.task.shape)
    blocks = []
    with progress.track(f"predicting {title}"), context.timing("predict"):
        reseed(context.job.spec.seed)
        for start in range(0, count, size):
            block = slice(start, start + size) if size < count else _ALL_ROWS
            block_outputs = {name: values[block] for name, values in outputs.items()}
            inputs = guards.inputs_of(block_outputs, _sample_loader(network, part, block))
            blocks.append(guards.checked_prediction(method, inputs))
    return guards.joined(blocks)


def predict_shifted(
    method: Method, network: CachedNetwork, parts: Mapping[str, Part]
) -> dict[str, tuple[Array, Prediction]]:
    """Return the true labels and the prediction of each shifted known set."""
    labels = network.context.data.labels
    return {
        name: (labels(part), predict(method, network, part, name)) for name, part in parts.items()
    }


def predict_for_threshold(method: Method, network: CachedNetwork, *, halved: bool) -> Prediction:
    """Predict the validation samples. If `halved`, keep only the half that `fit` could not read."""
    part = network.context.validation
    prediction = predict(method, network, part, "validation")
    if not halved:
        return prediction
    _, is_unread = split.halves(part)
    if is_unread.all():
        raise UsageError(
            f"{network.context.job.spec.method} is fitted on validation samples, and its threshold "
            "needs others. The validation part has only one distinct sample or group."
        )
    reject = None if prediction.reject is None else prediction.reject[is_unread]
    return Prediction(prediction.label[is_unread], prediction.score[is_unread], reject)


def _report_cut_texts(network: CachedNetwork, parts: list[Part]) -> None:
    if network.encoder:
        tokenizer = network.encoder.tokenizer
        texts = Rows.joined([part.rows() for part in parts]).whole()
        if cut := tokenizer.count_cut(texts):
            warnings.warn(tokenizer.report_of_cuts(cut, len(texts)), stacklevel=1)


def _block_size(outputs: Mapping[str, Array], sample_shape: tuple[int, ...]) -> int:
    """Return how many samples fit in memory at once, with their outputs."""
    outputs_per_sample = sum(values[0].size for values in outputs.values())
    limit_of_outputs = BLOCK_VALUES // outputs_per_sample
    limit_of_samples = rows.RESIDENT_BYTES // math.prod(sample_shape)
    return max(min(limit_of_outputs, limit_of_samples), 1)


def _labelled_inputs(network: CachedNetwork, part: Part, title: str) -> Inputs:
    y = network.context.data.labels(part)
    return guards.inputs_of(network.outputs(part, title), _sample_loader(network, part), y)


def _training_inputs(network: CachedNetwork, method: Method) -> Inputs:
    """Return the `train` argument of `fit`. Samples that will not be read pass no network."""
    if not method.reads_training_samples:
        return guards.WithheldInputs()
    train = _labelled_inputs(network, network.context.train, "the training set")
    if outliers := network.context.auxiliary:
        return replace(train, outliers=cache(partial(_outlier_inputs, network, outliers)))
    return train


def _outlier_inputs(network: CachedNetwork, part: Part) -> Inputs:
    outputs = network.outputs(part, "the auxiliary outliers")
    return guards.inputs_of(outputs, _sample_loader(network, part))


def _validation_rows(network: CachedNetwork, validation: Inputs, rows: Array | slice) -> Inputs:
    outputs = {name: values[rows] for name, values in validation.outputs.items()}
    load = _sample_loader(network, network.context.validation, rows)
    return guards.inputs_of(outputs, load, validation.y[rows])


def _sample_loader(
    network: CachedNetwork, part: Part, block: Array | slice = _ALL_ROWS
) -> Callable[[], Rows] | None:
    """Return a function that loads a block of a part's samples, or None for given outputs."""
    if not network.context.data.known.kind.has_samples:
        return None
    if isinstance(block, slice) and block == _ALL_ROWS:
        return lambda: network.rows(part)
    return lambda: network.rows(part).take(block)


def _check_backbone(network: CachedNetwork, validation: Inputs) -> None:
    """Refuse a backbone that gives probabilities, and warn if its accuracy suggests a mistake."""
    recipe, logits = network.context.job.spec.recipe, validation.logits
    sanity.refuse_probabilities(logits)
    doubts = list(sanity.output_warnings(logits, validation.y, recipe))
    probe = network.notes.probe
    if probe.get("kept") == "probe":
        doubts.append(
            "The network was kept as it was before fine-tuning, with its probe. Fine-tuning "
            f"lowered the validation accuracy from {probe['probe_validation_accuracy']:.3f} to "
            f"{probe['fine_tuned_validation_accuracy']:.3f}. Try a lower backbone.lr."
        )
    for doubt in doubts:
        warnings.warn(doubt, stacklevel=1)


def _warn_of_lost_state(
    fitted: Method, state: bytes, network: CachedNetwork, validation: Inputs
) -> None:
    """Warn if a copy that is restored from `state` gives other scores than the fitted method."""
    labelled = _validation_rows(network, validation, slice(LOSS_CHECK_SAMPLES))
    unlabelled = replace(labelled, y=labelled.y[:0])
    if fault := fitted_state.lost_state_warning(fitted, restore(network, state), unlabelled):
        warnings.warn(fault, stacklevel=1)
