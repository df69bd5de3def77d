"""Tables that fit a terminal. Names and headings wrap, and columns move to a further block."""

import io
from collections.abc import Iterator

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text as RichText

from osr_bench.report import escaping
from osr_bench.report.tables.table import MARK, Table, Text

NARROWEST, UNLIMITED = 40, 10_000  # columns
GAP = 2
NAME_WIDTH = 22  # longer names wrap before a column moves


def for_terminal(table: Table, terminal: Console | None) -> str:
    width, file = max(terminal.width, NARROWEST) if terminal else UNLIMITED, io.StringIO()
    live = bool(terminal and terminal.is_terminal)
    console = Console(file=file, force_terminal=live, width=width)
    console.print(_styled(Text(table.title, bold=True)))
    sizes = _sizes(table, width)
    names = sizes.pop(0)
    for number, block in enumerate(_arranged(table, sizes, width - min(names, NAME_WIDTH))):
        room = width - sum(size + GAP for size in block.values())
        if number:
            console.print()
        console.print(_grid(table, {0: max(min(names, room), 8)} | block))
    for note in (*table.notes, *table.advice):
        console.print(_styled(Text(note), "dim"))
    return "".join(line.rstrip() + "\n" for line in file.getvalue().splitlines())


def _sizes(table: Table, width: int) -> dict[int, int]:
    """The width of each column. Its heading wraps only if the table is too wide otherwise."""
    lines = [line for section in table.sections for line in section.lines]
    cells = [
        max([1, *(cell_len(_plain(line[at])) for line in lines)]) for at in range(len(table.header))
    ]
    cells[0] = max([cells[0], *(cell_len(section.heading) for section in table.sections)])
    header = list(map(escaping.one_line, table.full_header))
    sizes = list(map(max, cells, map(cell_len, header)))
    if sum(sizes) + GAP * (len(sizes) - 1) > width:
        words = (min(max(map(cell_len, text.split() or [""])), width // 3) for text in header)
        sizes = list(map(max, cells, words))
    return dict(enumerate(sizes))


def _arranged(table: Table, sizes: dict[int, int], room: int) -> list[dict[int, int]]:
    """The share of accepted samples stays beside every figure that it explains."""
    blocks = list(_blocks(sizes, room))
    if len(blocks) == 1 or table.header.count("accepted") != 1:
        return blocks
    at = table.header.index("accepted")
    others = _blocks({k: size for k, size in sizes.items() if k != at}, room - sizes[at] - GAP)
    return [dict(sorted((b | {at: sizes[at]}).items())) if min(b) < at else b for b in others]


def _blocks(widths: dict[int, int], room: int) -> Iterator[dict[int, int]]:
    """The widths of the columns that stand side by side, by their places in the table."""
    block: dict[int, int] = {}
    for at, width in widths.items():
        if block and sum(block.values()) + width + GAP * (len(block) + 1) > room:
            yield block
            block = {}
        block[at] = width
    yield block


def _grid(table: Table, widths: dict[int, int]) -> RichTable:
    grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0), pad_edge=False)
    for at, width in widths.items():
        grid.add_column(_styled(Text(table.full_header[at])), width=width, overflow="fold")
    for section in table.sections:
        lines = [[line[at] for at in widths] for line in section.lines]
        if section.aside and not (lines := [one for one in lines if any(c.text for c in one[1:])]):
            continue
        if section.heading or section.aside:
            grid.add_row()
        if section.heading:
            grid.add_row(RichText(section.heading, "italic"))
        for line in lines:
            grid.add_row(*(_styled(cell, "dim" * section.aside) for cell in line))
    return grid


def _plain(cell: Text) -> str:
    return escaping.one_line(cell.text) + MARK * cell.marked


def _styled(cell: Text, style: str = "") -> RichText:
    return RichText(_plain(cell), "bold" if cell.bold else "underline" if cell.second else style)
