"""Define the `run` and `reproduce` commands."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Context, Option

from osr_bench.cli import output
from osr_bench.cli.training_options import ResultFormat, matrix_of
from osr_bench.core.options.flags import OUTPUT, WHAT
from osr_bench.core.settings import DEFAULT_RESULTS, cache_dir

if TYPE_CHECKING:
    from osr_bench.core.options.declarations import Execution, Experiment
    from osr_bench.planning.job import Job
    from osr_bench.planning.plan import Plan


_DryRun = Annotated[
    bool,
    Option("--dry-run", help="Show what is done, cached and still to do.", rich_help_panel=OUTPUT),
]


def run(
    context: Context,
    record: Annotated[
        Path | None,
        Option("--from", metavar="RECORD", help="Repeat a record's run.", rich_help_panel=WHAT),
    ] = None,
    trust_code: Annotated[
        bool,
        Option(
            "--trust-code",
            help="Run the Python files that this record names.",
            rich_help_panel=WHAT,
        ),
    ] = False,
    dry_run: _DryRun = False,
    format: ResultFormat = "rich",
) -> None:
    """Train and evaluate methods on data sets, and print their table."""
    matrix = matrix_of(context)
    experiments = [matrix.experiment]
    _carry_out(experiments, matrix.execution, record, dry_run, format, trust_code=trust_code)


def reproduce(context: Context, dry_run: _DryRun = False, format: ResultFormat = "rich") -> None:
    """Run the AOSR paper's two tables, and print them beside the published ones.

    By default it runs five methods, with five seeds on mnist and three on cifar10.
    """
    from osr_bench.planning.paper import paper_experiments

    matrix = matrix_of(context)
    experiments = paper_experiments(matrix.experiment)
    _carry_out(experiments, matrix.execution, None, dry_run, format, published=True)


def _carry_out(
    experiments: list[Experiment],
    execution: Execution,
    record: Path | None,
    dry_run: bool,
    format: str,
    *,
    published: bool = False,
    trust_code: bool = False,
) -> None:
    """Plan the runs, and either show the plan or finish the runs and print their table."""
    from osr_bench.errors import choose
    from osr_bench.executors import dispatch
    from osr_bench.planning.plan import make
    from osr_bench.report.options import Options
    from osr_bench.report.tables import formats
    from osr_bench.results.grouping import group_runs, only_columns

    format = choose("format", format, formats.FORMATS)
    dispatch.check(execution)
    plan = make(experiments, execution, record=record, dry=dry_run, trust_code=trust_code)
    if dry_run:
        _preview(plan)
        return
    failed = dispatch.carry_out(plan, execution)
    if execution.detach and plan.todo:
        output.show(f"Follow them with `osr-bench status --results {execution.results}`.")
        return
    unknown_sets = {name for job in plan.jobs for name in job.unknown.requested}
    run_groups = only_columns(group_runs(plan.results()), unknown_sets)
    table_options = Options(
        published=published,
        select=experiments[0].select,
        table_command=_table_command(execution.results),
    )
    output.show(formats.render(run_groups, table_options, format, output.terminal()), end="")
    dispatch.raise_if_failed(failed)


def _table_command(results: Path) -> str:
    """Return the command that prints the tables of this results folder."""
    if results == DEFAULT_RESULTS:
        return "osr-bench table"
    return f"osr-bench table --results {shlex.quote(str(results))}"


def _preview(plan: Plan) -> None:
    """Print the state of each run and of its network, as `--dry-run` does."""
    todo = {job.key for job in plan.todo}
    needs_training: dict[str, bool] = {}
    rows = []
    for job in plan.jobs:
        if job.key in todo:
            state = "failed before" if job.key in plan.failed_before else "to do"
            rows.append((job.label, state, _network_state(job, needs_training)))
        else:
            rows.append((job.label, "done", ""))
    output.show_rows(("run", "state", "network"), rows)
    output.show(
        f"\nDone: {len(rows) - len(todo)}. To do: {len(todo)}. "
        f"Networks to train: {sum(needs_training.values())}."
    )


def _network_state(job: Job, needs_training: dict[str, bool]) -> str:
    """Say where a job's network will come from.

    `needs_training` collects the keys of the networks that the cache lacks, over all jobs. Its
    values say whether a network must be trained, or only loaded.
    """
    from osr_bench.storage.cache import weights_manifest

    if weights_manifest(cache_dir(), job.network_key).exists():
        return "cached"
    if job.trainer:
        return _network_state(job.trainer, needs_training)
    is_shared = job.network_key in needs_training
    needs_training[job.network_key] = not job.spec.recipe.is_fixed
    if job.backbone_key and not weights_manifest(cache_dir(), job.backbone_key).exists():
        needs_training[job.backbone_key] = not job.backbone_recipe.is_fixed
    if is_shared:
        return "shared"
    return "to load" if job.spec.recipe.is_fixed else "to train"
