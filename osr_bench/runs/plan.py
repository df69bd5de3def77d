"""From a matrix to its jobs. Names and parameters are checked before any data is fetched."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from osr_bench import progress, registry, settings
from osr_bench.data.store import DataStore
from osr_bench.errors import Unavailable, UsageError, choose
from osr_bench.method import Method, NetworkMethod
from osr_bench.recipe import Recipe
from osr_bench.runs import record as records
from osr_bench.runs.grids import Grid, grids
from osr_bench.runs.job import Job, Place
from osr_bench.runs.matrix import IDENTIFYING, MAX_RUNS, Matrix
from osr_bench.runs.problems import Problem, is_own_data
from osr_bench.runs.resolve import Resolved, parse_params, resolve
from osr_bench.runs.results import Results, ResultsFolder
from osr_bench.runs.spec import DataRequest, Request


@dataclass
class Plan:
    place: Place
    jobs: list[Job] = field(default_factory=list)
    todo: list[Job] = field(default_factory=list)
    failed_before: set[str] = field(default_factory=set)

    def results(self) -> Results:
        """What is stored of these jobs now."""
        return ResultsFolder(self.place.results).load({job.key for job in self.jobs})


@dataclass(frozen=True)
class _Columns:
    names: tuple[str, ...]
    digests: dict[str, str]
    missing: dict[str, str]


class Planner:
    def __init__(self, matrix: Matrix, *, download: bool = True) -> None:
        self.matrix = matrix
        self.store = DataStore(offline=matrix.offline or not download)
        self.place = Place(
            data=self.store.root,
            cache=settings.cache_dir(),
            results=matrix.results.expanduser().absolute(),
            **matrix.model_dump(include={"threads", "compile", "deterministic", "force"}),
        )
        self.folder = ResultsFolder(self.place.results)

    def plan(self) -> Plan:
        matrix = self.matrix
        if not matrix.methods or not matrix.datasets:
            raise UsageError(
                "Name methods and data sets, as in `osr-bench run --method aosr --dataset digits`, "
                "or give --config FILE."
            )
        methods = self._methods()
        by_method = grids(matrix.set, methods)
        self._check(methods, by_method)
        jobs: list[Job] = []
        for data, names in self.datasets():
            for split, seeds in self._seeds(data.reference).items():
                one = data.model_copy(update={"split": split})
                jobs += self._jobs(one, names, seeds, methods, by_method)
                if matrix.select == "holdout":
                    tuned = [entry for entry in methods if by_method[entry.name].size() > 1]
                    stand_in = one.model_copy(update={"holdout": True})
                    jobs += self._jobs(stand_in, (), seeds, tuned, by_method)
        return self._compared(jobs)

    def repeat(self, path: Path) -> Plan:
        """The run of a record, with its settings in full, whatever the defaults are now."""
        given = self.matrix.model_fields_set - {"methods", "datasets"}
        if ignored := sorted(given & set(IDENTIFYING)):
            raise UsageError(
                f"A record fixes its run, so {', '.join(ignored)} cannot be given too."
            )
        stored = records.read(path)
        spec, data = stored.spec, stored.request.data
        if self.matrix.datasets:  # the data has moved
            data = data.model_copy(update={"reference": self.matrix.datasets[0]})
        if registry.split_file_reference(stored.request.method) and not self.matrix.methods:
            progress.say(f"This record's method is the file {stored.request.method}.")
        update = {"data": data, "params": spec.params, "recipe": spec.recipe.model_dump()}
        update["method"] = next(iter(self.matrix.methods), stored.request.method)
        problem = Problem.open(data, self.store, self.place.cache)
        resolved = resolve(stored.request.model_copy(update=update), problem)
        if differing := [name for name, value in spec if getattr(resolved.spec, name) != value]:
            progress.warn(f"This will not be the record's run: {', '.join(differing)} changed.")
        return self._compared([self._job(resolved, spec.seed, _columns(problem, stored.columns))])

    def _methods(self) -> list[registry.Entry[Method]]:
        methods = list(
            {e.origin: e for e in map(registry.methods.load, self.matrix.methods)}.values()
        )
        names = [entry.name for entry in methods]
        if len(set(names)) < len(names):
            raise UsageError(
                f"Two methods have the same name, among {', '.join(names)}. Rename one."
            )
        return methods

    def _check(self, methods: list[registry.Entry[Method]], by_method: dict[str, Grid]) -> None:
        matrix = self.matrix
        sizes = [grid.size() for grid in by_method.values()]
        points = sum(sizes) + sum(s for s in sizes if s > 1 and matrix.select == "holdout")
        seeds = sum(len(s) for name in matrix.datasets for s in self._seeds(name).values())
        if (count := points * seeds) > MAX_RUNS:
            raise UsageError(f"This matrix has {count:,} runs; the limit is {MAX_RUNS:,}.")
        if matrix.select and max(sizes) == 1:
            raise UsageError("--select needs a grid, such as `--set aosr.beta=0.05,0.1`.")
        chosen = matrix.backbone or matrix.pretrained or matrix.checkpoint
        if chosen and all(issubclass(entry.cls, NetworkMethod) for entry in methods):
            raise UsageError("A backbone is chosen, but these methods all train their own network.")
        for entry in methods:
            for params, recipe in by_method[entry.name].points():
                parse_params(entry, params)
                Recipe().changed(**recipe)

    def _seeds(self, reference: str) -> dict[int | None, Sequence[int]]:
        """By split. A class-split protocol runs each of its splits unless seeds are given."""
        splits = 1 if is_own_data(reference) else registry.datasets.load(reference).cls.splits
        if splits == 1:
            return {None: self.matrix.seeds}
        seeds = self.matrix.seeds if "seeds" in self.matrix.model_fields_set else range(splits)
        used = sorted({seed % splits for seed in seeds})
        return {split: [seed for seed in seeds if seed % splits == split] for split in used}

    def datasets(self) -> list[tuple[DataRequest, tuple[str, ...]]]:
        """`--unknown` picks sets of the data sets that have them, or holds out own classes."""
        matrix = self.matrix
        own = [reference for reference in matrix.datasets if is_own_data(reference)]
        if matrix.image_size and not own:
            raise UsageError("--image-size applies to your own images only.")
        offered = {}
        for reference in matrix.datasets:
            if reference not in own:
                dataset = registry.datasets.load(reference).cls()
                offered[reference] = (*dataset.unknown_sets, *dataset.extra_unknown_sets)
        sets = {name for names in offered.values() for name in names}
        classes = tuple(name for name in matrix.unknown if own and name not in sets)
        wanted = [
            choose("unknown set", name, sets) for name in matrix.unknown if name not in classes
        ]
        return [
            (DataRequest(reference=r, unknown_classes=classes, image_size=matrix.image_size), ())
            if r in own
            else (DataRequest(reference=r), tuple(name for name in wanted if name in offered[r]))
            for r in matrix.datasets
        ]

    def _jobs(
        self,
        data: DataRequest,
        names: tuple[str, ...],
        seeds: Sequence[int],
        methods: list[registry.Entry[Method]],
        by_method: dict[str, Grid],
    ) -> Iterator[Job]:
        matrix = self.matrix
        problem = Problem.open(data, self.store, self.place.cache)
        checkpoint = matrix.checkpoint and str(matrix.checkpoint.expanduser().absolute())
        requests = [
            Request(
                method=entry.origin,
                data=data,
                preset=matrix.preset,
                params=params,
                recipe=recipe,
                backbone=matrix.backbone,
                pretrained=matrix.pretrained,
                checkpoint=checkpoint,
            )
            for entry in methods
            for params, recipe in by_method[entry.name].points()
        ]
        points = [resolve(request, problem) for request in requests]
        columns = _columns(problem, names or problem.dataset.unknown_sets)
        return (self._job(point, seed, columns) for seed in seeds for point in points)

    def _job(self, resolved: Resolved, seed: int, columns: _Columns) -> Job:
        spec = resolved.spec.model_copy(update={"seed": seed})
        return Job(
            key=spec.key(),
            network_key=resolved.network_key(seed),
            request=resolved.request.model_copy(update={"seed": seed}),
            spec=spec,
            backbone=resolved.backbone,
            weights=resolved.weights,
            source_hash=resolved.source_hash,
            columns=columns.names,
            unknown=columns.digests,
            missing=columns.missing,
            record_path=self.folder.path(spec),
        )

    def _compared(self, jobs: list[Job]) -> Plan:
        """Set the jobs against the records that exist."""
        unique = {job.key: job for job in jobs}
        stored = self.folder.load(set(unique))
        done = {record.key: record for record in stored.records}
        plan = Plan(self.place, failed_before={failure.key for failure in stored.failures})
        changed = set()
        for job in unique.values():
            if record := done.get(job.key):
                job = job.model_copy(update={"record_path": stored.paths[job.key]})
                if record.source_hash != job.source_hash and not self.place.force:
                    changed.add(job.spec.method)
            plan.jobs.append(job)
            if self.place.force or not record or not job.is_done(record):
                plan.todo.append(job)
        for method in sorted(changed):
            progress.warn(
                f"The code of {method} has changed since its records were made, but not its "
                "version. They are kept: raise `version`, or run with --force."
            )
        return plan


def _columns(problem: Problem, names: Sequence[str]) -> _Columns:
    digests, missing = {}, {}
    for name in names:
        try:
            digests[name] = problem.unknown(name).digest
        except Unavailable as error:
            missing[name] = error.reason
            progress.warn(f"The column {name} stays empty. {error}")
    return _Columns(tuple(names), digests, missing)
