"""Tables as text."""

import csv
import io
import json
from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text as RichText

from osr_bench.errors import choose
from osr_bench.report import escaping
from osr_bench.report.sheets import Sheet
from osr_bench.report.tables import Options, Table, Text, entries, layout

FLAT = ("csv", "json")
FORMATS = ("rich", "markdown", "latex", *FLAT)


def render(
    sheets: Sequence[Sheet], options: Options, format: str, terminal: Console | None = None
) -> str:
    """`terminal` gives the rich format its width and colours."""
    format = choose("format", format, FORMATS)
    if format in FLAT:
        return flat(list(entries(sheets, options)), format)
    tables = [layout(sheet, one) for sheet in sheets for one in options.of(sheet)]
    return as_text(tables, format, terminal)


def as_text(tables: Sequence[Table], format: str, terminal: Console | None = None) -> str:
    if format == "rich":
        return "\n".join(_rich(table, terminal) for table in tables)
    return "\n".join(map(markdown if format == "markdown" else _latex, tables))


def flat(rows: list[dict[str, object]], format: str) -> str:
    if format == "json":
        return json.dumps(rows, indent=1, ensure_ascii=False) + "\n"
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(rows[0] if rows else ())
    writer.writerows(map(escaping.spreadsheet, row.values()) for row in rows)
    return out.getvalue()


def _rich(table: Table, terminal: Console | None) -> str:
    def shown(cell: Text, style: str = "") -> RichText:
        return RichText(escaping.one_line(cell.text), "bold" if cell.bold else style)

    grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, name in enumerate(table.header):
        cells = (line[index].text for section in table.sections for line in section.lines)
        width = max(map(len, cells)) if index else 12  # only names may wrap, never a figure
        grid.add_column(shown(Text(name)), min_width=width, overflow="fold")
    for section in table.sections:
        if section.heading:
            grid.add_row()
            grid.add_row(RichText(section.heading, "italic"))
        for line in section.lines:
            grid.add_row(*(shown(cell, "dim" if section.heading else "") for cell in line))
    live = terminal is not None and terminal.is_terminal
    needed = sum((column.min_width or 0) + 2 for column in grid.columns)
    console = Console(
        file=io.StringIO(),
        force_terminal=live,
        width=max(terminal.width, needed) if terminal and live else 1000,
    )
    console.print(shown(Text(table.title, bold=True)), grid, sep="\n")
    for note in table.notes:
        console.print(shown(Text(note), "dim"), soft_wrap=True)
    assert isinstance(console.file, io.StringIO)
    return "".join(line.rstrip() + "\n" for line in console.file.getvalue().splitlines())


def markdown(table: Table) -> str:
    from tabulate import tabulate

    def shown(cell: Text) -> str:
        text = escaping.markdown(cell.text)
        return f"**{text}**" if cell.bold else text

    rows = []
    for section in table.sections:
        if section.heading:
            rows.append([f"*{section.heading}*"] + [""] * (len(table.header) - 1))
        rows += [list(map(shown, line)) for line in section.lines]
    grid = tabulate(
        rows, list(map(escaping.markdown, table.header)), "github", disable_numparse=True
    )
    title = f"**{escaping.markdown(table.title)}**"
    return "\n\n".join([title, grid, *map(escaping.markdown, table.notes)]) + "\n"


def _latex(table: Table) -> str:
    def row(cells: Sequence[Text]) -> str:
        texts = ((escaping.latex(cell.text), cell.bold) for cell in cells)
        return " & ".join(f"\\textbf{{{text}}}" if bold else text for text, bold in texts) + r" \\"

    width = len(table.header)
    lines = [
        r"% Needs \usepackage{booktabs}",
        r"\begin{table}",
        r"\centering\small",
        f"\\caption{{{escaping.latex(' '.join([f'{table.title}.', *table.notes]))}}}",
        f"\\begin{{tabular}}{{l{'c' * (width - 1)}}}",
        r"\toprule",
        row([Text(name) for name in table.header]),
    ]
    for section in table.sections:
        lines.append(r"\midrule")
        if section.heading:
            lines.append(f"\\multicolumn{{{width}}}{{l}}{{\\emph{{{section.heading}}}}} \\\\")
        lines += map(row, section.lines)
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", r"\end{table}", ""])
