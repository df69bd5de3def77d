"""A method's own network gets a recipe that suits it, and can start from the backbone."""

from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

import osr_bench
from osr_bench import UsageError
from osr_bench.results.labels import command

FIXED_SIZE_CODE = """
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


def fixed_size_method(*, on_our_encoder=False, changes=""):
    """Write a method whose network takes one image size only, and return its reference."""
    if on_our_encoder:
        body, features = "encoder(recipe, shape)", "self.body(x)[0][0]"
        width = "__import__('math').prod(self.body.shapes[0])"
    else:
        body, features = "nn.AvgPool2d(4)", "self.body(x)"
        width = "shape[0] // 4 * (shape[1] // 4) * shape[2]"
    code = FIXED_SIZE_CODE.format(body=body, width=width, features=features, changes=changes)
    Path("mine.py").write_text(code)
    return "mine.py:Mine"


@pytest.fixture(scope="module")
def run_on_colour_images(picture, records, run):
    def run_on_colour_images(method, **settings):
        y = np.arange(60) % 3
        x = np.stack([picture(label, index, 32) for index, label in enumerate(y)])
        key = run(method, {"x": x, "y": y}, unknown="2", preset="fast", **settings).key[0]
        return next(record for record in records() if record.key == key)

    return run_on_colour_images


def test_a_foreign_network_gets_adamw_at_the_rate_that_its_record_states(
    run_on_colour_images, capsys
):
    by_default = run_on_colour_images(fixed_size_method())
    assert "so its recipe has AdamW and full-size images" in capsys.readouterr().err
    recipe = by_default.spec.recipe
    assert (recipe.optimizer, recipe.lr, recipe.scales) == ("adamw", 4e-3, (1,))
    assert by_default.label == "Mine"
    by_option = run_on_colour_images("mine.py:Mine", set={"Mine.recipe.lr": 1e-6})
    assert by_option.curve[-1].loss > 2 * by_default.curve[-1].loss
    assert run_on_colour_images(fixed_size_method(changes="lr=1e-6")).curve == by_option.curve


def test_a_fixed_size_network_on_our_encoder_keeps_muon_and_loses_the_small_images(
    run_on_colour_images,
):
    recipe = run_on_colour_images(fixed_size_method(on_our_encoder=True)).spec.recipe
    assert (recipe.optimizer, recipe.scales) == ("muon", (1,))


def test_a_network_that_takes_any_size_keeps_the_whole_recipe(run_on_colour_images):
    recipe = run_on_colour_images("logitnorm", set={"logitnorm.recipe.epochs": 1}).spec.recipe
    assert (recipe.optimizer, recipe.scales[0]) == ("muon", 0.5)


def test_muon_that_is_asked_for_in_vain_is_warned_of(run_on_colour_images):
    (warning,) = run_on_colour_images(
        fixed_size_method(), set={"Mine.recipe.optimizer": "muon"}
    ).warnings
    assert "`lr` has no effect" in warning


def test_the_check_rehearses_the_recipe_that_a_run_would_get():
    # The method chooses these scales itself, so no run overrules them.
    method = fixed_size_method(changes="scales=(0.5, 1)")
    Path("mine.py").write_text(Path("mine.py").read_text() + "    images_only = True\n")
    outcomes = osr_bench.check_method(method)
    assert "shapes cannot be multiplied" in outcomes["the fast preset's recipe (colour images)"]


def cached_weights(key):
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
        cached_weights(tuned)["backbone.model.head.weight"],
        cached_weights(backbone)["model.head.weight"],
    )
    record = next(record for record in records() if record.spec.backbone_recipe)
    assert record.label == "proser (backbone.epochs=3, recipe.lr=1e-12)"
    repeated = cli(*command(record.spec, record.request).split()[1:], "--dry-run")
    assert "Done: 1. To do: 0." in repeated.stdout
    assert "Done: 1." in cli("run", "--from", record_path(record), "--dry-run").stdout


def record_path(record):
    return next(Path("results").rglob(f"*{record.key[:12]}.json"))


def test_proser_tunes_a_users_checkpoint_and_is_ranked_and_exported_with_it(class_folders, run):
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
    frame = run("proser,mls", "pets", **settings)
    assert frame.weights.str.startswith("checkpoint").all()
    assert osr_bench.table().count("smoke preset") == 1
    expected = osr_bench.load_model("pets/proser").predict("pets/fox")
    osr_bench.export_model("pets/proser", "model")
    assert osr_bench.load_model("model", trust_code=True).predict("pets/fox").equals(expected)
    with pytest.raises(UsageError, match="would not be trained"):
        run("proser", "pets", set={"proser.recipe.epochs": 0}, **settings)
