"""From experiments to their jobs. Names and parameters are checked before any data is fetched."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from osr_bench.backbones import sources
from osr_bench.backbones.sources import BackboneSource
from osr_bench.core import progress, registry
from osr_bench.core.options.declarations import Experiment, RunOptions
from osr_bench.core.options.values import MAX_RUNS
from osr_bench.data.folds import TooFewFolds
from osr_bench.data.opened import OpenedDataset
from osr_bench.data.published.store import DataStore
from osr_bench.data.spec import DataRequest
from osr_bench.errors import UsageError
from osr_bench.method import NetworkMethod
from osr_bench.planning import backbones, datasets
from osr_bench.planning.grids import Grid, grids, uses_backbone
from osr_bench.planning.job import Job, UnknownSets
from osr_bench.planning.resolve import LoadedMethod, Resolved, parse_params, resolve
from osr_bench.recipe import (
    SCORES,
    Architecture,
    Budget,
    Computation,
    Recipe,
    Steps,
    fields_of,
)
from osr_bench.results import record as records
from osr_bench.results.spec import Request

JUDGED = "holdout", "outliers"  # the rules of selection that have runs of their own
Methods = list[tuple[LoadedMethod, Grid]]


def jobs_of(experiment: Experiment, store: DataStore, *, closed: bool = False) -> list[Job]:
    """In the order of data set, seed and point. If `closed`, own data needs no unknown set."""
    if not experiment.methods or not experiment.datasets:
        raise UsageError(
            "Name methods and data sets, as in `osr-bench run --method aosr --dataset digits`, "
            "or give --config FILE."
        )
    methods = _methods(experiment)
    _check(experiment, methods)
    tuned = [(method, grid) for method, grid in methods if grid.size() > 1]
    source = _source(experiment.backbone, store)
    jobs, said = list[Job](), set[str]()
    requests = datasets.requests(experiment, store, source.name if source else None, closed=closed)
    for request, names in requests:
        reference = request.reference + request.suffix
        for split, seeds in datasets.seeds_by_split(experiment, reference).items():
            whole = request.model_copy(update={"split": split})
            try:
                points = list(_points(experiment, methods, source, whole, names, store))
            except TooFewFolds:
                if "seeds" in experiment.model_fields_set:
                    raise
                break
            jobs += [_job(*point, seed) for seed in seeds for point in points]
            if experiment.select in JUDGED:
                part = whole.model_copy(update={experiment.select: True})
                held_out = list(_points(experiment, tuned, source, part, (), store))
                jobs += [_job(*point, seed) for seed in seeds for point in held_out]
            for remark in (r for point, _ in points for r in point.chosen_backbone.remarks):
                if remark not in said:
                    said.add(remark)
                    progress.say(remark)
    if experiment.auxiliary and not any(job.spec.auxiliary for job in jobs):
        raise UsageError("--auxiliary is given, but none of these methods learns from outliers.")
    return jobs


def job_of_record(path: Path, given: Experiment, store: DataStore) -> Job:
    """With the record's settings in full, whatever the defaults are now.

    `given` may name a method, data, a backbone, a checkpoint or outliers that have moved.
    """
    movable = {"methods", "datasets", "backbone", "checkpoint", "auxiliary"}
    if ignored := sorted(given.model_fields_set - movable):
        raise UsageError(f"A record fixes its run, so {', '.join(ignored)} cannot be given too.")
    stored = records.read(path)
    spec, request = stored.spec, stored.request
    if spec.recipe.network == SCORES:
        raise UsageError(f"{path} was made by `evaluate`, so there is no run to repeat.")
    if (given.backbone and not request.backbone) or (given.checkpoint and not request.checkpoint):
        raise UsageError("A record fixes its run, and this one has no such backbone or checkpoint.")
    method = LoadedMethod.of(registry.methods.load(next(iter(given.methods), request.method)))
    reference = next(iter(given.datasets), request.data.reference)
    source = _source(given.backbone or request.backbone, store)
    of_backbone = request.of_backbone() if spec.own_network else request
    elsewhere = backbones.is_trained_elsewhere(of_backbone, source)
    wanted = request.data.model_copy(
        update={"reference": reference, "trained_elsewhere": elsewhere}
    )
    data = OpenedDataset.open(wanted, store)
    in_full: dict[str, Any] = {
        "params": spec.params,
        "recipe": _training_of(spec.recipe) | request.recipe,
        "backbone_changes": _training_of(spec.backbone_recipe) | request.backbone_changes,
        "seed": spec.seed,
        "auxiliary": given.auxiliary or request.auxiliary,
    }
    if given.checkpoint:
        in_full["checkpoint"] = given.checkpoint
    resolved = resolve(method, request.model_copy(update=in_full), data, source)
    if differing := [name for name, value in spec if getattr(resolved.spec, name) != value]:
        progress.warn(f"This will not be the record's run: {', '.join(differing)} changed.")
    unknown = datasets.unknown_sets(data, stored.columns, resolved.outliers)
    return _job(resolved, unknown, spec.seed)


def _training_of(recipe: Recipe | None) -> dict[str, Any]:
    """Return how a network was built and trained. Today's backbone supplies its preprocessing."""
    fields = fields_of(Architecture, Budget, Steps, Computation)
    return recipe.model_dump(include=fields) if recipe else {}


def _source(reference: str | None, store: DataStore) -> BackboneSource | None:
    return sources.find(reference, offline=store.offline) if reference else None


def _methods(experiment: Experiment) -> Methods:
    plugins = list({p.origin: p for p in map(registry.methods.load, experiment.methods)}.values())
    names = [plugin.name for plugin in plugins]
    if len(set(names)) < len(names):
        raise UsageError(f"Two methods have the same name, among {', '.join(names)}. Rename one.")
    by_name = grids(experiment.set, plugins)
    for plugin in plugins if experiment.float32 else ():
        grid = by_name[plugin.name]
        grid.recipe.setdefault("float32", [True])
        if issubclass(plugin.cls, NetworkMethod) and plugin.cls.starts_from_backbone:
            grid.backbone_changes.setdefault("float32", [True])
    return [(LoadedMethod.of(plugin), by_name[plugin.name]) for plugin in plugins]


def _check(experiment: Experiment, methods: Methods) -> None:
    sizes = [grid.size() for _, grid in methods]
    points = sum(sizes) + sum(s for s in sizes if s > 1 and experiment.select in JUDGED)
    splits = (datasets.seeds_by_split(experiment, name) for name in experiment.datasets)
    seeds = sum(len(seeds) for split in splits for seeds in split.values())
    if (count := points * seeds) > MAX_RUNS:
        raise UsageError(f"This matrix has {count:,} runs; the limit is {MAX_RUNS:,}.")
    if experiment.select and max(sizes) == 1:
        raise UsageError("--select needs a grid, such as `--set aosr.beta=0.05,0.1`.")
    options = "backbone", "pretrained", "checkpoint", "frozen", "class_order"
    chosen = any(getattr(experiment, name) for name in options)
    if chosen and not any(uses_backbone(method.plugin.cls) for method, _ in methods):
        raise UsageError("A backbone is chosen, but these methods all train their own network.")
    for method, grid in methods:
        for point in grid.points():
            parse_params(method.plugin, point["params"])
            Recipe().changed(**point["recipe"])
            Recipe().changed(**point["backbone_changes"])


def _points(
    experiment: Experiment,
    methods: Methods,
    source: BackboneSource | None,
    data: DataRequest,
    names: Sequence[str],
    store: DataStore,
) -> Iterator[tuple[Resolved, UnknownSets]]:
    """Backbones can want a user's images at different sizes, so each point opens its own data."""
    shared = experiment.model_dump(include=set(RunOptions.model_fields))
    opened: dict[DataRequest, OpenedDataset] = {}
    points = []
    for method, grid in methods:
        cls = method.plugin.cls
        reads = uses_backbone(cls) or (source and (source.is_given or source.name == "mlp"))
        tunes = issubclass(cls, NetworkMethod) and cls.starts_from_backbone
        for point in grid.points():
            request = Request(method=method.plugin.origin, data=data, **point, **shared)
            first = request.of_backbone() if tunes else request
            if not uses_backbone(cls):
                first = first.model_copy(update={"checkpoint": None, "pretrained": False})
            if (wanted := backbones.data_for(first, source if reads else None)) not in opened:
                opened[wanted] = OpenedDataset.open(wanted, store)
            points.append((resolve(method, request, opened[wanted], source), wanted))
    outliers = {wanted: resolved.outliers for resolved, wanted in points if resolved.outliers}
    unknown = {
        wanted: datasets.unknown_sets(one, one.asked(names), outliers.get(wanted))
        for wanted, one in opened.items()
    }
    return ((resolved, unknown[wanted]) for resolved, wanted in points)


def _job(resolved: Resolved, unknown: UnknownSets, seed: int) -> Job:
    spec = resolved.spec.model_copy(update={"seed": seed})
    return Job(
        key=spec.key(),
        network_key=resolved.network_key(seed),
        backbone_key=resolved.backbone_key(seed) if spec.backbone_recipe else None,
        request=resolved.request.model_copy(update={"seed": seed}),
        spec=spec,
        backbone_recipe=resolved.chosen_backbone.recipe,
        design=resolved.chosen_backbone.design,
        start_file=resolved.chosen_backbone.start_file,
        needs=resolved.needs,
        unknown=unknown if spec.auxiliary else unknown.model_copy(update={"exposed": ()}),
    )
