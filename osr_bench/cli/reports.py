"""The commands that read records: `table`, `compare`, `leaderboard`, `plot` and `verify`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from osr_bench.cli import options, output
from osr_bench.errors import OsrBenchError, choose
from osr_bench.settings import DEFAULT_RESULTS

Out = Annotated[Path, Option(metavar="DIR", help="The folder to write.")]


def table(
    results: options.Results = DEFAULT_RESULTS,
    dataset: options.Datasets = None,
    unknown: options.Unknown = None,
    metric: options.Metric = "",
    decision: options.Decision = "native",
    published: Annotated[bool, Option("--published", help="Add quoted figures.")] = False,
    select: Annotated[
        str | None,
        Option(metavar="RULE", help="Add each grid's best point: holdout, outliers or oracle."),
    ] = None,
    details: Annotated[bool, Option("--details", help="Add known and unknown recall.")] = False,
    format: options.Format = "rich",
) -> None:
    """Print methods by unknown sets, with mean and standard deviation over seeds."""
    given: dict[str, Any] = dict(locals()) | {"dataset": dataset or (), "unknown": unknown or ()}
    from osr_bench.api import reports

    output.show(reports.table(**given, terminal=output.terminal()), end="")


def compare(
    a: Annotated[str, Argument(help="A method, as the table names it.")],
    b: Annotated[str, Argument(help="Another.")],
    results: options.Results = DEFAULT_RESULTS,
    dataset: options.Datasets = None,
    unknown: options.Unknown = None,
    metric: options.Metric = "macro_f1",
    decision: options.Decision = "native",
    format: options.Format = "rich",
) -> None:
    """Print A minus B, paired by seed, and say whether the seeds can tell."""
    from osr_bench.api.reports import sheets_in
    from osr_bench.report import comparison, formats
    from osr_bench.report.tables import Options

    format, shown = (
        choose("format", format, formats.FORMATS),
        Options(metric or "macro_f1", decision).checked(),
    )
    found = comparison.differences(sheets_in(results, dataset or (), unknown or ()), a, b, shown)
    if format in formats.FLAT:
        named = {"a": a, "b": b, "metric": shown.metric, "decision": shown.decision}
        output.show(formats.flat([named | vars(one) for one in found], format), end="")
    else:
        tables = comparison.as_tables(found, f"{a} minus {b}, {shown}")
        output.show(formats.as_text(tables, format, output.terminal()), end="")


def leaderboard(
    out: Out,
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


def plot(
    run: options.Run,
    out: Out = Path("figures"),
    results: options.Results = DEFAULT_RESULTS,
    format: Annotated[str, Option(metavar="NAME", help="pdf, png or svg.")] = "pdf",
    decision: options.Decision = "native",
) -> None:
    """Write a run's figures for a paper."""
    from osr_bench.api import reports

    output.show(
        *reports.plot(run, out, results, format=format, decision=decision, training=True), sep="\n"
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
