"""A method's fitted state survives storage, or the user is told what is lost and why."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import torch
from sklearn.ensemble import IsolationForest
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import LocalOutlierFactor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import OneClassSVM
from torch import nn

import osr_bench
from osr_bench import RunFailed, UsageError
from osr_bench.models import fitted_state
from osr_bench.models.guards import ContractError
from osr_bench_methods.mls import MaxLogit

X = np.random.RandomState(0).normal(size=(40, 4)).astype(np.float32)


@pytest.fixture(scope="module")
def encode_state(make_method):
    def encode_state(**attributes):
        vars(method := make_method(MaxLogit, 2)).update(attributes)
        return fitted_state.encode(method)

    return encode_state


@pytest.fixture(scope="module")
def round_trip(make_method, encode_state):
    def round_trip(value):
        fitted_state.load(method := make_method(MaxLogit, 2), encode_state(value=value))
        return method.value

    return round_trip


def test_containers_come_back_as_they_were(round_trip):
    value = {1: ("a", None, 2.5), "sets": [{3}, np.float32(1.5), True], (0, 1): float("inf")}
    assert repr(round_trip(value)) == repr(value)
    np.testing.assert_array_equal(round_trip([X, X[0]])[0], X)


def test_a_module_keeps_its_weights_its_mode_and_what_it_shares(round_trip):
    shared = nn.Linear(4, 4)
    attention = nn.TransformerEncoderLayer(4, 2, 8, activation="gelu")
    module = nn.Sequential(shared, nn.BatchNorm1d(4), nn.Dropout(0.3), attention, shared)
    module(x := torch.from_numpy(X))
    copy = round_trip(module.eval())
    assert str(copy) == str(module)
    assert copy[0] is copy[4]
    assert [name for name, _ in copy.named_parameters()] == list(dict(module.named_parameters()))
    torch.testing.assert_close(copy(x), module(x), rtol=0, atol=0)


@pytest.mark.parametrize(
    "estimator",
    [
        make_pipeline(StandardScaler(), OneClassSVM()),
        IsolationForest(n_estimators=3, random_state=0),
        GaussianMixture(2, random_state=0),
        LocalOutlierFactor(novelty=True),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_estimators_score_as_before(round_trip, estimator):
    pytest.importorskip("skops")
    (copy,) = round_trip([estimator.fit(X)])
    np.testing.assert_array_equal(copy.score_samples(X + 1), estimator.score_samples(X + 1))


def local_module():
    class Local(nn.Module):
        pass

    return Local()


@pytest.mark.parametrize(
    ("value", "why"),
    [
        (lambda: [len], "builtin_function"),
        (lambda: np.array(["a"]), "array of <U1"),
        (local_module, "top level"),
        (lambda: FunctionTransformer(shutil.which), "shutil.which|skops"),
    ],
)
def test_what_cannot_be_stored_is_named_with_the_reason(encode_state, value, why):
    with pytest.raises(ContractError, match=f"'thing' cannot be stored.*({why})"):
        encode_state(thing=value())


def test_without_skops_the_extra_is_named(encode_state, monkeypatch):
    monkeypatch.setitem(sys.modules, "skops.io", None)
    with pytest.raises(ContractError, match=r"osr-bench\[sklearn\]"):
        encode_state(svm=OneClassSVM())


@pytest.mark.parametrize("named", [["pathlib", "Path"], ["this", "s"], ["torch", "load"]])
def test_a_file_can_name_nothing_but_a_module_class(make_method, named):
    tree = {"value": {"module": named, "number": 0, "attributes": {"kind": "dict", "items": []}}}
    content = {"__objects__": np.frombuffer(json.dumps(tree).encode(), np.uint8)}
    with pytest.raises(UsageError, match="cannot be loaded"):
        fitted_state.load(make_method(MaxLogit, 2), safetensors.numpy.save(content))
    assert "this" not in sys.modules


def test_an_export_loads_a_module_of_the_methods_own_file_from_another_place(method_file, run):
    body = """
    from torch import nn
    class Head(nn.Linear):
        def forward(self, x): return super().forward(x).square().sum(1)
    def fit(self, train, validation): self.head = self.Head(train.logits.shape[1], 5)
    """
    run(method_file(body, score="self.head(__import__('torch').tensor(inputs.logits))"))
    expected = osr_bench.load_model("moons/Mine").predict(X[:, :2])
    osr_bench.export_model("moons/Mine", "model")
    Path("mine.py").unlink()
    assert osr_bench.load_model("model", trust_code=True).predict(X[:, :2]).equals(expected)


@pytest.mark.parametrize("before", ["", "_svm = None"])
def test_lost_state_that_breaks_the_prediction_is_explained(method_file, run, before):
    body = f"{before}\ndef fit(self, *_): self._svm = np.ones(2)"
    method = method_file(body, score="inputs.logits[:, 0] * self._svm.sum()")
    with pytest.raises(RunFailed):
        run(method)
    (failure,) = Path("results").rglob("*.failed.json")
    assert (
        "loses `self._svm`, as names that start with _" in json.loads(failure.read_text())["error"]
    )


@pytest.mark.parametrize(("used", "warned"), [("self._c", True), ("0", False)])
def test_lost_state_is_warned_of_if_it_changes_the_scores(method_file, records, run, used, warned):
    run(
        method_file(
            "_c = 0\ndef fit(self, *_): self._c = 1", score=f"{used} - inputs.logits.max(1)"
        )
    )
    assert any("`self._c`" in warning for warning in records()[0].warnings) == warned
