import numpy as np
import pytest
import torch
from scipy import stats
from scipy.spatial.distance import cdist
from scipy.special import log_softmax, softmax
from sklearn.metrics import roc_auc_score

from osr_bench_methods import weibull
from osr_bench_methods.openmax import OpenMax
from osr_bench_methods.weibull import fit_tails


def w_score(distances, fits):
    return weibull.w_score(torch.tensor(distances), torch.tensor(fits)).numpy()


def scipy_w_score(tail, distances):
    def g(d):
        return np.log1p((d - tail.min()) / 10_000)

    return stats.gumbel_l.cdf(g(distances), *stats.gumbel_l.fit(g(tail)))


def separable_logits(count, seed=0):
    y = np.arange(count) % 4
    return 10 * np.eye(4)[y] - 2.5 + np.random.default_rng(seed).normal(0, 1, (count, 4)), y


@pytest.fixture(scope="module")
def fit_openmax(make_inputs, make_method):
    def fit_openmax(x, y, **params):
        method = make_method(OpenMax, x.shape[1], **params)
        method.fit(make_inputs(y, logits=x), None)
        return method

    return fit_openmax


def test_libmrs_test_vector():
    w = w_score(np.arange(4.0)[:, None], fit_tails([np.array([1, 1.1, 1.3, 1.6, 2, 3])]))
    np.testing.assert_allclose(w[:, 0], [0.06599, 0.22514, 0.61440, 0.97155], atol=1e-5)


def test_tails_of_any_scale_and_length_match_scipy():
    random = np.random.default_rng(0)
    tails = [scale * (3 + random.exponential(size=n)) for scale in (0.001, 1, 200) for n in (3, 20)]
    for tail, fit in zip(tails, fit_tails(tails), strict=True):
        points = np.linspace(0, 1.5 * tail.max(), 50)
        np.testing.assert_allclose(
            w_score(points[:, None], fit[None])[:, 0], scipy_w_score(tail, points), atol=1e-4
        )


def test_the_fit_recovers_a_known_weibull_distribution():
    true = stats.weibull_min(5000, scale=10_020)
    tail = true.rvs(20_000, random_state=0)
    points = true.ppf([0.1, 0.5, 0.9])
    np.testing.assert_allclose(
        w_score(points[:, None], fit_tails([tail]))[:, 0], [0.1, 0.5, 0.9], atol=0.01
    )


@pytest.mark.parametrize("alpha", [None, 2, 10])
@pytest.mark.parametrize("distance", ["euclidean", "cosine", "eucos"])
def test_predictions_equal_a_sample_by_sample_computation(
    fit_openmax, make_inputs, distance, alpha
):
    x, y = separable_logits(400)
    test = np.r_[separable_logits(20, 1)[0], np.random.default_rng(2).normal(0, 4, (20, 4))]

    def apart(points, mean):
        euclidean, cosine = (
            cdist(points, mean[None], kind)[:, 0] for kind in ("euclidean", "cosine")
        )
        return {"euclidean": euclidean, "cosine": cosine, "eucos": euclidean / 200 + cosine}[
            distance
        ]

    means = [x[y == k].mean(axis=0) for k in range(4)]
    w = np.transpose(
        [
            scipy_w_score(np.sort(apart(x[y == k], m))[-20:], apart(test, m))
            for k, m in enumerate(means)
        ]
    )
    prediction = fit_openmax(x, y, distance=distance, alpha=alpha).predict(make_inputs(logits=test))
    for index, v in enumerate(test):
        top = min(alpha or 4, 4)
        a = np.maximum(top + 1 - stats.rankdata(-v), 0) / top if alpha else 1
        revised = v * (1 - a * w[index])
        p = softmax([*revised, (v - revised).sum()])
        assert np.exp(prediction.score[index]) == pytest.approx(p[-1], rel=0.01)
        assert prediction.reject[index] == (p.argmax() == 4 or p.max() < 0.5)
        assert prediction.label[index] == (v.argmax() if prediction.reject[index] else p.argmax())


def test_most_known_samples_are_accepted(fit_openmax, make_inputs):
    method = fit_openmax(*separable_logits(2000))
    assert method.predict(make_inputs(logits=separable_logits(1000, 1)[0])).reject.mean() < 0.05


@pytest.mark.filterwarnings("error")
def test_huge_logits_and_constant_tails_stay_finite(fit_openmax, make_inputs):
    y = np.arange(40) % 4
    x = 2000.0 * np.eye(4)[y] - 1000
    prediction = fit_openmax(x, y, distance="eucos").predict(
        make_inputs(logits=np.r_[x, -x, 0 * x])
    )
    assert np.isfinite(prediction.score).all()
    assert (prediction.label[:40] == y).all()
    assert prediction.reject[40:].all()


def test_classes_with_one_or_no_correct_sample(fit_openmax, make_inputs):
    x, y = separable_logits(40)
    x[y == 3, 3] = -20
    x[np.flatnonzero(y == 2)[1:], 2] = -20
    with pytest.warns(UserWarning, match="class 3"):
        method = fit_openmax(x, y)
    assert np.isfinite(method.predict(make_inputs(logits=x)).score).all()


@pytest.mark.parametrize(
    "shifted", [lambda x: x - 20, lambda x: x + 5, lambda x: log_softmax(x, axis=1)]
)
def test_logits_far_from_zero_give_the_predictions_of_centred_ones(
    fit_openmax, make_inputs, shifted
):
    def centred(x):
        return x - x.mean(axis=1, keepdims=True)

    x, y = separable_logits(400)
    test = np.r_[separable_logits(20, 1)[0], np.random.default_rng(2).normal(0, 2, (20, 4))]
    expected = fit_openmax(centred(x), y).predict(make_inputs(logits=centred(test)))
    prediction = fit_openmax(shifted(x), y).predict(make_inputs(logits=shifted(test)))
    np.testing.assert_allclose(prediction.score, expected.score, atol=1e-6)
    assert (prediction.reject == expected.reject).all()


def test_on_a_hundred_classes_it_ranks_about_as_well_as_the_largest_logit(fit_openmax, make_inputs):
    random = np.random.default_rng(0)
    centres = random.standard_normal((200, 2048), np.float32)
    weight = 0.04 * (centres[:100] - centres[:100].mean(axis=1, keepdims=True))

    def logits(y):
        clarity = np.float32(random.uniform(0.03, 0.3, (len(y), 1)))
        noise = random.standard_normal((len(y), 2048), np.float32)
        return np.maximum(noise + clarity * centres[y], 0) @ weight.T

    y, test_y = np.arange(5000) % 100, np.arange(1000) % 200
    test = logits(test_y)
    score = fit_openmax(logits(y), y).predict(make_inputs(logits=test)).score
    of_largest_logit = roc_auc_score(test_y >= 100, -test.max(axis=1))
    assert roc_auc_score(test_y >= 100, score) > of_largest_logit - 0.03


def test_a_small_class_takes_the_tail_of_all_classes_with_its_own_samples_left_out(fit_openmax):
    x, y = separable_logits(400)
    keep = (y != 3) | (np.arange(400) < 12)
    x, y = x[keep], y[keep]
    small = x[y == 3]
    spreads = [cdist(x[y == k], [x[y == k].mean(axis=0)])[:, 0] for k in range(3)]
    left_out = [np.linalg.norm(small[i] - np.delete(small, i, 0).mean(axis=0)) for i in range(3)]
    shared = np.sort(np.concatenate([*spreads, left_out]))[-20:]
    points = np.linspace(2, 5, 30)
    w_scores = w_score(points[:, None], fit_openmax(x, y).weibulls)
    np.testing.assert_allclose(w_scores[:, 3], scipy_w_score(shared, points), atol=1e-4)
    np.testing.assert_allclose(
        w_scores[:, 0], scipy_w_score(np.sort(spreads[0])[-20:], points), atol=1e-4
    )
