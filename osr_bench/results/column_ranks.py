"""Find which rows of a column the seeds can tell apart."""

from collections.abc import Sequence

from osr_bench.evaluation.definitions import METRICS
from osr_bench.evaluation.operating import OperatingPoint
from osr_bench.results.pooling import Column, Row


def sign_of(metric: str) -> int:
    """Return the factor, 1 or -1, that makes a higher value of the metric better."""
    return 1 if METRICS[metric].higher_is_better else -1


def behind_the_best(
    rows: Sequence[Row], column: Column, metric: str, point: OperatingPoint
) -> list[bool]:
    """Flag the rows that are significantly worse than the best row.

    Holm's correction counts all pairs of rows, because the same figures chose the best row.
    """
    from osr_bench.evaluation import significance

    sign = sign_of(metric)
    signed_means = {
        index: sign * summary.mean
        for index, row in enumerate(rows)
        if (summary := row.value(column, metric, point).summary)
    }
    if not signed_means:
        return [False] * len(rows)
    series = [row.by_seed(column, metric, point) for row in rows]
    differences, p = significance.paired_tests(series, [row.repeats for row in rows])
    best = max(signed_means, key=signed_means.__getitem__)
    is_significant = significance.holm(p)[best] < significance.LEVEL
    is_worse = sign * differences[best] > 0
    return list(map(bool, is_significant & is_worse))


def ties(
    rows: Sequence[Row], column: Column, metric: str, point: OperatingPoint
) -> list[list[int]]:
    """Return, for each row, the indices of the rows that the seeds cannot tell from that row.

    A single seed allows no test, and so gives no ties.
    """
    from osr_bench.evaluation import significance

    series = [row.by_seed(column, metric, point) for row in rows]
    _, p = significance.paired_tests(series, [row.repeats for row in rows])
    return [(p_of_row >= significance.LEVEL).nonzero()[0].tolist() for p_of_row in p]
