"""Each method's score equals its formula, worked out one sample at a time."""

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cosine
from scipy.special import logsumexp, softmax
from scipy.stats import genpareto
from sklearn.covariance import EmpiricalCovariance
from sklearn.preprocessing import normalize

from osr_bench.core import registry
from osr_bench.method import Inputs, Task
from osr_bench.recipe import Recipe
from osr_bench.training.hardware import Hardware
from osr_bench.training.inference import FrozenNetwork, extract

RANDOM = np.random.default_rng(0)
Y = np.arange(900) % 3
W, B = np.eye(3, 20) + RANDOM.normal(0, 0.1, (3, 20)), RANDOM.normal(0, 0.1, 3)
TRAIN = np.abs(RANDOM.normal(size=(900, 20)) + 2 * np.eye(20)[Y]).astype(np.float32)
TEST = np.abs(RANDOM.normal(0, 1.5, (40, 20))).astype(np.float32)
MEAN = TRAIN.mean(0, dtype=np.float64)
B -= (W @ MEAN + B).mean()


def logits(h):
    return h @ W.T + B


CORRECT = logits(TRAIN).argmax(1) == Y


@pytest.fixture(scope="module")
def method_scores(make_inputs):
    def method_scores(name, train=TRAIN, test=TEST, **params):
        head = torch.nn.Linear(20, 3)
        head.load_state_dict({"weight": torch.tensor(W), "bias": torch.tensor(B)})
        cls = registry.methods.load(name).cls
        method = cls(cls.Params(**params), Task(3, (20,), "smoke", Recipe()), lambda: head)
        method.fit(
            make_inputs(Y[: len(train)], embeddings=train, logits=np.float32(logits(train))), None
        )
        prediction = method.predict(make_inputs(embeddings=test, logits=np.float32(logits(test))))
        assert (prediction.label == logits(test).argmax(1)).all()
        return prediction.score

    return method_scores


@pytest.fixture(scope="module")
def assert_formula(method_scores):
    def assert_formula(name, knownness, rtol=1e-4, **params):
        """Check that a method's scores equal `-knownness(embedding, logits, predicted class)`."""
        expected = [-knownness(h, logits(h), logits(h).argmax()) for h in np.float64(TEST)]
        np.testing.assert_allclose(method_scores(name, **params), expected, rtol, 1e-5)

    return assert_formula


def test_some_training_samples_are_wrong():
    assert 0.7 < CORRECT.mean() < 0.95


def test_scale(assert_formula):
    assert_formula(
        "scale", lambda h, z, c: logsumexp(logits(h * np.exp(h.sum() / np.sort(h)[-3:].sum())))
    )


@pytest.mark.parametrize("variant", "bps")
def test_ash(assert_formula, variant):
    def knownness(h, z, c):
        top, shaped = np.argsort(h)[-2:], np.zeros(20)
        sharpened = h[top] * np.exp(h.sum() / h[top].sum())
        shaped[top] = {"b": h.sum() / 2, "p": h[top], "s": sharpened}[variant]
        return logsumexp(logits(shaped))

    assert_formula("ash", knownness, variant=variant)


def test_ash_keeps_exactly_k_of_tied_entries(method_scores):
    expected = -logsumexp(logits(np.r_[np.zeros(18), 10, 10]))
    assert method_scores("ash", test=np.ones((1, 20), np.float32)) == pytest.approx([expected])


@pytest.mark.parametrize("variant", ["b", "p", "s", "scale"])
def test_signed_embeddings_are_shaped_as_their_positive_and_negative_parts_would_be(
    method_scores, variant
):
    name, params = ("scale", {}) if variant == "scale" else ("ash", {"variant": variant})
    signed, expected = TEST - 1, []
    for h in np.float64(signed):
        parts, shaped = np.maximum(np.r_[h, -h], 0), np.zeros(40)
        top = np.argsort(parts)[-3 if variant == "scale" else -2 :]
        sharpened = parts * np.exp(parts.sum() / parts[top].sum())
        if variant == "scale":
            shaped = sharpened
        else:
            shaped[top] = {"b": parts.sum() / 2, "p": parts[top], "s": sharpened[top]}[variant]
        expected.append(-logsumexp(np.hstack([W, -W]) @ shaped + B))
    np.testing.assert_allclose(method_scores(name, test=signed, **params), expected, 1e-4, 1e-4)
    assert np.isfinite(method_scores(name, test=0 * TEST, **params)).all()


@pytest.mark.parametrize(("gamma", "classes"), [(0.1, 100), (2, 2)])
def test_gen(assert_formula, gamma, classes):
    def knownness(h, z, c):
        p = np.sort(softmax(z))[-classes:]
        return -np.sum(p**gamma * (1 - p) ** gamma)

    assert_formula("gen", knownness, gamma=gamma, classes=classes)


def test_gen_tells_very_confident_samples_apart(method_scores):
    test = np.float32(np.eye(20)[0] * np.array([[30], [40], [50]]))
    assert (np.diff(method_scores("gen", test=test)) < 0).all()


@pytest.mark.parametrize(
    ("name", "params", "change", "relative"),
    [
        ("rmds", {}, np.float64, True),
        ("mahalanobis++", {}, normalize, False),
        ("mahalanobis++", {"relative": True}, normalize, True),
    ],
)
def test_the_mahalanobis_family_equals_scikit_learns(method_scores, name, params, change, relative):
    train, y, test = change(TRAIN[:700]), Y[:700], change(TEST)  # The classes differ in size.
    means = np.stack([train[y == label].mean(0) for label in range(3)])
    pooled = EmpiricalCovariance(assume_centered=True).fit(train - means[y])
    expected = np.min([pooled.mahalanobis(test - mean) for mean in means], axis=0)
    if relative:
        expected -= EmpiricalCovariance().fit(train).mahalanobis(test)
    np.testing.assert_allclose(method_scores(name, TRAIN[:700], **params), expected, 1e-3, 1e-3)


def test_fdbd(assert_formula):
    def knownness(h, z, c):
        apart = [abs(z[c] - z[j]) / np.linalg.norm(W[c] - W[j]) for j in range(3) if j != c]
        return sum(apart) / np.linalg.norm(h - MEAN)

    assert_formula("fdbd", knownness)


def test_nci(assert_formula):
    def knownness(h, z, c):
        return W[c] @ (h - MEAN) / np.linalg.norm(h - MEAN) + 0.01 * np.abs(h).sum()

    assert_formula("nci", knownness, alpha=0.01)


def test_nnguide(assert_formula):
    bank = normalize(TRAIN) * logsumexp(logits(TRAIN), axis=1, keepdims=True)

    def knownness(h, z, c):
        return logsumexp(z) * np.sort(bank @ h / np.linalg.norm(h))[-7:].mean()

    assert_formula("nnguide", knownness, k=7, share=1)


def test_nnguides_bank_is_random_and_large_enough_for_class_sorted_data(make_inputs):
    cls, order = registry.methods.load("nnguide").cls, np.argsort(Y)
    method = cls(cls.Params(k=20), Task(3, (3,), "smoke", Recipe()))
    method.fit(
        make_inputs(Y[order], embeddings=np.eye(3)[Y[order]], logits=np.ones((900, 3))), None
    )
    assert len(method.bank) == 100
    assert np.bincount(method.bank.argmax(1)).min() > 20


def test_postmax_is_the_pareto_tail_and_ranks_as_the_normalised_logit(method_scores):
    def normalised(h):
        return np.float32(logits(h)).max(1) / np.linalg.norm(np.float64(h), axis=1)

    # Some of the added samples lie beyond the support of the Pareto distribution.
    test = np.vstack([TEST, 9 * np.eye(20, dtype=np.float32)])
    scores, s = method_scores("postmax", test=test), normalised(test)
    tail = genpareto.sf(s, *genpareto.fit(normalised(TRAIN[CORRECT])))
    inside = (tail > 0) & (tail < 1)
    assert 20 < inside.sum() < len(s)
    np.testing.assert_allclose(scores[inside], tail[inside], atol=2e-3)
    assert (np.argsort(scores) == np.argsort(-s)).all()


def test_ghost_leaves_out_dimensions_that_never_vary(assert_formula):
    train = TRAIN.copy()
    train[:, 19] = 0

    def knownness(h, z, c):
        members = train[(logits(train).argmax(1) == c) & (c == Y), :19]
        return z[c] / np.sum(np.abs(h[:19] - members.mean(0)) / members.std(0, ddof=1))

    assert_formula("ghost", knownness, train=train)


def test_costarr(assert_formula):
    low, high = logits(TRAIN[CORRECT]).min(), logits(TRAIN[CORRECT]).max()

    def knownness(h, z, c):
        members = TRAIN[CORRECT & (c == Y)]
        mean = np.hstack([members, members * W[c]]).mean(0)
        similarity = 1 - cosine(np.r_[h, h * W[c]], mean)
        return np.clip((z[c] - low) / (high - low), 0, 1) * (1 + similarity) / 2

    assert_formula("costarr", knownness)


def test_odin_on_a_linear_network_whose_gradient_is_known():
    weight = W[:, :12].copy()
    weight[:, 5] = 0  # A zero gradient counts as positive.

    class Linear(torch.nn.Module):
        def forward(self, x):
            return {"logits": x.flatten(1) @ torch.tensor(weight).float().T}

    x = RANDOM.integers(0, 256, (9, 3, 4, 1), np.uint8)
    network = FrozenNetwork(Linear(), Hardware(torch.device("cpu")), mirror_average=False)
    cls = registry.methods.load("odin").cls
    method = cls(cls.Params(temperature=10), Task(3, (3, 4, 1), "smoke", Recipe()), lambda: network)
    flat = x.reshape(9, 12) / 255
    p = softmax(flat @ weight.T / 10, axis=1)
    slope = (p - np.eye(3)[p.argmax(1)]) @ weight
    moved = flat - 0.0014 * np.where(slope >= 0, 1, -1)
    scores = method.predict(Inputs(extract(network, x), lambda: x)).score
    np.testing.assert_allclose(scores, 1 - softmax(moved @ weight.T / 10, axis=1).max(1), atol=1e-7)
    assert (scores < 1 - p.max(1) - 1e-5).all()
