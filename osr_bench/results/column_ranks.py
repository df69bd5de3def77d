"""Find which rows of a column a test can tell apart."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import combinations

from osr_bench.evaluation.definitions import METRICS
from osr_bench.evaluation.operating import OperatingPoint
from osr_bench.evaluation.statistics import LEVEL, Estimate, Summary
from osr_bench.results import sample_tests
from osr_bench.results.pooling import Column, Row

NO_FIGURE = "a row has no figure"
SAME_ROW = "a row is not tested against itself"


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


@dataclass(frozen=True)
class PairTest:
    """The difference of two rows in a column, before any verdict.

    Attributes:
        summary: The difference over the seeds that the rows share, if they share any.
        estimate: The difference with its standard error, if the pair could be tested.
        covers: What that error accounts for.
        reason: Why the pair could not be tested.
    """

    summary: Summary | None = None
    estimate: Estimate | None = None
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
    differences, p = significance.paired_tests(series, [row.seeds_add_nothing for row in rows])
    tests: dict[tuple[int, int], Covers | str] = {}  # what a pair's test covers, or why it has none
    for i, j in combinations(range(len(rows)), 2):
        if not math.isnan(p[i, j]):
            tests[i, j] = Covers.SEEDS
        elif not (series[i] and series[j]):
            tests[i, j] = NO_FIGURE
        else:
            test = pair_test(rows[i], rows[j], column, metric, point, bootstrap=bootstrap)
            tests[i, j] = test.covers or test.reason or ""
            if test.estimate:
                differences[i, j] = test.estimate.value
                p[i, j] = p[j, i] = test.estimate.p_value()
    if corrected:
        p = significance.holm(p)

    matrix = [[PairVerdict(Verdict.UNTESTED, reason=SAME_ROW)] * len(rows) for _ in rows]
    for (i, j), test_or_reason in tests.items():
        if isinstance(test_or_reason, Covers):
            advantage = sign_of(metric) * differences[i, j]
            matrix[i][j] = PairVerdict(verdict_of(advantage, p[i, j]), test_or_reason)
            matrix[j][i] = PairVerdict(verdict_of(-advantage, p[i, j]), test_or_reason)
        else:
            matrix[i][j] = matrix[j][i] = PairVerdict(Verdict.UNTESTED, reason=test_or_reason)
    return matrix


def against_the_best(
    rows: Sequence[Row], column: Column, metric: str, point: OperatingPoint
) -> list[PairVerdict | None]:
    """Return how each row compares with the best, or None for that row and for an empty cell.

    Holm's correction counts all pairs of rows, because the same figures chose the best row.
    """
    signed_means = {
        index: sign_of(metric) * summary.mean
        for index, row in enumerate(rows)
        if (summary := row.value(column, metric, point).summary)
    }
    if len(signed_means) < 2:
        return [None] * len(rows)
    best = max(signed_means, key=signed_means.__getitem__)
    return [
        of_row[best] if index in signed_means and index != best else None
        for index, of_row in enumerate(verdicts(rows, column, metric, point))
    ]


def pair_test(
    a: Row, b: Row, column: Column, metric: str, point: OperatingPoint, *, bootstrap: bool = True
) -> PairTest:
    """Subtract `b` from `a`, and test over the seeds or else on the test samples."""
    figures_a, figures_b = a.by_seed(column, metric, point), b.by_seed(column, metric, point)
    seeds = sample_tests.common_seeds(a, b, figures_a, figures_b)
    if not seeds:
        return PairTest(reason=sample_tests.NO_COMMON_SEED)
    summary = Summary.of([figures_a[seed_a] - figures_b[seed_b] for seed_a, seed_b in seeds])
    if summary.estimate:
        return PairTest(summary, summary.estimate, Covers.SEEDS)
    ((seed_a, seed_b),) = seeds
    runs = a.run_of(seed_a), b.run_of(seed_b)
    error = sample_tests.standard_error(runs, column, metric, point, bootstrap=bootstrap)
    if isinstance(error, str):
        return PairTest(summary, reason=error)
    return PairTest(summary, Estimate(summary.mean, *error), Covers.TEST_SAMPLES)


def verdict_of(advantage: float, p: float) -> Verdict:
    """Judge a tested pair, in which the first row is better by `advantage`."""
    if p >= LEVEL:
        return Verdict.TIED
    return Verdict.BETTER if advantage > 0 else Verdict.WORSE
