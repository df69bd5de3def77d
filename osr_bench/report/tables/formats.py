"""Write tables as text, in the format that `--format` names."""

import csv
import io
import json
from collections.abc import Sequence

from rich.console import Console

from osr_bench.errors import choose
from osr_bench.report import escaping
from osr_bench.report.latex_names import LatexNames
from osr_bench.report.options import Options
from osr_bench.report.tables import backbones, latex, layout, shifted
from osr_bench.report.tables.entries import entries
from osr_bench.report.tables.table import Table, Text
from osr_bench.report.tables.terminal import for_terminal
from osr_bench.results.grouping import RunGroup

FLAT = ("csv", "json")  # the formats that have an entry for each cell, and no layout
FORMATS = ("rich", "markdown", "latex", *FLAT)


def render(
    run_groups: Sequence[RunGroup], options: Options, format: str, terminal: Console | None = None
) -> str:
    """Write the tables of the run groups. `terminal` gives "rich" its width and colours."""
    format = choose("format", format, FORMATS)
    options = options.for_format(format)
    if format in FLAT:
        entries_of = backbones.entries if options.by_backbone else entries
        return flat(list(entries_of(run_groups, options)), format)
    if options.by_backbone:
        tables = backbones.tables(run_groups, options)
    else:
        tables = [*layout.tables(run_groups, options), *shifted.tables(run_groups, options)]
    return as_text(tables, format, terminal, options.latex_names)


def as_text(
    tables: Sequence[Table],
    format: str,
    terminal: Console | None = None,
    latex_names: LatexNames | None = None,
) -> str:
    """Write finished tables, in any format that is not flat."""
    if format == "rich":
        return "\n".join(for_terminal(table, terminal) for table in tables)
    if format == "markdown":
        return "\n".join(map(markdown, tables))
    return "\n".join(latex.floats(tables, latex_names or LatexNames()))


def flat(rows: list[dict[str, object]], format: str) -> str:
    """Write entries as JSON or CSV."""
    if format == "json":
        return json.dumps(rows, indent=1, ensure_ascii=False) + "\n"
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    names = list(dict.fromkeys(name for row in rows for name in row))
    writer.writerow(names)
    writer.writerows([escaping.spreadsheet(row.get(name)) for name in names] for row in rows)
    return out.getvalue()


def markdown(table: Table) -> str:
    from tabulate import tabulate

    rows = []
    for section in table.sections:
        if section.heading:
            rows.append([f"*{section.heading}*"] + [""] * (len(table.header) - 1))
        for line in section.lines:
            name, *cells = map(_markdown_cell, line)
            if section.aside and not section.heading:
                name = f"*{name}*"
            rows.append([name, *cells])
    header = list(map(escaping.markdown, table.full_header))
    grid = tabulate(rows, header, "github", disable_numparse=True)
    paragraphs = map(escaping.markdown, table.paragraphs_below)
    return "\n\n".join([f"**{escaping.markdown(table.title)}**", grid, *paragraphs]) + "\n"


def _markdown_cell(cell: Text) -> str:
    text = escaping.markdown(cell.text)
    if cell.bold:
        text = f"**{text}**"
    elif cell.second:
        text = f"*{text}*"
    return text + cell.mark
