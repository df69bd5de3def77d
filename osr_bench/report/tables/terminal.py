"""Fit a table to a terminal. Names and headings wrap, and columns move to another block."""

import io
from collections.abc import Iterator

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text as RichText

from osr_bench.report import escaping
from osr_bench.report.tables.table import Table, Text

# All widths are in characters.
NARROWEST = 40
UNLIMITED = 10_000
GAP = 2  # between two columns
NAME_WIDTH = 22  # longer names wrap before a column moves to another block
NARROWEST_NAME = 8

Widths = dict[int, int]  # the width of each column, by the column's index in the table


def for_terminal(table: Table, terminal: Console | None) -> str:
    """Return the table in the terminal's width and colours, or without either if there is none."""
    width = max(terminal.width, NARROWEST) if terminal else UNLIMITED
    has_colours = bool(terminal and terminal.is_terminal)
    buffer = io.StringIO()
    console = Console(file=buffer, force_terminal=has_colours, width=width)
    console.print(_styled(Text(table.title, bold=True)))
    widths = _column_widths(table, width)
    longest_name = widths.pop(0)
    for number, block in enumerate(_blocks(table, widths, width - min(longest_name, NAME_WIDTH))):
        room_for_names = width - sum(column_width + GAP for column_width in block.values())
        name_width = max(min(longest_name, room_for_names), NARROWEST_NAME)
        if number:
            console.print()
        console.print(_grid(table, {0: name_width} | block))
    if table.glossary:
        console.print()
    for paragraph in table.paragraphs_below:
        console.print(_styled(Text(paragraph), "dim"))
    return "".join(line.rstrip() + "\n" for line in buffer.getvalue().splitlines())


def _column_widths(table: Table, terminal_width: int) -> Widths:
    """Return each column's width. Headings wrap only if the table is too wide otherwise."""
    lines = [line for section in table.sections for line in section.lines]
    content_widths = [
        max([1, *(cell_len(_plain(line[index])) for line in lines)])
        for index in range(len(table.header))
    ]
    for section in table.sections:
        content_widths[0] = max(content_widths[0], cell_len(section.heading))
    header = list(map(escaping.one_line, table.full_header))
    widths = list(map(max, content_widths, map(cell_len, header)))
    if sum(widths) + GAP * (len(widths) - 1) > terminal_width:
        wrapped_widths = (min(_longest_word(text), terminal_width // 3) for text in header)
        widths = list(map(max, content_widths, wrapped_widths))
    return dict(enumerate(widths))


def _longest_word(text: str) -> int:
    return max(map(cell_len, text.split()), default=0)


def _blocks(table: Table, widths: Widths, room: int) -> list[Widths]:
    """Split the columns into blocks, and repeat "accepted" beside every figure that it explains."""
    blocks = list(_packed(widths, room))
    if len(blocks) == 1 or table.header.count("accepted") != 1:
        return blocks
    accepted = table.header.index("accepted")
    other_widths = {index: width for index, width in widths.items() if index != accepted}
    blocks = []
    for block in _packed(other_widths, room - widths[accepted] - GAP):
        if min(block) < accepted:
            block[accepted] = widths[accepted]
        blocks.append(dict(sorted(block.items())))
    return blocks


def _packed(widths: Widths, room: int) -> Iterator[Widths]:
    """Yield the columns in their order, in blocks of as many as fit side by side."""
    block: Widths = {}
    for index, width in widths.items():
        if block and sum(block.values()) + width + GAP * (len(block) + 1) > room:
            yield block
            block = {}
        block[index] = width
    yield block


def _grid(table: Table, widths: Widths) -> RichTable:
    """Return one block. Unranked lines are left out if they have no figure in the block."""
    grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0), pad_edge=False)
    for index, width in widths.items():
        grid.add_column(_styled(Text(table.full_header[index])), width=width, overflow="fold")
    for section in table.sections:
        lines = [[line[index] for index in widths] for line in section.lines]
        if section.aside:
            lines = [line for line in lines if any(cell.text for cell in line[1:])]
            if not lines:
                continue
        if section.heading or section.aside:
            grid.add_row()
        if section.heading:
            grid.add_row(RichText(section.heading, "italic"))
        style = "dim" if section.aside else ""
        for line in lines:
            grid.add_row(*(_styled(cell, style) for cell in line))
    return grid


def _plain(cell: Text) -> str:
    return escaping.one_line(cell.text) + cell.mark


def _styled(cell: Text, style: str = "") -> RichText:
    if cell.bold:
        style = "bold"
    elif cell.second:
        style = "underline"
    return RichText(_plain(cell), style)
