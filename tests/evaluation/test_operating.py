"""Operating points give the right thresholds and metrics, and paired tests equal SciPy's."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import average_precision_score, f1_score

from osr_bench import Prediction, UsageError
from osr_bench.evaluation import metrics, significance
from osr_bench.evaluation.operating import OperatingPoint


@pytest.mark.parametrize(
    "text", [0.9, "0.9", "90%", " 90 % ", ".9", "0,9", "9e-1", np.float64(0.9)]
)
def test_a_rate_is_read_as_people_type_it(text):
    assert OperatingPoint.of(None, text) == OperatingPoint("calibrated", 0.9)


@pytest.mark.parametrize(
    "text", [90, 1, 0, "100%", "-0.5", "nan", "", "0.9,0.95", "9" * 5000, True]
)
def test_what_is_not_a_rate_is_refused(text):
    with pytest.raises(UsageError, match="--accept takes a rate"):
        OperatingPoint.of(None, text)


def test_ranks_are_exact_where_floats_are_not():
    assert 100 * 0.55 > 55
    assert OperatingPoint("calibrated", 0.55).rank(100) == 55
    assert OperatingPoint.of("conformal", "99.9%").rank(999) == 999
    assert [OperatingPoint("conformal", rate).fewest for rate in (0.9, 0.95, 0.99)] == [9, 19, 99]


@pytest.mark.parametrize(("count", "rate"), [(9, 0.9), (20, 0.9), (50, 0.95), (100, 0.99)])
@pytest.mark.parametrize("scores", ["skewed", "tied"])
def test_a_conformal_threshold_keeps_its_promise_in_simulation(count, rate, scores):
    """The chance of accepting a new sample is the distribution function at the threshold."""
    law = stats.lognorm(2) if scores == "skewed" else stats.poisson(3)
    draws = law.rvs((3000, count), random_state=0)
    conformal, calibrated = (
        law.cdf([metrics.calibrate(draw, OperatingPoint(rule, rate)) for draw in draws])
        for rule in ("conformal", "calibrated")
    )
    error = 3 * stats.sem(conformal)
    assert conformal.mean() >= rate - error
    if scores == "skewed":
        assert conformal.mean() <= rate + 1 / (count + 1) + error
        assert count not in (20, 100) or calibrated.mean() < rate - error


@given(st.integers(0, 10**6), st.sampled_from([None, 0.01, 0.3, 0.9]))
def test_weighted_metrics_equal_scikit_learns(seed, share):
    random = np.random.RandomState(seed)
    y, counts = random.randint(3, size=40), (40, random.randint(1, 60))
    known, unknown = (
        Prediction(random.randint(4, size=n), random.randint(8, size=n)) for n in counts
    )
    point = OperatingPoint("calibrated", 0.9, share)
    values = metrics.without_decision(point, y, known, unknown, 4)
    values |= metrics.decided_at(point, y, known, unknown, 4, 3)
    truth, score = np.r_[y, [4] * counts[1]], np.r_[known.score, unknown.score]
    label = np.r_[known.label, unknown.label]
    weights = share and np.where(truth == 4, share / counts[1], (1 - share) / 40)
    options = {"labels": range(5), "average": "macro", "zero_division": 0, "sample_weight": weights}
    assert [values[name] for name in ("macro_f1", "floor", "aupr_in", "aupr_out")] == pytest.approx(
        [
            f1_score(truth, np.where(score > 3, 4, label), **options),
            f1_score(truth, label, **options),
            average_precision_score(truth < 4, -score, sample_weight=weights),
            average_precision_score(truth == 4, score, sample_weight=weights),
        ]
    )


def test_paired_tests_equal_scipys_on_the_shared_seeds():
    a, b = np.random.RandomState(0).rand(2, 5)
    series = [dict(enumerate(a)), dict(enumerate(b[:4])), {0: 0.5}, dict(enumerate(a))]
    apart, p = significance.paired_tests(series, [False] * 4)
    assert p[0, 1] == p[1, 0] == pytest.approx(stats.ttest_rel(a[:4], b[:4]).pvalue)
    assert apart[0, 1] == pytest.approx((a - b)[:4].mean())
    assert np.isnan(p[2]).all()
    assert p[0, 3] == 1
    assert np.isnan(significance.paired_tests([{0: 1, 1: 1}, {0: 2, 1: 2}], [True, True])[1]).all()


def test_holms_correction_by_hand():
    p = np.array([[np.nan, 0.01, 0.04], [0.01, np.nan, 0.03], [0.04, 0.03, np.nan]])
    assert significance.holm(p)[np.triu_indices(3, 1)] == pytest.approx([0.03, 0.06, 0.06])
