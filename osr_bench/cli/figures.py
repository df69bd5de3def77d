"""Define the commands that read per-sample predictions: `plot`, `openness` and `per-class`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from osr_bench.cli import options, output
from osr_bench.core.settings import DEFAULT_RESULTS
from osr_bench.errors import choose


def plot(
    run: Annotated[
        list[str] | None,
        Argument(metavar="[RUN]...", help="DATASET/METHOD/SEED, a record's path or its key."),
    ] = None,
    out: options.Out = Path("figures"),
    results: options.Results = DEFAULT_RESULTS,
    dataset: options.Datasets = None,
    unknown: options.Unknown = None,
    method: options.Methods = None,
    decision: options.Decision = None,
    accept: options.Accept = None,
    unknown_share: options.UnknownShare = None,
    name: options.Names = None,
    against: Annotated[
        str | None,
        Option(metavar="SETTING", help="Draw a metric against this setting of a grid, as knn.k."),
    ] = None,
    metric: Annotated[
        list[str] | None,
        Option(metavar="LIST", help="The metrics for --against. [default: those of `table`]"),
    ] = None,
    format: options.FigureFormat = "pdf",
) -> None:
    """Write one run's figures, overlay the curves of methods, or draw a grid's results."""
    arguments = options.without_unset(locals())
    from osr_bench.api import figures

    output.show(*figures.plot(**arguments, training=True), sep="\n")


def openness(
    out: Annotated[Path, Option(metavar="FILE", help="The figure: .pdf, .png or .svg.")] = Path(
        "figures/openness.pdf"
    ),
    results: options.Results = DEFAULT_RESULTS,
    dataset: options.Datasets = None,
    unknown: options.Unknown = None,
    method: options.Methods = None,
    decision: options.Decision = None,
    accept: options.Accept = None,
    unknown_share: options.UnknownShare = None,
    name: options.Names = None,
    format: options.Format = "rich",
) -> None:
    """Print and draw F1 against the number of unknown classes."""
    from osr_bench.api.figures import sweep_openness
    from osr_bench.api.reports import pick_and_rename, run_groups_in
    from osr_bench.core import progress
    from osr_bench.evaluation.operating import OperatingPoint
    from osr_bench.report.options import Options
    from osr_bench.report.tables import formats
    from osr_bench.report.tables.openness import as_table, entries

    format = choose("format", format, formats.FORMATS)
    table_options = Options(point=OperatingPoint.of(decision, accept, unknown_share))
    run_groups = run_groups_in(results, dataset or (), unknown or ())
    run_groups, table_options = pick_and_rename(run_groups, table_options, method or (), name or ())
    sweeps = sweep_openness(run_groups, table_options, out)
    output.show_result(
        format,
        entries=(entry for sweep in sweeps for entry in entries(sweep, table_options)),
        tables=(as_table(sweep, table_options) for sweep in sweeps),
    )
    progress.say(f"The figure is {out}.")


def per_class(
    run: options.Run,
    results: options.Results = DEFAULT_RESULTS,
    unknown: options.Unknown = None,
    decision: options.Decision = None,
    accept: options.Accept = None,
    format: options.Format = "rich",
) -> None:
    """Print which unknown classes a run takes for which known ones."""
    from osr_bench.api.figures import outcomes_by_class
    from osr_bench.evaluation.operating import OperatingPoint
    from osr_bench.report.tables import classes, formats

    format = choose("format", format, formats.FORMATS)
    point = OperatingPoint.of(decision, accept)
    title, sets = outcomes_by_class(run, results, unknown or (), point)
    output.show_result(
        format,
        entries=(entry for outcomes in sets for entry in classes.entries(outcomes)),
        tables=(classes.as_table(outcomes, title) for outcomes in sets),
    )
