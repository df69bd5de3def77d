"""The difference between two methods, paired by seed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from osr_bench.errors import UsageError, choose
from osr_bench.evaluation.definitions import METRICS
from osr_bench.evaluation.operating import OperatingPoint
from osr_bench.evaluation.statistics import Summary
from osr_bench.report.options import Options
from osr_bench.report.tables import notes
from osr_bench.report.tables.table import Section, Table, Text
from osr_bench.results.grouping import RunGroup
from osr_bench.results.pooling import Column, Row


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
    caveat: str | None
    metric: str
    accepted_a: float | None  # the share of known samples, if the metric needs a decision
    accepted_b: float | None


def differences(
    run_groups: Sequence[RunGroup], a: str, b: str, options: Options
) -> list[Difference]:
    a, b = (_label(run_groups, name) for name in (a, b))
    if a == b:
        raise UsageError("Name two different methods.")
    found: list[Difference] = []
    for run_group in run_groups:
        rows = {row.label: row for row in run_group.rows}
        for metric in options.metrics if a in rows and b in rows else ():
            found += _on_run_group(run_group, rows[a], rows[b], metric, options)
    if not found:
        raise UsageError(f"{a} and {b} have no results on the same data under the same preset.")
    return found


def _label(run_groups: Sequence[RunGroup], name: str) -> str:
    """A method's name will do where it has one setting only."""
    rows = [row for run_group in run_groups for row in run_group.rows]
    own = {row.label for row in rows if row.spec.method == name}
    return own.pop() if len(own) == 1 else choose("method", name, {row.label for row in rows})


def as_tables(found: Sequence[Difference], a: str, b: str, options: Options) -> list[Table]:
    header = ["unknown", "difference", "95% interval", "n", "verdict"]
    tables: dict[str, Table] = {}
    for one in found:
        title = f"{one.table}: {a} minus {b}, {options.subject([one.metric])}"
        table = tables.setdefault(title, Table(title, header, [Section("", [])]))
        table.notes = [one.caveat] if one.caveat else []
        if one.accepted_a is not None and one.accepted_b is not None:
            shares = f"{a} accepts {one.accepted_a:.1%} and {b} {one.accepted_b:.1%}"
            table.notes.insert(0, f"Of the known test samples, {shares}.")
        verdict, _, reason = one.verdict.partition(": ") if not one.n else (one.verdict, "", "")
        table.advice = [f"{verdict.capitalize()}: {reason}."] if reason else table.advice
        difference = "" if one.difference is None else f"{one.difference:+.3f}"
        interval = "" if one.low is None else f"{one.low:+.3f} to {one.high:+.3f}"
        cells = one.unknown, difference, interval, str(one.n), verdict
        table.sections[0].lines.append([Text(cell) for cell in cells])
    return list(tables.values())


def _paired(
    a: Row, b: Row, column: Column, metric: str, point: OperatingPoint
) -> tuple[Summary | None, Row | None]:
    """The first minus the second over their common seeds, and the better if the seeds can tell."""
    first, second = (row.by_seed(column, metric, point) for row in (a, b))
    if not (apart := [first[seed] - second[seed] for seed in first if seed in second]):
        return None, None
    summary = Summary.of(apart[: max(a.count, b.count)])
    low, high = summary.interval() or (0, 0)
    if low <= 0 <= high:
        return summary, None
    return summary, a if (low > 0) == METRICS[metric].higher_is_better else b


def _on_run_group(
    run_group: RunGroup, a: Row, b: Row, metric: str, options: Options
) -> Iterator[Difference]:
    columns, point = {column.title: column for column in run_group.measured}, options.point
    if len(columns) > 1:
        columns["mean of these"] = run_group.mean_of_all
    groups = (c for c in run_group.shown if c.members and all(m.identity for m in c.members))
    columns |= {column.title: column for column in groups}
    caveats, accepted = list(run_group.caveats), list[float | None]([None, None])
    if METRICS[metric].needs_decision:
        accepted = [
            one.mean if one else None for one in (r.of_known("known_recall", point) for r in (a, b))
        ]
        caveats += notes.of_thresholds([a, b], options)
    for title, column in columns.items():
        summary, ahead = _paired(a, b, column, metric, point)
        low, high = (summary and summary.interval()) or (None, None)
        if summary is None:
            lacks = (row.value(column, metric, point).reason or "" for row in (a, b))
            verdict = next((why for why in lacks if ":" in why), "no seed in common")
        elif ahead:
            verdict = f"{ahead.label} is better"
        else:
            verdict = f"{summary.n} seeds cannot tell" if summary.n > 1 else "one seed cannot tell"
        figures = summary.n if summary else 0, summary.mean if summary else None, low, high
        caveat = " ".join(caveats) or None
        yield Difference(run_group.title, title, *figures, verdict, caveat, metric, *accepted)
