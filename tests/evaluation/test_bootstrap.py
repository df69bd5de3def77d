"""The bootstrap equals a plain resampling, and its intervals cover the truth."""

import numpy as np
import pytest
from scipy import stats

from osr_bench.evaluation import bootstrap, metrics
from osr_bench.evaluation.bootstrap import SampleSet, resample
from osr_bench.evaluation.definitions import METRICS
from osr_bench.evaluation.operating import CALIBRATED, OperatingPoint
from osr_bench.evaluation.ranking import auroc
from osr_bench.evaluation.statistics import Estimate
from osr_bench.method import Prediction


@pytest.fixture
def resamples(monkeypatch):
    """`resamples(count)` lowers the number of resamples, to save time."""
    yield lambda count: monkeypatch.setattr(bootstrap, "RESAMPLES", count)
    bootstrap._unit_counts.cache_clear()


@pytest.mark.parametrize(
    "point", [OperatingPoint(), OperatingPoint("calibrated", 0.8, unknown_share=0.2)]
)
@pytest.mark.parametrize("group_size", [1, 2])
def test_each_resample_has_the_metrics_of_the_samples_that_it_draws(resamples, point, group_size):
    resamples(8)
    bootstrap._unit_counts.cache_clear()
    random = np.random.RandomState(0)

    def sample_set(name, count, shift):
        score = random.normal(shift, size=count).round(1)
        prediction = Prediction(random.randint(3, size=count), score, score > 0.7)
        return SampleSet(name, prediction, np.arange(count) // group_size)

    sets = sample_set("known", 71, 0), sample_set("unknown", 51, 1), sample_set("held", 45, 0)
    y = random.randint(3, size=71)
    expected = []
    for counts in zip(*(samples.draws() for samples in sets), strict=True):
        known, unknown, validation = (
            Prediction(*(values.repeat(times) for values in vars(samples.prediction).values()))
            for samples, times in zip(sets, counts, strict=True)
        )
        drawn = point, y.repeat(counts[0]), known, unknown, 3
        threshold = metrics.calibrate(validation.score, point)
        expected.append(metrics.without_decision(*drawn) | metrics.decided_at(*drawn, threshold))
    for name in METRICS:
        figures = resample(name, point, y, *sets, 3).figures
        assert figures == pytest.approx([values[name] for values in expected]), name


def test_the_error_of_an_auroc_difference_is_delongs():
    random = np.random.RandomState(0)
    known, unknown = random.normal(size=(2, 600)), random.normal(1, size=(2, 400))
    known[1] += known[0]
    unknown[1] += unknown[0]
    wins = (known[0, :, None] < unknown[0]).astype(int) - (known[1, :, None] < unknown[1])
    delong = np.sqrt(wins.mean(1).var(ddof=1) / 600 + wins.mean(0).var(ddof=1) / 400)
    first, second = (resampled("auroc", *scores) for scores in zip(known, unknown, strict=True))
    assert first.error_of_difference(second)[0] == pytest.approx(delong, rel=0.1)


def resampled(metric, known, unknown, validation=(), groups=None):
    def sample_set(name, scores):
        return SampleSet(name, Prediction(np.zeros(len(scores), int), np.array(scores)), groups)

    sets = sample_set("known", known), sample_set("unknown", unknown), sample_set("v", validation)
    return resample(metric, CALIBRATED, np.zeros(len(known), int), *sets, 1)


def coverage(trial, truth, trials=200):
    random = np.random.RandomState(0)
    bootstrap._unit_counts.cache_clear()
    covered = 0
    for _ in range(trials):
        (figure_a, a), (figure_b, b) = trial(random)
        low, high = Estimate(figure_a - figure_b, *a.error_of_difference(b)).interval()
        covered += low <= truth <= high
    return covered / trials


@pytest.mark.parametrize("group_size", [1, 8])
def test_intervals_cover_a_difference_in_auroc_even_among_related_samples(resamples, group_size):
    resamples(50)
    groups = np.arange(200) // group_size

    def trial(random):
        shared, *own = random.normal(size=(3, 2, groups.max() + 1))[:, :, groups]
        for shift, noise in zip((1.0, 0.5), own, strict=True):
            known, unknown = 0.8 * shared + 0.6 * noise + [[0], [shift]]
            yield auroc(known, unknown), resampled("auroc", known, unknown, groups=groups)

    truth = stats.norm.cdf(1 / np.sqrt(2)) - stats.norm.cdf(0.5 / np.sqrt(2))
    assert 0.91 <= coverage(trial, truth) <= 0.985


def test_a_lucky_threshold_does_not_tell_two_equal_methods_apart(resamples):
    resamples(50)

    def trial(random):
        for _ in range(2):
            known, validation = random.normal(size=(2, 200))
            unknown = random.normal(1.5, size=1000)
            recall = np.mean(unknown > metrics.calibrate(validation))
            yield recall, resampled("unknown_recall", known, unknown, validation)

    assert 0.91 <= coverage(trial, 0) <= 0.99


def test_a_few_groups_allow_no_bootstrap():
    scores = np.linspace(0, 1, 200)
    assert resampled("auroc", scores, scores, groups=np.arange(200) // 20) is None
    assert resampled("auroc", scores, scores, groups=np.arange(200).clip(max=99)) is None
