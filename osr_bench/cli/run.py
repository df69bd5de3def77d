"""`run` and `reproduce`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from osr_bench.cli import options, output, settings

if TYPE_CHECKING:
    from osr_bench.planning.execution import Execution
    from osr_bench.planning.experiment import Experiment
    from osr_bench.planning.matrix import Matrix
    from osr_bench.planning.plan import Plan


def run(
    method: Annotated[
        settings.Names, Option(metavar="LIST", help="Names, or FILE.py:Class.")
    ] = None,
    dataset: Annotated[
        settings.Names, Option(metavar="LIST", help="Names, or paths of your data.")
    ] = None,
    seeds: settings.Seeds = None,
    preset: settings.Preset = None,
    set_: settings.Set = None,
    unknown: Annotated[
        settings.Names,
        Option(metavar="LIST", help="Unknown sets, classes to hold out, or ./FOLDER."),
    ] = None,
    image_size: settings.ImageSize = None,
    skip_unreadable: settings.SkipUnreadable = False,
    backbone: settings.Backbone = None,
    pretrained: settings.Pretrained = False,
    frozen: settings.Frozen = False,
    checkpoint: settings.Checkpoint = None,
    float32: settings.Float32 = False,
    class_order: Annotated[
        str | None,
        Option(metavar="LIST", help="The class of each logit: names, a file, or alphabetical."),
    ] = None,
    auxiliary: settings.Auxiliary = None,
    select: Annotated[
        str | None,
        Option(metavar="RULE", help="Pick a grid's best point: holdout, outliers or oracle."),
    ] = None,
    config: settings.Config = None,
    record: Annotated[
        Path | None, Option("--from", metavar="RECORD", help="Repeat its run.")
    ] = None,
    trust_code: Annotated[
        bool, Option("--trust-code", help="Run the Python files that --from's record names.")
    ] = False,
    results: settings.Results = None,
    device: settings.Device = None,
    jobs: settings.Jobs = None,
    threads: settings.Threads = None,
    executor: settings.Executor = None,
    detach: settings.Detach = False,
    compile: Annotated[
        bool | None, Option("--compile/--no-compile", help="torch.compile. [default: on CUDA]")
    ] = None,
    deterministic: Annotated[
        bool, Option("--deterministic", help="Repeatable on CUDA too.")
    ] = False,
    fused: Annotated[
        bool | None,
        Option("--fused/--no-fused", help="Train with our CPU kernels. [default: where faster]"),
    ] = None,
    tensorboard: Annotated[
        Path | None, Option(metavar="DIR", help="Write each epoch's loss and accuracy there.")
    ] = None,
    offline: options.Offline = False,
    force: Annotated[
        bool, Option("--force", help="Fit and evaluate finished runs again, on cached networks.")
    ] = False,
    dry_run: settings.DryRun = False,
    format: options.Format = "rich",
) -> None:
    """Train and evaluate methods on data sets, and print their table."""
    given = dict(locals())
    from osr_bench.planning import matrix

    given["set"] = matrix.assignments(given.pop("set_") or []) or None
    del given["record"], given["trust_code"]
    chosen = _matrix(given)
    _carry_out(
        [chosen.experiment], chosen.execution, record, dry_run, format, trust_code=trust_code
    )


def reproduce(
    method: Annotated[settings.Names, Option(metavar="LIST", help="Only these methods.")] = None,
    dataset: Annotated[
        settings.Names, Option(metavar="LIST", help="Only mnist, or only cifar10.")
    ] = None,
    seeds: settings.Seeds = None,
    preset: settings.Preset = None,
    config: settings.Config = None,
    results: settings.Results = None,
    device: settings.Device = None,
    jobs: settings.Jobs = None,
    executor: settings.Executor = None,
    detach: settings.Detach = False,
    offline: options.Offline = False,
    dry_run: settings.DryRun = False,
    format: options.Format = "rich",
) -> None:
    """Run the AOSR paper's two tables, and print them beside the published ones.

    Five methods, with five seeds on mnist and three on cifar10.
    """
    given = dict(locals())
    from osr_bench.planning.experiment import of_the_paper

    chosen = _matrix(given)
    _carry_out(
        of_the_paper(chosen.experiment), chosen.execution, None, dry_run, format, published=True
    )


def _matrix(given: dict[str, Any]) -> Matrix:
    """A flag that is absent leaves the file's setting alone."""
    from osr_bench.planning import matrix

    del given["dry_run"], given["format"]
    negatable = "compile", "fused"
    return matrix.build(**{k: v for k, v in given.items() if v is not False or k in negatable})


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
    from osr_bench.results.grouping import only_columns, run_groups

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
    found = only_columns(run_groups(plan.results()), asked)
    shown = Options(published=published, select=experiments[0].select)
    output.show(formats.render(found, shown, format, output.terminal()), end="")
    dispatch.raise_if_any(failed)


def _preview(plan: Plan) -> None:
    from osr_bench.core.settings import cache_dir
    from osr_bench.storage.cache import network_file

    todo, untrained, rows = {job.key for job in plan.todo}, dict[str, bool](), []
    for job in plan.jobs:
        state, network = "failed before" if job.key in plan.failed_before else "to do", "cached"
        if job.key not in todo:
            state, network = "done", ""
        elif not network_file(cache_dir(), job.network_key).exists():
            new = "to load" if job.spec.recipe.is_fixed else "to train"
            network = "shared" if job.network_key in untrained else new
            untrained[job.network_key] = not job.spec.recipe.is_fixed
            if job.backbone_key and not network_file(cache_dir(), job.backbone_key).exists():
                untrained[job.backbone_key] = not job.backbone_recipe.is_fixed
        rows.append((job.label, state, network))
    training = sum(untrained.values())
    output.show_rows(("run", "state", "network"), rows)
    output.show(
        f"\nDone: {len(rows) - len(todo)}. To do: {len(todo)}. Networks to train: {training}."
    )
