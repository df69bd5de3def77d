"""Define the `bundle` and `repeat` commands."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option

from osr_bench.cli import options, output
from osr_bench.cli.training_options import TrainingCommand, matrix_of
from osr_bench.core.settings import DEFAULT_RESULTS
from osr_bench.errors import choose

if TYPE_CHECKING:
    from osr_bench.authoring.bundles.agreement import ComparedFigure
    from osr_bench.report.tables.table import Table

_HEADER = ["method", "set", "metric", "seeds", "stored", "repeated", "difference", "tolerance"]


def bundle(
    out: options.Out,
    results: options.Results = DEFAULT_RESULTS,
    include: Annotated[
        list[Path] | None,
        Option(metavar="PATH", help="Copy this input, or this file beside your code, too."),
    ] = None,
    allow: Annotated[
        list[str] | None,
        Option(metavar="TEXT", help="Let this path or name through, although it looks private."),
    ] = None,
    trust_code: Annotated[
        bool,
        Option("--trust-code", help="Load the code of records that your cache does not know."),
    ] = False,
) -> None:
    """Write the records, the matrix and your code to a folder that names no path and no user."""
    arguments = options.without_unset(locals())
    from osr_bench.api import bundles

    output.show(bundles.bundle(**arguments))


class RepeatCommand(TrainingCommand):
    """The `repeat` command, which takes the options that say where and how to run."""

    def headings(self) -> tuple[str, ...]:
        return "Options", *super().headings()

    def left_out(self) -> tuple[str, ...]:
        from osr_bench.api.bundles import NOT_FOR_REPEAT
        from osr_bench.core.options.declarations import Experiment

        return *Experiment.model_fields, *NOT_FOR_REPEAT


def repeat(
    context: Context,
    bundle: Annotated[Path, Argument(metavar="BUNDLE", help="A folder that `bundle` wrote.")],
    trust_code: Annotated[
        bool, Option("--trust-code", help="Run the bundle's Python files.")
    ] = False,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="The folder of the new records. [default: BUNDLE-repeated]"),
    ] = None,
    metric: Annotated[
        list[str] | None,
        Option(metavar="LIST", help="What to compare. [default: the table's, auroc and accuracy]"),
    ] = None,
    tolerance: Annotated[
        float | None, Option(metavar="X", help="Let every figure differ by this much, and no more.")
    ] = None,
    anyway: Annotated[
        bool, Option("--anyway", help="Go on although an input or the code differs.")
    ] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only check the inputs.")] = False,
    format: options.Format = "rich",
) -> None:
    """Train a bundle's runs again, and compare the figures with the stored ones."""
    from osr_bench.api import bundles
    from osr_bench.authoring.bundles.agreement import RULE
    from osr_bench.report.tables.formats import FORMATS

    format = choose("format", format, FORMATS)
    figures, failed = bundles.repeated_figures(
        bundle,
        out,
        matrix_of(context),
        metric or (),
        tolerance,
        trust_code=trust_code,
        anyway=anyway,
        dry_run=dry_run,
    )
    if dry_run:
        output.show("The bundle is ready to be repeated.")
        return
    tables = _as_tables(figures)
    if tables:
        n_agreeing = sum(figure.agrees for figure in figures)
        tables[-1].notes += [RULE] if tolerance is None else []
        tables[-1].notes.append(f"{n_agreeing:,} of {len(figures):,} figures agree.")
    output.show_result(format, map(vars, figures), tables)
    bundles.raise_unless_all_agree(figures, failed)


def _as_tables(figures: Sequence[ComparedFigure]) -> list[Table]:
    """Return a table for each stored table, with a line for each figure."""
    from osr_bench.report.tables.table import Section, Table, Text

    lines: dict[str, list[list[Text]]] = {}
    for figure in figures:
        texts = [figure.method, figure.set, figure.metric, str(figure.seeds)]
        texts.append(f"{figure.stored:.4f}")
        if figure.repeated is None:
            texts += ["missing", ""]
        else:
            texts += [f"{figure.repeated:.4f}", f"{figure.difference:+z.4f}"]
        texts.append(f"{figure.tolerance:.4f}")
        verdict = Text("agrees") if figure.agrees else Text("DISAGREES", bold=True)
        lines.setdefault(figure.table, []).append([*map(Text, texts), verdict])
    return [
        Table(f"{title}: stored and repeated", [*_HEADER, "verdict"], [Section("", its_lines)])
        for title, its_lines in lines.items()
    ]
