"""Whether a record agrees with itself. It needs no predictions, so every reader checks it."""

from collections.abc import Iterator

from osr_bench.backbones.design import GIVEN
from osr_bench.core.user_code import held_objects
from osr_bench.results.labels import without_folders
from osr_bench.results.record import Cell, Failure, Record

# What every record has had since release 0.1.0. Never add to these: old records lack later metrics.
_METRICS = (
    *("accuracy", "floor", "auroc", "aupr_in", "aupr_out", "oscr"),
    *("fpr95_known_positive", "fpr95_unknown_positive"),
)
_DECISIONS = ("native", "calibrated")
_DECIDED_METRICS = ("macro_f1", "known_recall", "unknown_recall")
TOLERANCE = 1e-9


def faults(stored: Record | Failure) -> list[str]:
    """Each sign that a record was edited."""
    found = []
    if stored.key != stored.spec.key():
        found.append("the specification was edited: it does not hash to the key")
    found += [f"its {name} is not that of its specification" for name in _misstated(stored)]
    if isinstance(stored, Record):
        if set(stored.columns) != {*stored.cells, *stored.missing}:
            found.append("its columns are not the unknown sets that it has results or reasons for")
        for name, cell in stored.cells.items():
            gaps = [f"{what} was deleted" for what in _deleted(stored, cell)]
            if not gaps and stored.checksum is None:
                gaps += _contradictions(cell, own_rule=stored.own_rule)
            found += [f"{name}: {gap}" for gap in gaps]
    if (stored.format > 1 or stored.checksum) and stored.checksum != stored.true_checksum():
        found.append("its content does not match its checksum")
    return found


def _misstated(stored: Record | Failure) -> list[str]:
    spec, request, recipe = stored.spec, stored.request, stored.spec.first_recipe
    brings_weights = request.backbone == GIVEN or held_objects.name_in(request.backbone or "")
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
        "starting point": (spec.own_network and not spec.backbone)
        or (request.pretrained, request.frozen, started)
        == (recipe.pretrained, recipe.frozen, bool(recipe.weights)),
    }
    return [name for name, agrees in agreements.items() if not agrees]


def _deleted(record: Record, cell: Cell) -> Iterator[str]:
    yield from (name for name in _METRICS if name not in cell.metrics)
    for decision in _DECISIONS if record.threshold is not None else _DECISIONS[: record.own_rule]:
        decided = cell.decisions[decision].metrics if decision in cell.decisions else {}
        yield from (f"the {decision} {name}" for name in _DECIDED_METRICS if name not in decided)


def _contradictions(cell: Cell, *, own_rule: bool) -> Iterator[str]:
    """Format 1 has no checksum, but some of its figures follow from its confusion matrices."""
    if not own_rule and cell.decisions["native"] != cell.decisions["calibrated"]:
        yield "the two decisions differ, though own_rule is false"
    for decision, decided in cell.decisions.items():
        counts = decided.confusion
        if len(counts) < 2 or any(len(row) != len(counts) for row in counts):
            yield f"the {decision} confusion matrix is not square"
            continue
        true, predicted = list(map(sum, counts)), list(map(sum, zip(*counts, strict=True)))
        f1 = [2 * row[c] / max(true[c] + predicted[c], 1) for c, row in enumerate(counts)]
        implied = {
            "macro_f1": sum(f1) / len(f1),
            "known_recall": 1 - (predicted[-1] - counts[-1][-1]) / max(sum(true[:-1]), 1),
            "unknown_recall": counts[-1][-1] / max(true[-1], 1),
        }
        for name, value in implied.items():
            if abs(decided.metrics[name] - value) > TOLERANCE:
                yield f"the {decision} {name} does not follow from its confusion matrix"
