"""Turn an experiment into its jobs. Names and parameters are checked before any data is fetched."""

from collections.abc import Sequence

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
from osr_bench.method import Method, NetworkMethod
from osr_bench.planning import backbone_input, datasets, method_backbones, zero_shot
from osr_bench.planning.grids import Grid, grids, tunes_backbone, uses_backbone
from osr_bench.planning.job import Job, UnknownSets
from osr_bench.planning.resolve import LoadedMethod, parse_params, resolve
from osr_bench.planning.resolved_run import ResolvedRun
from osr_bench.planning.starting_weights import is_trained_elsewhere
from osr_bench.recipe import Recipe
from osr_bench.results.spec import Request

# These rules of --select judge a grid by further runs. Each is also a field of `DataRequest`.
RULES_WITH_RUNS = "holdout", "outliers"

Methods = list[tuple[LoadedMethod, Grid]]
Point = tuple[ResolvedRun, UnknownSets]  # a point of a grid on one class split, for any seed


def jobs_of(experiment: Experiment, store: DataStore, *, closed: bool = False) -> list[Job]:
    """Return an experiment's jobs, ordered by data set, then by seed, then by point of the grid.

    If `closed` is true, the data needs no unknown set.
    """
    if not experiment.methods or not experiment.datasets:
        raise UsageError(
            "Name methods and data sets, as in `osr-bench run --method aosr --dataset digits`, "
            "or give --config FILE."
        )
    source = find_source(experiment.backbone, store)
    trainer = source.trainer if source else None
    methods = _load_methods(experiment, trainer)
    _check(experiment, methods)
    methods_with_grids = [(method, grid) for method, grid in methods if grid.size() > 1]
    _check_backbone_is_used(experiment, methods, source)
    if trainer:
        method_backbones.check_options(experiment, trainer, [each.plugin for each, _ in methods])
    zero_shot.check_options(experiment, source, [method.plugin for method, _ in methods])
    if experiment.zero_shot:
        experiment = experiment.model_copy(update={"pretrained": True})
    requests = datasets.requests(experiment, store, source.name if source else None, closed=closed)
    jobs: list[Job] = []
    shown_remarks: set[str] = set()
    for request, set_names in requests:
        for data, seeds in datasets.variants(experiment, request):
            try:
                points = _resolve_points(experiment, methods, source, data, set_names, store)
            except TooFewFolds:
                if "seeds" in experiment.model_fields_set:
                    raise
                break  # The data has fewer folds than are run by default.
            jobs += _jobs_for_seeds(points, seeds)
            if experiment.select in RULES_WITH_RUNS:
                judging_data = data.model_copy(update={experiment.select: True})
                judging_points = _resolve_points(
                    experiment, methods_with_grids, source, judging_data, (), store
                )
                jobs += _jobs_for_seeds(judging_points, seeds)
            _show_new_remarks(points, shown_remarks)
    if experiment.auxiliary and not any(job.spec.auxiliary for job in jobs):
        raise UsageError("--auxiliary is given, but none of these methods learns from outliers.")
    return jobs


def find_source(reference: str | None, store: DataStore) -> BackboneSource | None:
    """Return the backbone that --backbone names, or None if the user has named no backbone."""
    return sources.find(reference, offline=store.offline) if reference else None


def _load_methods(experiment: Experiment, trainer: registry.Plugin[Method] | None) -> Methods:
    """Load each of the experiment's methods once, and give each method its grid."""
    loaded = map(registry.methods.load, experiment.methods)
    plugins = list({plugin.origin: plugin for plugin in loaded}.values())
    with_trainer = {plugin.origin: plugin for plugin in (*plugins, trainer) if plugin}.values()
    names = [plugin.name for plugin in with_trainer]
    if len(set(names)) < len(names):
        raise UsageError(f"Two methods have the same name, among {', '.join(names)}. Rename one.")
    grid_of = grids(experiment.set, plugins, trainer)
    if experiment.float32:
        for plugin in with_trainer:
            grid = grid_of[plugin.name]
            if trainer and not issubclass(plugin.cls, NetworkMethod):
                continue  # Its grid shares the trainer's axes.
            grid.recipe.setdefault("float32", [True])
            if tunes_backbone(plugin.cls):
                grid.backbone_changes.setdefault("float32", [True])
    return [(LoadedMethod.of(plugin), grid_of[plugin.name]) for plugin in plugins]


def _check(experiment: Experiment, methods: Methods) -> None:
    """Refuse the mistakes that show without any data."""
    if (count := _count_runs(experiment, methods)) > MAX_RUNS:
        raise UsageError(f"This matrix has {count:,} runs; the limit is {MAX_RUNS:,}.")
    if experiment.select and all(grid.size() == 1 for _, grid in methods):
        raise UsageError("--select needs a grid, such as `--set aosr.beta=0.05,0.1`.")
    for method, grid in methods:
        for point in grid.points():
            # Each of these calls raises an error for a wrong value.
            parse_params(method.plugin, point["params"])
            Recipe().changed(**point["recipe"])
            Recipe().changed(**point["backbone_changes"])


def _check_backbone_is_used(
    experiment: Experiment, methods: Methods, source: BackboneSource | None
) -> None:
    backbone_options = "backbone", "pretrained", "checkpoint", "frozen", "class_order"
    is_chosen = any(getattr(experiment, name) for name in backbone_options)
    if not is_chosen or any(uses_backbone(method.plugin.cls) for method, _ in methods):
        return
    if not (source and source.takes_texts):  # Every method uses a text encoder.
        raise UsageError("A backbone is chosen, but these methods all train their own network.")


def _count_runs(experiment: Experiment, methods: Methods) -> int:
    grid_sizes = [grid.size() for _, grid in methods]
    n_points = sum(grid_sizes)
    if experiment.select in RULES_WITH_RUNS:
        n_points += sum(size for size in grid_sizes if size > 1)
    n_seeds = 0
    for name in experiment.datasets:
        n_seeds += sum(map(len, datasets.seeds_by_split(experiment, name).values()))
    return n_points * n_seeds * max(len(experiment.known_share), 1)


def _resolve_points(
    experiment: Experiment,
    methods: Methods,
    source: BackboneSource | None,
    data: DataRequest,
    set_names: Sequence[str],
    store: DataStore,
) -> list[Point]:
    """Resolve every point of the methods' grids on one class split, and fetch the unknown sets.

    Backbones can want a user's images at different sizes, so the data may be opened in several
    forms. Points that want the same form share it.
    """
    run_options = experiment.model_dump(include=set(RunOptions.model_fields))
    opened: dict[DataRequest, OpenedDataset] = {}
    runs: list[tuple[ResolvedRun, DataRequest]] = []
    for method, grid in methods:
        for point in grid.points():
            request = Request(method=method.plugin.origin, data=data, **point, **run_options)
            form = _form_of_data(method.plugin.cls, request, source)
            if form not in opened:
                opened[form] = OpenedDataset.open(form, store)
            runs.append((resolve(method, request, opened[form], source), form))

    outliers = {form: run.outliers for run, form in runs if run.outliers}
    unknown_sets = {}
    for form, dataset in opened.items():
        names = dataset.sets_to_test(set_names)
        unknown_sets[form] = datasets.unknown_sets(dataset, names, outliers.get(form))
    return [(run, unknown_sets[form]) for run, form in runs]


def _form_of_data(
    cls: type[Method], request: Request, source: BackboneSource | None
) -> DataRequest:
    """Return the request for the data in the form that the run's first network takes."""
    if source and source.trainer:
        return backbone_input.data_request(request, None)
    if source and source.takes_texts:
        pretrained = request.model_copy(update={"pretrained": True, "frozen": True})
        trained_elsewhere = is_trained_elsewhere(pretrained, source)
        return request.data.model_copy(update={"trained_elsewhere": trained_elsewhere})
    if tunes_backbone(cls):
        return backbone_input.data_request(request.for_backbone(), source)
    if uses_backbone(cls):
        return backbone_input.data_request(request, source)
    # The method trains its own network from scratch, so the backbone's weights do not matter.
    # `given` and `mlp` still do, because they say what the numbers in a user's files are.
    request = request.model_copy(update={"checkpoint": None, "pretrained": False})
    if source and (source.is_given or source.name == "mlp"):
        return backbone_input.data_request(request, source)
    return backbone_input.data_request(request, None)


def _jobs_for_seeds(points: Sequence[Point], seeds: Sequence[int]) -> list[Job]:
    return [run.job(unknown_sets, seed) for seed in seeds for run, unknown_sets in points]


def _show_new_remarks(points: Sequence[Point], shown: set[str]) -> None:
    """Show the remarks on the points' backbones that are not in `shown`, and add them there."""
    for run, _ in points:
        for remark in run.remarks:
            if remark not in shown:
                shown.add(remark)
                progress.say(remark)
