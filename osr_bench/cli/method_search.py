"""`select`."""

from pathlib import Path
from typing import Annotated

from typer import Context, Option

from osr_bench.cli import options, output
from osr_bench.cli.training_options import ResultFormat, matrix_of
from osr_bench.errors import UsageError, choose


def select(
    context: Context,
    folds: Annotated[
        int, Option(metavar="N", help="Draws of held-out classes. Each trains its own backbone.")
    ] = 5,
    metric: options.Metrics = None,
    decision: Annotated[
        str, Option(metavar="RULE", help="calibrated, conformal or native.")
    ] = "calibrated",
    accept: options.Accept = None,
    unknown_share: options.UnknownShare = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Export the best model to this new folder.")
    ] = None,
    format: ResultFormat = "rich",
) -> None:
    """Find the best method for your data with no unknown examples, and fit it.

    Without --method, it compares the quick post-hoc methods.
    """
    from osr_bench.api.method_search import judged
    from osr_bench.api.reports import listed
    from osr_bench.evaluation.operating import OperatingPoint
    from osr_bench.executors.dispatch import raise_if_any
    from osr_bench.report.options import Options
    from osr_bench.report.tables import formats

    format, metrics = choose("format", format, formats.FORMATS), listed(metric) or ["macro_f1"]
    if len(metrics) > 1:
        raise UsageError("`select` chooses by one metric.")
    asked = Options(tuple(metrics), OperatingPoint.of(decision, accept, unknown_share))
    verdict = judged(matrix_of(context), asked, folds, out)
    output.show_result(format, map(vars, verdict.candidates), [verdict.table])
    raise_if_any(verdict.failed)
