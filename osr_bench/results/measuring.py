"""Any metric of a stored run at any operating point, from its record or else its predictions.

NumPy is imported only when the record does not hold the figure.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from osr_bench.core import progress
from osr_bench.errors import UsageError
from osr_bench.evaluation.definitions import METRICS, WEIGHTED
from osr_bench.evaluation.operating import CALIBRATED, NATIVE, RATES, USUAL_RATE, OperatingPoint
from osr_bench.results.record import Cell, Record, predictions_path
from osr_bench.results.runs import File, Measurement

if TYPE_CHECKING:
    from osr_bench.results.predictions import Predictions

NO_THRESHOLD = "no threshold: the scores came without validation samples. See `--metric auroc`"
NO_PREDICTIONS = (
    "no predictions: a record lacks this figure, and its per-sample predictions are missing or "
    "damaged. `run --force` makes them again"
)


def value(found: Measurement, metric: str, asked: OperatingPoint) -> float | str:
    """The figure, or the reason why there is none."""
    record = found.file.content
    point = _that_counts(asked, metric, record)
    if (stored := _stored(found.cell, metric, point)) is not None:
        return stored
    if reason := no_threshold(record, point, record.validation_count):
        return reason
    if point.unknown_share is None and point.accept in RATES:
        renewed = _renewed(found.file)
        result = _stored(renewed[found.name], metric, point) if renewed else None
    else:
        result = _computed(found.file, point).get(found.name, {}).get(metric)
    if result is not None:
        return result
    return no_threshold(record, point, validation_count(found.file)) or NO_PREDICTIONS


def validation_count(file: File[Record]) -> int | None:
    """For a record that lacks it, it is known once a figure has needed the predictions."""
    return file.memo.get("validation_count", file.content.validation_count)


def doubts(record: Record, asked: OperatingPoint, count: int | None) -> Iterator[str]:
    """Why a threshold may accept fewer new known samples than its rate says."""
    point, spec = asked.for_method(own_rule=record.own_rule), record.spec
    if point.decision == "native" or record.threshold is None:
        return
    if point.decision == "calibrated" and count and count < point.fewest:
        yield point.too_few(count)
    yield from record.threshold_doubts
    if spec.first_recipe.frozen and point.decision == "conformal":
        yield "the probe's penalty was chosen on the validation samples"


def warn_of(found: Iterable[str]) -> None:
    for doubt in found:
        progress.warn(f"The threshold may accept too few known samples: {doubt}.")


def as_sentence(reason: str) -> str:
    return f"{reason[0].upper()}{reason[1:]}."


def _that_counts(point: OperatingPoint, metric: str, record: Record) -> OperatingPoint:
    """Without what makes no difference to this figure."""
    share = point.unknown_share if metric in WEIGHTED else None
    point = point.for_method(own_rule=record.own_rule)
    if not METRICS[metric].needs_decision or point.decision == "native":
        point = NATIVE
    return point if point.unknown_share == share else replace(point, unknown_share=share)


def no_threshold(record: Record, point: OperatingPoint, count: int | None) -> str | None:
    """Why `count` validation samples give none at this point."""
    if point.decision == "native":
        return None
    if record.threshold is None:
        return NO_THRESHOLD
    return f"too few: {point.too_few(count)}" if count and point.rank(count) > count else None


def _stored(cell: Cell, metric: str, point: OperatingPoint) -> float | None:
    in_full = point.accept == USUAL_RATE and point.decision != "conformal"
    if point.unknown_share is None:
        if in_full:
            return cell.value(metric, point.decision)
        return cell.on_curve(metric, point.decision, point.accept)
    decided = cell.decisions.get(point.decision)
    if not (in_full and METRICS[metric].needs_decision and decided and decided.confusion):
        return None
    from osr_bench.evaluation.tallies import Tally

    return float(Tally.of_confusion(decided.confusion).metrics(point)[metric])


def _renewed(file: File[Record]) -> dict[str, Cell]:
    """Its cells as a new record would have them: with the curves and every present metric."""
    if "renewed" not in file.memo:
        record, saved = file.content, _predictions(file)
        count = len(record.spec.dataset.classes)
        file.memo["renewed"] = saved and {
            name: cell.model_copy(update=saved.measure(name, count, saved.threshold(CALIBRATED)))
            for name, cell in record.cells.items()
        }
    return file.memo["renewed"] or {}


def _computed(file: File[Record], point: OperatingPoint) -> dict[str, dict[str, float]]:
    """For all of its unknown sets at once, so that the predictions are read once."""
    if point not in file.memo:
        saved, count = _predictions(file), len(file.content.spec.dataset.classes)
        file.memo[point] = saved and {n: saved.at(point, n, count) for n in file.content.cells}
    return file.memo[point] or {}


def _predictions(file: File[Record]) -> "Predictions | None":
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
