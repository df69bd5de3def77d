"""Check that a record agrees with itself. This needs no predictions, so every reader does it."""

from collections.abc import Iterator

from osr_bench.core.user_code import held_objects
from osr_bench.results.labels import without_folders
from osr_bench.results.record import Cell, Failure, Record
from osr_bench.results.spec import Request, Spec

# Every record has these metrics. Any other metric is computed from the predictions if it is absent.
_METRICS = (
    "accuracy",
    "floor",
    "auroc",
    "aupr_in",
    "aupr_out",
    "oscr",
    "fpr95_known_positive",
    "fpr95_unknown_positive",
)
_DECIDED_METRICS = ("macro_f1", "known_recall", "unknown_recall")
TOLERANCE = 1e-9


def faults(stored: Record | Failure) -> list[str]:
    """Return each sign that a record was edited."""
    disagreements = _disagreements(stored.request, stored.spec)
    signs = [f"its {name} is not that of its specification" for name in disagreements]
    if isinstance(stored, Record):
        if set(stored.columns) != {*stored.cells, *stored.missing}:
            signs.append("its columns are not the unknown sets that it has results or reasons for")
        for name, cell in stored.cells.items():
            signs += [f"{name}: {metric} was deleted" for metric in _deleted_metrics(stored, cell)]
    return [*signs, *stored.edits]


def _disagreements(request: Request, spec: Spec) -> list[str]:
    """Return the name of each thing that the request states otherwise than the hashed spec."""
    judges_a_grid = request.data.holdout or request.data.outliers
    agreements = {
        "method": _method_agrees(request, spec),
        "seed": request.seed == spec.seed,
        "preset": request.preset == spec.preset,
        "class split": request.data.split == spec.dataset.split,
        "share of known classes": request.data.known_share == spec.dataset.known_share,
        "choice of classes": judges_a_grid == bool(spec.dataset.holdout_of),
        "list of parameters": request.params.items() <= spec.params.items(),
        "recipe": _recipe_agrees(request, spec),
        "trainer": _trainer_agrees(request, spec),
        "backbone": _backbone_agrees(request, spec),
        "auxiliary data": bool(request.auxiliary) == bool(spec.auxiliary),
        "starting point": _starting_point_agrees(request, spec),
    }
    return [name for name, agrees in agreements.items() if not agrees]


def _method_agrees(request: Request, spec: Spec) -> bool:
    if request.method.endswith(f".py:{spec.method}"):
        return True
    return spec.method in (request.method, held_objects.name_in(request.method))


def _recipe_agrees(request: Request, spec: Spec) -> bool:
    if not request.recipe:
        return True
    return request.recipe.items() <= spec.recipe.model_dump(mode="json").items()


def _trainer_agrees(request: Request, spec: Spec) -> bool:
    if spec.trainer is None:
        return not (request.trainer_params or request.trainer_recipe)
    recipe = spec.trainer.recipe.model_dump(mode="json")
    params_agree = request.trainer_params.items() <= spec.trainer.params.items()
    return params_agree and request.trainer_recipe.items() <= recipe.items()


def _backbone_agrees(request: Request, spec: Spec) -> bool:
    if not request.backbone:
        return True
    requested = without_folders(request.backbone).strip()
    return requested.casefold() == spec.backbone_name.casefold()


def _starting_point_agrees(request: Request, spec: Spec) -> bool:
    if spec.own_network and not (spec.backbone_recipe or spec.encoder):
        return True  # The run does not use the shared backbone.
    if spec.trainer:
        return not (request.pretrained or request.checkpoint or request.frozen)
    recipe = spec.first_recipe
    if request.pretrained != recipe.pretrained or request.frozen != recipe.frozen:
        return False
    if request.zero_shot != recipe.is_zero_shot:
        return False
    if request.pretrained or request.checkpoint:
        return bool(recipe.weights)
    # Without those options, only given outputs and a module from Python can come with weights.
    outputs_are_given = not spec.dataset.sample_kind.has_samples
    is_python_object = bool(held_objects.name_in(request.backbone or ""))
    return not recipe.weights or outputs_are_given or is_python_object


def _deleted_metrics(record: Record, cell: Cell) -> Iterator[str]:
    yield from (name for name in _METRICS if name not in cell.metrics)
    for decision in _expected_decisions(record):
        decided = cell.decisions[decision].metrics if decision in cell.decisions else {}
        yield from (f"the {decision} {name}" for name in _DECIDED_METRICS if name not in decided)


def _expected_decisions(record: Record) -> tuple[str, ...]:
    if record.threshold is not None:
        return "native", "calibrated"
    return ("native",) if record.own_rule else ()
