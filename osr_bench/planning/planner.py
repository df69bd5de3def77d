"""From experiments to their jobs. Names and parameters are checked before any data is fetched."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from osr_bench import progress, registry, settings
from osr_bench.data.opened import OpenedDataset
from osr_bench.data.spec import DataRequest
from osr_bench.data.store import DataStore
from osr_bench.errors import UsageError
from osr_bench.method import NetworkMethod
from osr_bench.planning import datasets
from osr_bench.planning.experiment import Experiment
from osr_bench.planning.fields import MAX_RUNS
from osr_bench.planning.grids import Grid, grids
from osr_bench.planning.job import Job, UnknownSets
from osr_bench.planning.resolve import LoadedMethod, Resolved, parse_params, resolve
from osr_bench.recipe import Recipe
from osr_bench.results import record as records
from osr_bench.results.spec import Request

Methods = list[tuple[LoadedMethod, Grid]]


def jobs_of(experiment: Experiment, store: DataStore) -> list[Job]:
    if not experiment.methods or not experiment.datasets:
        raise UsageError(
            "Name methods and data sets, as in `osr-bench run --method aosr --dataset digits`, "
            "or give --config FILE."
        )
    methods = _methods(experiment)
    _check(experiment, methods)
    tuned = [(method, grid) for method, grid in methods if grid.size() > 1]
    jobs: list[Job] = []
    for request, names in datasets.requests(experiment):
        for split, seeds in datasets.seeds_by_split(experiment, request.reference).items():
            whole = request.model_copy(update={"split": split})
            jobs += _jobs(experiment, methods, _opened(whole, store), names, seeds)
            if experiment.select == "holdout":
                held_out = _opened(whole.model_copy(update={"holdout": True}), store)
                jobs += _jobs(experiment, tuned, held_out, (), seeds)
    return jobs


def job_of_record(path: Path, given: Experiment, store: DataStore) -> Job:
    """With the record's settings in full, whatever the defaults are now.

    `given` may name a method's file or data that has moved, and nothing else.
    """
    if ignored := sorted(given.model_fields_set - {"methods", "datasets"}):
        raise UsageError(f"A record fixes its run, so {', '.join(ignored)} cannot be given too.")
    stored = records.read(path)
    spec, request = stored.spec, stored.request
    if registry.split_file_reference(request.method) and not given.methods:
        progress.say(f"This record's method is the file {request.method}.")
    method = LoadedMethod.of(registry.methods.load(next(iter(given.methods), request.method)))
    reference = next(iter(given.datasets), request.data.reference)
    data = _opened(request.data.model_copy(update={"reference": reference}), store)
    in_full = {"params": spec.params, "recipe": spec.recipe.model_dump(), "seed": spec.seed}
    resolved = resolve(method, request.model_copy(update=in_full), data)
    if differing := [name for name, value in spec if getattr(resolved.spec, name) != value]:
        progress.warn(f"This will not be the record's run: {', '.join(differing)} changed.")
    return _job(resolved, spec.seed, datasets.unknown_sets(data, stored.columns))


def _opened(request: DataRequest, store: DataStore) -> OpenedDataset:
    return OpenedDataset.open(request, store, settings.cache_dir())


def _methods(experiment: Experiment) -> Methods:
    plugins = list({p.origin: p for p in map(registry.methods.load, experiment.methods)}.values())
    names = [plugin.name for plugin in plugins]
    if len(set(names)) < len(names):
        raise UsageError(f"Two methods have the same name, among {', '.join(names)}. Rename one.")
    by_name = grids(experiment.set, plugins)
    return [(LoadedMethod.of(plugin), by_name[plugin.name]) for plugin in plugins]


def _check(experiment: Experiment, methods: Methods) -> None:
    sizes = [grid.size() for _, grid in methods]
    points = sum(sizes) + sum(s for s in sizes if s > 1 and experiment.select == "holdout")
    splits = (datasets.seeds_by_split(experiment, name) for name in experiment.datasets)
    seeds = sum(len(seeds) for split in splits for seeds in split.values())
    if (count := points * seeds) > MAX_RUNS:
        raise UsageError(f"This matrix has {count:,} runs; the limit is {MAX_RUNS:,}.")
    if experiment.select and max(sizes) == 1:
        raise UsageError("--select needs a grid, such as `--set aosr.beta=0.05,0.1`.")
    chosen = experiment.backbone or experiment.pretrained or experiment.checkpoint
    if chosen and all(issubclass(method.plugin.cls, NetworkMethod) for method, _ in methods):
        raise UsageError("A backbone is chosen, but these methods all train their own network.")
    for method, grid in methods:
        for params, recipe in grid.points():
            parse_params(method.plugin, params)
            Recipe().changed(**recipe)


def _jobs(
    experiment: Experiment,
    methods: Methods,
    data: OpenedDataset,
    names: Sequence[str],
    seeds: Sequence[int],
) -> Iterator[Job]:
    checkpoint = experiment.checkpoint and str(experiment.checkpoint.expanduser().absolute())
    shared = experiment.model_dump(include={"preset", "backbone", "pretrained"})
    shared |= {"data": data.request, "checkpoint": checkpoint}
    points = [
        resolve(method, Request(method=method.plugin.origin, params=p, recipe=r, **shared), data)
        for method, grid in methods
        for p, r in grid.points()
    ]
    unknown = datasets.unknown_sets(data, names)
    return (_job(point, seed, unknown) for seed in seeds for point in points)


def _job(resolved: Resolved, seed: int, unknown: UnknownSets) -> Job:
    spec = resolved.spec.model_copy(update={"seed": seed})
    return Job(
        key=spec.key(),
        network_key=resolved.network_key(seed),
        request=resolved.request.model_copy(update={"seed": seed}),
        spec=spec,
        backbone_recipe=resolved.backbone_recipe,
        start_file=resolved.start_file,
        source_hash=resolved.method.source_hash,
        own_hash=resolved.method.own_hash,
        unknown=unknown,
    )
