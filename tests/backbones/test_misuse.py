"""osr-bench notices a user's network that is faulty, or is not used as it was trained."""

import shlex
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import osr_bench
from osr_bench import UsageError
from osr_bench.backbones import misuse
from osr_bench.errors import RunFailed

GREYS = np.array([70, 110, 150, 190])  # Each class has one grey level.
IMAGENET_MEAN_STD = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]


def tiles(count, seed):
    y = np.arange(count) % len(GREYS)
    x = np.random.RandomState(seed).normal(GREYS[y, None, None, None], 8, (count, 6, 6, 3))
    return x.astype(np.uint8), y


@pytest.fixture
def tile_dataset():
    (x_train, y_train), (x_test, y_test) = tiles(200, 0), tiles(80, 1)
    np.savez("tiles.npz", x_train=x_train, y_train=y_train, x_test=x_test, y_test=y_test)
    np.savez("dark.npz", x=tiles(20, 2)[0] // 8)
    return {"dataset": "tiles.npz", "unknown": "./dark.npz"}


class Greys(nn.Module):
    """This network picks the nearest class mean. `order` gives the class of each logit."""

    def __init__(self, order=(0, 1, 2, 3), normalised=False):
        super().__init__()
        self.fc = nn.Linear(3, len(order))
        means = (
            torch.tensor(GREYS[list(order)] / 255).float()[:, None, None, None].repeat(1, 3, 1, 1)
        )
        means = (
            (means - IMAGENET_MEAN_STD[0]) / IMAGENET_MEAN_STD[1] if normalised else means
        ).flatten(1)
        self.fc.load_state_dict({"weight": 20 * means, "bias": -10 * means.square().sum(1)})

    def forward(self, x):
        return self.fc(x.mean((2, 3)))


@pytest.mark.parametrize(
    ("network", "expected"),
    [
        (Greys(normalised=True), ["backbone.mean"]),
        (Greys((2, 0, 3, 1)), ["--class-order 2,0,3,1"]),
        (Greys((2, 0, 3, 1), normalised=True), ["backbone.mean", "--class-order 2,0,3,1"]),
    ],
    ids=["normalisation", "order", "both"],
)
def test_a_misused_network_is_refused_with_options_that_mend_it(
    inline_flags, network, expected, tile_dataset, cli
):
    torch.save(network.state_dict(), "net.pt")
    words = (
        "run",
        "--method",
        "mls",
        "--dataset",
        tile_dataset["dataset"],
        "--unknown",
        tile_dataset["unknown"],
    )
    words += "--backbone", f"{__file__}:Greys", "--checkpoint", "net.pt", *inline_flags
    options = cli(*words, code=2).stderr.split("options:\n")[1].splitlines()[0]
    assert [name in options for name in ("backbone.mean", "--class-order")] == [
        any(name in text for text in expected) for name in ("backbone.mean", "--class-order")
    ]
    assert all(text in options for text in expected)
    assert "warning" not in cli(*words, *shlex.split(options)).stderr
    assert osr_bench.load_results().accuracy.min() == 1


def test_a_normalisation_that_the_user_gave_is_obeyed_with_a_warning(run, tile_dataset, capsys):
    normalisation = {"backbone.mean": [0], "backbone.std": [1]}
    assert (
        run(
            "mls", **tile_dataset, backbone=Greys(normalised=True), set=normalisation
        ).accuracy.max()
        < 0.6
    )
    assert "with another normalisation" in capsys.readouterr().err


def test_given_logits_in_another_order_are_refused(run):
    y = np.arange(300) % 3
    logits = np.random.RandomState(0).normal(size=(300, 3)) + 5 * np.eye(3)[(y + 1) % 3]
    outputs = {"logits": logits, "labels": y, "unknown": {"far": {"logits": logits[:9] / 9}}}
    with pytest.raises(UsageError, match="--class-order 2,0,1"):
        run("mls", outputs, backbone="given")


class DarkEncoder(nn.Module):
    """This network's features are zero unless some inputs are negative, as normalised ones are."""

    def __init__(self):
        super().__init__()
        self.edges = nn.Parameter(torch.tensor([-0.6, -0.1, -0.01]))
        self.fc = nn.Linear(3, 9)

    def forward(self, x):
        return self.fc(F.relu(self.edges - x.mean((1, 2, 3))[:, None]))


def test_a_frozen_network_without_its_normalisation_is_refused(run, tile_dataset):
    with pytest.raises(UsageError, match=r"(?s)class means.*--set backbone\.mean="):
        run("mls", **tile_dataset, backbone=DarkEncoder(), frozen=True)


@pytest.mark.parametrize("seed", range(5))
def test_a_weak_classifier_of_many_classes_is_not_taken_for_a_wrong_order(seed):
    y = np.arange(1200) % 300
    logits = np.random.RandomState(seed).normal(size=(1200, 300)) + 2 * np.eye(300)[y]
    assert 0.1 < (logits.argmax(1) == y).mean() < 0.3
    assert misuse.in_logits(lambda *_: logits, y, []) is None


class DropoutLeftOn(Greys):
    def forward(self, x):
        return self.fc(F.dropout(x.mean((2, 3)), 0.2))


class CentredOnItsBatch(Greys):
    def forward(self, x):
        return super().forward(x - x.mean() + 0.5)


class Squeezed(Greys):
    def forward(self, x):
        return self.fc(F.adaptive_avg_pool2d(x, 1).squeeze())


@pytest.mark.parametrize("trained", [True, False])
@pytest.mark.parametrize(
    ("cls", "cause"), [(DropoutLeftOn, "random outputs"), (CentredOnItsBatch, "rest of its batch")]
)
def test_outputs_that_depend_on_more_than_the_sample_are_refused(
    run, cls, cause, trained, tile_dataset
):
    with pytest.raises(UsageError, match=cause):
        run("mls", **tile_dataset, backbone=cls() if trained else cls)


def test_a_methods_own_network_is_checked_before_it_is_trained(network_file, run):
    noisy = (
        "import osr_bench.networks\n"
        "class Noisy(osr_bench.networks.Classifier):\n"
        "    def forward(self, x):\n"
        "        return super().forward(F.dropout(x))\n"
    )
    method = network_file(head=noisy)
    with Path("mine.py").open("a") as file:
        file.write("Classifier = Noisy\n")
    with pytest.raises(RunFailed):
        run(method)
    assert "random outputs" in osr_bench.table()


def test_a_network_that_squeezes_its_batch_labels_one_sample_as_it_does_many(run, tile_dataset):
    run("mls,odin", **tile_dataset, backbone=(network := Squeezed()))
    x = tiles(4, 3)[0]
    for method in ("mls", "odin"):
        model = osr_bench.load_model(f"tiles/{method}", backbone=network)
        alone, together = model.predict(x[2:3]), model.predict(x)
        assert alone.nearest.item() == "2"
        assert alone.score.item() == pytest.approx(together.score.iloc[2], abs=1e-4)


def test_fine_tuning_that_ends_below_its_probe_is_undone(records, run, tile_dataset):
    network = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 5), nn.Linear(5, 9))
    ruinous = {"backbone.epochs": 1, "backbone.lr": 30}
    tuned = run("mls", **tile_dataset, backbone=network, set=ruinous, results="tuned")
    frozen = run("mls", **tile_dataset, backbone=network, frozen=True)
    (record,) = records("tuned")
    assert record.backbone_facts["fine_tuned_validation_accuracy"] < 0.9
    assert "kept as it was before fine-tuning" in record.warnings[0]
    assert tuned.accuracy.min() == 1
    assert tuned.auroc.tolist() == pytest.approx(frozen.auroc.tolist(), abs=0.02)
