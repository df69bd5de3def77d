"""Define the `select` command."""

from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option

from osr_bench.cli import options, output
from osr_bench.cli.training_options import HOW_TO_CHOOSE, ResultFormat, matrix_of
from osr_bench.core.options.flags import OUTPUT
from osr_bench.errors import UsageError, choose


def _choosing_option(metavar: str, help: str) -> Any:
    return Option(metavar=metavar, help=help, rich_help_panel=HOW_TO_CHOOSE)


def select(
    context: Context,
    folds: Annotated[
        int, _choosing_option("N", "Draws of held-out classes. Each trains its own backbone.")
    ] = 5,
    metric: Annotated[
        list[str] | None,  # a list, so that a second metric is refused and not ignored
        _choosing_option(
            "NAME", f"The one metric to rank by: {options.METRIC_NAMES}. [default: macro_f1]"
        ),
    ] = None,
    decision: Annotated[
        str, _choosing_option("RULE", "How methods reject: calibrated, conformal or native.")
    ] = "calibrated",
    accept: Annotated[
        str | None,
        _choosing_option(
            "RATE", "The share of known samples to accept, or best to choose it. [default: 0.95]"
        ),
    ] = None,
    confidence: Annotated[str | None, _choosing_option("P", options.CONFIDENCE_HELP)] = None,
    unknown_share: Annotated[
        str | None,
        _choosing_option("P", "Weight the held-out classes as this share of all samples."),
    ] = None,
    out: Annotated[
        Path | None,
        Option(
            metavar="PATH",
            help="Export the best model to this .onnx or .pt2 file, or new folder.",
            rich_help_panel=OUTPUT,
        ),
    ] = None,
    format: ResultFormat = "rich",
) -> None:
    """Find the best method for your data with no unknown examples, and fit it.

    Without --method, it compares the quick post-hoc methods.
    """
    from osr_bench.api.method_search import Goal, search
    from osr_bench.api.reports import split_names
    from osr_bench.executors.dispatch import raise_if_failed
    from osr_bench.report.tables import formats

    format = choose("format", format, formats.FORMATS)
    metrics = split_names(metric) or ["macro_f1"]
    if len(metrics) > 1:
        raise UsageError("`select` chooses by one metric.")
    goal = Goal.of(metrics[0], decision, accept, unknown_share, confidence)
    outcome = search(matrix_of(context), goal, folds, out)
    output.show_result(format, map(vars, outcome.results), [outcome.table])
    raise_if_failed(outcome.failed)
