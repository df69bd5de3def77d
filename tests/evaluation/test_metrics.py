"""The metrics and their summaries agree with scikit-learn, SciPy and closed forms."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics as sk

from osr_bench.evaluation.metrics import calibrate, decided_at, evaluate
from osr_bench.evaluation.operating import OperatingPoint
from osr_bench.evaluation.ranking import Sweep
from osr_bench.evaluation.statistics import Summary
from osr_bench.method import Prediction

tied_scores = st.lists(st.integers(0, 6), min_size=1, max_size=40).map(np.array)


def ranking_metrics(known, unknown, correct=None):
    correct = np.ones(len(known), bool) if correct is None else correct
    return Sweep.of(known, correct, unknown).metrics()


@given(tied_scores, tied_scores)
def test_ranking_metrics_equal_scikit_learns_under_ties(known, unknown):
    score, out = np.r_[known, unknown], np.r_[np.zeros(len(known)), np.ones(len(unknown))]
    metrics = ranking_metrics(known, unknown)
    assert metrics["auroc"] == pytest.approx(sk.roc_auc_score(out, score))
    assert metrics["aupr_out"] == pytest.approx(sk.average_precision_score(out, score))
    assert metrics["aupr_in"] == pytest.approx(sk.average_precision_score(1 - out, -score))
    for name, truth, sign in (("unknown", out, 1), ("known", 1 - out, -1)):
        false, true, _ = sk.roc_curve(truth, sign * score, drop_intermediate=False)
        assert metrics[f"fpr95_{name}_positive"] == pytest.approx(false[true >= 0.95 - 1e-12][0])
        precision, recall, _ = sk.precision_recall_curve(truth, sign * score)
        area = metrics[f"aupr_{'out' if sign > 0 else 'in'}_trapezoid"]
        assert area == pytest.approx(sk.auc(recall, precision))


@given(tied_scores, tied_scores)
def test_oscr_is_the_chance_that_a_known_sample_is_correct_and_scores_lower(known, unknown):
    correct = np.arange(len(known)) % 3 > 0
    wins = (known[:, None] < unknown) + (known[:, None] == unknown) / 2
    assert ranking_metrics(known, unknown, correct)["oscr"] == pytest.approx(
        (wins * correct[:, None]).mean()
    )


@given(tied_scores, tied_scores, st.sampled_from([1, 3]))
def test_aurc_and_augrc_equal_a_count_at_every_threshold(known, unknown, weight):
    correct = np.arange(len(known)) % 3 > 0
    score = np.r_[known, unknown.repeat(weight)]
    fails = np.r_[~correct, [True] * weight * len(unknown)]
    accepted = [score <= threshold for threshold in sorted(set(score))]
    shares = [0, *(mask.mean() for mask in accepted)]
    risks = [fails[mask].mean() for mask in accepted]
    of_all = [(fails & mask).mean() for mask in accepted]
    metrics = Sweep.of(known, correct, unknown).metrics(weight)
    assert metrics["aurc"] == pytest.approx(sk.auc(shares, [risks[0], *risks]))
    assert metrics["augrc"] == pytest.approx(sk.auc(shares, [0, *of_all]))


def test_aurc_and_augrc_match_their_closed_forms():
    known, correct = np.linspace(0, 1, 6000), np.ones(6000, bool)
    perfect = ranking_metrics(known, np.linspace(2, 3, 4000), correct)
    assert perfect["aurc"] == pytest.approx(0.4 + 0.6 * np.log(0.6))  # Geifman et al. (2019)
    assert perfect["augrc"] == pytest.approx(0.4**2 / 2)
    all_tied = ranking_metrics(np.zeros(6000), np.zeros(4000), correct)
    assert (all_tied["aurc"], all_tied["augrc"]) == pytest.approx((0.4, 0.2))

    random = np.random.RandomState(0)
    unknown, correct = random.rand(4000).round(1) + 0.3, random.rand(6000) > known / 2
    fails = np.r_[~correct, [True] * 4000]
    failure_auroc, risk = sk.roc_auc_score(fails, np.r_[known, unknown]), fails.mean()
    assert ranking_metrics(known, unknown, correct)["augrc"] == pytest.approx(
        (1 - failure_auroc) * risk * (1 - risk) + risk**2 / 2  # Traub et al. (2024)
    )


def test_the_two_fpr95_conventions_match_their_closed_forms():
    grid = stats.norm.ppf(np.linspace(0, 1, 20_002)[1:-1])
    metrics = ranking_metrics(-(3 + 2 * grid), -grid)
    z = stats.norm.ppf(0.95)
    assert metrics["fpr95_known_positive"] == pytest.approx(stats.norm.sf(3 - 2 * z), abs=1e-3)
    assert metrics["fpr95_unknown_positive"] == pytest.approx(stats.norm.cdf((z - 3) / 2), abs=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_constant_scores_in_any_order(seed):
    correct = np.random.default_rng(seed).permutation(900) < 720
    metrics = ranking_metrics(np.zeros(900), np.zeros(100), correct)
    assert [metrics[name] for name in ("aupr_in", "aupr_out", "auroc", "oscr")] == pytest.approx(
        [0.9, 0.1, 0.5, 0.4]
    )


@given(st.integers(0, 1000), st.integers(2, 6))
def test_macro_f1_equals_scikit_learns_over_all_labels(seed, classes):
    random = np.random.default_rng(seed)
    y = random.integers(0, classes, 30)
    known, unknown = (
        Prediction(random.integers(0, classes, n), random.random(n), random.random(n) < 0.3)
        for n in (30, 20)
    )
    common, decided = evaluate(y, known, unknown, classes, 0.6)
    truth, label = np.r_[y, [classes] * 20], np.r_[known.label, unknown.label]

    def f1(reject):
        predicted = np.where(reject, classes, label)
        return sk.f1_score(
            truth, predicted, labels=range(classes + 1), average="macro", zero_division=0
        )

    assert common["floor"] == pytest.approx(f1(False))
    assert common["accuracy"] == sk.accuracy_score(y, known.label)
    native, _ = decided["native"]
    assert native["macro_f1"] == pytest.approx(f1(np.r_[known.reject, unknown.reject]))
    assert native["known_recall"] == pytest.approx(1 - known.reject.mean())
    assert native["unknown_recall"] == pytest.approx(unknown.reject.mean())
    assert decided["calibrated"][0]["macro_f1"] == pytest.approx(
        f1(np.r_[known.score, unknown.score] > 0.6)
    )


@given(tied_scores)
def test_the_threshold_is_the_lowest_that_accepts_95_percent(scores):
    threshold = calibrate(scores)
    assert (scores <= threshold).mean() >= 0.95 > (scores < threshold).mean()


def test_summary_matches_scipy_and_one_seed_has_no_spread():
    values = [0.8, 0.83, 0.79, 0.85]
    summary = Summary.of(values)
    assert summary.sd == pytest.approx(np.std(values, ddof=1))
    assert summary.interval() == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())
    assert (str(Summary.of([0.8])), Summary.of([0.8]).interval()) == ("0.800", None)


@pytest.mark.parametrize("share", [None, 0.8])
def test_open_set_accuracy_is_scikit_learns_with_one_more_class(share):
    random, y = np.random.RandomState(0), np.arange(60) % 3
    known = Prediction(np.where(random.rand(60) < 0.8, y, 0), random.normal(size=60))
    unknown = Prediction(random.randint(3, size=20), random.normal(1, size=20))
    point = OperatingPoint("calibrated", unknown_share=share)
    found = decided_at(point, y, known, unknown, 3, threshold=1.0)["open_set_accuracy"]
    decided = np.where(np.r_[known.score, unknown.score] > 1, 3, np.r_[known.label, unknown.label])
    weights = [1] * 60 + [12 if share else 1] * 20  # 240 of 300 are 80%.
    assert found == pytest.approx(
        sk.accuracy_score([*y, *[3] * 20], decided, sample_weight=weights)
    )
