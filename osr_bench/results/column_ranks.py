"""How the rows of one column stand to each other."""

from collections.abc import Sequence

from osr_bench.evaluation.definitions import METRICS
from osr_bench.evaluation.operating import OperatingPoint
from osr_bench.results.pooling import Column, Row

SIGNIFICANCE = (
    "† Behind the best of its column at the 5% level: a t-test paired by seed, with Holm's "
    "correction for all pairs of rows in that column."
)


def sign_of(metric: str) -> int:
    """Times this, higher is better."""
    return 1 if METRICS[metric].higher_is_better else -1


def behind_the_best(
    rows: Sequence[Row], column: Column, metric: str, point: OperatingPoint
) -> list[bool]:
    """All pairs count as comparisons, because the same figures chose the best."""
    from osr_bench.evaluation import significance

    summaries = (row.value(column, metric, point).summary for row in rows)
    means = {at: sign_of(metric) * one.mean for at, one in enumerate(summaries) if one}
    if not means:
        return [False] * len(rows)
    series = [row.by_seed(column, metric, point) for row in rows]
    apart, p = significance.paired_tests(series, [row.repeats for row in rows])
    best = max(means, key=means.__getitem__)
    supported = significance.holm(p)[best] < significance.LEVEL
    return list(map(bool, supported & (sign_of(metric) * apart[best] > 0)))


def ties(
    rows: Sequence[Row], column: Column, metric: str, point: OperatingPoint
) -> list[list[int]]:
    """For each row, those that the seeds cannot tell from it. One seed gives no test, and none."""
    from osr_bench.evaluation import significance

    series = [row.by_seed(column, metric, point) for row in rows]
    _, p = significance.paired_tests(series, [row.repeats for row in rows])
    return [(own >= significance.LEVEL).nonzero()[0].tolist() for own in p]
