"""Turn a run's predictions into a record, which is the last stage of the run."""

import platform
import warnings
from collections.abc import Mapping
from functools import cache
from importlib.metadata import version
from typing import Any

import osr_bench
from osr_bench.dataset import Part
from osr_bench.evaluation.metrics import THRESHOLD_RULE, calibrate
from osr_bench.pipeline.network import CachedNetwork
from osr_bench.results.predictions import Predictions, fingerprint
from osr_bench.results.record import Cell, Record, ShiftedCell, now

_LIBRARIES = {"timm": ["timm"], "torchvision": ["torchvision"], "hf": ["transformers"]}


def new_record(
    network: CachedNetwork,
    predictions: Predictions,
    unknown: Mapping[str, Part | Cell],
    shifted: Mapping[str, Part | ShiftedCell],
) -> Record:
    """Measure the predictions, and return their record.

    `unknown` and `shifted` identify each set's data, by its part or by an earlier record's cell.
    """
    context, job = network.context, network.context.job
    threshold = calibrate(predictions.validation.score)
    cells = {
        name: Cell(
            digest=unknown[name].digest,
            family=unknown[name].family,
            preprocessing=unknown[name].preprocessing,
            **predictions.measure(name, len(job.spec.dataset.classes), threshold),
        )
        for name in job.unknown.in_order(unknown)
    }
    shifted_cells = {
        name: ShiftedCell(
            digest=data.digest,
            family=data.family,
            preprocessing=data.preprocessing,
            **predictions.measure_shifted(name),
        )
        for name, data in shifted.items()
    }
    missing = {name: reason for name, reason in job.unknown.missing.items() if name not in cells}
    own_rule = predictions.validation.reject is not None
    if own_rule and cells:
        _warn_of_extremes(predictions)
    seconds = {"training": network.notes.seconds} | context.seconds
    if network.notes.compiling_seconds:
        seconds["compiling"] = network.notes.compiling_seconds
    trained_on = network.notes.hardware
    return Record(
        key=job.key,
        spec=job.spec,
        request=job.request,
        created=now(),
        fingerprint=fingerprint(predictions.validation),
        threshold=threshold,
        threshold_rule=THRESHOLD_RULE,
        validation_count=len(predictions.validation.score),
        own_rule=own_rule,
        columns=job.unknown.in_order([*cells, *missing]),
        offered=job.unknown.offered,
        defaults=job.unknown.defaults,
        cells=cells,
        missing=missing,
        shifted=shifted_cells,
        predictions=predictions.digest(),
        seconds={stage: round(value, 3) for stage, value in seconds.items()},
        # Only training is ever compiled.
        hardware=context.hardware.describe() | {"compiled": trained_on.get("compiled", False)},
        trained_on=trained_on,
        backbone_facts=_backbone_facts(network),
        curve=network.notes.curve,
        exposed=job.unknown.exposed,
        versions=_versions(job.spec.first_recipe.network),
        caveat=context.data.dataset.caveat,
        warnings=(*context.data.doubts, *context.warnings()),
        convention=job.unknown.convention,
    )


def _warn_of_extremes(predictions: Predictions) -> None:
    """Warn if the method's own rule rejects most of the known samples, or almost no sample."""
    sets = predictions.known, *predictions.unknown.values()
    shares = [prediction.reject.mean() for prediction in sets if prediction.reject is not None]
    if shares[0] > 0.5:
        warnings.warn(
            f"The method's own rule rejects {shares[0]:.0%} of the known samples, so it does not "
            "suit this network. `--decision calibrated` sets a threshold that does.",
            stacklevel=1,
        )
    elif max(shares) < 0.01:
        warnings.warn("The method's own rule rejects almost nothing.", stacklevel=1)


def _backbone_facts(network: CachedNetwork) -> dict[str, Any]:
    """Return the shared backbone's parts, its validation accuracy and the notes on any probe."""
    job, validation = network.context.job, network.context.validation
    if job.spec.own_network:
        return {}
    facts: dict[str, Any] = {}
    if job.design and (anatomy := job.design.anatomy):
        facts = {"embedding": anatomy.width, "head": anatomy.heads, "layers": tuple(anatomy.layers)}
    logits = network.outputs(validation, "the validation set")["logits"]
    accuracy = round(float((logits.argmax(axis=1) == validation.labels()).mean()), 6)
    return facts | {"validation_accuracy": accuracy} | network.notes.probe


@cache
def _versions(network: str) -> dict[str, str]:
    """Return the versions of the software that a run on this network uses."""
    names = ["torch", "numpy", "scipy", "scikit-learn", "pillow"]
    names += _LIBRARIES.get(network.partition(":")[0], [])
    libraries = {name: version(name) for name in names}
    return {"osr-bench": osr_bench.__version__, "python": platform.python_version(), **libraries}
