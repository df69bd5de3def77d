"""Recompute a record from its per-sample predictions."""

from pathlib import Path

from osr_bench.errors import UsageError
from osr_bench.evaluation.metrics import calibrate
from osr_bench.runs import predictions as stored
from osr_bench.runs import record as records


def problems(path: Path) -> list[str]:
    """Each way in which a record disagrees with its predictions. None means that it holds."""
    try:
        record = records.read(path)
        if isinstance(record, records.Failure):
            return ["it is the note of a failed run"]
        predictions = stored.load(record, path)
    except UsageError as error:
        return [str(error)]
    found = []
    if record.key != record.spec.key():
        found.append("the specification was edited: it does not hash to the key")
    request, spec = record.request, record.spec
    for asked, used in (
        (request.params, spec.params),
        (request.recipe, spec.recipe.model_dump(mode="json")),
    ):
        if any(used.get(name) != value for name, value in asked.items()):
            found.append("the settings in its label are not those of its specification")
    threshold = calibrate(predictions.validation.score)
    if threshold != record.threshold:
        found.append(f"the threshold is {record.threshold}, but its rule gives {threshold}")
    for name, cell in record.cells.items():
        true = cell.model_copy(
            update=predictions.measure(name, len(spec.dataset.classes), threshold)
        )
        if cell.count != true.count:
            found.append(
                f"{name}: the count is {cell.count}, but there are {true.count} predictions"
            )
        found += _differences(name, cell.metrics, true.metrics)
        for decision, decided in true.decisions.items():
            claimed = cell.decisions[decision]
            found += _differences(f"{name}, {decision}", claimed.metrics, decided.metrics)
            if claimed.confusion != decided.confusion:
                found.append(f"{name}, {decision}: the confusion matrix differs")
    return found


def _differences(place: str, claimed: dict[str, float], true: dict[str, float]) -> list[str]:
    return [
        f"{place}: {name} is {value}, but the predictions give {true.get(name)}"
        for name, value in claimed.items()
        if name not in true or abs(value - true[name]) > 1e-9
    ]
