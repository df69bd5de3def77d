"""`adb` and `doc` follow their papers' formulas."""

import numpy as np
import pytest
import torch
from scipy.optimize import minimize_scalar
from scipy.special import expit
from scipy.stats import norm
from sklearn.metrics import log_loss
from sklearn.neighbors import NearestCentroid

from osr_bench_methods.adb import Adb
from osr_bench_methods.doc import Doc

RANDOM = np.random.default_rng(0)
Y = np.arange(903) % 3
TRAIN = np.float32(5 * np.eye(3)[Y] + RANDOM.normal(size=(903, 3)) * (0.5 + Y[:, None] / 2))
TEST = np.float32(RANDOM.normal(1, 3, (200, 3)))


def predicted(method, make_inputs, x):
    method.fit(make_inputs(Y, embeddings=TRAIN, logits=TRAIN), None)
    return method.predict(make_inputs(embeddings=x, logits=x))


def test_adb_measures_the_nearest_centre_in_radii_that_minimise_its_loss(make_method, make_inputs):
    nearest = NearestCentroid().fit(TRAIN, Y)
    distances = np.linalg.norm(TRAIN - nearest.centroids_[Y], axis=1)
    radii = np.array(
        [minimize_scalar(lambda r, k=k: np.abs(distances[k == Y] - r).mean()).x for k in range(3)]
    )
    label = nearest.predict(TEST)
    expected = np.linalg.norm(TEST - nearest.centroids_[label], axis=1) / radii[label]
    prediction = predicted(make_method(Adb, 3), make_inputs, TEST)
    assert (prediction.label == label).all() and prediction.reject is None
    np.testing.assert_allclose(prediction.score, expected, rtol=1e-4)


def test_adbs_rule_as_written_rejects_half_of_the_known_samples(make_method, make_inputs):
    prediction = predicted(make_method(Adb, 3, boundary="median"), make_inputs, TRAIN)
    assert prediction.reject.mean() == pytest.approx(0.5, abs=0.01)


def test_docs_loss_is_the_sum_of_the_classes_log_losses(make_method):
    logits = torch.from_numpy(TRAIN)
    loss = make_method(Doc, 3).loss(lambda x: {"logits": x}, logits, torch.from_numpy(Y), None)
    expected = sum(log_loss(k == Y, expit(TRAIN[:, k].astype(float))) for k in range(3))
    assert loss.item() == pytest.approx(expected, rel=1e-4)


def test_docs_thresholds_come_from_gaussians_around_1(make_method, make_inputs):
    own = [expit(TRAIN[k == Y, k].astype(float)) for k in range(3)]
    deviations = np.array([norm.fit(np.r_[p, 2 - p])[1] for p in own])  # as the paper mirrors them
    thresholds = np.maximum(0.5, 1 - 3 * deviations)
    expected = expit(TEST.max(1).astype(float)) <= thresholds[TEST.argmax(1)]
    assert (predicted(make_method(Doc, 3), make_inputs, TEST).reject == expected).all()
    assert 0.2 < expected.mean() < 0.8
