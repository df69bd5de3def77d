"""Choose a method and its settings with no unknown examples."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from osr_bench.api.running import as_paths
from osr_bench.core import progress, registry
from osr_bench.core.options.declarations import NOT_FOR_SELECT, Execution, Experiment
from osr_bench.core.schema import changed_fields
from osr_bench.data.folds import TooFewFolds
from osr_bench.data.published.store import DataStore
from osr_bench.data.spec import FOLDS
from osr_bench.errors import OsrBenchError, Unserved, UsageError, exits_refused
from osr_bench.evaluation.operating import OperatingPoint, Rate
from osr_bench.executors import dispatch
from osr_bench.models import exports
from osr_bench.planning import datasets, matrix, plan, planner
from osr_bench.planning.job import Job
from osr_bench.report.options import Options
from osr_bench.report.tables import fold_ranking
from osr_bench.report.tables.fold_ranking import Candidate, Entrant
from osr_bench.report.tables.table import Table
from osr_bench.results.grouping import group_runs

if TYPE_CHECKING:
    import pandas as pd

# Post-hoc methods that fit in seconds, so a fold costs little more than its backbone.
CANDIDATES = (
    *("mls", "softmax", "energy", "gen", "knn", "mahalanobis++"),
    *("rmds", "vim", "fdbd", "openmax", "aosr"),
)


@dataclass(frozen=True)
class Verdict:
    candidates: list[Candidate]
    table: Table
    failed: list[str]  # the labels of runs


def select(
    method: Any = None,
    dataset: Any = None,
    *,
    folds: int = datasets.USUAL_FOLDS,
    metric: str = "macro_f1",
    decision: str = "calibrated",
    accept: Rate = None,
    unknown_share: Rate = None,
    out: str | Path | None = None,
    config: str | Path | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """Rank methods and settings on folds of held-out known classes, and fit the best on all.

    Args:
        method: As for `run`. By default, those quick post-hoc methods that the backbone can serve.
        dataset: As for `run`, but it needs no unknown set. Of several, each fold has the mean, and
            no model is fitted.
        folds: How many draws of held-out classes there are, at most. Each trains its own backbone.
        metric: One of those that `osr-bench table --help` lists.
        decision: "calibrated", "conformal" or "native".
        accept: The share of known samples that a threshold accepts. The default is 0.95.
        unknown_share: Weight the held-out classes as this share of all samples.
        out: A new or empty folder, to export the best model to.
        config: A TOML matrix file. The other arguments override it.
        **settings: As for `run`, such as a grid in `set`. The folds take the place of seeds.

    Returns:
        A row for each candidate, the best first. Its `run` is what `load_model` takes.
    """
    import pandas as pd

    given = matrix.build(config, method=method, dataset=as_paths(dataset), **settings)
    options = Options((metric,), OperatingPoint.of(decision, accept, unknown_share))
    verdict = judged(given, options, folds, Path(out) if out else None)
    dispatch.raise_if_any(verdict.failed)
    return pd.DataFrame(verdict.candidates)


def judged(given: matrix.Matrix, asked: Options, folds: int, out: Path | None) -> Verdict:
    options, experiment = asked.checked(), given.experiment
    _check(given, folds, out)
    execution = dispatch.suited(given.execution, [experiment])
    dispatch.check(execution)
    store = DataStore(offline=execution.offline)
    experiment, jobs, folds = _on_folds(experiment, folds, store)
    failed = dispatch.carry_out(planned := plan.against_records(jobs, execution), execution)
    entrants = _entrants(planned, jobs, len(experiment.datasets), folds)
    found = fold_ranking.ranked(entrants, options)
    (best, first), table = found[0], fold_ranking.as_table(found, options)
    if first.mean is None:
        raise OsrBenchError(f"No candidate has a figure on every fold. {first.verdict}")
    if len(experiment.datasets) == 1:
        with exits_refused():
            final = planner.jobs_of(experiment, store, closed=True)[entrants.index(best)]
        first = replace(first, run=_fitted(final, execution))
        table.advice.append(_handed_over(final, execution, options.point, out))
    return Verdict([first, *(candidate for _, candidate in found[1:])], table, failed)


def _check(given: matrix.Matrix, folds: int, out: Path | None) -> None:
    registry.refuse_while_loading()
    experiment, names = given.experiment, given.experiment.datasets
    if not names or any(map(datasets.suffix_of, names)):
        raise UsageError("Name a data set as it is, as in `osr-bench select --dataset digits`.")
    if not 2 <= folds <= datasets.MAX_FOLDS:
        raise UsageError(f"--folds takes 2 to {datasets.MAX_FOLDS}.")
    named = experiment.model_fields_set | set(changed_fields(given.execution))
    if named.intersection(NOT_FOR_SELECT):
        raise UsageError(
            f"`select` runs its folds and waits: leave out {', '.join(NOT_FOR_SELECT)}."
        )
    if out and len(names) > 1:
        raise UsageError("--out exports the model of one data set. Name only one.")
    if out:
        exports.check_empty(out)


def _on_folds(given: Experiment, folds: int, store: DataStore) -> tuple[Experiment, list[Job], int]:
    """Return the experiment with its methods settled, its jobs, and the number of their folds."""
    named = {path.partition(".")[0].casefold() for path in given.set}
    methods = given.methods or (*CANDIDATES, *sorted(named - {"backbone", *CANDIDATES}))
    names = tuple(name + FOLDS for name in given.datasets)
    while True:
        experiment = given.model_copy(update={"methods": methods})
        on_folds = experiment.model_copy(update={"datasets": names, "seeds": range(folds)})
        try:
            with exits_refused():
                return experiment, planner.jobs_of(on_folds, store), folds
        except TooFewFolds as error:
            progress.say(f"{error.reason} Each is run once.")
            folds = error.folds
        except Unserved as error:
            if given.methods or error.method in named:
                raise
            progress.say(f"{error.reason} It is left out.")
            methods = tuple(name for name in methods if name != error.method)


def _entrants(planned: plan.Plan, jobs: Sequence[Job], sets: int, folds: int) -> list[Entrant]:
    """In the order of the grid's points. A point is known by its place, as its recipe can vary."""
    found = group_runs(planned.results(), sorted({job.spec.dataset.name for job in jobs}))
    rows = {row.spec.setting(): (run_group, row) for run_group in found for row in run_group.rows}
    points = len(jobs) // (sets * folds)
    of_points = (
        [rows[job.spec.setting()] for job in jobs[at :: points * folds]] for at in range(points)
    )
    return [Entrant(own[0][1].short_label, own) for own in of_points]


def _fitted(job: Job, execution: Execution) -> str:
    dispatch.raise_if_any(dispatch.carry_out(plan.against_records([job], execution), execution))
    return job.key


def _handed_over(job: Job, execution: Execution, point: OperatingPoint, out: Path | None) -> str:
    said = f"The best was fitted on all known classes, as the run {job.key[:12]}."
    if out:
        exports.write(exports.locate(job.key, execution.results).deciding_at(point), out)
        return f"{said} Its model is in {out}."
    return f"{said} To export it, repeat this command with `--out DIR`, which trains nothing."
