"""AOSR's score agrees with its rule, and its head copes with many, small or unequal classes."""

import numpy as np
import pytest
import torch
from scipy.optimize import minimize_scalar
from sklearn.metrics import roc_auc_score

from osr_bench.method import Inputs
from osr_bench_methods.aosr import Aosr, AOSRClassifier
from osr_bench_methods.aosr.domain import Domain
from osr_bench_methods.aosr.head import decide
from osr_bench_methods.aosr.penalty import Penalty
from osr_bench_methods.aosr_deep import AosrDeep
from osr_bench_methods.aosr_tails import AosrTails

QUICK_PARAMS = {"trees": 10, "steps": 300}
CLASS_SIZES = {
    "many": [20] * 60,
    "small": [3] * 20,
    "unequal": [max(round(300 * 0.7**rank), 2) for rank in range(20)],
}


def backbone_outputs(y, n_classes, seed):
    """Return a made-up backbone's outputs. A label of `n_classes` or more has no logit."""
    random = np.random.default_rng(seed)
    embeddings = 3.5 * np.eye(2 * n_classes)[y] + random.normal(size=(len(y), 2 * n_classes))
    layer = random.normal(size=(len(y), 4)).astype(np.float32)
    arrays = {"logits": embeddings[:, :n_classes], "embeddings": embeddings}
    return Inputs(arrays, lambda: layer, y)


@pytest.fixture(scope="module")
def fit_method(make_method):
    def fit_method(cls, sizes, **params):
        """Fit a method on classes of these sizes. The samples stand in for the one inner layer."""
        y = np.repeat(np.arange(len(sizes)), sizes)
        method = make_method(cls, len(sizes), **QUICK_PARAMS, **params)
        method.layer_moments = lambda rows: [rows[: len(rows)]]
        method.fit(backbone_outputs(y, len(sizes), 0), backbone_outputs(y, len(sizes), 1))
        return method

    return fit_method


def test_the_score_is_the_unknown_logit_minus_the_largest_known_one():
    verdict = decide(torch.tensor([[1, 1, 1, 1.5], [2, -9, -9, 1.9], [0, 3, 0, 3]], dtype=float))
    np.testing.assert_allclose(verdict.score, [0.5, -0.1, 0.0])
    assert verdict.reject.tolist() == [True, False, False]


@pytest.mark.filterwarnings("error:AOSR")
@pytest.mark.parametrize("cls", [Aosr, AosrDeep, AosrTails])
def test_the_rule_is_the_threshold_zero_on_the_score(fit_method, cls):
    prediction = fit_method(cls, [60] * 5).predict(backbone_outputs(np.arange(2000) % 10, 5, 2))
    assert 0 < prediction.reject.mean() < 1
    np.testing.assert_array_equal(prediction.reject, prediction.score > 0)


def test_the_estimator_predicts_unknown_where_its_score_is_positive():
    train, test = (
        backbone_outputs(np.arange(300) % 5, 5, 0),
        backbone_outputs(np.arange(2000) % 10, 5, 1),
    )
    model = AOSRClassifier(centre=True, **QUICK_PARAMS).fit(train.logits, train.y)
    unknown = model.predict(test.logits) == -1
    np.testing.assert_array_equal(unknown, model.unknown_score(test.logits) > 0)


@pytest.mark.filterwarnings("ignore:The 20th neighbour")
@pytest.mark.parametrize("cls", [Aosr, AosrDeep])
@pytest.mark.parametrize("sizes", CLASS_SIZES.values(), ids=CLASS_SIZES)
def test_the_accuracy_is_the_backbones_and_the_penalty_improves_the_ranking(fit_method, cls, sizes):
    n_classes = len(sizes)
    test = backbone_outputs(np.arange(2400) % (2 * n_classes), n_classes, 2)
    penalised = fit_method(cls, sizes).predict(test)
    free = fit_method(cls, sizes, penalty=0).predict(test)
    np.testing.assert_array_equal(penalised.label, test.logits.argmax(axis=1))
    unknown = test.y >= n_classes
    assert roc_auc_score(unknown, penalised.score) > roc_auc_score(unknown, free.score) + 0.02


def test_the_penalty_is_the_distance_to_the_nearest_multiple_of_the_logits():
    random = np.random.default_rng(0)
    logits = random.normal([5, -1, 0], [1, 2, 4], (200, 3))
    features = np.column_stack([logits, random.normal(size=200)])
    domain = Domain.around(features, 1.2, centre=False)
    penalty = Penalty.towards_logits(domain, 3, 6.0, "cpu")
    design = np.column_stack([domain.transform(features), np.ones(200)])
    wanted = np.column_stack([logits - logits.mean(axis=1, keepdims=True), np.zeros(200)])
    backbone = np.linalg.lstsq(design, wanted, rcond=None)[0]
    layer = random.normal(size=backbone.shape)

    def distance(multiple):
        gap = layer - multiple * backbone
        # The unknown class's bias and its weight on the fourth feature are free.
        gap[3:, -1] = 0
        return 3.0 * (gap**2).sum()

    cost = penalty.cost(torch.tensor(layer, dtype=torch.float32))
    assert cost.item() == pytest.approx(minimize_scalar(distance).fun, rel=1e-4)
