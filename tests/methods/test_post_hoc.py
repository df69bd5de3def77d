"""The post-hoc methods on logits, embeddings and inner layers agree with reference values."""

import numpy as np
import pytest
import torch
from scipy.linalg import null_space
from scipy.spatial.distance import cdist
from scipy.special import logsumexp, softmax
from sklearn.covariance import EmpiricalCovariance
from sklearn.decomposition import TruncatedSVD
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

from osr_bench.backbones import classifiers
from osr_bench.method import Inputs, Task
from osr_bench.networks import Classifier, inner_layers
from osr_bench.recipe import Recipe
from osr_bench.training.hardware import Hardware
from osr_bench.training.inference import FrozenNetwork, extract
from osr_bench_methods import aosr_deep, energy, gram, knn, mahalanobis, mls, neighbours, react, vim
from osr_bench_methods.aosr_tails import AosrTails
from osr_bench_methods.softmax import Softmax

RANDOM = np.random.default_rng(0)
Y = np.arange(600) % 3
TRAIN = np.abs(RANDOM.normal(size=(600, 8)) * np.arange(1, 9) + 3 * np.eye(8)[Y])
TEST = np.abs(RANDOM.normal(0, 5, (50, 8)))
W, B = RANDOM.normal(size=(3, 8)), RANDOM.normal(size=3)
B -= (TRAIN @ W.T + B).mean()
LOGITS = TEST @ W.T + B
CPU = Hardware(torch.device("cpu"))


@pytest.fixture(scope="module")
def method_scores(make_inputs):
    def method_scores(cls, copies=1, **params):
        head = torch.nn.Linear(8, 3)
        head.load_state_dict({"weight": torch.tensor(W), "bias": torch.tensor(B)})
        method = cls(cls.Params(**params), Task(3, (8,), "smoke", Recipe()), lambda: head)
        x = np.tile(TRAIN, (copies, 1))
        method.fit(make_inputs(np.tile(Y, copies), embeddings=x, logits=x @ W.T + B), None)
        prediction = method.predict(make_inputs(embeddings=TEST, logits=LOGITS))
        assert (prediction.label == LOGITS.argmax(1)).all()
        return prediction.score

    return method_scores


def test_softmax_reads_logits_and_ignores_a_constant_added_to_them(make_inputs, make_method):
    logits = np.random.default_rng(0).normal(0, 2, (200, 5))
    top = softmax(logits, axis=1).max(axis=1)
    for shift in (0, 1000):
        prediction = make_method(Softmax, 5).predict(make_inputs(logits=logits + shift))
        np.testing.assert_allclose(prediction.score, 1 - top)
        np.testing.assert_array_equal(prediction.reject, top < 0.5)


def test_the_maximum_logit_moves_with_a_constant(make_inputs, make_method):
    method = make_method(mls.MaxLogit, LOGITS.shape[1])
    np.testing.assert_allclose(
        method.predict(make_inputs(logits=LOGITS + 5)).score, -LOGITS.max(1) - 5
    )


@pytest.mark.parametrize("temperature", [0.001, 1, 10])
def test_energy(method_scores, temperature):
    expected = -temperature * torch.tensor(LOGITS / temperature).logsumexp(1).numpy()
    np.testing.assert_allclose(method_scores(energy.Energy, temperature=temperature), expected)


@pytest.mark.parametrize("copies", [1, 2])
def test_mahalanobis_equals_scikit_learns_however_often_the_data_is_repeated(method_scores, copies):
    means = np.stack([TRAIN[k == Y].mean(axis=0) for k in range(3)])
    fitted = EmpiricalCovariance(assume_centered=True).fit(TRAIN - means[Y])
    expected = np.min([fitted.mahalanobis(TEST - mean) for mean in means], axis=0)
    np.testing.assert_allclose(method_scores(mahalanobis.Mahalanobis, copies), expected, rtol=1e-4)


def test_knn_equals_scikit_learns_in_any_blocks(method_scores, monkeypatch):
    monkeypatch.setattr(neighbours, "BLOCK", 7 * 600)
    monkeypatch.setattr(neighbours, "MIN_ROWS", 1)
    expected = NearestNeighbors(n_neighbors=9).fit(normalize(TRAIN)).kneighbors(normalize(TEST))[0]
    np.testing.assert_allclose(method_scores(knn.Knn, k=9), expected[:, -1], atol=1e-5)


@pytest.mark.parametrize(("count", "k"), [(40, 40), (601, 3), (5003, 50)])
def test_the_shortlist_loses_none_of_the_largest_products(count, k):
    bank = np.random.default_rng(1).normal(size=(count, 8))
    top = np.sort(normalize(TEST) @ bank.T)[:, -k:]
    products = neighbours.largest_products(torch.tensor(TEST), torch.tensor(bank).float(), k)
    np.testing.assert_allclose(products.sort().values, top, atol=1e-5)


@pytest.mark.parametrize(("count", "k"), [(40, 40), (601, 3), (5003, 50)])
def test_the_distance_to_a_neighbour_is_scipys(count, k):
    bank = normalize(np.random.default_rng(1).normal(size=(count, 8)))
    x = np.vstack([TEST, bank[-5:]])
    expected = np.sort(cdist(normalize(x), bank))[:, k - 1]
    distances = neighbours.kth_distance(torch.tensor(x), torch.tensor(bank).float(), k)
    np.testing.assert_allclose(distances, expected, atol=1e-5)


def test_a_small_distance_to_a_neighbour_keeps_its_digits():
    bank = normalize(np.random.default_rng(1).normal(size=(603, 8)))
    x = normalize(bank + np.random.default_rng(2).normal(0, 1e-4, bank.shape))
    distances = neighbours.kth_distance(torch.tensor(x), torch.tensor(bank).float(), 1)
    np.testing.assert_allclose(distances, np.linalg.norm(x - bank, axis=1), rtol=1e-2)


def test_knn_finds_unknowns_beside_classes_that_are_smaller_than_k(make_inputs, make_method):
    random, y = np.random.default_rng(0), np.arange(120) % 3
    train, known = (np.eye(4)[y] + random.normal(0, 0.05, (120, 4)) for _ in range(2))
    test = make_inputs(embeddings=np.vstack([known, np.ones((30, 4))]), logits=np.zeros((150, 3)))
    for params, warning, auroc in (({}, "uses k=20", 1), ({"k": 60}, "into other classes", 0)):
        method = make_method(knn.Knn, 3, **params)
        with pytest.warns(UserWarning, match=warning):
            method.fit(make_inputs(y, embeddings=train), None)
        assert roc_auc_score(np.arange(150) >= 120, method.predict(test).score) == auroc


def test_vim(method_scores):
    origin = np.linalg.lstsq(W, -B, rcond=None)[0]
    outside = null_space(
        TruncatedSVD(3, algorithm="arpack", random_state=0).fit(TRAIN - origin).components_
    )
    train, test = (np.linalg.norm((x - origin) @ outside, axis=1) for x in (TRAIN, TEST))
    expected = (TRAIN @ W.T + B).max(1).mean() / train.mean() * test - logsumexp(LOGITS, axis=1)
    np.testing.assert_allclose(method_scores(vim.Vim, dimensions=3), expected, atol=1e-3)


def test_react(method_scores):
    clipped = TEST.clip(max=np.quantile(TRAIN, 0.8, method="nearest"))
    expected = -logsumexp(clipped @ W.T + B, axis=1)
    np.testing.assert_allclose(method_scores(react.React, quantile=0.8), expected, atol=1e-4)


def test_gram_row_sums_equal_those_of_the_whole_matrix_and_do_not_overflow():
    torch.manual_seed(0)
    layer = 300 * torch.rand(4, 5, 3, 3)
    flat = layer.flatten(2).double()
    expected = [(flat**p @ (flat**p).transpose(1, 2)).sum(2) ** (1 / p) for p in range(1, 11)]
    torch.testing.assert_close(
        gram.row_sums(layer, 10), torch.cat(expected, 1).float(), rtol=1e-4, atol=0
    )


@pytest.fixture(scope="module")
def make_images(picture):
    def make_images(first, count):
        return np.stack([picture(index % 3, index) for index in range(first, first + count)])

    return make_images


@pytest.mark.parametrize(
    ("cls", "params"),
    [(gram.Gram, {}), (aosr_deep.AosrDeep, {}), (AosrTails, {"scores": "all", "steps": 200})],
)
def test_inner_layers_give_away_a_frame_that_the_logits_never_see(make_images, cls, params):
    torch.manual_seed(0)
    recipe = Recipe(network="convnet", widths=(6, 6))
    network = FrozenNetwork(Classifier(recipe, (12, 12, 3), 3), CPU, mirror_average=False)

    def inputs_for(x):
        outputs = extract(network, x) | {
            "logits": 5 * np.eye(3)[Y[: len(x)]] + TRAIN[: len(x), :3] / 9
        }
        return Inputs(outputs, lambda: x, Y[: len(x)])

    method = cls(cls.Params(**params), Task(3, (12, 12, 3), "smoke", recipe), lambda: network)
    method.fit(inputs_for(make_images(0, 600)), inputs_for(make_images(600, 300)))
    plain = make_images(900, 60)
    framed = np.pad(plain[:, 1:-1, 1:-1], ((0, 0), (1, 1), (1, 1), (0, 0)))
    assert (
        method.predict(inputs_for(framed)).score.min()
        > method.predict(inputs_for(plain)).score.max()
    )


@pytest.mark.parametrize(
    ("network", "count"), [("airnet", 6), ("resnet18", 3), ("timm:test_resnet", 5)]
)
def test_every_kind_of_backbone_shows_its_layers(make_images, network, count):
    built = classifiers.build(
        Task(3, (12, 12, 3), "smoke", Recipe(network=network, widths=(4, 4, 4)))
    )
    frozen = FrozenNetwork(built, CPU, mirror_average=True)
    statistics = frozen.layer_statistics(
        make_images(0, 2), lambda maps: torch.stack([m.mean((1, 2, 3)) for m in maps], 1)
    )
    assert statistics.shape == (2, count)
    assert not any(layer._forward_hooks for layer in inner_layers(built))
