"""Subtract one method's figures from another's, seed by seed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from osr_bench.errors import UsageError, choose
from osr_bench.evaluation.definitions import METRICS
from osr_bench.evaluation.operating import OperatingPoint
from osr_bench.evaluation.statistics import Summary
from osr_bench.results.grouping import RunGroup
from osr_bench.results.pooling import Column, Row


@dataclass(frozen=True)
class PairedDifference:
    """The first row minus the second in one column, over the seeds that both rows have."""

    column_title: str
    summary: Summary | None  # None if the rows have no seed in common
    verdict: str


def row_pairs(run_groups: Sequence[RunGroup], a: str, b: str) -> list[tuple[RunGroup, Row, Row]]:
    """Return the rows that the names `a` and `b` stand for, in each group that has both."""
    label_a, label_b = _label(run_groups, a), _label(run_groups, b)
    if label_a == label_b:
        raise UsageError("Name two different methods.")
    pairs = []
    for run_group in run_groups:
        rows = {row.label: row for row in run_group.rows}
        if label_a in rows and label_b in rows and run_group.measured:
            pairs.append((run_group, rows[label_a], rows[label_b]))
    if not pairs:
        raise UsageError(
            f"{label_a} and {label_b} have no results on the same data under the same preset."
        )
    return pairs


def by_column(
    run_group: RunGroup, a: Row, b: Row, metric: str, point: OperatingPoint
) -> Iterator[PairedDifference]:
    """Yield `a` minus `b` on each unknown set, the mean, and each complete group of sets."""
    columns = {column.title: column for column in run_group.measured}
    if len(columns) > 1:
        columns["mean of these"] = run_group.mean_of_all
    for column in run_group.columns_with_means:
        if column.members and all(member.identity for member in column.members):
            columns[column.title] = column
    for title, column in columns.items():
        figures_a, figures_b = a.by_seed(column, metric, point), b.by_seed(column, metric, point)
        differences = [figures_a[seed] - figures_b[seed] for seed in figures_a if seed in figures_b]
        if differences:
            summary = Summary.of(differences[: max(a.count, b.count)])
            yield PairedDifference(title, summary, _verdict(summary, a, b, metric))
        else:
            yield PairedDifference(title, None, _why_none([a, b], column, metric, point))


def _label(run_groups: Sequence[RunGroup], name: str) -> str:
    """Return the label of the row that a user names. A method's name will do if it has one row."""
    rows = [row for run_group in run_groups for row in run_group.rows]
    labels_of_method = {row.label for row in rows if row.spec.method == name}
    if len(labels_of_method) == 1:
        return labels_of_method.pop()
    return choose("method", name, {row.label for row in rows})


def _verdict(difference: Summary, a: Row, b: Row, metric: str) -> str:
    """Name the better row if the 95% interval of the difference excludes zero."""
    if (interval := difference.interval()) is None:
        return "one seed cannot tell"
    low, high = interval
    if low <= 0 <= high:
        return f"{difference.n} seeds cannot tell"
    a_is_higher = low > 0
    better = a if a_is_higher == METRICS[metric].higher_is_better else b
    return f"{better.label} is better"


def _why_none(rows: Sequence[Row], column: Column, metric: str, point: OperatingPoint) -> str:
    """Return the reason why the rows have no seed in common."""
    for row in rows:
        reason = row.value(column, metric, point).reason or ""
        if ":" in reason:  # a reason with a colon has an explanation after it
            return reason
    return "no seed in common"
