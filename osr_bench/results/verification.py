"""Recompute a record from its per-sample predictions."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from osr_bench.errors import UsageError
from osr_bench.evaluation.metrics import THRESHOLD_RULE
from osr_bench.results import consistency, predictions
from osr_bench.results import record as records
from osr_bench.results.predictions import Predictions
from osr_bench.results.record import Cell, Record

_CURVE_TOLERANCE = 1.5e-9  # A curve has nine decimals, and the last may round either way.


def faults(path: Path) -> list[str]:
    """Return each way in which a record disagrees with itself or with its predictions."""
    try:
        record = records.read(path)
    except UsageError as error:
        return [str(error)]
    if isinstance(record, records.Failure):
        return ["it is the note of a failed run"]
    return [
        *_against_predictions(record, path),
        *consistency.faults(record),
    ]


def faults_where_checkable(record: Record, path: Path) -> list[str]:
    """Return how a consistent record disagrees with its predictions, if it came with them."""
    return list(_against_predictions(record, path)) if predictions.exist_for(record, path) else []


def _against_predictions(record: Record, path: Path) -> Iterator[str]:
    try:
        saved = predictions.load(record, path)
    except UsageError as error:
        yield str(error)
        return
    if record.fingerprint != predictions.fingerprint(saved.validation):
        yield "the fingerprint is not that of the validation predictions"
    if record.own_rule != (saved.validation.reject is not None):
        yield f"own_rule is {str(record.own_rule).lower()}, but the predictions say otherwise"
    count = len(saved.validation.score)
    if record.validation_count not in (None, count):
        yield f"validation_count is {record.validation_count}, but there are {count} predictions"
    threshold, rule = saved.calibrated()
    if (threshold, rule) != (record.threshold, record.threshold_rule):
        yield f"the threshold is {record.threshold}, but the {THRESHOLD_RULE} is {threshold}"
    for name in saved.unknown:
        if name in record.cells:
            yield from _cell_faults(record, name, saved, threshold)
        else:
            yield f"{name}: the column was deleted, but its predictions are there"
    for name in dict.fromkeys([*record.shifted, *saved.shifted]):
        yield from _shifted_faults(record, name, saved)


def _shifted_faults(record: Record, name: str, saved: Predictions) -> Iterator[str]:
    title = f"the shifted set {name}"
    if name not in record.shifted:
        yield f"{title} was deleted, but its predictions are there"
    elif name not in saved.shifted:
        yield f"{title} has no predictions"
    else:
        cell, actual = record.shifted[name], saved.measure_shifted(name)
        yield from _differences(title, cell.model_dump(include={"count", "accuracy"}), actual)
        yield from _differences(f"{title}, accepted", cell.accepted, actual["accepted"])


def _cell_faults(
    record: Record, name: str, saved: Predictions, threshold: float | None
) -> Iterator[str]:
    cell, n_classes = record.cells[name], len(record.spec.dataset.classes)
    if max(saved.y.max(), saved.known.label.max(), saved.unknown[name].label.max()) >= n_classes:
        yield f"{name}: the predictions have more classes than the specification"
        return
    has_matrix = any(decided.confusion for decided in cell.decisions.values())
    recomputed = cell.model_copy(update=saved.measure(name, n_classes, threshold, full=has_matrix))
    if cell.count != recomputed.count:
        yield f"{name}: the count is {cell.count}, but there are {recomputed.count} predictions"
    yield from _differences(name, cell.metrics, recomputed.metrics)
    yield from _curve_faults(name, cell, recomputed)
    yield from _decision_faults(name, cell, recomputed)


def _curve_faults(name: str, cell: Cell, recomputed: Cell) -> Iterator[str]:
    for rule, curve in cell.curves.items():
        rates = curve.get("accept", ())
        for metric in curve:
            if metric == "accept":
                continue
            claimed, actual = {}, {}
            for rate in rates:
                claimed[f"{metric} at {rate}"] = cell.on_curve(metric, rule, rate)
                actual[f"{metric} at {rate}"] = recomputed.on_curve(metric, rule, rate)
            yield from _differences(f"{name}, {rule}", claimed, actual, _CURVE_TOLERANCE)


def _decision_faults(name: str, cell: Cell, recomputed: Cell) -> Iterator[str]:
    for decision, claimed in cell.decisions.items():
        actual = recomputed.decisions.get(decision)
        if actual is None:
            yield f"{name}: this release has no decision {decision!r}"
            continue
        yield from _differences(f"{name}, {decision}", claimed.metrics, actual.metrics)
        if (claimed.confusion, claimed.margins) != (actual.confusion, actual.margins):
            yield f"{name}, {decision}: the confusion matrix differs"


def _differences(
    title: str,
    claimed: Mapping[str, float | None],
    actual: Mapping[str, float | None],
    tolerance: float = consistency.TOLERANCE,
) -> Iterator[str]:
    """Yield a fault for each claimed figure that differs from the actual figure.

    A figure that is not claimed is no fault, because a record lacks the metrics that were added
    after it was made.
    """
    for name, value in claimed.items():
        actual_value = actual.get(name)
        if value is None or actual_value is None or abs(value - actual_value) > tolerance:
            yield f"{title}: {name} is {value}, but the predictions give {actual_value}"
