"""Define the `audit` and `theory` commands."""

from pathlib import Path
from typing import Annotated

from typer import Option

from osr_bench.cli import options, output
from osr_bench.errors import choose


def audit(
    dataset: Annotated[str, Option(metavar="NAME", help="A name, or the path of your data.")],
    unknown: Annotated[
        list[str] | None,
        Option(metavar="LIST", help="Unknown sets, or classes of your data to hold out."),
    ] = None,
    offline: options.Offline = False,
    format: options.Format = "rich",
) -> None:
    """Find artefacts that give an unknown set away, and duplicates across splits."""
    from osr_bench.api.studies import audit_findings
    from osr_bench.report.tables import formats
    from osr_bench.report.tables.audit import as_table

    format = choose("format", format, formats.FORMATS)
    findings = audit_findings(dataset, unknown or (), offline=offline)
    output.show_result(format, map(vars, findings), [as_table(dataset, findings)])


def theory(
    out: Annotated[Path, Option(metavar="DIR", help="For the figures and numbers.")] = Path(
        "theory"
    ),
    seeds: Annotated[int, Option(metavar="N", help="Repeats of each sample size.")] = 5,
    largest: Annotated[int, Option(metavar="N", help="Sizes double from 100 up to this.")] = 25_600,
) -> None:
    """Draw AOSR on two moons, and test the rate of its learning bound."""
    from osr_bench.api import studies
    from osr_bench.report.tables import formats
    from osr_bench.report.tables.theory import as_table

    report = studies.theory(out, seeds=seeds, largest=largest)
    output.show(formats.as_text([as_table(report)], "rich", output.terminal()), end="")
    output.show(f"The figures and numbers are in {out}.")
