"""`run` and `reproduce`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Context, Option

from osr_bench.cli import output
from osr_bench.cli.training_options import ResultFormat, matrix_of

if TYPE_CHECKING:
    from osr_bench.core.options.declarations import Execution, Experiment
    from osr_bench.planning.plan import Plan


_DryRun = Annotated[
    bool,
    Option(
        "--dry-run", help="Show what is done, cached and still to do.", rich_help_panel="Results"
    ),
]


def run(
    context: Context,
    record: Annotated[
        Path | None,
        Option(
            "--from", metavar="RECORD", help="Repeat a record's run.", rich_help_panel="What to run"
        ),
    ] = None,
    trust_code: Annotated[
        bool,
        Option(
            "--trust-code",
            help="Run the Python files that this record names.",
            rich_help_panel="What to run",
        ),
    ] = False,
    dry_run: _DryRun = False,
    format: ResultFormat = "rich",
) -> None:
    """Train and evaluate methods on data sets, and print their table."""
    given = matrix_of(context)
    _carry_out([given.experiment], given.execution, record, dry_run, format, trust_code=trust_code)


def reproduce(context: Context, dry_run: _DryRun = False, format: ResultFormat = "rich") -> None:
    """Run the AOSR paper's two tables, and print them beside the published ones.

    By default it runs five methods, with five seeds on mnist and three on cifar10.
    """
    from osr_bench.planning.paper import of_the_paper

    given = matrix_of(context)
    experiments = of_the_paper(given.experiment)
    _carry_out(experiments, given.execution, None, dry_run, format, published=True)


def _carry_out(
    experiments: list[Experiment],
    execution: Execution,
    record: Path | None,
    dry: bool,
    format: str,
    *,
    published: bool = False,
    trust_code: bool = False,
) -> None:
    from osr_bench.errors import choose
    from osr_bench.executors import dispatch
    from osr_bench.planning.plan import make
    from osr_bench.report.options import Options
    from osr_bench.report.tables import formats
    from osr_bench.results.grouping import group_runs, only_columns

    format = choose("format", format, formats.FORMATS)
    dispatch.check(execution)
    plan = make(experiments, execution, record=record, dry=dry, trust_code=trust_code)
    if dry:
        _preview(plan)
        return
    failed = dispatch.carry_out(plan, execution)
    if execution.detach and plan.todo:
        output.show(f"Follow them with `osr-bench status --results {execution.results}`.")
        return
    asked = {name for job in plan.jobs for name in job.unknown.asked}
    found = only_columns(group_runs(plan.results()), asked)
    shown = Options(published=published, select=experiments[0].select)
    output.show(formats.render(found, shown, format, output.terminal()), end="")
    dispatch.raise_if_any(failed)


def _preview(plan: Plan) -> None:
    from osr_bench.core.settings import cache_dir
    from osr_bench.storage.cache import weights_manifest

    todo, untrained, rows = {job.key for job in plan.todo}, dict[str, bool](), []
    for job in plan.jobs:
        state, network = "failed before" if job.key in plan.failed_before else "to do", "cached"
        if job.key not in todo:
            state, network = "done", ""
        elif not weights_manifest(cache_dir(), job.network_key).exists():
            new = "to load" if job.spec.recipe.is_fixed else "to train"
            network = "shared" if job.network_key in untrained else new
            untrained[job.network_key] = not job.spec.recipe.is_fixed
            if job.backbone_key and not weights_manifest(cache_dir(), job.backbone_key).exists():
                untrained[job.backbone_key] = not job.backbone_recipe.is_fixed
        rows.append((job.label, state, network))
    training = sum(untrained.values())
    output.show_rows(("run", "state", "network"), rows)
    output.show(
        f"\nDone: {len(rows) - len(todo)}. To do: {len(todo)}. Networks to train: {training}."
    )
