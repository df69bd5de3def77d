"""The recipe that a method's own network gets, and a start from the shared backbone."""

from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

import osr_bench
from osr_bench import UsageError
from osr_bench.results.labels import command

FIXED = """
import torch.nn.functional as F
from torch import nn
from osr_bench import NetworkMethod, Prediction
from osr_bench.networks import encoder

class Net(nn.Module):
    def __init__(self, recipe, shape, classes):
        super().__init__()
        self.body = {body}
        self.head = nn.Linear({width}, classes)
    def forward(self, x):
        return dict(logits=self.head({features}.flatten(1)))

class Mine(NetworkMethod):
    def recipe(self):
        return self.task.backbone.changed(epochs=4, {changes})
    def build(self, recipe):
        return Net(recipe, self.task.shape, self.task.n_classes)
    def loss(self, network, x, y, progress):
        return F.cross_entropy(network(x)["logits"], y)
    def predict(self, inputs):
        return Prediction(inputs.logits.argmax(1), -inputs.logits.max(1))
"""


def fixed_size(*, on_our_encoder=False, changes=""):
    plain = {"body": "nn.AvgPool2d(4)", "width": "shape[0] // 4 * (shape[1] // 4) * shape[2]"}
    ours = {
        "body": "encoder(recipe, shape)",
        "width": "__import__('math').prod(self.body.shapes[0])",
    }
    features = "self.body(x)" + "[0][0]" * on_our_encoder
    parts = ours if on_our_encoder else plain
    Path("mine.py").write_text(FIXED.format(**parts, features=features, changes=changes))
    return "mine.py:Mine"


@pytest.fixture(scope="module")
def colour(picture, records, run):
    def colour(method, **settings):
        y = np.arange(60) % 3
        x = np.stack([picture(label, index, 32) for index, label in enumerate(y)])
        key = run(method, {"x": x, "y": y}, unknown="2", preset="fast", **settings).key[0]
        return next(record for record in records() if record.key == key)

    return colour


def test_a_foreign_network_gets_adamw_at_the_rate_that_its_record_states(colour, capsys):
    usual = colour(fixed_size())
    assert "so its recipe has AdamW and full-size images" in capsys.readouterr().err
    recipe = usual.spec.recipe
    assert (recipe.optimizer, recipe.lr, recipe.scales, usual.label) == (
        "adamw",
        4e-3,
        (1,),
        "Mine",
    )
    by_option = colour("mine.py:Mine", set={"Mine.recipe.lr": 1e-6})
    assert by_option.curve[-1].loss > 2 * usual.curve[-1].loss
    assert colour(fixed_size(changes="lr=1e-6")).curve == by_option.curve


def test_a_fixed_size_network_on_our_encoder_keeps_muon_and_loses_the_small_images(colour):
    recipe = colour(fixed_size(on_our_encoder=True)).spec.recipe
    assert (recipe.optimizer, recipe.scales) == ("muon", (1,))


def test_a_network_that_takes_any_size_keeps_the_whole_recipe(colour):
    recipe = colour("logitnorm", set={"logitnorm.recipe.epochs": 1}).spec.recipe
    assert (recipe.optimizer, recipe.scales[0]) == ("muon", 0.5)


def test_muon_that_is_asked_for_in_vain_is_warned_of(colour):
    (warning,) = colour(fixed_size(), set={"Mine.recipe.optimizer": "muon"}).warnings
    assert "`lr` has no effect" in warning


def test_the_check_rehearses_the_recipe_that_a_run_would_get():
    method = fixed_size(changes="scales=(0.5, 1)")  # its own choice, which no run overrules
    Path("mine.py").write_text(Path("mine.py").read_text() + "    images_only = True\n")
    outcomes = osr_bench.check_method(method)
    assert "shapes cannot be multiplied" in outcomes["the fast preset's recipe (colour images)"]


def weights(key):
    return safetensors.torch.load_file(
        next(Path("cache/networks").glob(f"{key}/weights.*.safetensors"))
    )


def test_a_method_starts_from_the_very_backbone_that_the_others_share(
    cached_networks, inline_flags, records, run, cli
):
    words = "run", "--method", "proser", "--dataset", "digits", *inline_flags
    assert "Networks to train: 2." in cli(*words, "--dry-run").stdout
    run("mls", "digits", set={"backbone.epochs": 3})
    (backbone,) = before = cached_networks()
    run("proser", "digits", set={"backbone.epochs": 3, "proser.recipe.lr": 1e-12})
    (tuned,) = cached_networks().keys() - before
    assert cached_networks()[backbone] == before[backbone]
    torch.testing.assert_close(
        weights(tuned)["backbone.model.head.weight"], weights(backbone)["model.head.weight"]
    )
    record = next(record for record in records() if record.spec.backbone_recipe)
    assert record.label == "proser (backbone.epochs=3, recipe.lr=1e-12)"
    repeated = cli(*command(record.spec, record.request).split()[1:], "--dry-run")
    assert "Done: 1. To do: 0." in repeated.stdout
    assert "Done: 1." in cli("run", "--from", run_path(record), "--dry-run").stdout


def run_path(record):
    return next(Path("results").rglob(f"*{record.key[:12]}.json"))


def test_it_tunes_a_users_checkpoint_and_is_ranked_and_exported_with_it(class_folders, run):
    class_folders("pets")
    Path("net.py").write_text(
        "from torch import nn\n"
        "def net():\n"
        "    stages = [nn.Sequential(nn.Conv2d(a, 4, 3), nn.ReLU()) for a in (3, 4, 4)]\n"
        "    return nn.Sequential(*stages, nn.Flatten(), nn.Linear(144, 2))\n"
    )
    scope = {}
    exec(Path("net.py").read_text(), scope)
    torch.save(scope["net"]().state_dict(), "net.pt")
    settings = {"unknown": "fox", "backbone": "net.py:net", "checkpoint": "net.pt"}
    found = run("proser,mls", "pets", **settings)
    assert found.weights.str.startswith("checkpoint").all()
    assert osr_bench.table().count("smoke preset") == 1
    expected = osr_bench.load_model("pets/proser").predict("pets/fox")
    osr_bench.export_model("pets/proser", "model")
    assert osr_bench.load_model("model", trust_code=True).predict("pets/fox").equals(expected)
    with pytest.raises(UsageError, match="would not be trained"):
        run("proser", "pets", set={"proser.recipe.epochs": 0}, **settings)
