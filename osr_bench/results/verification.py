"""Recompute a record from its per-sample predictions."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from osr_bench.errors import UsageError
from osr_bench.evaluation.metrics import THRESHOLD_RULE
from osr_bench.results import consistency, predictions
from osr_bench.results import record as records
from osr_bench.results.predictions import Predictions
from osr_bench.results.record import Record

_CURVE_TOLERANCE = 1.5e-9  # a curve has nine decimals, and the last may round either way


def faults(path: Path) -> list[str]:
    """Each way in which a record disagrees with itself or its predictions. None: it holds."""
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
    """For a consistent record that may have come without its predictions."""
    return list(_against_predictions(record, path)) if predictions.lie_beside(record, path) else []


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
    if record.validation_count not in (None, count := len(saved.validation.score)):
        yield f"validation_count is {record.validation_count}, but there are {count} predictions"
    threshold, rule = saved.calibrated()
    if (threshold, rule) != (record.threshold, record.threshold_rule):
        yield f"the threshold is {record.threshold}, but the {THRESHOLD_RULE} is {threshold}"
    for name in saved.unknown:
        if name in record.cells:
            yield from _cell_faults(record, name, saved, threshold)
        else:
            yield f"{name}: the column was deleted, but its predictions are there"


def _cell_faults(
    record: Record, name: str, saved: Predictions, threshold: float | None
) -> Iterator[str]:
    cell, n_classes = record.cells[name], len(record.spec.dataset.classes)
    if max(saved.y.max(), saved.known.label.max(), saved.unknown[name].label.max()) >= n_classes:
        yield f"{name}: the predictions have more classes than the specification"
        return
    full = any(decided.confusion for decided in cell.decisions.values())
    true = cell.model_copy(update=saved.measure(name, n_classes, threshold, full=full))
    if cell.count != true.count:
        yield f"{name}: the count is {cell.count}, but there are {true.count} predictions"
    yield from _differences(name, cell.metrics, true.metrics)
    for rule, curve in cell.curves.items():
        for metric in (metric for metric in curve if metric != "accept"):
            stated, found = (
                {f"{metric} at {r}": one.on_curve(metric, rule, r) for r in curve.get("accept", ())}
                for one in (cell, true)
            )
            yield from _differences(f"{name}, {rule}", stated, found, _CURVE_TOLERANCE)
    for decision, claimed in cell.decisions.items():
        if (decided := true.decisions.get(decision)) is None:
            yield f"{name}: this release has no decision {decision!r}"
            continue
        yield from _differences(f"{name}, {decision}", claimed.metrics, decided.metrics)
        if (claimed.confusion, claimed.margins) != (decided.confusion, decided.margins):
            yield f"{name}, {decision}: the confusion matrix differs"


def _differences(
    where: str,
    claimed: Mapping[str, float | None],
    true: Mapping[str, float | None],
    tolerance: float = consistency.TOLERANCE,
) -> list[str]:
    """Only what is claimed: a record lacks the metrics that were added after it was made."""
    return [
        f"{where}: {name} is {value}, but the predictions give {true.get(name)}"
        for name, value in claimed.items()
        if value is None or (right := true.get(name)) is None or abs(value - right) > tolerance
    ]
