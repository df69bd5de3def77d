"""The detectors of pytorch-ood run as methods, and score as they do in their own library."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import osr_bench
from osr_bench import UsageError
from osr_bench.core import registry
from osr_bench.method import Inputs, Task
from osr_bench.networks import Classifier, inner_layers
from osr_bench.recipe import Recipe
from osr_bench.training.hardware import Hardware
from osr_bench.training.inference import FrozenNetwork, extract

ROOT = Path(__file__).parents[2]

detector = pytest.importorskip("pytorch_ood.detector")
DOCS_PAGE = (ROOT / "docs/pytorch-ood.md").read_text(encoding="utf-8").partition("## Ours")[0]
DOCUMENTED_DETECTORS = re.findall(
    r"`(\w+)`", " ".join(re.findall(r"^\| (`.*?) \|", DOCS_PAGE, re.M))
)


@pytest.mark.parametrize("name", DOCUMENTED_DETECTORS)
@pytest.mark.slow
def test_each_detector_that_the_docs_name_keeps_the_contract(name):
    assert len(DOCUMENTED_DETECTORS) == 32
    assert not any(osr_bench.check_method(f"pytorch-ood:{name}").values())


@pytest.mark.parametrize("name", ["Gram", "MultiMahalanobis", "RankFeat", "ODIN"])
def test_the_stand_ins_for_a_networks_parts_give_what_its_real_parts_give(picture, name):
    torch.manual_seed(0)
    y = np.arange(300) % 3
    x = np.stack([picture(label, index, 16) for index, label in enumerate(y)])
    module = Classifier(Recipe(network="convnet", widths=(4, 6)), (16, 16, 3), 3)
    network = FrozenNetwork(module, Hardware(torch.device("cpu")), mirror_average=False)
    cls = registry.methods.load(f"pytorch-ood:{name}").cls
    method = cls(cls.Params(), Task(3, (16, 16, 3), "smoke", Recipe()), lambda: network)
    layers, head = inner_layers(module), torch.nn.Sequential(module.encoder.neck, module.head)
    body = torch.nn.Sequential(*layers)
    reference = {
        "Gram": lambda: detector.Gram(head, layers, 3, list(range(1, 11))),
        "MultiMahalanobis": lambda: detector.MultiMahalanobis(layers),
        "RankFeat": lambda: detector.RankFeat(lambda x: body(x).contiguous(), head),
        "ODIN": lambda: detector.ODIN(torch.nn.Sequential(body, head)),
    }[name]().to("cpu")
    test = 255 - x[:20]
    torch.manual_seed(1)
    method.fit(Inputs(extract(network, x), lambda: x, y), None)
    torch.manual_seed(1)
    reference.fit([(torch.tensor(x).movedim(3, 1) / 255, torch.tensor(y))])
    expected = reference.predict(torch.tensor(test).movedim(3, 1) / 255).detach()
    scores = method.predict(Inputs(extract(network, test), lambda: test)).score
    np.testing.assert_allclose(scores, expected, 2e-2 if name == "MultiMahalanobis" else 1e-3)


def test_a_detector_runs_with_its_settings_and_is_exported(records, run, cli):
    frame = run("PyTorch-OOD:knn,knn", "digits", set={"pytorch-ood:KNN.k": 7, "knn.k": 7})
    auroc = frame.pivot_table("auroc", "method", "unknown")
    np.testing.assert_allclose(auroc.loc["pytorch-ood:KNN"], auroc.loc["knn"], atol=1e-4)
    assert {record.label for record in records()} == {"knn (k=7)", "pytorch-ood:KNN (k=7)"}
    cli("export", "digits/pytorch-ood:KNN", "--out", "model")
    x = np.random.RandomState(0).randint(0, 256, (5, 8, 8, 1), np.uint8)
    exported, built_in = (osr_bench.load_model(name).predict(x) for name in ("model", "digits/knn"))
    np.testing.assert_allclose(exported.score, built_in.score, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "message"),
    [("", "There are: ASH, DICE"), (":MCM", "text encoder"), (":Energy", "Did you mean")],
)
def test_what_cannot_run_says_why(run, name, message):
    with pytest.raises(UsageError, match=message):
        run(f"pytorch-ood{name}")


def test_without_the_library_the_extra_is_named(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "pytorch_ood", None)
    with pytest.raises(UsageError, match=r"osr-bench\[pytorch-ood\]"):
        run("pytorch-ood:KNN")


def test_monte_carlo_dropout_runs_on_a_backbone_that_has_dropout(run):
    def net(num_classes):
        nn = torch.nn
        return nn.Sequential(nn.Linear(2, 16), nn.ReLU(), nn.Dropout(), nn.Linear(16, num_classes))

    run("pytorch-ood:MCD", backbone=net)
    scores = osr_bench.load_model("moons/pytorch-ood:MCD", backbone=net).predict(np.eye(2)).score
    assert scores.min() > 0
    with pytest.raises(osr_bench.RunFailed):
        run("pytorch-ood:MCD")
