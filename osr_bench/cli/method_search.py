"""`select`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from osr_bench.cli import options, output, settings
from osr_bench.errors import UsageError, choose


def select(
    dataset: Annotated[
        settings.Names, Option(metavar="LIST", help="A name, or the path of your data.")
    ] = None,
    method: Annotated[
        settings.Names, Option(metavar="LIST", help="[default: the quick post-hoc methods]")
    ] = None,
    set_: settings.Set = None,
    folds: Annotated[int, Option(metavar="N", help="Each trains its own backbone.")] = 5,
    metric: options.Metrics = None,
    decision: Annotated[
        str, Option(metavar="RULE", help="calibrated, conformal or native.")
    ] = "calibrated",
    accept: options.Accept = None,
    unknown_share: options.UnknownShare = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Export the best model to this new folder.")
    ] = None,
    preset: settings.Preset = None,
    unknown: Annotated[
        settings.Names, Option(metavar="LIST", help="Classes that are not to be learnt.")
    ] = None,
    image_size: settings.ImageSize = None,
    skip_unreadable: settings.SkipUnreadable = False,
    backbone: settings.Backbone = None,
    pretrained: settings.Pretrained = False,
    frozen: settings.Frozen = False,
    checkpoint: settings.Checkpoint = None,
    float32: settings.Float32 = False,
    auxiliary: settings.Auxiliary = None,
    config: settings.Config = None,
    results: settings.Results = None,
    device: settings.Device = None,
    jobs: settings.Jobs = None,
    threads: settings.Threads = None,
    executor: settings.Executor = None,
    offline: options.Offline = False,
    format: options.Format = "rich",
) -> None:
    """Find the best method for your data with no unknown examples, and fit it."""
    given: dict[str, Any] = {k: value for k, value in locals().items() if value is not False}
    from osr_bench.api.method_search import judged
    from osr_bench.api.reports import listed
    from osr_bench.evaluation.operating import OperatingPoint
    from osr_bench.executors.dispatch import raise_if_any
    from osr_bench.planning import matrix
    from osr_bench.report.options import Options
    from osr_bench.report.tables import formats

    for name in ("set_", "folds", "metric", "decision", "accept", "unknown_share", "out", "format"):
        del given[name]
    format, metrics = choose("format", format, formats.FORMATS), listed(metric) or ["macro_f1"]
    if len(metrics) > 1:
        raise UsageError("`select` chooses by one metric.")
    asked = Options(tuple(metrics), OperatingPoint.of(decision, accept, unknown_share))
    chosen = matrix.build(**given, set=matrix.assignments(set_ or []) or None)
    verdict = judged(chosen, asked, folds, out)
    output.show_result(format, map(vars, verdict.candidates), [verdict.table])
    raise_if_any(verdict.failed)
