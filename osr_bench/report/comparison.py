"""The difference between two methods, paired by seed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from osr_bench.errors import UsageError, choose
from osr_bench.evaluation.definitions import METRICS
from osr_bench.evaluation.statistics import Summary
from osr_bench.report.sheets import Row, Sheet
from osr_bench.report.tables import Options, Section, Table, Text


@dataclass(frozen=True)
class Difference:
    """The first method minus the second, with Student's 95% interval."""

    table: str
    unknown: str
    n: int
    difference: float | None
    low: float | None
    high: float | None
    verdict: str
    caveat: str | None = None


def differences(sheets: Sequence[Sheet], a: str, b: str, options: Options) -> list[Difference]:
    a, b = (_label(sheets, name) for name in (a, b))
    if a == b:
        raise UsageError("Name two different methods.")
    found: list[Difference] = []
    for sheet in sheets:
        rows = {row.label: row for row in sheet.rows}
        if a in rows and b in rows:
            found += _on_sheet(sheet, rows[a], rows[b], options)
    if not found:
        raise UsageError(f"{a} and {b} have no results on the same data under the same preset.")
    return found


def _label(sheets: Sequence[Sheet], name: str) -> str:
    """A method's name will do where it has one setting only."""
    rows = [row for sheet in sheets for row in sheet.rows]
    own = {row.label for row in rows if row.spec.method == name}
    return own.pop() if len(own) == 1 else choose("method", name, {row.label for row in rows})


def as_tables(found: Sequence[Difference], title: str) -> list[Table]:
    header = ["unknown", "difference", "95% interval", "n", "verdict"]
    tables: dict[str, Table] = {}
    for one in found:
        table = tables.setdefault(
            one.table, Table(f"{one.table}: {title}", header, [Section("", [])])
        )
        table.notes = [one.caveat] if one.caveat else table.notes
        difference = "" if one.difference is None else f"{one.difference:+.3f}"
        interval = "" if one.low is None else f"{one.low:+.3f} to {one.high:+.3f}"
        cells = one.unknown, difference, interval, str(one.n), one.verdict
        table.sections[0].lines.append([Text(cell) for cell in cells])
    return list(tables.values())


def _on_sheet(sheet: Sheet, a: Row, b: Row, options: Options) -> Iterator[Difference]:
    groups = {column.title: [column] for column in sheet.measured}
    if len(groups) > 1:
        groups["mean of these"] = sheet.measured
    whole = (c for c in sheet.shown if c.members and all(m.identity for m in c.members))
    groups |= {column.title: [column] for column in whole}
    for title, columns in groups.items():
        first, second = (row.by_seed(columns, options.metric, options.decision) for row in (a, b))
        paired = [first[seed] - second[seed] for seed in first if seed in second]
        if not paired:
            yield Difference(sheet.title, title, 0, None, None, None, "no seed in common")
            continue
        summary = Summary.of(paired[: max(a.count, b.count)])
        low, high = summary.interval() or (None, None)
        if low is None or high is None:
            verdict = "one seed cannot tell"
        elif low <= 0 <= high:
            verdict = f"{summary.n} seeds cannot tell"
        else:
            ahead = a if (low > 0) == METRICS[options.metric].higher_is_better else b
            verdict = f"{ahead.label} is better"
        yield Difference(
            sheet.title,
            title,
            summary.n,
            summary.mean,
            low,
            high,
            verdict,
            " ".join(sheet.caveats) or None,
        )
