"""Keep standard output for a command's results, whatever plugins print."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from rich.console import Console

    from osr_bench.report.tables.table import Table

_results: ContextVar[TextIO] = ContextVar("results")


@contextmanager
def reserved() -> Iterator[None]:
    """Let only `show` write to standard output, and send all other output to standard error."""
    with ExitStack() as stack:
        out: TextIO = sys.stdout
        if out is sys.__stdout__:  # C libraries and child processes write to the descriptor
            out.flush()
            out = stack.enter_context(
                os.fdopen(os.dup(1), "w", encoding="utf-8", errors="backslashreplace")
            )
            os.dup2(2, 1)
            stack.callback(_restore, out)
        stack.callback(_results.reset, _results.set(out))
        stack.enter_context(redirect_stdout(sys.stderr))
        yield


def _restore(out: TextIO) -> None:
    """Point the descriptor of standard output at the real standard output again."""
    with suppress(OSError):
        sys.stdout.flush()
    os.dup2(out.fileno(), 1)


def show(*values: object, sep: str = " ", end: str = "\n") -> None:
    print(*values, sep=sep, end=end, file=_results.get(), flush=True)


def show_rows(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from tabulate import tabulate

    from osr_bench.report.escaping import one_line

    texts = [[one_line(str(cell)) for cell in row] for row in rows]
    show(tabulate(texts, header, disable_numparse=True))


def show_result(format: str, entries: Iterable[dict[str, object]], tables: Iterable[Table]) -> None:
    """Print the entries if the format is CSV or JSON, and otherwise the tables."""
    from osr_bench.report.tables import formats

    if format in formats.FLAT:
        show(formats.flat(list(entries), format), end="")
    else:
        show(formats.as_text(list(tables), format, terminal()), end="")


def terminal() -> Console:
    """Return the console of the results. A file or a pipe is unlimited, unless COLUMNS is set."""
    from rich.console import Console

    console = Console(file=_results.get(), markup=False, highlight=False, emoji=False)
    if not (console.is_terminal or os.environ.get("COLUMNS")):
        from osr_bench.report.tables.terminal import UNLIMITED

        console.width = UNLIMITED
    return console
