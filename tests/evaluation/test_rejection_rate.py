"""A threshold's range, its confidence and the test of traffic hold in simulation."""

import numpy as np
import pytest
from scipy import stats

from osr_bench.errors import UsageError
from osr_bench.evaluation.operating import OperatingPoint
from osr_bench.evaluation.rejection_rate import RejectionRate

DRAWS = 40_000


def true_rates(count, rank):
    """Return the share of uniform scores that each of many simulated thresholds rejects."""
    scores = np.random.default_rng(0).random((DRAWS, count))
    return 1 - np.sort(scores, axis=1)[:, rank - 1]


def of_distinct_scores(count, rank):
    return RejectionRate.of_threshold(tuple(range(count)), rank)


def test_five_percent_of_a_hundred_samples_is_a_range_that_holds_in_nine_draws_of_ten():
    rank = OperatingPoint("conformal").rank(100)
    low, high = of_distinct_scores(100, rank).interval()
    assert (f"{low:.1%}", f"{high:.1%}") == ("2.0%", "8.9%")
    rates = true_rates(100, rank)
    assert np.mean((low < rates) & (rates < high)) == pytest.approx(0.9, abs=0.006)


@pytest.mark.parametrize(
    ("count", "accept", "confidence"), [(45, 0.95, 0.9), (100, 0.95, 0.9), (300, 0.8, 0.99)]
)
def test_a_confident_threshold_is_the_lowest_that_keeps_its_rate(count, accept, confidence):
    rank = OperatingPoint.of(None, accept, confidence=confidence).rank(count)
    assert np.mean(true_rates(count, rank) <= 1 - accept) >= confidence - 0.005
    assert stats.beta.sf(accept, rank, count + 1 - rank) >= confidence
    assert stats.beta.sf(accept, rank - 1, count + 2 - rank) < confidence


@pytest.mark.parametrize(
    ("accept", "confidence", "fewest"), [(0.95, 0.9, 45), (0.99, 0.95, 299), (0.5, 0.75, 2)]
)
def test_a_confidence_says_how_many_samples_it_needs(accept, confidence, fewest):
    point = OperatingPoint.of(None, accept, confidence=confidence)
    assert point.fewest == point.rank(fewest) == point.rank(fewest - 1) == fewest


def test_a_confidence_is_no_native_rule():
    with pytest.raises(UsageError, match="leave out `--decision native`"):
        OperatingPoint.of("native", confidence=0.9)


@pytest.mark.parametrize(("count", "n_new"), [(100, 200), (100, 5000), (2000, 300)])
def test_false_alarms_on_unchanged_traffic_are_as_stated(count, n_new):
    rank = OperatingPoint("conformal").rank(count)
    expected = of_distinct_scores(count, rank).expected(n_new, 0.05)
    random = np.random.default_rng(1)
    rejections = random.binomial(n_new, 1 - random.beta(rank, count + 1 - rank, DRAWS))
    alarms = np.mean((rejections < expected.fewest) | (rejections > expected.most))
    assert 0.02 < expected.false_alarms <= 0.05
    assert alarms == pytest.approx(expected.false_alarms, abs=0.004)


@pytest.mark.parametrize("rejected", [0, 7, 60])
def test_a_methods_own_rule_gets_clopper_and_pearsons_range_and_fishers_test(rejected):
    rate = RejectionRate.of_own_rule(60, rejected)
    assert rate.interval() == pytest.approx(stats.binomtest(rejected, 60).proportion_ci(0.9))
    expected = rate.expected(80, 0.05)
    for new in range(81):
        table = [[new, 80 - new], [rejected, 60 - rejected]]
        p = min(stats.fisher_exact(table, side).pvalue for side in ("less", "greater"))
        assert (p > 0.025) == (expected.fewest <= new <= expected.most)


def test_scores_that_tie_with_the_threshold_raise_no_alarm_for_too_few_rejections():
    rate = RejectionRate.of_threshold((0.0,) * 50 + (1.0,) * 50, 96)
    assert rate.interval()[0] == 0
    assert rate.expected(10_000, 0.01).fewest == 0
