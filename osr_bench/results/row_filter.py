"""The rows that a user names, and the names that they are to be shown under."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from osr_bench.errors import UsageError, choose
from osr_bench.evaluation.definitions import METRICS
from osr_bench.results.grouping import RunGroup
from osr_bench.results.pooling import Row


def rows(run_groups: Sequence[RunGroup], methods: Iterable[str]) -> list[RunGroup]:
    """In that order. A method's name means all of its rows, and a row's label that one alone."""
    known = {name for run_group in run_groups for row in run_group.rows for name in _names(row)}
    items = (n for text in methods for n in ([text] if text in known else _split(text, ",")))
    wanted = [choose("method", name, known) for name in filter(None, map(str.strip, items))]
    if not wanted:
        return list(run_groups)
    picked = []
    for run_group in run_groups:
        places = (
            (row, [wanted.index(n) for n in _names(row) if n in wanted]) for row in run_group.rows
        )
        kept = [replace(row, place=min(found)) for row, found in places if found]
        picked += [run_group.with_rows(sorted(kept, key=lambda row: row.place))] if kept else []
    return picked


def display_names(
    run_groups: Sequence[RunGroup], given: Mapping[str, str] | Sequence[str] | str
) -> dict[str, str]:
    """For methods, rows, unknown sets, data sets and metrics. Text has the form OLD=NEW."""
    known = {*METRICS, "mean"}
    for run_group in run_groups:
        known |= {run_group.spec.dataset.name, *(column.title for column in run_group.shown)}
        known |= {name for row in run_group.rows for name in _names(row)}
    texts = [given] if isinstance(given, str) else given
    names: dict[str, str] = {}
    for old, new in given.items() if isinstance(given, Mapping) else map(_pair, texts):
        if (old := choose("name to replace", old, known)) in names:
            raise UsageError(f"{old} is given two names.")
        names[old] = str(new).strip()
    return names


def _names(row: Row) -> tuple[str, ...]:
    """A row with its method's default settings is `NAME ()`, where NAME has other rows too."""
    plain = [f"{row.short_label} ()"] * (row.short_label == row.spec.method)
    return row.spec.method, row.label, row.short_label, *plain


def _pair(text: str) -> tuple[str, str]:
    old, *rest = _split(text, "=")
    if not "".join(rest).strip():
        raise UsageError(f"Write {text!r} as OLD=NEW, for example mls=MaxLogit.")
    return old, "=".join(rest)


def _split(text: str, sign: str) -> Iterator[str]:
    """Not within brackets, where a label lists its settings."""
    depth = start = 0
    for at, letter in enumerate(text):
        depth = max(depth + (letter == "(") - (letter == ")"), 0)
        if letter == sign and not depth:
            yield text[start:at]
            start = at + 1
    yield text[start:]
