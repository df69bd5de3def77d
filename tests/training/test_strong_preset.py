"""The `strong` preset learns, and each of its settings does what it says."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from osr_bench.dataset import Known
from osr_bench.errors import UsageError
from osr_bench.recipe import Recipe
from osr_bench.samples.image_batches import GREY, cut_out
from osr_bench.training import hardware, presets
from osr_bench.training.kernels import library
from osr_bench.training.update_rules import CUBIC, LINEAR, QUINTIC, orthogonalise_by_gram


@pytest.mark.parametrize(
    ("count", "shape", "epochs", "shift"),
    [(50_000, (32, 32, 3), 27, 4), (50_000, (64, 64, 3), 7, 8), (600_000, (16, 16, 1), 9, 2)],
)
def test_the_epochs_share_one_budget_and_shifts_grow_with_the_images(count, shape, epochs, shift):
    part = SimpleNamespace(count=count)
    known = Known(("a", "b"), shape, part, part, mirror=True)
    recipe = presets.default_recipe("strong", known)
    assert (recipe.epochs, recipe.shift) == (epochs, shift)


def test_the_preset_learns_the_digits_with_some_of_their_classes_held_out(records, run):
    brief = {"backbone.epochs": 6, "backbone.widths": [16, 32], "backbone.embedding": 48}
    run("mls", "digits~holdout", preset="strong", set=brief)
    (record,) = records()
    assert len(record.spec.dataset.classes) < 6
    assert record.cells["held-out"].metrics["accuracy"] > 0.9


def test_the_kernels_train_by_default_and_no_fused_keeps_the_key(
    inline_flags, records, run, monkeypatch, cli
):
    monkeypatch.setattr(hardware, "_has_bfloat16", lambda device: False)
    run("softmax", "digits", results="default", set={"backbone.input_size": 16})
    monkeypatch.setenv("OSR_BENCH_CACHE", "another")
    words = "run", "--method", "softmax", "--dataset", "digits", "--set", "backbone.input_size=16"
    cli(*words, "--no-fused", *inline_flags)
    (default,), (plain,) = records("default"), records()
    assert default.trained_on.get("fused", False) == bool(library.load())
    assert "fused" not in plain.trained_on
    assert default.key == plain.key


def test_tiny_images_need_no_kernels(run, monkeypatch):
    monkeypatch.setattr(library, "load", lambda: pytest.fail("the kernels were compiled"))
    run("softmax", "digits")


@pytest.mark.parametrize(
    ("flags", "network", "wanted"),
    [
        ("avx2", "airnet", True),
        ("avx2", "timm:resnet18", True),
        ("avx2", "mlp", False),
        ("avx512_bf16", "airnet", True),
        ("avx512_bf16", "timm:vit_tiny_patch16_224", False),
        ("avx512_bf16 amx_bf16", "airnet", False),
    ],
)
def test_the_kernels_are_chosen_only_where_they_are_faster(flags, network, wanted, monkeypatch):
    monkeypatch.setattr(hardware, "_cpuinfo", lambda: flags)
    recipe = presets.with_network(Recipe(), network)
    assert hardware.detect("cpu").wants_kernels(recipe) == wanted


def test_float32_reaches_every_network(records, run):
    run("mls,logitnorm,proser", "digits", float32=True)
    stored = records()
    assert [record.trained_on["precision"] for record in stored] == ["float32"] * 3
    assert all(record.spec.recipe.float32 and record.spec.first_recipe.float32 for record in stored)


def test_a_pooling_that_a_network_lacks_is_refused(run):
    with pytest.raises(UsageError, match=r"backbone\.average has no effect"):
        run("mls", "digits", backbone="resnet18", set={"backbone.average": True})


@pytest.mark.parametrize("shape", [(16, 144), (40, 9)])
def test_steps_on_the_gram_matrix_apply_the_polynomial_to_each_singular_value(shape):
    matrix = np.random.default_rng(0).normal(size=shape)
    u, s, v = np.linalg.svd(matrix / np.linalg.norm(matrix), full_matrices=False)
    for _ in range(3):
        s = LINEAR * s + CUBIC * s**3 + QUINTIC * s**5
    orthogonalised = orthogonalise_by_gram(torch.tensor(matrix).float())
    np.testing.assert_allclose(orthogonalised, u * s @ v, atol=1e-4)


def test_cutout_paints_a_square_that_the_border_clips():
    x = torch.zeros(2, 8, 8, 3, dtype=torch.uint8)
    expected = x.clone()
    expected[0, 2:6, 2:6] = expected[1, :2, 6:] = GREY
    assert torch.equal(cut_out(x, torch.tensor([[0.5, 0.5], [0.0, 1.0]]), 0.5), expected)
