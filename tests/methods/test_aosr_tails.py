"""`aosr-tails` turns scores into surprises, and combines them by a sum or by AOSR's head."""

import numpy as np
import pytest
import torch
from scipy import stats
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

from osr_bench.errors import UsageError
from osr_bench.method import Task
from osr_bench.recipe import Recipe
from osr_bench_methods.aosr_tails import AosrTails
from osr_bench_methods.aosr_tails.surprise import surprise as surprise_in_torch
from osr_bench_methods.aosr_tails.surprise import surprise_table


def surprise(score, reference):
    table = torch.tensor(surprise_table(reference))
    return surprise_in_torch(torch.tensor(score), table).numpy()


@pytest.fixture(scope="module")
def three_classes(make_inputs):
    def three_classes(count, seed, spread=1.0):
        y = np.arange(count) % 3
        x = 6 * np.eye(5)[y] + np.random.default_rng(seed).normal(0, spread, (count, 5))
        return make_inputs(y, embeddings=x, logits=x[:, :3])

    return three_classes


def test_the_surprise_of_a_reference_score_is_its_rank_and_ties_share_the_larger_p():
    reference = np.array([0.0, 1, 1, 1, 4, 7])
    expected = -np.log(stats.rankdata(-reference, "max") / 7)
    np.testing.assert_allclose(surprise(reference, reference), expected)
    assert surprise(np.array([-9.0]), reference) == expected[0]


def test_an_exponential_score_is_its_own_surprise_also_far_past_the_reference():
    reference = stats.expon.ppf(np.arange(1, 4001) / 4001)
    probes = np.array([0.5, 3, 8, 20, 100])
    np.testing.assert_allclose(surprise(probes, reference), probes, rtol=0.02)


@pytest.mark.parametrize("reference", [[2.0], [2.0, 2, 2], [1.0, 2, 2, 2]])
def test_a_reference_without_a_tail_keeps_the_order_past_it(reference):
    surprises = surprise(np.array([2.0, 3, 4]), np.array(reference))
    assert np.isfinite(surprises).all()
    assert (np.diff(surprises) > 0).all()


def test_the_sum_is_fishers_statistic_and_k_falls_to_half_a_class(three_classes, make_method):
    train, validation = three_classes(30, 0), three_classes(90, 1)
    method = make_method(AosrTails, 3, combine="sum", k=20)
    method.fit(train, validation)
    search = NearestNeighbors(n_neighbors=5).fit(normalize(train.embeddings))
    apart = search.kneighbors(normalize(validation.embeddings))[0][:, -1]
    p = stats.rankdata([validation.logits.max(1), -apart], axis=1) / 91
    prediction = method.predict(validation)
    np.testing.assert_allclose(2 * prediction.score, stats.combine_pvalues(p).statistic)
    assert prediction.reject is None


def test_the_rule_rejects_what_lies_between_the_classes_and_the_label_is_the_backbones(
    three_classes, make_inputs, make_method
):
    method = make_method(AosrTails, 3, steps=300, trees=10)
    method.fit(three_classes(300, 0), three_classes(300, 1))
    known = method.predict(fresh := three_classes(300, 2))
    assert (known.label == fresh.logits.argmax(1)).all()
    assert known.reject.mean() < 0.15
    between = np.array([[1.0, 1, 1, 5, 0], [0, 1, 0, 0, -6]])
    assert method.predict(make_inputs(embeddings=between, logits=between[:, :3])).reject.all()


def test_the_layers_are_refused_on_vectors():
    with pytest.raises(UsageError, match="needs images"):
        AosrTails(AosrTails.Params(scores="all"), Task(3, (5,), "smoke", Recipe()))
