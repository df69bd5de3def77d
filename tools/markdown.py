"""Write the Markdown tables of the docs."""

import re
from collections.abc import Iterable, Sequence

from tabulate import tabulate


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a table without padding, so that a changed figure changes only its own line.

    A row that is shorter than the header ends in empty cells.
    """
    full_rows = [[*row, *("" for _ in header[len(row) :])] for row in rows]
    padded = tabulate(full_rows, header, "github", disable_numparse=True)
    return re.sub(r"-{4,}", "---", re.sub(r" +", " ", padded))


def figure(value: float, best: float | None = None) -> str:
    """Return the value with three decimals, in bold if `best` rounds to the same text."""
    text = f"{value:.3f}"
    if best is not None and text == f"{best:.3f}":
        return f"**{text}**"
    return text
