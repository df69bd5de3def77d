"""Tables as text."""

import csv
import io
import json
from collections.abc import Sequence

from rich.console import Console

from osr_bench.errors import choose
from osr_bench.report import escaping
from osr_bench.report.options import Options
from osr_bench.report.tables import latex, layout
from osr_bench.report.tables.entries import entries
from osr_bench.report.tables.table import MARK, Table, Text
from osr_bench.report.tables.terminal import for_terminal
from osr_bench.results.grouping import RunGroup

FLAT = ("csv", "json")
FORMATS = ("rich", "markdown", "latex", *FLAT)


def render(
    run_groups: Sequence[RunGroup], options: Options, format: str, terminal: Console | None = None
) -> str:
    """`terminal` gives the rich format its width and colours."""
    format = choose("format", format, FORMATS)
    if format in FLAT:
        return flat(list(entries(run_groups, options)), format)
    return as_text(layout.tables(run_groups, options), format, terminal)


def as_text(tables: Sequence[Table], format: str, terminal: Console | None = None) -> str:
    if format == "rich":
        return "\n".join(for_terminal(table, terminal) for table in tables)
    return "\n".join(map(markdown, tables) if format == "markdown" else latex.floats(tables))


def flat(rows: list[dict[str, object]], format: str) -> str:
    if format == "json":
        return json.dumps(rows, indent=1, ensure_ascii=False) + "\n"
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(rows[0] if rows else ())
    writer.writerows(map(escaping.spreadsheet, row.values()) for row in rows)
    return out.getvalue()


def markdown(table: Table) -> str:
    from tabulate import tabulate

    def shown(cell: Text) -> str:
        stars = "**" if cell.bold else "*" * cell.second
        return stars + escaping.markdown(cell.text) + stars + MARK * cell.marked

    rows = []
    for section in table.sections:
        if section.heading:
            rows.append([f"*{section.heading}*"] + [""] * (len(table.header) - 1))
        for name, *cells in section.lines:
            stars = "*" * (section.aside and not section.heading)
            rows.append([stars + shown(name) + stars, *map(shown, cells)])
    header = list(map(escaping.markdown, table.full_header))
    grid = tabulate(rows, header, "github", disable_numparse=True)
    notes = map(escaping.markdown, [*table.notes, *table.advice])
    return "\n\n".join([f"**{escaping.markdown(table.title)}**", grid, *notes]) + "\n"
