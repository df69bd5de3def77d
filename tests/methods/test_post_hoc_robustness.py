"""Every post-hoc method, with its defaults, finds the easy unknowns in made-up outputs."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from osr_bench.core import registry
from osr_bench.method import Inputs, NetworkMethod, Task
from osr_bench.models import fitted_state
from osr_bench.recipe import Recipe
from osr_bench.training.hardware import Hardware
from osr_bench.training.inference import FrozenNetwork, extract

TEST_SAMPLES = 600
LOGIT_LEAD = 12  # A known sample's own logit exceeds the mean logit by this much.


@dataclass(frozen=True)
class Case:
    class_sizes: tuple[int, ...] = (100,) * 10
    width: int = 128
    signed: bool = False
    logit_shift: float = 0


CASES = {
    "2 classes": Case((300, 300)),
    "10 classes": Case(),
    "300 classes": Case((12,) * 300, width=256),
    "few samples": Case((5,) * 10),
    "long tail": Case(tuple(max(400 // rank**2, 3) for rank in range(1, 21))),
    "signed embeddings": Case(signed=True),
    "negative logits": Case(logit_shift=-30),
    "positive logits": Case(logit_shift=30),
}
METHOD_CLASSES = {name: registry.methods.load(name).cls for name in registry.methods.names()}
POST_HOC = [name for name, cls in METHOD_CLASSES.items() if not issubclass(cls, NetworkMethod)]


class PixelsAsEmbeddings(torch.nn.Module):
    """This network uses its input's channels as its only inner layer and as its embedding."""

    def __init__(self, weight, bias, signed):
        super().__init__()
        self.activation = torch.nn.Identity() if signed else torch.nn.ReLU()
        self.head = torch.nn.Linear(*weight.shape[::-1])
        self.head.load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(bias)})

    def layer_readers(self):
        return [self.activation]

    def forward(self, x):
        embeddings = self.activation(12 * x - 6).mean((2, 3))
        return {"logits": self.head(embeddings), "embeddings": embeddings}


@cache
def network_and_inputs(case):
    """Return a network, and its inputs for training, validation, known and unknown samples.

    Each class is a Gaussian around a random centre, and each unknown has a centre of its own.
    """
    random, n_classes = np.random.default_rng(0), len(case.class_sizes)
    centres = random.normal(size=(n_classes, case.width))
    means = centres if case.signed else np.maximum(centres, 0)
    weight = means - means.mean(axis=0)
    weight -= weight.mean(axis=1, keepdims=True)
    weight *= LOGIT_LEAD / (weight**2).sum(axis=1).mean()
    bias = case.logit_shift - weight @ means.mean(axis=0)
    module = PixelsAsEmbeddings(weight, bias, case.signed)
    network = FrozenNetwork(module, Hardware(torch.device("cpu")), mirror_average=False)

    def around(points, y):
        values = points + random.normal(0, 0.3, points.shape)
        x = np.uint8(np.clip((values + 6) / 12, 0, 1) * 255)[:, None, None]
        return Inputs(extract(network, x), lambda: x, y)

    labels = [
        np.repeat(np.arange(n_classes), case.class_sizes),
        np.repeat(np.arange(n_classes), np.maximum(np.array(case.class_sizes) // 4, 2)),
        np.arange(TEST_SAMPLES) % n_classes,
    ]
    unknown = around(random.normal(size=(TEST_SAMPLES, case.width)), np.empty(0, np.int64))
    return network, *(around(centres[y], y) for y in labels), unknown


def every_method_in_every_case():
    for name in POST_HOC:
        for title, case in CASES.items():
            trains_a_large_head = name in ("aosr", "aosr-deep") and title == "300 classes"
            marks = [pytest.mark.slow] if trains_a_large_head else []
            yield pytest.param(name, case, id=f"{name}-{title}", marks=marks)


def fit_and_predict(name, case):
    """Fit the method, store and restore it, and predict the known and the unknown samples."""
    network, train, validation, known, unknown = network_and_inputs(case)
    task = Task(len(case.class_sizes), (1, 1, case.width), "smoke", Recipe())
    cls = METHOD_CLASSES[name]
    fitted, restored = (cls(cls.Params(), task, lambda: network) for _ in range(2))
    fitted.fit(train, validation)
    fitted_state.load(restored, fitted_state.encode(fitted))
    return restored.predict(known), restored.predict(unknown)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("name", "case"), list(every_method_in_every_case()))
def test_a_method_finds_easy_unknowns_and_keeps_the_accuracy(name, case):
    on_known, on_unknown = fit_and_predict(name, case)
    is_unknown = np.arange(2 * TEST_SAMPLES) >= TEST_SAMPLES
    assert roc_auc_score(is_unknown, np.r_[on_known.score, on_unknown.score]) > 0.97

    *_, known, _ = network_and_inputs(case)
    accuracy = np.mean(known.logits.argmax(axis=1) == known.y)
    assert np.mean(on_known.label == known.y) >= accuracy - 0.01
    if on_known.reject is not None:
        assert on_known.reject.mean() < 0.3


@pytest.mark.parametrize("sign", [-1, 1])
@pytest.mark.parametrize("name", ["ghost", "nnguide", "openmax", "postmax", "vim"])
def test_the_size_of_a_large_shift_of_the_logits_does_not_matter(name, sign):
    near, far = (fit_and_predict(name, Case(logit_shift=sign * size))[1] for size in (30, 100))
    np.testing.assert_allclose(
        far.score - far.score.mean(), near.score - near.score.mean(), 0, 0.02
    )
