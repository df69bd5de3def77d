"""The commands that read records: `table`, `compare`, `leaderboard` and `verify`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from osr_bench.cli import options, output
from osr_bench.core.settings import DEFAULT_RESULTS
from osr_bench.errors import OsrBenchError, choose


def table(
    results: options.Results = DEFAULT_RESULTS,
    dataset: options.Datasets = None,
    unknown: options.Unknown = None,
    method: options.Methods = None,
    metric: options.Metrics = None,
    decision: options.Decision = None,
    accept: options.Accept = None,
    unknown_share: options.UnknownShare = None,
    published: Annotated[bool, Option("--published", help="Add quoted figures.")] = False,
    select: Annotated[
        str | None,
        Option(metavar="RULE", help="Add each grid's best point: holdout, outliers or oracle."),
    ] = None,
    details: Annotated[bool, Option("--details", help="Add each row's floor and recalls.")] = False,
    side_by_side: Annotated[
        bool, Option("--side-by-side", help="Put all data sets in one table.")
    ] = False,
    mean: Annotated[bool, Option("--mean", help="Add the mean over the unknown sets.")] = False,
    second: Annotated[bool, Option("--second", help="Mark the second best too.")] = False,
    significance: Annotated[
        bool, Option("--significance", help="Mark what the seeds show to be behind the best.")
    ] = False,
    percent: Annotated[
        bool | None, Option("--percent/--no-percent", help="[default: as a benchmark likes]")
    ] = None,
    digits: Annotated[int | None, Option(metavar="N", help="Decimals of a figure.")] = None,
    name: options.Names = None,
    format: options.Format = "rich",
) -> None:
    """Print methods by unknown sets, with mean and standard deviation over seeds."""
    given: dict[str, Any] = {k: value for k, value in locals().items() if value is not None}
    from osr_bench.api import reports

    output.show(reports.table(**given, terminal=output.terminal()), end="")


def compare(
    a: Annotated[str, Argument(help="A method, as the table names it.")],
    b: Annotated[str, Argument(help="Another.")],
    results: options.Results = DEFAULT_RESULTS,
    dataset: options.Datasets = None,
    unknown: options.Unknown = None,
    metric: options.Metrics = None,
    decision: options.Decision = None,
    accept: options.Accept = None,
    unknown_share: options.UnknownShare = None,
    format: options.Format = "rich",
) -> None:
    """Print A minus B, paired by seed, and say whether the seeds can tell."""
    from osr_bench.api.reports import listed, run_groups_in
    from osr_bench.evaluation.operating import OperatingPoint
    from osr_bench.report.options import Options
    from osr_bench.report.tables import comparison, formats

    format = choose("format", format, formats.FORMATS)
    point = OperatingPoint.of(decision, accept, unknown_share)
    shown = Options(tuple(listed(metric) or ["macro_f1"]), point).checked()
    found = comparison.differences(
        run_groups_in(results, dataset or (), unknown or ()), a, b, shown
    )
    named = {"a": a, "b": b, "metric": None, "decision": point.decision}
    entries = (named | vars(one) | vars(point) for one in found)
    output.show_result(format, entries, comparison.as_tables(found, a, b, shown))


def leaderboard(
    out: options.Out,
    results: options.Results = DEFAULT_RESULTS,
    dataset: options.Datasets = None,
    unknown: options.Unknown = None,
    images: Annotated[
        bool, Option("--images", help="Show the worst accepted unknowns. Mind the data's licence.")
    ] = False,
) -> None:
    """Write a static site and a Markdown ranking."""
    from osr_bench.api import reports

    output.show(
        reports.leaderboard(
            out, results, dataset=dataset or (), unknown=unknown or (), images=images
        )
    )


def verify(
    paths: Annotated[list[Path] | None, Argument(help="Records, or folders of them.")] = None,
    results: options.Results = DEFAULT_RESULTS,
) -> None:
    """Recompute records from their per-sample predictions."""
    from osr_bench.api import reports

    found = reports.verify(*paths or [results])
    for path, faults in found.items():
        output.show(f"{'REFUSED' if faults else 'ok'} {path}", *faults, sep="\n  ")
    if refused := sum(map(bool, found.values())):
        raise OsrBenchError(f"{refused} of {len(found)} records do not hold.")
