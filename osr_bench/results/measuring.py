"""Get any metric of a stored run at any operating point, from its record or its predictions.

NumPy is imported only when the record does not hold the figure.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from osr_bench.core import progress
from osr_bench.errors import UsageError
from osr_bench.evaluation.definitions import METRICS
from osr_bench.evaluation.operating import CALIBRATED, NATIVE, RATES, USUAL_RATE, OperatingPoint
from osr_bench.results.record import Cell, Record, predictions_path
from osr_bench.results.runs import File, Measurement, ShiftedMeasurement

if TYPE_CHECKING:
    from osr_bench.results.predictions import Predictions

NO_THRESHOLD = "no threshold: the scores came without validation samples. See `--metric auroc`"
NO_PREDICTIONS = (
    "no predictions: a record lacks this figure, and its per-sample predictions are missing or "
    "damaged. `run --force` makes them again"
)


def value(measurement: Measurement, metric: str, point: OperatingPoint) -> float | str:
    """Return a run's figure on one unknown set, or the reason why there is none."""
    file, record = measurement.file, measurement.file.content
    point = _simplest_point(point, metric, record)
    if (figure := _from_cell(measurement.cell, metric, point)) is not None:
        return figure
    if reason := no_threshold(record, point, record.validation_count):
        return reason
    if (figure := _from_predictions(measurement, metric, point)) is not None:
        return figure
    return no_threshold(record, point, validation_count(file)) or NO_PREDICTIONS


def accepted_share(shifted: ShiftedMeasurement, point: OperatingPoint) -> float | str:
    """Return the share of a shifted set that a run accepts, or the reason why it is unknown."""
    record = shifted.file.content
    point = replace(point.for_method(own_rule=record.own_rule), unknown_share=None)
    if point.decision == "native" or point == CALIBRATED:
        return shifted.cell.accepted[point.decision]
    if reason := no_threshold(record, point, record.validation_count):
        return reason
    share = _accepted_shares_at(shifted.file, point).get(shifted.name)
    return NO_PREDICTIONS if share is None else share


def validation_count(file: File[Record]) -> int | None:
    """Return the number of validation samples.

    If the record lacks the number, it is known only after a figure has needed the predictions.
    """
    return file.memo.get("validation_count", file.content.validation_count)


def no_threshold(record: Record, point: OperatingPoint, count: int | None) -> str | None:
    """Return the reason, if any, why `count` validation samples give no threshold at `point`."""
    if point.decision == "native":
        return None
    if record.threshold is None:
        return NO_THRESHOLD
    if count and point.rank(count) > count:
        return f"too few: {point.too_few(count)}"
    return None


def doubts(record: Record, point: OperatingPoint, count: int | None) -> Iterator[str]:
    """Yield the reasons why a threshold may accept fewer new known samples than its rate says."""
    point = point.for_method(own_rule=record.own_rule)
    if point.decision == "native" or record.threshold is None:
        return
    is_plainly_calibrated = point.decision == "calibrated" and not point.confidence
    if is_plainly_calibrated and count and count < point.fewest:
        yield point.too_few(count)
    yield from record.threshold_doubts


def warn_of(threshold_doubts: Iterable[str]) -> None:
    for doubt in threshold_doubts:
        progress.warn(f"The threshold may accept too few known samples: {doubt}.")


def as_sentence(reason: str) -> str:
    return f"{reason[0].upper()}{reason[1:]}."


def _simplest_point(point: OperatingPoint, metric: str, record: Record) -> OperatingPoint:
    """Return the point without the parts that make no difference to this figure."""
    share = point.unknown_share if METRICS[metric].weighted else None
    point = point.for_method(own_rule=record.own_rule)
    if not METRICS[metric].needs_decision or point.decision == "native":
        point = NATIVE
    return point if point.unknown_share == share else replace(point, unknown_share=share)


def _from_cell(cell: Cell, metric: str, point: OperatingPoint) -> float | None:
    """Return the figure if the cell's values, curves or confusion matrices give it."""
    if point.confidence:
        return None
    is_stored_in_full = point.accept == USUAL_RATE and point.decision != "conformal"
    if point.unknown_share is None:
        if is_stored_in_full:
            return cell.value(metric, point.decision)
        return cell.on_curve(metric, point.decision, point.accept)
    if not (is_stored_in_full and METRICS[metric].needs_decision):
        return None
    decided = cell.decisions.get(point.decision)
    if decided is None or not decided.confusion:
        return None
    from osr_bench.evaluation.tallies import Tally

    return float(Tally.of_confusion(decided.confusion).metrics(point)[metric])


def _from_predictions(measurement: Measurement, metric: str, point: OperatingPoint) -> float | None:
    new_record_would_hold_it = point.unknown_share is None and point.accept in RATES
    if point.confidence or not new_record_would_hold_it:
        return _metrics_at(measurement.file, point).get(measurement.name, {}).get(metric)
    cells = _renewed_cells(measurement.file)
    return _from_cell(cells[measurement.name], metric, point) if cells else None


def _renewed_cells(file: File[Record]) -> dict[str, Cell]:
    """Return a record's cells as a new record would have them, with every curve and metric."""
    if "renewed" not in file.memo:
        cells = {}
        if saved := predictions_of(file):
            n_classes = len(file.content.spec.dataset.classes)
            threshold = saved.threshold(CALIBRATED)
            for name, cell in file.content.cells.items():
                cells[name] = cell.model_copy(update=saved.measure(name, n_classes, threshold))
        file.memo["renewed"] = cells
    renewed: dict[str, Cell] = file.memo["renewed"]
    return renewed


def _metrics_at(file: File[Record], point: OperatingPoint) -> dict[str, dict[str, float]]:
    """Return the metrics of all of a record's unknown sets, reading the predictions only once."""
    if point not in file.memo:
        file.memo[point] = {}
        if saved := predictions_of(file):
            n_classes = len(file.content.spec.dataset.classes)
            for name in file.content.cells:
                file.memo[point][name] = saved.metrics_at(point, name, n_classes)
    metrics: dict[str, dict[str, float]] = file.memo[point]
    return metrics


def _accepted_shares_at(file: File[Record], point: OperatingPoint) -> dict[str, float | None]:
    """Return the accepted share of each shifted set, reading the predictions only once."""
    key = "accepted", point
    if key not in file.memo:
        file.memo[key] = {}
        if saved := predictions_of(file):
            for name in file.content.shifted:
                file.memo[key][name] = saved.accepted_share(name, point)
    shares: dict[str, float | None] = file.memo[key]
    return shares


def predictions_of(file: File[Record]) -> "Predictions | None":
    """Load a record's predictions if it has any, and warn once if they are damaged."""
    if not predictions_path(file.path, file.content.predictions).is_file():
        return None
    from osr_bench.results import predictions

    try:
        saved = predictions.load(file.content, file.path)
    except UsageError as error:
        if not file.memo.get("warned"):
            progress.warn(str(error))
        file.memo["warned"] = True
        return None
    file.memo["validation_count"] = len(saved.validation.score)
    return saved
