"""Find which rows of a column a test can tell apart."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from osr_bench.evaluation.definitions import METRICS
from osr_bench.evaluation.operating import OperatingPoint
from osr_bench.results.pooling import Column, Row


class Verdict(StrEnum):
    """How one row compares with another at the 5% level."""

    BETTER = "better"
    WORSE = "worse"
    TIED = "tied"  # A test was made, and it could not tell the rows apart.
    UNTESTED = "untested"  # No test could be made, so the rows are neither tied nor told apart.


class Covers(StrEnum):
    """The source of chance that a test accounts for."""

    SEEDS = "seeds"  # a t-test paired by seed, on the test samples as they are
    TEST_SAMPLES = "test samples"  # a paired bootstrap, on the network as it was trained


@dataclass(frozen=True)
class PairVerdict:
    """The result of testing one row against another.

    Attributes:
        verdict: How the first row compares with the second.
        covers: What the test accounts for, or None if the pair is untested.
        reason: Why the pair is untested, as a clause in lower case. It is None after a test.
    """

    verdict: Verdict
    covers: Covers | None = None
    reason: str | None = None


def sign_of(metric: str) -> int:
    """Return the factor, 1 or -1, that makes a higher value of the metric better."""
    return 1 if METRICS[metric].higher_is_better else -1


def verdicts(
    rows: Sequence[Row],
    column: Column,
    metric: str,
    point: OperatingPoint,
    *,
    corrected: bool = True,
    bootstrap: bool = True,
) -> list[list[PairVerdict]]:
    """Test each pair of rows in a column. Item [i][j] says how row i compares with row j.

    Args:
        rows: The rows of one run group. A row is untested against itself.
        column: An unknown set, or a mean of several.
        metric: The name of the metric.
        point: The operating point.
        corrected: Whether Holm's correction counts all tested pairs of the column.
        bootstrap: Whether pairs that share one network are tested on their stored predictions,
            which can take seconds. Otherwise they are untested.
    """
    from osr_bench.evaluation import significance

    series = [row.by_seed(column, metric, point) for row in rows]
    differences, p = significance.paired_tests(series, [row.repeats for row in rows])
    if corrected:
        p = significance.holm(p)

    def verdict(first: int, second: int) -> PairVerdict:
        if math.isnan(p[first, second]):
            return PairVerdict(Verdict.UNTESTED, reason="the rows share fewer than two seeds")
        if p[first, second] >= significance.LEVEL:
            return PairVerdict(Verdict.TIED, Covers.SEEDS)
        is_better = sign_of(metric) * differences[first, second] > 0
        return PairVerdict(Verdict.BETTER if is_better else Verdict.WORSE, Covers.SEEDS)

    indices = range(len(rows))
    return [[verdict(first, second) for second in indices] for first in indices]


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
