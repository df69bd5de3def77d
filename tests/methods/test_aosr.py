"""AOSR's weights, risk and head agree with direct computations and reject far points."""

import subprocess
import sys
from itertools import pairwise

import numpy as np
import pytest
import torch
from scipy import stats
from scipy.special import log_softmax
from sklearn.base import clone
from sklearn.datasets import make_blobs, make_moons
from sklearn.decomposition import PCA
from sklearn.ensemble import IsolationForest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, minmax_scale

from osr_bench_methods.aosr import Aosr, AOSRClassifier, density, risk
from osr_bench_methods.aosr.domain import Domain
from osr_bench_methods.aosr.fitting import weighted_sample
from osr_bench_methods.aosr.params import RiskParams

QUICK_PARAMS = {"trees": 20, "steps": 400}


def made_up_logits(count, seed, strength=8.0):
    """Return logits and labels. Each row has one large entry and an almost constant sum."""
    random = np.random.default_rng(seed)
    y = np.arange(count) % 5
    x = strength * np.eye(5)[y] + random.normal(0, 1, (count, 5))
    return x - x.mean(axis=1, keepdims=True) + random.normal(0, 0.005, (count, 1)), y


def test_l_minus_at_and_between_its_corners():
    w = np.array([0, 0.1, 0.2, 0.3, 0.4, 0.9])
    np.testing.assert_allclose(
        density.l_minus(w, 0.2, 0.05), [0.05, 0.15, 0.25, 0.125, 0, 0], atol=1e-12
    )
    np.testing.assert_allclose(density.l_minus(w, 0.0, 0.05), [0.05, 0, 0, 0, 0, 0])


def test_the_notebooks_weight():
    np.testing.assert_allclose(density.notebook_weight(np.array([0, 0.5, 1]), 0.5), [2, 1, 0])


@pytest.mark.parametrize("sizes", [(3, 5), (3, 7, 7, 5)])
def test_the_risk_equals_a_direct_computation(sizes):
    random = np.random.default_rng(0)
    x, t = random.normal(size=(40, 3)), random.normal(size=(90, 3))
    y, weight = random.integers(0, 4, 40), random.random(90)
    layers = [random.normal(size=(a + 1, b)) for a, b in pairwise(sizes)]

    def log_p(points):
        for layer in layers[:-1]:
            points = np.maximum(points @ layer[:-1] + layer[-1], 0)
        return log_softmax(points @ layers[-1][:-1] + layers[-1][-1], axis=1)

    expected = -log_p(x)[np.arange(40), y].mean() - 1.7 * (weight * log_p(t)[:, -1]).mean()
    sample = risk.Sample(*map(torch.from_numpy, (x, y, t, weight)))
    tensors = [torch.tensor(layer, requires_grad=True) for layer in layers]
    mu = torch.tensor(1.7, dtype=torch.float64)
    total = sum(sample.risk_terms(tensors, mu))
    assert total.item() == pytest.approx(expected)


@pytest.mark.parametrize("sizes", [(3, 5), (3, 40), (3, 7, 5)])
def test_minibatch_steps_equal_those_of_torchs_adam(sizes):
    torch.manual_seed(0)
    sample = risk.Sample(
        torch.randn(40, 3), torch.arange(40) % 4, torch.randn(90, 3), torch.rand(90)
    )
    layers, adam_layers = (risk.new_layers(sizes, 0, torch.device("cpu")) for _ in range(2))
    risk.minimise(sample, layers, 20, full_batch=False, mu=1.5, beta=0.05)
    optimiser = torch.optim.Adam(adam_layers)
    for step in range(20):
        optimiser.param_groups[0]["lr"] = risk.LEARNING_RATE * (1 - step / 20)
        optimiser.zero_grad()
        sum(sample.risk_terms(adam_layers, torch.tensor(1.5))).backward()
        optimiser.step()
    torch.testing.assert_close(layers, adam_layers, rtol=1e-4, atol=1e-5)


def test_kulsif_recovers_a_known_density_ratio_from_60_000_samples():
    random = np.random.default_rng(0)
    known, auxiliary = random.normal(size=(60_000, 2)), random.uniform(-4, 4, (60_000, 2))
    true = stats.norm.pdf(auxiliary).prod(axis=1) * 64
    estimate = density.kulsif_weights(known, auxiliary, 200, random)
    assert np.sqrt(np.mean((estimate - true) ** 2)) < 0.1 * np.sqrt(np.mean(true**2))


@pytest.mark.parametrize("limit", [0, density.SMALL_FOREST])
@pytest.mark.parametrize(("count", "width", "decimals"), [(3, 2, 9), (600, 6, 9), (200, 4, 0)])
def test_the_forests_weights_are_scikit_learns(monkeypatch, limit, count, width, decimals):
    monkeypatch.setattr(density, "SMALL_FOREST", limit)
    random = np.random.default_rng(0)
    # Rounded features are constant in many nodes.
    known = random.normal(size=(count, width)).round(decimals).astype(np.float32)
    points = random.uniform(-3, 3, (300, width)).astype(np.float32)
    forest = IsolationForest(n_estimators=10, max_samples=0.9, random_state=7).fit(known)
    expected = minmax_scale(forest.score_samples(points))
    np.testing.assert_allclose(density.forest_weights(known, points, 10, 7, 1), expected, atol=1e-9)


@pytest.mark.slow
def test_a_small_fit_imports_no_large_library_but_torch():
    program = """
import sys
import numpy as np
from osr_bench_methods.aosr import Aosr
assert "torch" not in sys.modules
from osr_bench_methods.aosr.fitting import fit_head
x = np.random.default_rng(0).normal(size=(600, 6))
fit_head(x, x.argmax(1), 6, Aosr.Params(steps=60), centre=True, seed=0, device="cpu", penalty=100)
assert not {"sklearn", "scipy", "torch._dynamo"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_the_forests_weights_fall_with_distance_and_ignore_the_thread_count(monkeypatch):
    monkeypatch.setattr(density, "SMALL_FOREST", 0)
    random = np.random.default_rng(0)
    known, points = random.normal(size=(1500, 3)), random.uniform(-4, 4, (500, 3))
    w = density.forest_weights(known, points, 30, 0, 2)
    assert (w.min(), w.max()) == (0, 1)
    assert stats.spearmanr(w, np.linalg.norm(points, axis=1)).statistic < -0.9
    np.testing.assert_array_equal(w, density.forest_weights(known, points, 30, 0, 1))


def test_auxiliary_points_fill_the_widened_box_and_stay_in_the_datas_subspace():
    random = np.random.default_rng(0)
    x = random.uniform(-1, 1, (5000, 2))
    domain = Domain.around(x, 1.2, centre=False)
    assert domain.sample(20_000, random).max(0) / domain.transform(x).max(0) == pytest.approx(
        1.2, abs=0.01
    )
    flat = np.c_[x, x.sum(axis=1)]
    assert (
        np.linalg.matrix_rank(Domain.around(flat, 1.2, centre=False).sample(100, random), 1e-3) == 2
    )


@pytest.mark.parametrize("centre", [False, True])
@pytest.mark.parametrize("rank", [5, 38])
def test_the_domain_standardises_and_projects_as_scikit_learn_does(rank, centre):
    random = np.random.default_rng(0)
    axes = np.linalg.qr(random.normal(size=(40, 40)))[0][:rank]
    x, points = 3 + random.normal(size=(5000, rank)) @ axes, random.normal(size=(5000, 40))
    domain = Domain.around(x, 1.2, centre=centre)
    transformed = domain.transform(points)
    np.testing.assert_allclose(points @ domain.matrix + domain.offset, transformed, atol=1e-4)
    if centre:
        x, points = (array - array.mean(axis=1, keepdims=True) for array in (x, points))
    scaler = StandardScaler().fit(x)
    projection = PCA(rank).fit(scaler.transform(x))
    expected = projection.inverse_transform(projection.transform(scaler.transform(points)))
    np.testing.assert_allclose(transformed, expected, atol=1e-4)


@pytest.mark.parametrize("estimator", ["forest", "kulsif"])
@pytest.mark.slow
def test_far_points_are_rejected_on_two_moons(estimator):
    x, y = make_moons(1000, noise=0.08, random_state=0)
    fresh, truth = make_moons(500, noise=0.08, random_state=1)
    model = AOSRClassifier(head="mlp", estimator=estimator, trees=20, steps=600).fit(x, y)
    angles = np.linspace(0, 2 * np.pi, 40)
    assert (model.predict(np.c_[0.5 + 3 * np.cos(angles), 3 * np.sin(angles)]) == -1).all()
    assert model.score(fresh, truth) > 0.85


def test_zero_sum_logits_do_not_collapse(make_inputs, make_method):
    x, y = made_up_logits(3000, 0)
    method = make_method(Aosr, 5, **QUICK_PARAMS)
    method.fit(make_inputs(y, logits=x), None)
    unsure, known = made_up_logits(500, 1, strength=0)[0], made_up_logits(500, 2)[0]
    assert method.predict(make_inputs(logits=unsure)).reject.mean() > 0.9
    assert method.predict(make_inputs(logits=known)).reject.mean() < 0.15
    np.testing.assert_allclose(
        *(method.predict(make_inputs(logits=known + c)).score for c in (0, 50)), atol=1e-6
    )


@pytest.mark.slow
def test_mu_settles_where_it_equals_beta_n_over_n_prime_under_both_solvers():
    x, y = made_up_logits(3000, 0, strength=5)
    adam, lbfgs = (
        AOSRClassifier(centre=True, trees=20, solver=s, steps=n).fit(x, y)
        for s, n in (("adam", 1500), ("lbfgs", 500))
    )
    for model in (adam, lbfgs):
        assert model.mu_ * model.rejected_ == pytest.approx(0.05, rel=0.15)
    assert (adam.predict(x) == lbfgs.predict(x)).mean() > 0.98


def test_a_fixed_alpha_fixes_mu():
    x, y = made_up_logits(500, 0)
    params = RiskParams(alpha=0.2, trees=10)
    *_, mu = weighted_sample(x, y, Domain.around(x, 1.2, centre=True), params, 0, "cpu")
    assert mu == pytest.approx(0.2 / (0.05 * 0.9) / 0.8, rel=0.01)


@pytest.mark.parametrize(
    ("alpha", "words"), [(0.9999, "almost everything"), (1e-7, "almost nothing")]
)
def test_a_degenerate_head_warns(alpha, words):
    with pytest.warns(UserWarning, match=words):
        AOSRClassifier(alpha=alpha, **QUICK_PARAMS).fit(*made_up_logits(500, 0, strength=3))


def test_embeddings_and_the_notebooks_weight_are_options(make_inputs, make_method):
    x, y = made_up_logits(1500, 0)
    method = make_method(Aosr, 5, features="embeddings", weighting="notebook", **QUICK_PARAMS)
    method.fit(make_inputs(y, embeddings=x), None)
    known = method.predict(make_inputs(embeddings=x, logits=np.eye(5)[y]))
    assert (known.label == y).all()
    assert known.reject.mean() < 0.15
    assert method.predict(make_inputs(embeddings=np.zeros((1, 5)), logits=x[:1])).reject.all()


def test_the_estimator_works_in_a_pipeline_with_named_classes():
    x, y = make_blobs(600, centers=[[0, 9], [9, 0], [-9, -9]], random_state=0)
    names = np.array(["a", "b", "c"])[y]
    pipeline = clone(make_pipeline(StandardScaler(), AOSRClassifier(**QUICK_PARAMS))).fit(x, names)
    assert pipeline.predict([[0, 9], [9, 0], [0, 0]]).tolist() == ["a", "b", "unknown"]
    np.testing.assert_allclose(pipeline.predict_proba(x).sum(axis=1), 1)
    with pytest.raises(ValueError, match="unknown_label"):
        AOSRClassifier().fit(x, y - 1)
