"""The commands that read per-sample predictions: `plot`, `openness` and `per-class`."""

from pathlib import Path
from typing import Annotated, Any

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
    format: options.FigureFormat = "pdf",
) -> None:
    """Write one run's figures, or overlay the curves of several runs or of all methods."""
    given: dict[str, Any] = {k: value for k, value in locals().items() if value is not None}
    from osr_bench.api import figures

    output.show(*figures.plot(**given, training=True), sep="\n")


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
    from osr_bench.api.figures import swept
    from osr_bench.api.reports import picked, run_groups_in
    from osr_bench.core import progress
    from osr_bench.evaluation.operating import OperatingPoint
    from osr_bench.report.options import Options
    from osr_bench.report.tables import formats

    format = choose("format", format, formats.FORMATS)
    asked = Options(point=OperatingPoint.of(decision, accept, unknown_share))
    run_groups = run_groups_in(results, dataset or (), unknown or ())
    run_groups, shown = picked(run_groups, asked, method or (), name or ())
    found = swept(run_groups, shown, out)
    entries = (entry for one in found for entry in one.entries(shown))
    output.show_result(format, entries, (one.as_table(shown) for one in found))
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
    from osr_bench.api.figures import fates_of
    from osr_bench.evaluation.operating import OperatingPoint
    from osr_bench.report.tables import formats

    format = choose("format", format, formats.FORMATS)
    title, found = fates_of(run, results, unknown or (), OperatingPoint.of(decision, accept))
    entries = (entry for one in found for entry in one.entries())
    output.show_result(format, entries, (one.as_table(title) for one in found))
