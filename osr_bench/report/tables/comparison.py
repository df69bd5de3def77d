"""Make the entries and the tables of `osr-bench compare`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from osr_bench.evaluation.definitions import METRICS
from osr_bench.report.options import Options
from osr_bench.report.tables import notes
from osr_bench.report.tables.table import Section, Table, Text
from osr_bench.results import paired_differences
from osr_bench.results.grouping import RunGroup
from osr_bench.results.pooling import Row


@dataclass(frozen=True)
class Difference:
    """An entry of `compare`: the first method minus the second, with Student's 95% interval."""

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
    """Return an entry for each metric and column in which the methods `a` and `b` meet."""
    entries: list[Difference] = []
    for run_group, row_a, row_b in paired_differences.row_pairs(run_groups, a, b):
        for metric in options.metrics:
            entries += _entries(run_group, row_a, row_b, metric, options)
    return entries


def as_tables(entries: Sequence[Difference], a: str, b: str, options: Options) -> list[Table]:
    """Return a table for each run group and metric."""
    header = ["unknown", "difference", "95% interval", "n", "verdict"]
    tables: dict[str, Table] = {}
    for entry in entries:
        title = f"{entry.table}: {a} minus {b}, {options.subject([entry.metric])}"
        table = tables.setdefault(title, Table(title, header, [Section("", [])]))
        table.notes = list(_notes(entry, a, b))
        verdict = entry.verdict
        if not entry.n:  # the verdict says why there is no figure, with any details after a colon
            verdict, _, details = verdict.partition(": ")
            if details:
                table.advice = [f"{verdict.capitalize()}: {details}."]
        difference = "" if entry.difference is None else f"{entry.difference:+.3f}"
        interval = "" if entry.low is None else f"{entry.low:+.3f} to {entry.high:+.3f}"
        cells = entry.unknown, difference, interval, str(entry.n), verdict
        table.sections[0].lines.append([Text(cell) for cell in cells])
    return list(tables.values())


def _entries(
    run_group: RunGroup, a: Row, b: Row, metric: str, options: Options
) -> Iterator[Difference]:
    caveats = list(run_group.caveats)
    accepted_a = accepted_b = None
    caveats += notes.of_defects([a, b], options)
    if METRICS[metric].needs_decision:
        accepted_a = a.known_sample_summary("known_recall", options.point)
        accepted_b = b.known_sample_summary("known_recall", options.point)
        caveats += notes.of_thresholds([a, b], options)
    for paired in paired_differences.by_column(run_group, a, b, metric, options.point):
        summary = paired.summary
        interval = summary.interval() if summary else None
        low, high = interval or (None, None)
        yield Difference(
            table=run_group.title,
            unknown=paired.column_title,
            n=summary.n if summary else 0,
            difference=summary.mean if summary else None,
            low=low,
            high=high,
            verdict=paired.verdict,
            caveat=" ".join(caveats) or None,
            metric=metric,
            accepted_a=accepted_a.mean if accepted_a else None,
            accepted_b=accepted_b.mean if accepted_b else None,
        )


def _notes(entry: Difference, a: str, b: str) -> Iterator[str]:
    if entry.accepted_a is not None and entry.accepted_b is not None:
        shares = f"{a} accepts {entry.accepted_a:.1%} and {b} {entry.accepted_b:.1%}"
        yield f"Of the known test samples, {shares}."
    if entry.caveat:
        yield entry.caveat
