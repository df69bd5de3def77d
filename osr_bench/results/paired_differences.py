"""Subtract one row's figures from another's, in each column of the tables that have both."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from osr_bench.errors import UsageError
from osr_bench.evaluation.operating import OperatingPoint
from osr_bench.results import column_ranks, row_filter
from osr_bench.results.column_ranks import PairTest, Verdict
from osr_bench.results.grouping import RunGroup
from osr_bench.results.pooling import Column, Row


@dataclass(frozen=True)
class PairedDifference:
    """The first row minus the second in one column.

    Attributes:
        column_title: The unknown set, or the mean.
        test: The difference and its test.
        verdict: How the first row compares with the second, with no correction.
        why_empty: The reason why a row has no figure, if that reason needs explaining.
    """

    column_title: str
    test: PairTest
    verdict: Verdict
    why_empty: str | None


def row_pairs(
    run_groups: Sequence[RunGroup], a: str, b: str, names: Mapping[str, str]
) -> list[tuple[RunGroup, Row, Row]]:
    """Return the rows that `a` and `b` stand for, in each group that has both.

    `names` holds the names that the user has given to rows and methods.
    """
    rows_a, rows_b = (row_filter.one_row_each(run_groups, name, names) for name in (a, b))
    pairs = [
        (run_group, row_a, row_b)
        for run_group, row_a, row_b in zip(run_groups, rows_a, rows_b, strict=True)
        if row_a and row_b and run_group.measured
    ]
    if not pairs:
        raise UsageError(
            f"{a} and {b} stand in no table together. Runs with other data, presets, starting "
            "weights or auxiliary outliers are ranked apart."
        )
    if pairs := [
        (run_group, row_a, row_b) for run_group, row_a, row_b in pairs if row_a is not row_b
    ]:
        return pairs
    raise UsageError("Name two different methods.")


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
        test, verdict = column_ranks.pair_test(a, b, column, metric, point), Verdict.UNTESTED
        if test.estimate:
            advantage = column_ranks.sign_of(metric) * test.estimate.value
            verdict = column_ranks.verdict_of(advantage, test.estimate.p_value())
        yield PairedDifference(title, test, verdict, _why_empty([a, b], column, metric, point))


def _why_empty(
    rows: Sequence[Row], column: Column, metric: str, point: OperatingPoint
) -> str | None:
    reasons = (row.value(column, metric, point).reason for row in rows)
    return next(filter(None, reasons), None)
