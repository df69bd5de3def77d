"""Plan the job that repeats the run of a record, for `run --from` and for bundles."""

from functools import cache, partial
from pathlib import Path
from typing import Any

from osr_bench.core import progress, registry
from osr_bench.core.options.declarations import Experiment
from osr_bench.data.corruptions import CORRUPTIONS
from osr_bench.data.opened import OpenedDataset
from osr_bench.data.published.store import DataStore
from osr_bench.errors import UsageError
from osr_bench.planning import datasets
from osr_bench.planning.job import Job, UnknownSets
from osr_bench.planning.planner import find_source
from osr_bench.planning.resolve import LoadedMethod, resolve
from osr_bench.planning.starting_weights import is_trained_elsewhere
from osr_bench.recipe import SCORES, Architecture, Budget, Computation, Recipe, Steps, fields_of
from osr_bench.results import record as records
from osr_bench.results.spec import Request, Spec

_MOVABLE = {"methods", "datasets", "backbone", "checkpoint", "auxiliary"}


def job_of_record(path: Path, moved: Experiment, store: DataStore) -> Job:
    """Return a job with all of the record's settings, whatever the defaults are now.

    `moved` may give the new place of a method, data, a backbone, a checkpoint or outliers.
    """
    if fixed := sorted(moved.model_fields_set - _MOVABLE):
        raise UsageError(f"A record fixes its run, so {', '.join(fixed)} cannot be given too.")
    stored = records.read(path)
    spec, request = stored.spec, stored.request
    if spec.recipe.network == SCORES:
        raise UsageError(f"{path} was made by `evaluate`, so there is no run to repeat.")
    if (moved.backbone and not request.backbone) or (moved.checkpoint and not request.checkpoint):
        raise UsageError("A record fixes its run, and this one has no such backbone or checkpoint.")
    shifted = tuple(stored.shifted) if isinstance(stored, records.Record) else ()
    job = Repeater(store).job(spec, _at_new_places(request, moved), stored.columns, shifted)
    if differing := [name for name, value in spec if getattr(job.spec, name) != value]:
        progress.warn(f"This will not be the record's run: {', '.join(differing)} changed.")
    return job


class Repeater:
    """A repeater plans stored runs again. It opens and announces each data set only once."""

    def __init__(self, store: DataStore) -> None:
        self._source = cache(partial(find_source, store=store))
        self._data = cache(partial(OpenedDataset.open, store=store))
        self._unknown_sets: dict[object, UnknownSets] = {}

    def job(
        self, spec: Spec, request: Request, columns: tuple[str, ...], shifted: tuple[str, ...]
    ) -> Job:
        """Return the job that runs today's code and data with a stored run's settings.

        `columns` and `shifted` name the run's unknown sets and its shifted known sets.
        """
        method = LoadedMethod.of(registry.methods.load(request.method))
        source = self._source(request.backbone)
        backbone_request = request.for_backbone() if spec.own_network else request
        trained_elsewhere = is_trained_elsewhere(backbone_request, source)
        data = self._data(request.data.model_copy(update={"trained_elsewhere": trained_elsewhere}))
        # A record keeps the shifted sets of earlier commands, which its request does not name.
        offered = {*CORRUPTIONS, *data.dataset.shifted_sets}
        if kept := [name for name in shifted if name in offered and name not in data.shifted]:
            shift = *data.request.shift, *kept
            data = self._data(data.request.model_copy(update={"shift": shift}))
        run = resolve(method, _full_request(spec, request), data, source)
        key = data.request, columns, run.request.auxiliary
        if key not in self._unknown_sets:
            self._unknown_sets[key] = datasets.unknown_sets(data, columns, run.outliers)
        return run.job(self._unknown_sets[key], spec.seed)


def _at_new_places(request: Request, moved: Experiment) -> Request:
    reference = moved.datasets[0] if moved.datasets else request.data.reference
    return request.model_copy(
        update={
            "method": moved.methods[0] if moved.methods else request.method,
            "data": request.data.model_copy(update={"reference": reference}),
            "backbone": moved.backbone or request.backbone,
            "auxiliary": moved.auxiliary or request.auxiliary,
            "checkpoint": moved.checkpoint or request.checkpoint,
        }
    )


def _full_request(spec: Spec, request: Request) -> Request:
    """Return the record's request, with the settings that were left at their defaults filled in."""
    if trainer := spec.trainer:
        trainer_settings = {
            "trainer_params": trainer.params | request.trainer_params,
            "trainer_recipe": _training_fields(trainer.recipe) | request.trainer_recipe,
        }
        request = request.model_copy(update=trainer_settings)
    return request.model_copy(
        update={
            "params": spec.params,
            "recipe": _training_fields(spec.recipe) | request.recipe,
            "backbone_changes": _training_fields(spec.backbone_recipe) | request.backbone_changes,
            "seed": spec.seed,
        }
    )


def _training_fields(recipe: Recipe | None) -> dict[str, Any]:
    """Return how a network was built and trained. Today's backbone supplies its preprocessing."""
    fields = fields_of(Architecture, Budget, Steps, Computation)
    return recipe.model_dump(include=fields) if recipe else {}
