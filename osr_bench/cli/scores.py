"""Define the `evaluate` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from osr_bench.cli import options, output
from osr_bench.core.settings import DEFAULT_RESULTS
from osr_bench.errors import choose


def evaluate(
    file: Annotated[
        Path,
        Argument(
            help="CSV or .npz, with label, prediction and score. Or OpenOOD's folder of scores."
        ),
    ],
    method: Annotated[
        str | None, Option(metavar="NAME", help="For the table's row. [default: the file's name]")
    ] = None,
    dataset: Annotated[
        str | None, Option(metavar="NAME", help="For the table. [default: own]")
    ] = None,
    seed: Annotated[int, Option(metavar="N", help="Seeds are pooled if --dataset is given.")] = 0,
    higher_is_known: Annotated[
        bool, Option("--higher-is-known", help="The scores are confidences.")
    ] = False,
    results: options.Results = DEFAULT_RESULTS,
    force: Annotated[bool, Option("--force", help="Replace a record of these names.")] = False,
    format: options.Format = "rich",
) -> None:
    """Measure your own labels and unknown scores, and store them as a record."""
    from osr_bench.api import scores
    from osr_bench.report.options import Options
    from osr_bench.report.tables import formats
    from osr_bench.results.grouping import group_runs

    format = choose("format", format, formats.FORMATS)
    stored = scores.measure_and_store(
        file,
        {},
        method=method or file.stem or "mine",
        dataset=dataset,
        seed=seed,
        higher_is_known=higher_is_known,
        results=results,
        force=force,
    )
    run_groups = group_runs(stored)
    has_decision = any(record.own_rule or record.threshold is not None for record in stored.records)
    table_options = Options(("macro_f1",) if has_decision else ("auroc",))
    output.show(formats.render(run_groups, table_options, format, output.terminal()), end="")
