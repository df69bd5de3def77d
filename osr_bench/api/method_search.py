"""Choose a method and its settings with no unknown examples."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from osr_bench.api.running import with_objects_stored
from osr_bench.core import progress, registry
from osr_bench.core.options.declarations import NOT_FOR_SELECT, Execution, Experiment
from osr_bench.core.schema import changed_fields
from osr_bench.data.folds import TooFewFolds
from osr_bench.data.published.store import DataStore
from osr_bench.data.spec import FOLDS
from osr_bench.errors import OsrBenchError, Unserved, UsageError, exits_refused
from osr_bench.evaluation.definitions import METRICS
from osr_bench.evaluation.metrics import rejected
from osr_bench.evaluation.operating import OperatingPoint, Rate
from osr_bench.executors import dispatch
from osr_bench.models import exports
from osr_bench.models.graphs import formats
from osr_bench.models.guards import check_exportable
from osr_bench.planning import datasets, matrix, plan, planner
from osr_bench.planning.job import Job
from osr_bench.report.options import Options
from osr_bench.report.tables import fold_ranking
from osr_bench.report.tables.table import Table
from osr_bench.results import predictions
from osr_bench.results.fold_ranking import Candidate, FoldResult, ranked
from osr_bench.results.folder import ResultsFolder
from osr_bench.results.grouping import group_runs

if TYPE_CHECKING:
    import pandas as pd

# These post-hoc methods fit in seconds, so a fold costs little more than its backbone.
DEFAULT_METHODS = (
    *("mls", "softmax", "energy", "gen", "knn", "mahalanobis++"),
    *("rmds", "vim", "fdbd", "openmax", "aosr"),
)


@dataclass(frozen=True)
class Goal:
    """What `select` ranks by. With `best_rate`, the folds choose the point's rate."""

    metric: str
    point: OperatingPoint
    best_rate: bool

    @classmethod
    def of(
        cls, metric: str, decision: str, accept: Rate, unknown_share: Rate, confidence: Rate
    ) -> Goal:
        best_rate = str(accept).strip().lower() == "best"
        point = OperatingPoint.of(
            decision, None if best_rate else accept, unknown_share, confidence
        )
        (metric,) = Options((metric,)).checked().metrics
        if best_rate and point.unknown_share is None:
            raise UsageError(
                "The best rate depends on how many samples are unknown. State the share that you "
                "expect, as in `--accept best --unknown-share 0.3`."
            )
        is_a_trade_off = METRICS[metric].needs_decision and METRICS[metric].weighted
        if best_rate and (point.decision == "native" or not is_a_trade_off):
            raise UsageError(
                "`--accept best` needs a threshold, and the metric macro_f1 or open_set_accuracy."
            )
        return cls(metric, point, best_rate)


@dataclass(frozen=True)
class SearchOutcome:
    """What `select` found."""

    results: list[FoldResult]  # the best first
    table: Table
    failed: list[str]  # the labels of the runs that failed


@dataclass(frozen=True)
class _TestFigures:
    count: int
    accuracy: float  # with rejection off
    accepted: float

    def sentence(self) -> str:
        return (
            f"On {self.count:,} known test samples that played no part in the choice, that model "
            f"has an accuracy of {self.accuracy:.1%} and accepts {self.accepted:.1%}."
        )


def select(
    method: Any = None,
    dataset: Any = None,
    *,
    folds: int = datasets.USUAL_FOLDS,
    metric: str = "macro_f1",
    decision: str = "calibrated",
    accept: Rate = None,
    confidence: Rate = None,
    unknown_share: Rate = None,
    out: str | Path | None = None,
    config: str | Path | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """Rank methods and settings on folds of held-out known classes, and fit the best on all.

    Args:
        method: As for `run`. The default is the quick post-hoc methods that suit the backbone.
        dataset: As for `run`, but it needs no unknown set. With several data sets, a fold's figure
            is their mean, and no model is fitted.
        folds: The most draws of held-out classes. Each draw trains its own backbone.
        metric: The metric to rank by, from those that `osr-bench select --help` lists.
        decision: "calibrated", "conformal" or "native".
        accept: The share of known samples that a threshold accepts. The default is 0.95. With
            "best", the folds choose that share too, for the stated `unknown_share`.
        confidence: The probability with which a threshold must accept that share.
        unknown_share: Weight the held-out classes as this share of all samples.
        out: A new .onnx or .pt2 file, or a new or empty folder, to export the best model to.
        config: A TOML matrix file. The other arguments override it.
        **settings: As for `run`, such as a grid in `set`. The folds take the place of seeds.

    Returns:
        A row for each candidate, the best first. Its `run` is what `load_model` takes, and
        its `test_accuracy` and `test_accepted` are that model's on the known test samples.
    """
    import pandas as pd

    dataset = with_objects_stored(dataset)
    run_matrix = matrix.build(config, method=method, dataset=dataset, **settings)
    goal = Goal.of(metric, decision, accept, unknown_share, confidence)
    outcome = search(run_matrix, goal, folds, Path(out) if out else None)
    dispatch.raise_if_failed(outcome.failed)
    return pd.DataFrame(outcome.results)


def search(run_matrix: matrix.Matrix, goal: Goal, folds: int, out: Path | None) -> SearchOutcome:
    """Run and rank the candidates on the folds. With one data set, fit the best on all classes."""
    _check(run_matrix, folds, out)
    execution = dispatch.inline_if_needed(run_matrix.execution, [run_matrix.experiment])
    dispatch.check(execution)
    store = DataStore(offline=execution.offline)
    experiment, jobs, folds = _plan_folds(run_matrix.experiment, folds, store)
    if out and formats.names_a_graph(out):
        for reference, name in {job.request.method: job.spec.method for job in jobs}.items():
            check_exportable(registry.methods.load(reference).cls, name)
    planned = plan.plan_for_jobs(jobs, execution)
    failed = dispatch.carry_out(planned, execution)

    candidates = _candidates(planned, jobs, len(experiment.datasets), folds)
    ranking = ranked(candidates, goal.metric, goal.point, best_rate=goal.best_rate)
    table = fold_ranking.as_table(ranking, Options((goal.metric,), goal.point))
    (best, best_result), *others = ranking
    if best_result.mean is None:
        raise OsrBenchError(f"No candidate has a figure on every fold. {best_result.verdict}")

    if len(experiment.datasets) == 1:
        with exits_refused():
            final_job = planner.jobs_of(experiment, store, closed=True)[candidates.index(best)]
        _fit(final_job, execution)
        point = replace(goal.point, accept=best_result.accept or goal.point.accept)
        if out:
            files = exports.locate(final_job.key, execution.results)
            exports.write(files.with_card(files.card.at(point)), out)
        tested = _test(final_job, execution.results, point)
        best_result = replace(
            best_result,
            run=final_job.key,
            test_accuracy=tested.accuracy,
            test_accepted=tested.accepted,
        )
        table.advice += [_advice_on_model(final_job, out), tested.sentence()]
    return SearchOutcome([best_result, *(result for _, result in others)], table, failed)


def _check(run_matrix: matrix.Matrix, folds: int, out: Path | None) -> None:
    """Refuse the options that `select` cannot carry out, before anything is trained."""
    registry.refuse_while_loading()
    dataset_names = run_matrix.experiment.datasets
    if not dataset_names or any(map(datasets.suffix_of, dataset_names)):
        raise UsageError("Name a data set as it is, as in `osr-bench select --dataset digits`.")
    if not 2 <= folds <= datasets.MAX_FOLDS:
        raise UsageError(f"--folds takes 2 to {datasets.MAX_FOLDS}.")
    set_options = run_matrix.experiment.model_fields_set | set(changed_fields(run_matrix.execution))
    if set_options.intersection(NOT_FOR_SELECT):
        raise UsageError(
            f"`select` runs its folds and waits: leave out {', '.join(NOT_FOR_SELECT)}."
        )
    if len(run_matrix.experiment.known_share) > 1:
        raise UsageError("`select` chooses for one --known-share at a time.")
    if out and len(dataset_names) > 1:
        raise UsageError("--out exports the model of one data set. Name only one.")
    if out:
        exports.check_destination(out)


def _plan_folds(
    requested: Experiment, folds: int, store: DataStore
) -> tuple[Experiment, list[Job], int]:
    """Return the experiment with its methods settled, its jobs, and the number of their folds.

    Planning is tried again with fewer folds if the data has too few classes, and without any
    default method that the backbone cannot serve.
    """
    owners_of_settings = {path.partition(".")[0].casefold() for path in requested.set}
    trainer = (requested.backbone or "").rpartition(":")[2].casefold()  # It is no candidate.
    extra_methods = owners_of_settings - {"backbone", trainer, *DEFAULT_METHODS}
    if requested.zero_shot:
        extra_methods.add("mcm")
    methods = requested.methods or (*DEFAULT_METHODS, *sorted(extra_methods))
    fold_datasets = tuple(name + FOLDS for name in requested.datasets)
    while True:
        experiment = requested.model_copy(update={"methods": methods})
        on_folds = experiment.model_copy(update={"datasets": fold_datasets, "seeds": range(folds)})
        try:
            with exits_refused():
                return experiment, planner.jobs_of(on_folds, store), folds
        except TooFewFolds as error:
            progress.say(f"{error.reason} Each is run once.")
            folds = error.folds
        except Unserved as error:
            if requested.methods or error.method in owners_of_settings:
                raise
            progress.say(f"{error.reason} It is left out.")
            methods = tuple(name for name in methods if name != error.method)


def _candidates(
    planned: plan.Plan, jobs: Sequence[Job], n_datasets: int, folds: int
) -> list[Candidate]:
    """Return a candidate for each point of the grid, in the grid's order.

    The jobs run over data sets, then folds, then points. A point is known by its place among the
    jobs, because its recipe can differ between data sets.
    """
    run_groups = group_runs(planned.results(), sorted({job.spec.dataset.name for job in jobs}))
    rows_by_setting = {
        row.spec.pooling_key(): (run_group, row)
        for run_group in run_groups
        for row in run_group.rows
    }
    jobs_per_dataset = len(jobs) // n_datasets
    candidates = []
    for point in range(jobs_per_dataset // folds):
        rows = [rows_by_setting[job.spec.pooling_key()] for job in jobs[point::jobs_per_dataset]]
        _, first_row = rows[0]
        candidates.append(Candidate(first_row.short_label, rows))
    return candidates


def _fit(job: Job, execution: Execution) -> None:
    failed = dispatch.carry_out(plan.plan_for_jobs([job], execution), execution)
    dispatch.raise_if_failed(failed)


def _test(job: Job, results: Path, point: OperatingPoint) -> _TestFigures:
    """Measure the fitted model on the known test samples, which played no part in the choice."""
    file = ResultsFolder(results).find(job.key)[0]
    saved = predictions.load(file.content, file.path)
    threshold = saved.threshold(point)
    if threshold is None:
        raise UsageError(f"{point.too_few(len(saved.validation.score))}.")
    is_rejected = rejected(saved.known, point.decision, threshold)
    accuracy = (saved.known.label == saved.y).mean()
    return _TestFigures(len(saved.y), float(accuracy), float(1 - is_rejected.mean()))


def _advice_on_model(job: Job, out: Path | None) -> str:
    fitted = f"The best was fitted on all known classes, as the run {job.key[:12]}."
    if out:
        return f"{fitted} Its model is in {out}."
    return f"{fitted} To export it, repeat this command with `--out`, which trains nothing."
