"""Each user's file imports its own helper modules, and an edit of a helper takes effect."""

import pickle
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import osr_bench
from osr_bench.backbones import sources
from osr_bench.core import registry

NETWORK = """
import importlib, os, sys, torch
{top}
class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = torch.nn.Linear(2, 2)
    def forward(self, x):
        {inside}
        return self.fc(helper.SIGN * x)
"""
METHOD = """
import osr_bench
class Mine(osr_bench.Method):
    def predict(self, inputs):
        import helper
        return osr_bench.Prediction(inputs.logits.argmax(1), helper.SIGN * inputs.logits.max(1))
"""
IMPORT_FROM_LIB = "sys.path.insert(0, os.path.dirname(__file__) + '/lib'); import helper"
# A layout gives the helper's file, and the statements atop `nets/net.py` and inside `forward`.
LAYOUTS = {
    "beside": ("nets/helper.py", "import helper", ""),
    "inside a function": ("nets/helper.py", "", "import helper"),
    "through its package": ("nets/helper.py", "from nets import helper", ""),
    "another package": ("toolbox/helper.py", "import toolbox.helper as helper", ""),
    "computed name": ("nets/helper.py", "", "helper = importlib.import_module('hel' + 'per')"),
    "own path": ("nets/lib/helper.py", IMPORT_FROM_LIB, ""),
}


@pytest.fixture(autouse=True)
def restored_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


def write_source(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def write_project(folder, layout, sign):
    helper, top, inside = LAYOUTS[layout]
    write_source(f"{folder}/nets/__init__.py", "")
    write_source(f"{folder}/nets/net.py", NETWORK.format(top=top, inside=inside))
    write_source(f"{folder}/{helper}", f"SIGN = {sign:+}\n")
    return f"{folder}/nets/net.py:Net"


@pytest.fixture(scope="module")
def accuracy_with(run):
    def accuracy_with(backbone, **settings):
        y = np.arange(200) % 2
        x = np.random.RandomState(0).normal(size=(230, 2))
        x[:200] += 20 * np.eye(2)[y]
        data = {"x_train": x[:100], "y_train": y[:100], "x_test": x[100:200], "y_test": y[100:]}
        torch.save({"fc.weight": torch.eye(2), "fc.bias": torch.zeros(2)}, "weights.pt")
        frame = run("mls", data | {"unknown": x[200:]}, backbone=backbone, **settings)
        return frame.accuracy[0]

    return accuracy_with


def sign_and_hash(backbone):
    """Return the helper's sign as the network sees it, and the hash of the network's code."""
    source = sources.find(backbone)
    network = source.backbone.definition()
    network.fc = torch.nn.Identity()
    return network(1), source.code


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_edited_helper_runs_at_once_and_under_another_hash(layout):
    sign, code = sign_and_hash(write_project("a", layout, 1))
    edited_sign, edited_code = sign_and_hash(write_project("a", layout, -1))
    assert (sign, edited_sign) == (1, -1)
    assert code != edited_code


@pytest.mark.parametrize("layout", LAYOUTS)
def test_two_projects_keep_their_own_helpers(layout):
    first, second, copy = (
        write_project("a", layout, 1),
        write_project("b", layout, -1),
        write_project("c", layout, 1),
    )
    assert [sign_and_hash(backbone)[0] for backbone in (first, second, first)] == [1, -1, 1]
    assert sign_and_hash(copy) == sign_and_hash(first)
    assert "helper" not in sys.modules


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_export_holds_the_helpers(accuracy_with, layout):
    assert accuracy_with(write_project("a", layout, 1), checkpoint="weights.pt") == 1
    osr_bench.export_model("arrays/mls", "model")
    shutil.rmtree("a")
    model = osr_bench.load_model("model", trust_code=True)
    assert model.predict(np.eye(2) * 20).nearest.tolist() == ["0", "1"]


@pytest.mark.parametrize("executor", ["inline", pytest.param("local", marks=pytest.mark.slow)])
def test_the_cache_holds_no_outputs_of_the_earlier_helper(accuracy_with, executor):
    accuracies = []
    for sign in (1, 0):
        backbone = write_project("a", "through its package", sign)
        accuracies.append(accuracy_with(backbone, checkpoint="weights.pt", executor=executor))
    assert accuracies == [1, pytest.approx(0.5, abs=0.1)]


def test_a_method_and_a_backbone_each_use_their_own_helper(run):
    write_source("b/mine.py", METHOD)
    write_source("b/helper.py", "SIGN = -3")
    run("b/mine.py", backbone=write_project("a", "inside a function", 1))
    osr_bench.export_model("moons/Mine", "model")
    shutil.rmtree("a")
    shutil.rmtree("b")
    model = osr_bench.load_model("model", trust_code=True)
    logits = model.network.module.model.fc(torch.ones(1, 2))
    assert model.predict(np.ones((1, 2))).score.item() == pytest.approx(
        -3 * logits.max().item(), rel=0.05
    )
    write_source("model/helper.py", "SIGN = 3")
    with pytest.raises(osr_bench.UsageError, match=r"helper\.py is missing or damaged"):
        osr_bench.load_model("model", trust_code=True)


def test_a_fitted_module_of_a_helpers_class_loads_from_an_export(run):
    write_source("b/helper.py", "import torch\nSIGN = -1\nclass Part(torch.nn.Module): pass")
    fit = "    def fit(self, train, validation): self.part = helper.Part()\n"
    write_source("b/mine.py", f"import helper{METHOD}{fit}")
    run("b/mine.py")
    osr_bench.export_model("moons/Mine", "model")
    part = osr_bench.load_model("model", trust_code=True).method.part
    assert Path(sys.modules[type(part).__module__].__file__) == Path("model/helper.py").resolve()


def test_a_library_wins_over_a_neighbour_of_its_name():
    write_source("a/numpy.py", "raise RuntimeError")
    write_source("a/net.py", "import numpy, json\ndef make(): return numpy")
    assert registry.named_in_file("backbone", Path("a/net.py").resolve(), "make")[1]() is np


def test_a_file_can_unpickle_an_object_of_its_neighbour():
    write_source("a/pickled_settings.py", "class Settings: width = 3")
    content = pickle.GLOBAL + b"pickled_settings\nSettings\n" + pickle.STOP
    write_source("a/net.py", f"import pickle\ndef make(): return pickle.loads({content}).width")
    assert registry.named_in_file("backbone", Path("a/net.py").resolve(), "make")[1]() == 3


@pytest.mark.slow
def test_a_network_with_a_helper_compiles():
    network = sources.find(write_project("a", "beside", -1)).backbone.definition()
    compiled = torch.compile(network, backend="eager", fullgraph=True)
    torch.testing.assert_close(compiled(torch.ones(1, 2)), network(torch.ones(1, 2)))


def test_seeds_of_an_edited_helper_get_a_row_of_their_own(cells, run):
    write_source("mine.py", METHOD)
    for seed, sign in enumerate((-1, 1)):
        write_source("helper.py", f"SIGN = {sign}")
        run("mine.py", seeds=seed)
    assert [cell["n"] for cell in cells()] == [1, 1]
