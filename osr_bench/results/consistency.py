"""Whether a record agrees with itself. It needs no predictions, so every reader checks it."""

from collections.abc import Iterator

from osr_bench.core.user_code import held_objects
from osr_bench.results.labels import without_folders
from osr_bench.results.record import Cell, Failure, Record

# Every record has these metrics. Any other metric is computed from the predictions if it is absent.
_METRICS = (
    *("accuracy", "floor", "auroc", "aupr_in", "aupr_out", "oscr"),
    *("fpr95_known_positive", "fpr95_unknown_positive"),
)
_DECISIONS = ("native", "calibrated")
_DECIDED_METRICS = ("macro_f1", "known_recall", "unknown_recall")
TOLERANCE = 1e-9


def faults(stored: Record | Failure) -> list[str]:
    """Return each sign that a record was edited."""
    signs = [f"its {name} is not that of its specification" for name in _misstated(stored)]
    if isinstance(stored, Record):
        if set(stored.columns) != {*stored.cells, *stored.missing}:
            signs.append("its columns are not the unknown sets that it has results or reasons for")
        for name, cell in stored.cells.items():
            signs += [f"{name}: {what} was deleted" for what in _deleted(stored, cell)]
    return [*signs, *stored.edits]


def _misstated(stored: Record | Failure) -> list[str]:
    spec, request, recipe = stored.spec, stored.request, stored.spec.first_recipe
    brings_weights = not spec.dataset.sample_kind.has_samples or held_objects.name_in(
        request.backbone or ""
    )
    started = bool(request.pretrained or request.checkpoint or (brings_weights and recipe.weights))
    agreements = {
        "method": spec.method in (request.method, held_objects.name_in(request.method))
        or request.method.endswith(f".py:{spec.method}"),
        "seed": request.seed == spec.seed,
        "preset": request.preset == spec.preset,
        "class split": request.data.split == spec.dataset.split,
        "choice of classes": (request.data.holdout or request.data.outliers)
        == bool(spec.dataset.holdout_of),
        "list of parameters": request.params.items() <= spec.params.items(),
        "recipe": not request.recipe
        or request.recipe.items() <= spec.recipe.model_dump(mode="json").items(),
        "backbone": not request.backbone
        or without_folders(request.backbone).strip().casefold() == recipe.network.casefold(),
        "auxiliary data": bool(request.auxiliary) == bool(spec.auxiliary),
        "starting point": (spec.own_network and not spec.backbone_recipe)
        or (request.pretrained, request.frozen, started)
        == (recipe.pretrained, recipe.frozen, bool(recipe.weights)),
    }
    return [name for name, agrees in agreements.items() if not agrees]


def _deleted(record: Record, cell: Cell) -> Iterator[str]:
    yield from (name for name in _METRICS if name not in cell.metrics)
    for decision in _DECISIONS if record.threshold is not None else _DECISIONS[: record.own_rule]:
        decided = cell.decisions[decision].metrics if decision in cell.decisions else {}
        yield from (f"the {decision} {name}" for name in _DECIDED_METRICS if name not in decided)
