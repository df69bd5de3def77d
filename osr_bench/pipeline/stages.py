"""One run, top to bottom: network, outputs, fit, predict, record."""

import warnings
from collections.abc import Mapping

from osr_bench import progress
from osr_bench.backbones import sanity
from osr_bench.backbones.design import GIVEN
from osr_bench.data.split import labels
from osr_bench.dataset import Part
from osr_bench.method import Inputs, Method, Prediction
from osr_bench.models import cached, guards
from osr_bench.models.files import decode_arrays, encode_arrays
from osr_bench.pipeline.context import JobContext
from osr_bench.pipeline.network import CachedNetwork, trained_network
from osr_bench.pipeline.recording import new_record
from osr_bench.results.predictions import Predictions
from osr_bench.results.record import Record
from osr_bench.training.loop import reseed


def run(context: JobContext, unknown: Mapping[str, Part]) -> tuple[Record, Predictions]:
    job, test = context.job, context.data.known.test

    network = trained_network(context)
    state = fit(network)
    method = restored(network, state)
    predictions = Predictions(
        y=labels(context.data.checked(test, labelled=True)),
        validation=predict(method, network, context.validation, "validation"),
        known=predict(method, network, test, "the test set"),
        unknown={name: predict(method, network, part, name) for name, part in unknown.items()},
    )
    record = new_record(network, predictions, unknown)

    root = context.workspace.cache
    backbone = job.backbone_recipe, job.design
    cached.save(root, record, state, *backbone, network.key, network.about.digest)
    return record, predictions


def inputs(network: CachedNetwork, part: Part, name: str, *, labelled: bool = False) -> Inputs:
    y = labels(network.context.data.checked(part, labelled=True)) if labelled else None
    given = network.context.job.spec.recipe.network == GIVEN
    return guards.inputs_of(
        network.outputs(part, name), None if given else lambda: part.load().x, y
    )


def fit(network: CachedNetwork) -> bytes:
    """Returns the fitted state, as it is stored. Test data and unknowns cannot be reached."""
    context = network.context
    train = inputs(network, context.train, "the training set", labelled=True)
    validation = inputs(network, context.validation, "the validation set", labelled=True)
    if context.job.design:
        _check_backbone(network, validation)
    method = context.new_method(lambda: network.frozen)
    with progress.track("fitting"), context.timing("fit"):
        reseed(context.job.spec.seed)
        method.fit(train, validation)
    return encode_arrays(guards.checked_state(method))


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
    method.load(decode_arrays(state))
    return method


def predict(method: Method, network: CachedNetwork, part: Part, name: str) -> Prediction:
    context, given = network.context, inputs(network, part, name)
    with progress.track(f"predicting {name}"), context.timing("predict"):
        reseed(context.job.spec.seed)
        return guards.checked_prediction(method, given)
