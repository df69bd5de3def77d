"""Define the commands that read records: `table`, `compare`, `leaderboard` and `verify`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from osr_bench.cli import options, output
from osr_bench.cli.commands import without_garbage_collection
from osr_bench.core.settings import DEFAULT_RESULTS
from osr_bench.errors import OsrBenchError, choose

LatexCode = Annotated[
    list[str] | None,
    Option(metavar="OLD=CODE", help="As --name, for --format latex, with CODE left unescaped."),
]


@without_garbage_collection()
def table(
    results: options.Results = DEFAULT_RESULTS,
    dataset: options.Datasets = None,
    unknown: options.Unknown = None,
    method: options.Methods = None,
    metric: options.Metrics = None,
    decision: options.Decision = None,
    accept: options.Accept = None,
    confidence: options.Confidence = None,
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
    by_backbone: Annotated[
        bool, Option("--by-backbone", help="Show post-hoc methods against backbones.")
    ] = False,
    mean: Annotated[bool, Option("--mean", help="Add the mean over the unknown sets.")] = False,
    second: Annotated[bool, Option("--second", help="Mark the second best too.")] = False,
    significance: Annotated[
        bool, Option("--significance", help="Mark what a test shows to be behind the best.")
    ] = False,
    percent: Annotated[
        bool | None,
        Option("--percent/--no-percent", help="Show percentages. [default: if a benchmark does]"),
    ] = None,
    digits: Annotated[int | None, Option(metavar="N", help="Decimals of a figure.")] = None,
    name: options.Names = None,
    latex_name: LatexCode = None,
    format: options.Format = "rich",
) -> None:
    """Print methods by unknown sets, with mean and standard deviation over seeds."""
    arguments = options.without_unset(locals())
    from osr_bench.api import reports

    output.show(reports.table(**arguments, terminal=output.terminal()), end="")


@without_garbage_collection()
def compare(
    a: Annotated[str, Argument(help="A method, as the table names it.")],
    b: Annotated[str, Argument(help="The method to subtract.")],
    results: options.Results = DEFAULT_RESULTS,
    dataset: options.Datasets = None,
    unknown: options.Unknown = None,
    metric: options.Metrics = None,
    decision: options.Decision = None,
    accept: options.Accept = None,
    confidence: options.Confidence = None,
    unknown_share: options.UnknownShare = None,
    name: options.Names = None,
    latex_name: LatexCode = None,
    format: options.Format = "rich",
) -> None:
    """Print A minus B, and test it over the seeds or, on one network, the test samples."""
    from osr_bench.api.reports import pick_and_rename, run_groups_in, split_names
    from osr_bench.evaluation.operating import OperatingPoint
    from osr_bench.report.options import Options
    from osr_bench.report.tables import comparison, formats

    format = choose("format", format, formats.FORMATS)
    point = OperatingPoint.of(decision, accept, unknown_share, confidence)
    run_groups, table_options = pick_and_rename(
        run_groups_in(results, dataset or (), unknown or ()),
        Options(tuple(split_names(metric)), point).checked(),
        method=(),
        name=name or (),
        latex_name=latex_name or (),
    )
    if format in formats.FLAT:
        first_fields = {"a": a, "b": b, "metric": None, "decision": point.decision}
        differences = comparison.differences(run_groups, a, b, table_options)
        text = formats.flat([first_fields | vars(row) | vars(point) for row in differences], format)
    else:
        tables = comparison.tables(run_groups, a, b, table_options, format)
        text = formats.as_text(tables, format, output.terminal(), table_options.latex_names)
    output.show(text, end="")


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

    front_page = reports.leaderboard(
        out, results, dataset=dataset or (), unknown=unknown or (), images=images
    )
    output.show(front_page)


def verify(
    paths: Annotated[list[Path] | None, Argument(help="Records, or folders of them.")] = None,
    results: options.Results = DEFAULT_RESULTS,
) -> None:
    """Recompute records from their per-sample predictions."""
    from osr_bench.api import reports

    faults_by_record = reports.verify(*(paths or [results]))
    for path, faults in faults_by_record.items():
        output.show(f"{'REFUSED' if faults else 'ok'} {path}", *faults, sep="\n  ")
    if refused := sum(1 for faults in faults_by_record.values() if faults):
        raise OsrBenchError(f"{refused} of {len(faults_by_record)} records do not hold.")
